"""Coding continuations as a story-continuation study does: whom does each mention first, and how?

A resolver finds the first mention. Whom it means is left empty unless the evidence agrees:

- A name or noun is compared with the prompt's own, as `next` does for `[the old man]?`.
- A pronoun means the only entity that it can agree with, or a new one if there is none.
- A pronoun does not mean someone whom its own clause goes on to name, as in "he knew Mark".
- Among several, the words after the pronoun decide. The language model must find them clearly
  likelier with one entity's wording in its place, and the resolver must link it to that entity.
- Nothing is called new that may be in the prompt after all: "I" and "you", which may be spoken by
  one of its people, two of them together, or a noun that it has without a mark.

So a pronoun's label never rests on the probabilities that `next` gives for it, and can test them.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, option
from pipeline.coref.annotator import Annotator
from pipeline.coref.linking import Cluster
from pipeline.inference.scorer import Question
from pipeline.scoring.annotation import annotated
from pipeline.scoring.continuations import Continuation
from pipeline.scoring.predictor import Predictor
from pipeline.text.document import Document
from pipeline.text.forms import FUNCTION_WORDS, form_of, is_content, is_coordination, wording_of
from pipeline.text.language import is_english
from pipeline.text.raw import ASKED, Token
from pipeline.text.rules import RuledMention
from pipeline.text.spacing import usual_spacing
from pipeline.text.texts import Text
from pipeline.wordings.referents import WordingReferents, require_english

NEW = "new"
_SURE = 0.8  # the least probability of a noun phrase's referent
# In nats, of the words after a pronoun. With a lead of one to two nats, a quarter were wrong.
_CLEARLY_LIKELIER = 2.0
_MOST_WORDS_AFTER = 20
_COORDINATORS = ("and", "but", "or", "so", "yet", "while", "because", "though", "although")


class _ContinuedPrompt(NamedTuple):
    """A prompt with its continuation, and the first mention that the continuation adds."""

    text: Text  # with the prompt's numbered mentions alone
    first: int
    last: int
    linked: set[int]  # the prompt's entities that the resolver puts in the mention's cluster
    added_from: int  # the first word after the prompt

    @property
    def words(self) -> list[str]:
        return self.text.document.words[self.first : self.last + 1]


def require_codable(model: Predictor, prompts: Sequence[Text]) -> None:
    """Raise UserError unless the model's continuations of these prompts can be coded."""
    if model.has_entities:
        raise UserError(
            f"{model.name} marks its mentions itself, so it needs no {option('referents', True)}."
        )
    model.require_referents()
    require_english(prompts)
    if not any(each.label != ASKED for prompt in prompts for each in prompt.kept):
        raise UserError(
            f"{option('referents', True)} needs prompts that mark their mentions, as in [Mary]1."
        )


def coded(
    model: Predictor, resolver: Annotator, samples: Sequence[tuple[Text, list[Token]]]
) -> pd.DataFrame:
    """Return the `referent`, `wording` and `form` for each prompt and the words added to it."""
    texts = {number: _joined(*sample) for number, sample in enumerate(samples)}
    # A model may drift into another language, or into no language at all.
    texts = {n: text for n, text in texts.items() if is_english(text.document.words)}
    stories = {}
    for number, found in zip(texts, annotated(resolver, list(texts.values())), strict=True):
        if story := _story(samples[number][0], found.text, found.findings.clusters):
            stories[number] = story
    pronouns = {n: story for n, story in stories.items() if wording_of(story.words).pronoun}
    nouns = {n: story for n, story in stories.items() if n not in pronouns}
    referents = _of_nouns(model, nouns) | _of_pronouns(model, pronouns)
    referents = {n: x for n, x in referents.items() if x != NEW or _is_surely_new(stories[n])}
    rows = [
        (
            referents.get(number),
            _as_written(story.text, story.first, story.last),
            form_of(story.words, [""] * len(story.words)),
        )
        for number, story in stories.items()
    ]
    table = pd.DataFrame(rows, list(stories), ["referent", "wording", "form"], dtype="string")
    return table.reindex(range(len(samples))).assign(model_labelled=True)


