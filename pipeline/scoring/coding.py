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

A *story* here is a prompt with its continuation, and its *first mention* is the one to be coded.
An entity's *label* is the number that the prompt gives it, as the "1" of `[Mary]1`.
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

_NEW_LABEL = "new"  # This labels a referent that the prompt does not have.
_MIN_NOUN_PROBABILITY = 0.8  # A noun phrase is coded only if its referent is this probable.
# The words after a pronoun must be likelier by this many nats with one entity in its place than
# with any other. With a lead of one to two nats, a quarter were wrong.
_MIN_LEAD = 2.0
_MOST_WORDS_AFTER = 20  # Only this many words after a pronoun are compared.
_CLAUSE_OPENERS = ("and", "but", "or", "so", "yet", "while", "because", "though", "although")


class _ContinuedPrompt(NamedTuple):
    """A story: a prompt with its continuation, and the first mention, which is to be coded."""

    text: Text  # Its only mentions are those that the prompt numbers.
    first: int  # The index of the mention's first word.
    last: int  # The index of the mention's last word.
    linked: set[int]  # The prompt's entities that the resolver puts in the mention's cluster.
    added_from: int  # The index of the first word after the prompt.

    @property
    def words(self) -> list[str]:
        """Return the words of the continuation's first mention, whose referent is to be found."""
        return self.text.document.words[self.first : self.last + 1]


def require_codable(model: Predictor, prompts: Sequence[Text]) -> None:
    """Raise UserError unless `coded` can tell whom the continuations of `prompts` mention first.

    That takes English prompts with marked mentions, and a model that predicts referents but does
    not mark mentions itself.
    """
    if model.has_entities:
        raise UserError(
            f"{model.name} marks its mentions itself, so it needs no {option('referents', True)}."
        )
    model.require_referents()
    require_english(prompts)
    if not any(mention.label != ASKED for prompt in prompts for mention in prompt.kept):
        raise UserError(
            f"{option('referents', True)} needs prompts that mark their mentions, as in [Mary]1."
        )


def coded(
    model: Predictor, resolver: Annotator, samples: Sequence[tuple[Text, list[Token]]]
) -> pd.DataFrame:
    """Return a row per sample that says whom its continuation mentions first, and how.

    A sample is a prompt and the words added to it. `referent` is the prompt's number for the
    entity, "new", or empty in doubt. `wording` is the mention's text, and `form` its kind, such as
    a pronoun. All three are empty if the sample has no mention or is not in English.
    """
    texts = {number: _joined(*sample) for number, sample in enumerate(samples)}
    # A model may drift into another language, or into no language at all.
    texts = {number: text for number, text in texts.items() if is_english(text.document.words)}
    stories = {}
    for number, (text, findings) in zip(
        texts, annotated(resolver, list(texts.values())), strict=True
    ):
        prompt, _ = samples[number]
        if story := _with_first_mention(prompt, text, findings.clusters):
            stories[number] = story

    pronouns = {
        number: story for number, story in stories.items() if wording_of(story.words).pronoun
    }
    nouns = {number: story for number, story in stories.items() if number not in pronouns}
    labels = _noun_labels(model, nouns) | _pronoun_labels(model, pronouns)
    labels = {
        number: label
        for number, label in labels.items()
        if label != _NEW_LABEL or _is_surely_new(stories[number])
    }
    rows = [
        (
            labels.get(number),
            _as_written(story.text, story.first, story.last),
            form_of(story.words, [""] * len(story.words)),
        )
        for number, story in stories.items()
    ]
    table = pd.DataFrame(rows, list(stories), ["referent", "wording", "form"], dtype="string")
    return table.reindex(range(len(samples))).assign(model_labelled=True)


# Finding the first mention


def _joined(prompt: Text, added: Sequence[Token]) -> Text:
    """Return one text of the prompt and the `added` words, with the prompt's numbered mentions."""
    words = [*prompt.plain_words(), *(token.word for token in added)]
    sentences = [*prompt.document.sentence_numbers(), *(token.sentence for token in added)]
    starts = np.flatnonzero(np.diff(sentences, prepend=-1)).tolist()
    # The prompt keeps its spacing, but whether a space follows its last word depends on the next.
    last_of_prompt = max(0, len(prompt.document.words) - 1)
    spaces = [*prompt.document.spacing()[:-1], *usual_spacing(words, starts)[last_of_prompt:]]
    document = Document(None, 1, words, [""] * len(words), starts, space_after=spaces)
    mentions = [mention for mention in prompt.kept if mention.label != ASKED]
    return Text(prompt.name, document, mentions, is_normalised=True)


