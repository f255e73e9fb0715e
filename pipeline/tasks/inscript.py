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
_NEW = ""  # This label stands for every referent that has not come up yet.
# A study's page calls the measures by these labels.
LABELS = {
    "agreement": "agreement with people's guesses",
    "with_majority": "agreement with most people",
    "people_accuracy": "accuracy of people",
}


class Blank(NamedTuple):
    """A place in a story at which people guessed the next referent."""

    place: PlaceInText
    answer: str  # This is the true referent's label, or `_NEW`.
    guesses: list[str]  # Each person's guess is a label too, or `_NEW`.


def stories() -> dict[str, Path]:
    """Return the file of each InScript story by its name, fetching the corpus if need be."""
    source = load_source(KNOWN_SOURCES / "inscript.yaml")
    assert isinstance(source, PublishedSource)
    return {path.name.split(".")[0]: path for path in source.files_in(cached_corpus(source))}


def run(model: Subject, options: Options) -> Iterator[Figure]:
    """Yield four shares that say how well the next entity to be mentioned is guessed in InScript.

    The first three say how often the model's likeliest entity is the true one (`accuracy`), a
    person's guess (`agreement`), and people's commonest guess (`with_majority`). The last is how
    often that commonest guess is right (`people_accuracy`). The baseline always says "a new
    entity".
    """
    model.require_referents()
    human_answers = json.loads((DATA.fetch() / DATA.files[0]).read_bytes())
    files = stories()
    rules = model.rules
    if not model.has_entities:  # It goes by wordings, so it needs whole phrases and not heads.
        rules = rules.model_copy(update={"widen_heads": True})
    text_of_story = {
        story: under_rules(Text(story, next(read_documents(files[story], rules)), None), rules)
        for story in options.some(sorted(human_answers))
    }
    texts = list(held_out(text_of_story, [model.learned]).values())
    blanks: list[Blank] = []
    for number, text in enumerate(texts):
        blanks += _blanks(number, text, human_answers[text.name])

    # The model answers with an entity's number, or none for a new one. People gave labels.
    referents = model.next_referents(texts, [blank.place for blank in blanks])
    likeliest_rows = referents.groupby("place")["probability"].idxmax()
    entities = referents.loc[likeliest_rows, "entity"].fillna(-1)
    labels = [{mention.entity: mention.label for mention in text.kept} for text in texts]
    choices = [
        labels[blank.place.text].get(entity, _NEW)
        for blank, entity in zip(blanks, entities, strict=True)
    ]

    bootstrap = options.resampled_by([blank.place.text for blank in blanks])
    scorers: dict[str, Callable[[Blank, str], float]] = {
        "accuracy": lambda blank, choice: choice == blank.answer,
        "agreement": lambda blank, choice: blank.guesses.count(choice) / len(blank.guesses),
    }
    for name, score in scorers.items():
        always_new = bootstrap.mean([score(blank, _NEW) for blank in blanks])
        of_model = bootstrap.mean(list(map(score, blanks, choices)))
        yield Figure(name, of_model, "always new", always_new)

    majority = [Counter(blank.guesses).most_common(1)[0][0] for blank in blanks]
    majority_is_new = bootstrap.mean([guess == _NEW for guess in majority])
    with_majority = bootstrap.mean(np.equal(choices, majority))
    yield Figure("with_majority", with_majority, "always new", majority_is_new)

    answers = [blank.answer for blank in blanks]
    people_accuracy = bootstrap.mean(np.equal(majority, answers))
    answer_is_new = bootstrap.mean(np.equal(_NEW, answers))
    yield Figure("people_accuracy", people_accuracy, "always new", answer_is_new)


def _blanks(
    number: int, text: Text, human_answers: dict[str, dict[str, list[str]]]
) -> Iterator[Blank]:
    """Yield each place in a story where people guessed the next referent, with answer and guesses.

    `number` is the story's index among the texts. A key of `human_answers`, such as "3_5", is the
    sentence and the word of a phrase's head, both counted from 1. Its value maps the true
    referent's label to people's guesses.
    """
    document = text.document
    for position, answers in human_answers.items():
        sentence, word = map(int, position.split("_"))
        head = document.sentence_starts[sentence - 1] + word - 1
        start = phrase_start(document, head)
        earlier_labels = {mention.label for mention in document.mentions if mention.last < start}
        ((answer, guesses),) = answers.items()
        answer, *guesses = (
            label if label in earlier_labels else _NEW for label in (answer, *guesses)
        )
        yield Blank(PlaceInText(number, start), answer, guesses)