def _joined(prompt: Text, added: Sequence[Token]) -> Text:
    given = prompt.document
    words = [*prompt.plain_words(), *(each.word for each in added)]
    sentences = [*given.sentence_numbers(), *(each.sentence for each in added)]
    starts = np.flatnonzero(np.diff(sentences, prepend=-1)).tolist()
    spaces = [*given.spacing()[:-1], *usual_spacing(words, starts)[max(0, len(given.words) - 1) :]]
    document = Document(None, 1, words, [""] * len(words), starts, space_after=spaces)
    mentions = [each for each in prompt.kept if each.label != ASKED]
    return Text(prompt.name, document, mentions, is_normalised=True)


def _story(prompt: Text, text: Text, clusters: Sequence[Cluster]) -> _ContinuedPrompt | None:
    """Return None if nobody and nothing is mentioned. Of "his dog", the mention is the dog."""
    asked = next((each for each in prompt.kept if each.label == ASKED), None)
    spans = [span for each in clusters for span in each if span[0] >= len(prompt.document.words)]
    if asked:
        first, last = asked.first, asked.last
    elif _ends_in_an_unmarked_pronoun(prompt):
        first = last = len(prompt.document.words) - 1
    elif spans:
        first, last = min(spans, key=lambda span: (span[0], -span[1]))
    else:
        return None
    cluster = next((each for each in clusters if (first, last) in each), [])
    linked = {each.entity for each in text.kept if (each.first, each.last) in cluster}
    return _ContinuedPrompt(text, first, last, linked, len(prompt.document.words))


def _ends_in_an_unmarked_pronoun(prompt: Text) -> bool:
    """Return whether it is a pronoun prompt that was typed as "She", and not as "[She]?"."""
    last, pronoun = len(prompt.document.words) - 1, wording_of(prompt.document.words[-1:]).pronoun
    is_marked = any(each.last == last for each in prompt.kept)
    return (
        bool(pronoun and pronoun.case == "subject" and pronoun.person != "this") and not is_marked
    )


def _as_written(text: Text, first: int, last: int) -> str:
    words, gaps = text.document.words[first : last + 1], text.gaps()[first : last + 1]
    return "".join(map(str.__add__, gaps, words)).strip()


def _is_surely_new(story: _ContinuedPrompt) -> bool:
    """Return False if the mention may be someone or something in the prompt after all."""
    wording, words = wording_of(story.words), [word.lower() for word in story.words]
    if _person(story) in ("i", "you", "we"):
        return False
    is_a_group = _person(story) == "they" or "both" in words or words[-1] == "two"
    if is_a_group and len({each.entity for each in story.text.kept}) > 1:
        return False
    prompt = story.text.document.words[: min(story.first, story.added_from)]
    in_prompt = {word.lower() for word in prompt if is_content(word)}
    if is_coordination(wording):
        return in_prompt.isdisjoint(words)
    return wording.opening == "indefinite" or words[wording.head] not in in_prompt


def _label(story: _ContinuedPrompt, entity: int | None) -> str:
    return next((each.label for each in story.text.kept if each.entity == entity), NEW)


def _questions(stories: Sequence[_ContinuedPrompt]) -> tuple[list[Text], list[Question]]:
    questions = [Question(n, story.first, story.words) for n, story in enumerate(stories)]
    return [story.text for story in stories], questions


def _of_nouns(model: Predictor, stories: dict[int, _ContinuedPrompt]) -> dict[int, str]:
    """Return the labels of those names and nouns whose referent is sure."""
    numbers, labels = list(stories), {}
    for forecast in model.require_referents().at(*_questions(list(stories.values())), True):
        story, best = stories[numbers[forecast.question]], int(forecast.probability.argmax())
        entity = [None, *forecast.entities][best]
        if forecast.probability[best] >= _SURE and story.linked <= {entity}:
            labels[numbers[forecast.question]] = _label(story, entity)
    return labels