def _with_first_mention(
    prompt: Text, text: Text, clusters: Sequence[Cluster]
) -> _ContinuedPrompt | None:
    """Return `text`, which continues `prompt`, with its first mention located, or None if none.

    That is the pronoun or `[...]?` with which the prompt ends, or else the first mention of the
    resolver's `clusters` after the prompt. Of "his dog", the mention is the dog.
    """
    prompt_length = len(prompt.document.words)
    asked = next((mention for mention in prompt.kept if mention.label == ASKED), None)
    added_spans = [span for cluster in clusters for span in cluster if span[0] >= prompt_length]
    if asked:
        first, last = asked.first, asked.last
    elif _ends_in_an_unmarked_pronoun(prompt):
        first = last = prompt_length - 1
    elif added_spans:
        first, last = min(added_spans, key=lambda span: (span[0], -span[1]))
    else:
        return None
    cluster = next((cluster for cluster in clusters if (first, last) in cluster), [])
    linked = {mention.entity for mention in text.kept if (mention.first, mention.last) in cluster}
    return _ContinuedPrompt(text, first, last, linked, prompt_length)


def _ends_in_an_unmarked_pronoun(prompt: Text) -> bool:
    """Return whether the prompt ends in a subject pronoun typed as "She", and not as "[She]?"."""
    last = len(prompt.document.words) - 1
    pronoun = wording_of(prompt.document.words[-1:]).pronoun
    if not pronoun or any(mention.last == last for mention in prompt.kept):
        return False
    return pronoun.case == "subject" and pronoun.person != "this"


def _as_written(text: Text, first: int, last: int) -> str:
    """Return the words from `first` to `last`, both included, with the text's own spacing."""
    words, gaps = text.document.words[first : last + 1], text.gaps()[first : last + 1]
    return "".join(map(str.__add__, gaps, words)).strip()


# Deciding whom it means


def _noun_labels(model: Predictor, stories: dict[int, _ContinuedPrompt]) -> dict[int, str]:
    """Return whom each story's first mention, a name or noun, refers to, by the story's number.

    A story is a prompt with its continuation. The answer is the prompt's number for the entity, or
    "new". A story is left out if the model is unsure, or if the resolver links another entity.
    """
    numbers, labels = list(stories), {}
    texts, questions = _questions(list(stories.values()))
    for forecast in model.require_referents().at(texts, questions, True):
        number = numbers[forecast.question]
        story, best = stories[number], int(forecast.probability.argmax())
        entity = [None, *forecast.entities][best]
        if forecast.probability[best] >= _MIN_NOUN_PROBABILITY and story.linked <= {entity}:
            labels[number] = _label(story, entity)
    return labels


def _pronoun_labels(model: Predictor, stories: dict[int, _ContinuedPrompt]) -> dict[int, str]:
    """Return whom each story's first mention, a pronoun, refers to, by the story's number.

    A story is a prompt with its continuation. The answer is the prompt's number for the entity, or
    "new". A story is left out if its referent is in doubt.
    """
    referents = cast(WordingReferents, model.referents)
    agreeing = referents.agreeing(*_questions(list(stories.values())))
    labels, contested = {}, {}
    for (number, story), entities in zip(stories.items(), agreeing, strict=True):
        if entities is None:
            continue
        if len(entities) > 1:
            unnamed = _not_named_in_its_clause(story, entities)
            if unnamed:
                entities = unnamed
        if len(entities) > 1:
            contested[number] = entities
        elif not entities:
            labels[number] = _NEW_LABEL
        # "It" may refer to nothing, so it is coded only if the resolver links it too.
        elif _person(story) != "it" or story.linked == set(entities):
            labels[number] = _label(story, entities[0])
    for number, entity in _winners_by_substitution(model, stories, contested).items():
        if stories[number].linked & set(contested[number]) == {entity}:
            labels[number] = _label(stories[number], entity)
    return labels


def _is_surely_new(story: _ContinuedPrompt) -> bool:
    """Return whether the continuation's first mention cannot mean anything in the prompt."""
    wording, words = wording_of(story.words), [word.lower() for word in story.words]
    if _person(story) in ("i", "you", "we"):
        return False
    is_a_group = _person(story) == "they" or "both" in words or words[-1] == "two"
    if is_a_group and len({mention.entity for mention in story.text.kept}) > 1:
        return False
    prompt = story.text.document.words[: min(story.first, story.added_from)]
    content_words = {word.lower() for word in prompt if is_content(word)}
    if is_coordination(wording):
        return content_words.isdisjoint(words)
    return wording.opening == "indefinite" or words[wording.head] not in content_words


