"""At each place, the forms that the language model expects, and the entities that each may mean.

This file builds the arrays that equations.py works on. Their sizes are N questions, R rows, F noun
forms and L links. After "[Mary]1 met [the miller]2 because" there is one question, with:

    rows        0 a new entity          1 Mary      2 the miller
    noun forms  0 any other word        1 " Mary"   2 " miller"
    links       form 1 to row 1, and form 2 to row 2

Each noun form has a mass for each opening, so " miller" has one for "the miller", one for "a
miller", and so on. The arrays of several questions are joined end to end, without padding.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.inference.scorer import Question
from pipeline.text.forms import (
    FORM_WORDS,
    OPENINGS,
    PRONOUNS,
    Pronoun,
    Wording,
    ends_sentence,
    is_content,
    wording_of,
)
from pipeline.text.texts import Text
from pipeline.wordings.aliases import core_tokens_at, wanted_tokens
from pipeline.wordings.entities import Agreement, EntityTracker, read_agreement
from pipeline.wordings.features import (
    MATCH_FEATURES,
    form_features,
    link_features,
    match_features,
    row_features,
)
from pipeline.wordings.noun_forms import AS_DETERMINER, longest_form, noun_forms
from pipeline.wordings.reader import AT_PLACE, FormReader, PlaceProbabilities, WantedTokens

_PRONOUN_COLUMNS = [FORM_WORDS.index(pronoun.word) for pronoun in PRONOUNS]
# A batch is closed once it has more rows or more questions than this.
_ROWS_AT_ONCE = 20_000
_QUESTIONS_AT_ONCE = 200


class CandidateArrays(NamedTuple):
    """The rows, noun forms and links of one or more questions, each of which has one place.

    A field whose name ends in `_place`, `_row` or `_form` holds indices of places, rows or forms.
    """

    rows: np.ndarray  # [R, ROW_FEATURES]
    row_place: np.ndarray  # [R]
    pronoun_mass: np.ndarray  # [N, PRONOUNS]
    forms: np.ndarray  # [F, FORM_FEATURES]
    noun_mass: np.ndarray  # [F, OPENINGS]
    form_place: np.ndarray  # [F]
    links: np.ndarray  # [L, LINK_FEATURES]
    link_row: np.ndarray  # [L]
    link_form: np.ndarray  # [L]
    # The rest describe the wording that a question gives. Without one, they mean nothing.
    observed_pronoun: np.ndarray  # [N]: its index in PRONOUNS, or -1 if it is no pronoun
    observed_form: np.ndarray  # [N]: the noun form with which it starts
    observed_opening: np.ndarray  # [N]: its index in OPENINGS
    matches: np.ndarray  # [R, MATCH_FEATURES]: how it compares with each entity, if no pronoun


class CandidateBatch(NamedTuple):
    """The candidates of several questions, with what is needed to tell them apart again."""

    questions: list[int]  # each question's index
    entities: list[list[int]]  # for each question, the entities of its rows from row 1 on
    candidates: CandidateArrays


class ModelAnswers(NamedTuple):
    """All that the language model has been asked about some texts, and what it answered."""

    reader: FormReader
    agreement: Mapping[Wording, Agreement]
    wanted: Mapping[int, WantedTokens]  # keyed by the text's index
    # Pairs of a (text, place) and the probabilities there, sorted by the former
    probabilities: Iterable[tuple[tuple[int, int], PlaceProbabilities]]


def ask_language_model(
    reader: FormReader, texts: Sequence[Text], questions: Sequence[Question]
) -> ModelAnswers:
    """Return a language model's evidence on who is mentioned at the word that each question names.

    That is its next-token probabilities there, and which pronouns fit each noun phrase. The former
    are computed only as the result's `probabilities` is iterated, which can be done once.
    """
    places = sorted({(question.text, question.word) for question in questions})
    wanted = {
        number: wanted_tokens(reader, texts[number], [word for _, word in text_places])
        for number, text_places in groupby(places, lambda place: place[0])
    }
    observed = (wording_of(question.wording) for question in questions if question.wording)
    nouns = noun_wordings(texts[number] for number in wanted)
    nouns |= {wording for wording in observed if not wording.pronoun}
    probabilities = zip(places, reader.expected(texts, places, wanted), strict=True)
    return ModelAnswers(reader, read_agreement(reader, nouns), wanted, probabilities)


def noun_wordings(texts: Iterable[Text]) -> set[Wording]:
    """Return the distinct noun phrases by which the texts mention entities, without pronouns.

    Each is parsed into a `Wording`: its kind of determiner, and its words from there to the head.
    Only the mentions in `text.kept`, which the mention rules did not drop, count.
    """
    wordings = set[Wording]()
    for text in texts:
        words = text.plain_words()
        for mention in text.kept:
            wordings.add(wording_of(words[mention.first : mention.last + 1]))
    return {wording for wording in wordings if not wording.pronoun}


def candidate_batches(
    texts: Sequence[Text], questions: Sequence[Question], answers: ModelAnswers, whole_phrases: bool
) -> Iterator[CandidateBatch]:
    """Yield the features of each question's candidate referents, for many questions at a time.

    A question asks who is mentioned at one word of a text. Each batch has its questions' indices,
    in the order of texts and words, the known entities at each, and their joined feature arrays.
    `answers`, from `ask_language_model`, must cover these questions and the texts' mentions, and
    may cover more. With `whole_phrases`, the question at "her dog" is about the dog, and never its
    owner.
    """
    questions_at: dict[tuple[int, int], list[int]] = {}
    for number, question in enumerate(questions):
        questions_at.setdefault((question.text, question.word), []).append(number)

    numbers: list[int] = []
    entities: list[list[int]] = []
    parts: list[CandidateArrays] = []
    row_count = 0
    for text_number, text_places in groupby(answers.probabilities, lambda pair: pair[0][0]):
        tracker = EntityTracker(texts[text_number], answers.reader, answers.agreement)
        gaps = texts[text_number].gaps()
        for place, probabilities in text_places:
            for number in questions_at.pop(place, ()):
                part = _candidates(
                    tracker, gaps, questions[number], answers, probabilities, whole_phrases
                )
                numbers.append(number)
                entities.append(list(tracker.discourse.rows))
                parts.append(part)
                row_count += len(part.rows)
            is_full = row_count > _ROWS_AT_ONCE or len(parts) > _QUESTIONS_AT_ONCE
            if parts and (is_full or not questions_at):
                yield CandidateBatch(numbers, entities, _concatenated(parts))
                numbers, entities, parts, row_count = [], [], [], 0


def _concatenated(parts: Sequence[CandidateArrays]) -> CandidateArrays:
    """Return one batch of candidate referents' features, joined from `parts` of one mention each.

    Each array is joined end to end. Indices into the arrays are shifted to match, and all floats
    become float32.
    """
    offsets_by_suffix: dict[str, Iterable[int]] = {
        "place": range(len(parts)),
        "row": np.cumsum([0, *(len(part.rows) for part in parts[:-1])]),
        "form": np.cumsum([0, *(len(part.forms) for part in parts[:-1])]),
    }
    fields = []
    for name, arrays in zip(CandidateArrays._fields, zip(*parts, strict=True), strict=True):
        # An index moves up by the number of places, rows or forms in the parts before its own.
        offsets = offsets_by_suffix.get(name.rpartition("_")[2], [0] * len(parts))
        joined = np.concatenate(
            [array + offset for array, offset in zip(arrays, offsets, strict=True)]
        )
        fields.append(joined.astype(np.float32) if joined.dtype.kind == "f" else joined)
    return CandidateArrays(*fields)


def _candidates(
    tracker: EntityTracker,
    gaps: Sequence[str],
    question: Question,
    answers: ModelAnswers,
    probabilities: PlaceProbabilities,
    whole_phrase: bool,
) -> CandidateArrays:
    """Return the features from which to predict who is mentioned at the word `question.word`.

    They describe each candidate referent (a new entity, then the known ones), and each way in which
    the mention may start, such as "she" or "the miller", with the language model's probability of
    it. If the question gives the mention's words, those are compared with each candidate too.
    `tracker`, which holds the entities so far, is first moved on to that word.
    """
    words, place, reader = tracker.discourse.words, question.word, answers.reader
    tracker.read_to(place)
    salience = tracker.discourse.salience(place)
    starts_sentence = ends_sentence(words, place)
    first_tokens = answers.wanted[question.text].first_tokens
    nouns = noun_forms(tracker, reader, first_tokens, probabilities, starts_sentence)

    # Form 0, "any other word", has what the aliases leave of each opening's mass. An alias that
    # starts with a function word was never part of that mass.
    opening_mass = np.append(probabilities.content[AT_PLACE], nouns.form_words @ AS_DETERMINER)
    starts_with_content = reader.is_content[nouns.first_tokens]
    other_mass = (opening_mass - nouns.mass[starts_with_content].sum(0)).clip(1e-9)
    forms = form_features(nouns, other_mass, whole_phrase, starts_sentence)

    wording = wording_of(question.wording) if question.wording else None
    pronoun = pronoun_in_context(wording, words[place + 1 : place + 2])
    form, opening, matches = 0, 0, np.zeros((len(tracker), len(MATCH_FEATURES)))
    if wording and not wording.pronoun:
        form = longest_form(nouns, core_tokens_at(reader, wording, words, gaps, place).tokens)
        opening = OPENINGS.index(wording.opening)
        agreement = answers.agreement[wording]
        matches = match_features(tracker, question.wording, wording, agreement, salience)
    return CandidateArrays(
        rows=row_features(tracker, salience, nouns, whole_phrase),
        row_place=np.zeros(len(tracker), int),
        pronoun_mass=nouns.form_words[None, _PRONOUN_COLUMNS] + 1e-9,
        forms=forms,
        noun_mass=np.vstack([other_mass, nouns.mass]),
        form_place=np.zeros(len(forms), int),
        links=link_features(salience, nouns.links),
        link_row=nouns.links.rows,
        link_form=1 + nouns.link_form,  # form 0 has no links
        observed_pronoun=np.array([PRONOUNS.index(pronoun) if pronoun else -1]),
        observed_form=np.array([form]),
        observed_opening=np.array([opening]),
        matches=matches,
    )


def pronoun_in_context(wording: Wording | None, following: Sequence[str]) -> Pronoun | None:
    """Return a parsed mention's pronoun with its person and case, or None if it is no pronoun.

    "Him" gives `Pronoun("him", "he", "object")`. "Her" is the possessor if the `following` words
    start with a content word, and otherwise the object.
    """
    if wording is None or wording.pronoun is None:
        return None
    if wording.pronoun.word == "her" and following and is_content(following[0]):
        return Pronoun("her", "she", "possessor")
    return wording.pronoun