def _of_pronouns(model: Predictor, stories: dict[int, _ContinuedPrompt]) -> dict[int, str]:
    """Return the labels of those pronouns whose referent is sure."""
    referents = cast(WordingReferents, model.referents)
    possible = dict(
        zip(stories, referents.agreeing(*_questions(list(stories.values()))), strict=True)
    )
    labels, contested = {}, {}
    for number, story in stories.items():
        entities = possible[number]
        if entities is None:
            continue
        if len(entities) > 1:
            entities = _not_named_in_its_clause(story, entities) or entities
        if len(entities) > 1:
            contested[number] = entities
        elif not entities:
            labels[number] = NEW
        elif _person(story) != "it" or story.linked == set(entities):  # "it" may mean nothing
            labels[number] = _label(story, entities[0])
    for number, entity in _by_substitution(model, stories, contested).items():
        if stories[number].linked & set(contested[number]) == {entity}:
            labels[number] = _label(stories[number], entity)
    return labels


def _person(story: _ContinuedPrompt) -> str:
    """Return the person of the story's pronoun, such as "she" for "her"."""
    pronoun = wording_of(story.words).pronoun
    return pronoun.person if pronoun else ""


def _not_named_in_its_clause(story: _ContinuedPrompt, entities: list[int]) -> list[int]:
    """Return those `entities` whose names or nouns do not follow the story's subject pronoun."""
    words, pronoun = story.text.document.words, wording_of(story.words).pronoun
    if not pronoun or pronoun.case != "subject":
        return entities
    clause = set(takewhile(_is_inside_a_clause, words[story.last + 1 :]))
    heads = (
        (each.entity, wording_of(words[each.first : each.last + 1]).core[-1:])
        for each in story.text.kept
    )
    named = {entity for entity, head in heads if clause.intersection(head)}
    return [entity for entity in entities if entity not in named]


def _is_inside_a_clause(word: str) -> bool:
    return any(map(str.isalnum, word)) and word.lower() not in _COORDINATORS


def _by_substitution(
    model: Predictor, stories: dict[int, _ContinuedPrompt], contested: dict[int, list[int]]
) -> dict[int, int]:
    """Return the entity, where there is one, after whose wording the rest is clearly likeliest."""
    texts, wanted, rows = list[Text](), list[Continuation](), []
    for number, entities in contested.items():
        story = stories[number]
        for entity in entities if story.last + 1 < len(story.text.document.words) else ():
            mention = next(each for each in story.text.kept if each.entity == entity)
            text, place = _substituted(story, mention)
            wanted.append(Continuation(len(texts), place))
            texts.append(text)
            rows.append((number, entity))
    if not rows:
        return {}
    scores = pd.DataFrame(rows, columns=["story", "entity"])
    scores["rest"] = model.log_probabilities(texts, wanted)["log_probability"]
    winners = {}
    for number, own in scores.sort_values("rest", ascending=False).groupby("story"):
        if own["rest"].iloc[0] - own["rest"].iloc[1] >= _CLEARLY_LIKELIER:
            winners[number] = own["entity"].iloc[0]
    return winners


def _substituted(story: _ContinuedPrompt, mention: RuledMention) -> tuple[Text, int]:
    """Return the story with `mention`'s words for its pronoun, and the place of the rest."""
    words, starts = story.text.document.words, story.text.document.sentence_starts
    first, *others = words[mention.first : mention.last + 1]
    if first.lower() in FUNCTION_WORDS and others:
        first = "the" if first.lower() in ("a", "an") else first.lower()
    stand_in = [first[0].upper() + first[1:] if story.first in starts else first, *others]
    pronoun, rest = wording_of(story.words).pronoun, words[story.last + 1 :][:_MOST_WORDS_AFTER]
    if pronoun and (pronoun.case == "possessor" or (pronoun.word == "her" and is_content(rest[0]))):
        stand_in.append("'s")
    changed = [*words[: story.first], *stand_in, *rest]
    kept_starts = [start for start in starts if start <= story.first]
    document = Document(None, 1, changed, [""] * len(changed), kept_starts)
    return replace(story.text, document=document, mentions=None), story.first + len(stand_in)