def _label(story: _ContinuedPrompt, entity: int | None) -> str:
    """Return the prompt's number for `entity`, as "1" for `[Mary]1`, or "new" if it has none.

    `story` is the prompt with its continuation.
    """
    labels = (mention.label for mention in story.text.kept if mention.entity == entity)
    return next(labels, _NEW_LABEL)


def _questions(stories: Sequence[_ContinuedPrompt]) -> tuple[list[Text], list[Question]]:
    """Return the stories' texts, and for each a `Question` that asks whom a mention refers to.

    A story is a prompt with its continuation, and the mention is the continuation's first. The
    question holds the text's index, and the mention's position and words.
    """
    questions = [Question(index, story.first, story.words) for index, story in enumerate(stories)]
    return [story.text for story in stories], questions


def _person(story: _ContinuedPrompt) -> str:
    """Return the continuation's first mention as a base pronoun ("she" for "her"), or else ""."""
    pronoun = wording_of(story.words).pronoun
    return pronoun.person if pronoun else ""


def _not_named_in_its_clause(story: _ContinuedPrompt, entities: list[int]) -> list[int]:
    """Return those `entities` that are not named in the rest of the pronoun's clause.

    The pronoun is the continuation's first mention. In "he knew Mark", Mark is ruled out. If the
    pronoun is no subject, all of them are returned.
    """
    words, pronoun = story.text.document.words, wording_of(story.words).pronoun
    if not pronoun or pronoun.case != "subject":
        return entities
    clause = set(takewhile(_is_inside_a_clause, words[story.last + 1 :]))
    named = set()
    for mention in story.text.kept:
        head = wording_of(words[mention.first : mention.last + 1]).core[-1:]
        if clause.intersection(head):
            named.add(mention.entity)
    return [entity for entity in entities if entity not in named]


def _is_inside_a_clause(word: str) -> bool:
    """Return whether `word` is neither punctuation nor a conjunction that opens a new clause."""
    return any(map(str.isalnum, word)) and word.lower() not in _CLAUSE_OPENERS


def _winners_by_substitution(
    model: Predictor, stories: dict[int, _ContinuedPrompt], contested: dict[int, list[int]]
) -> dict[int, int]:
    """Return, by story number, the entity whose name or phrase best fits in place of the pronoun.

    A story is a prompt with a continuation whose first mention is a pronoun. `contested` maps story
    numbers to their candidate entities. A story is left out unless the words after its pronoun are
    clearly likelier with one candidate than with any other.
    """
    texts, continuations, rows = list[Text](), list[Continuation](), []
    for number, entities in contested.items():
        story = stories[number]
        if story.last + 1 >= len(story.text.document.words):
            continue  # No word follows the pronoun, so there is nothing to compare.
        for entity in entities:
            mention = next(mention for mention in story.text.kept if mention.entity == entity)
            text, rest_start = _substituted(story, mention)
            continuations.append(Continuation(len(texts), rest_start))
            texts.append(text)
            rows.append((number, entity))
    if not rows:
        return {}
    scores = pd.DataFrame(rows, columns=["story", "entity"])
    scores["rest"] = model.log_probabilities(texts, continuations)["log_probability"]
    winners = {}
    for number, ranked in scores.sort_values("rest", ascending=False).groupby("story"):
        if ranked["rest"].iloc[0] - ranked["rest"].iloc[1] >= _MIN_LEAD:
            winners[number] = ranked["entity"].iloc[0]
    return winners


def _substituted(story: _ContinuedPrompt, mention: RuledMention) -> tuple[Text, int]:
    """Return the text with `mention`'s words in place of a pronoun, and the next word's index.

    The pronoun is the continuation's first mention. At most `_MOST_WORDS_AFTER` words follow it.
    """
    words, starts = story.text.document.words, story.text.document.sentence_starts
    first_word, *other_words = words[mention.first : mention.last + 1]
    if first_word.lower() in FUNCTION_WORDS and other_words:
        # "A man" would introduce someone else, so he returns as "the man".
        first_word = "the" if first_word.lower() in ("a", "an") else first_word.lower()
    if story.first in starts:
        first_word = first_word[0].upper() + first_word[1:]
    stand_in = [first_word, *other_words]

    pronoun, rest = wording_of(story.words).pronoun, words[story.last + 1 :][:_MOST_WORDS_AFTER]
    if pronoun and (pronoun.case == "possessor" or (pronoun.word == "her" and is_content(rest[0]))):
        stand_in.append("'s")
    changed = [*words[: story.first], *stand_in, *rest]
    kept_starts = [start for start in starts if start <= story.first]
    document = Document(None, 1, changed, [""] * len(changed), kept_starts)
    return replace(story.text, document=document, mentions=None), story.first + len(stand_in)
