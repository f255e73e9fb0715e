"""Referent prediction on InScript (Modi et al. 2017), as in Ji et al. (2017).

People read a story up to a blank that stood for a whole noun phrase, and guessed its referent. The
corpus labels only the phrase's head, so the model is stopped before its determiner and modifiers.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.corpus.collect import read_documents
from pipeline.corpus.sources import KNOWN_SOURCES, PublishedSource, cached_corpus, load_source
from pipeline.scoring.continuations import PlaceInText
from pipeline.scoring.held_out import held_out
from pipeline.tasks._task import Data, Figure, Options, Subject
from pipeline.text.rules import phrase_start
from pipeline.text.texts import Text, under_rules

DATA = Data(
    "inscript",
    "https://github.com/parkervg/discourse-referent-api",
    "69af044da900bb28b6158dd0eccc252fcd918547",
    ["data/taclData/humanPredictions.json"],
    "6c9039b9897a810fee9ef50accbebbaa1e042419c9f27dd141623ead13565def",
)
_NEW = ""
# What a study's page calls the measures
LABELS = {
    "agreement": "agreement with people's guesses",
    "with_majority": "agreement with most people",
    "people_accuracy": "accuracy of people",
}


class Blank(NamedTuple):
    place: PlaceInText
    answer: str  # `_NEW` for a referent that has not come up yet, and so in `guesses`
    guesses: list[str]


def stories() -> dict[str, Path]:
    source = load_source(KNOWN_SOURCES / "inscript.yaml")
    assert isinstance(source, PublishedSource)
    return {path.name.split(".")[0]: path for path in source.files_in(cached_corpus(source))}


def run(model: Subject, options: Options) -> Iterator[Figure]:
    model.require_referents()
    people, files = json.loads((DATA.fetch() / DATA.files[0]).read_bytes()), stories()
    rules = model.rules
    if not model.has_entities:  # it goes by wordings, so it needs whole phrases and not their heads
        rules = rules.model_copy(update={"widen_heads": True})
    read = {
        story: under_rules(Text(story, next(read_documents(files[story], rules)), None), rules)
        for story in options.some(sorted(people))
    }
    texts = list(held_out(read, [model.learned]).values())
    blanks = [b for n, text in enumerate(texts) for b in _blanks(n, text, people[text.name])]

    referents = model.next_referents(texts, [blank.place for blank in blanks])
    best = referents.loc[referents.groupby("place")["probability"].idxmax(), "entity"].fillna(-1)
    labels = [{each.entity: each.label for each in text.kept} for text in texts]
    chosen = [labels[b.place.text].get(e, _NEW) for b, e in zip(blanks, best, strict=True)]
    sample = options.resampled_by([blank.place.text for blank in blanks])
    scorers: dict[str, Callable[[Blank, str], float]] = {
        "accuracy": lambda blank, choice: choice == blank.answer,
        "agreement": lambda blank, choice: blank.guesses.count(choice) / len(blank.guesses),
    }
    for name, score in scorers.items():
        always_new = sample.mean([score(blank, _NEW) for blank in blanks])
        yield Figure(name, sample.mean(list(map(score, blanks, chosen))), "always new", always_new)
    majority = [Counter(blank.guesses).most_common(1)[0][0] for blank in blanks]
    is_new = sample.mean([each == _NEW for each in majority])
    yield Figure("with_majority", sample.mean(np.equal(chosen, majority)), "always new", is_new)
    answers = [blank.answer for blank in blanks]
    people, new = (sample.mean(np.equal(each, answers)) for each in (majority, _NEW))
    yield Figure("people_accuracy", people, "always new", new)


def _blanks(number: int, text: Text, people: dict[str, dict[str, list[str]]]) -> Iterator[Blank]:
    document = text.document
    for row, answers in people.items():
        sentence, word = map(int, row.split("_"))
        head = document.sentence_starts[sentence - 1] + word - 1
        start = phrase_start(document, head)
        known = {each.label for each in document.mentions if each.last < start}
        ((answer, guesses),) = answers.items()
        answer, *guesses = (each if each in known else _NEW for each in (answer, *guesses))
        yield Blank(PlaceInText(number, start), answer, guesses)
