"""At each place, the forms that the language model expects, and the entities that each may mean.

Shapes: N places, R rows (at each place a new entity, then the known ones), F noun forms (at each
place any other word, then the starts of earlier wordings), L links from such a form to an entity.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.inference.scorer import Question
from pipeline.text.forms import (
    DETERMINERS,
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
from pipeline.wordings.calls import MATCHES, phrase_of, tokens_at, wanted_of
from pipeline.wordings.discourse import SALIENCE
from pipeline.wordings.entities import (
    AGREEMENT,
    CALL_FACTS,
    HE,
    IT,
    THEY,
    Agreement,
    EntityTracker,
    fact_vector,
    read_agreement,
)
from pipeline.wordings.reader import THIRD_PERSONS, Expected, FormReader, Tokens, Wanted

ROW_FEATURES = (
    *SALIENCE,
    *AGREEMENT,
    "beside_clause_subject",
    "log_share_of_names",
    "new_whole_phrase",
)
_OF_ITS_ENTITY = ("log_words_back", "log_count", "same_sentence")
LINK_FEATURES = (*CALL_FACTS, *_OF_ITS_ENTITY, "log_uses")
FORM_FEATURES = (
    *("always", "known_piece", "whole_phrase", "sentence_start"),
    *("log_mass", "log_form_words"),
)
MATCH_FEATURES = (*MATCHES, "other_name", "log_agreement", "is_another")

_PRONOUN_COLUMNS = [FORM_WORDS.index(each.word) for each in PRONOUNS]
_AS_DETERMINER = np.array(  # "that" is mostly no determiner, and "her" as often an object
    [
        [(word in words) * {"that": 0.2, "her": 0.5}.get(word, 1) for words in DETERMINERS.values()]
        for word in FORM_WORDS
    ]
)
_LEAST_MASS = 2e-5  # a less likely token counts as any other word, which spares most of the work
_ROWS_AT_ONCE, _PLACES_AT_ONCE = 20_000, 200


class CandidateArrays(NamedTuple):
    """Arrays. Each that ends in a unit's name holds indices of such units."""

    rows: np.ndarray  # [R, ROW_FEATURES]
    row_place: np.ndarray
    pronoun_mass: np.ndarray  # [N, PRONOUNS]
    forms: np.ndarray  # [F, FORM_FEATURES]
    noun_mass: np.ndarray  # [F, OPENINGS]
    form_place: np.ndarray
    links: np.ndarray  # [L, LINK_FEATURES]
    link_row: np.ndarray
    link_form: np.ndarray
    # The wording that was given: [N] as a pronoun, or else as a noun form with its opening
    said_pronoun: np.ndarray  # -1 for a noun
    said_form: np.ndarray
    said_opening: np.ndarray
    matches: np.ndarray  # [R, MATCH_FEATURES], of a noun


class Batch(NamedTuple):
    questions: list[int]
    entities: list[list[int]]  # of each question, after the new one
    candidates: CandidateArrays


class Reading(NamedTuple):
    """All that the language model has said about some texts."""

    reader: FormReader
    agreement: Mapping[Wording, Agreement]
    wanted: Mapping[int, Wanted]  # by text
    expected: Iterable[tuple[tuple[int, int], Expected]]  # by text and place, in their order


class _NounForms(NamedTuple):
    """The starts of earlier wordings at one place, each as far as the model has read it."""

    starts: list[Tokens]
    mass: np.ndarray  # [form, OPENINGS]
    link_form: np.ndarray
    link_row: np.ndarray
    link_facts: np.ndarray
    form_words: np.ndarray  # [FORM_WORDS], without what goes on to such a wording


def _start_read(tokens: Tokens, expected: Expected) -> Tokens:
    """Return as much of `tokens` as the model has given a probability."""
    size = 1
    while size < len(tokens) and tokens[size] in expected.next_tokens.get(tokens[:size], ()):
        size += 1
    return tokens[:size]


def _noun_forms(
    entities: EntityTracker,
    reader: FormReader,
    first_tokens: np.ndarray,
    expected: Expected,
    starts_sentence: bool,
) -> _NounForms:
    """Return the forms that are likely enough to count. `first_tokens` are those of `expected`."""
    tokens, rows, facts = entities.links()
    bare, after_the = expected.first_tokens[:, first_tokens.searchsorted(tokens)]
    is_likely = bare + after_the * expected.form_words.sum() > _LEAST_MASS
    # The links of a token with a branch are divided among the forms that the branch tells apart.
    branching = sorted(
        {start[0] for start in expected.next_tokens} & set(tokens[is_likely].tolist())
    )
    is_plain = is_likely & ~np.isin(tokens, branching)
    links: dict[tuple[Tokens, int], np.ndarray] = {
        ((token,), row): own
        for token, row, own in zip(
            tokens[is_plain].tolist(), rows[is_plain].tolist(), facts[is_plain], strict=True
        )
    }
    for token in branching:
        for row, call in entities.calls[token]:
            key = _start_read(call.tokens, expected), row
            if len(key[0]) > 1:  # more than a short first token has been read
                call = call._replace(facts=call.facts - {"partial"})
            links[key] = np.maximum(links.get(key, 0), fact_vector(call))

    # Each form has its first token's probability, times that of the rest, less its longer forms'.
    shares = {start: _probability_of_rest(start, expected) for start, _ in links}
    for start in sorted((each for each in shares if each[1:]), key=len):
        shorter = (start[:size] for size in range(len(start) - 1, 0, -1))
        if parent := next((each for each in shorter if each in shares), None):
            shares[parent] -= _probability_of_rest(start, expected)
    starts = list(shares)
    firsts = np.array([start[0] for start in starts], dtype=int)
    share = np.array(list(shares.values())).clip(0)
    for form in np.flatnonzero(~reader.is_content[firsts]):
        share[form] *= _may_be_a_name(starts[form], entities, reader, starts_sentence)
    bare, after_the = expected.first_tokens[:, first_tokens.searchsorted(firsts)] * share

    form_words, is_form_word = expected.form_words.copy(), reader.form_word[firsts] >= 0
    np.subtract.at(form_words, reader.form_word[firsts[is_form_word]], bare[is_form_word])
    form_words = form_words.clip(0)
    # Every determiner goes on as "the" does, with a content word.
    going_on = after_the / max(expected.content[1].sum(), 0.3)
    is_capital = reader.is_capital[firsts]
    mass = np.column_stack(
        [bare * ~is_capital, bare * is_capital, np.outer(going_on, form_words @ _AS_DETERMINER)]
    )
    form_of = {start: form for form, start in enumerate(starts)}
    ends = np.array([(form_of[start], row) for start, row in links], dtype=int).reshape(-1, 2)
    link_facts = np.array(list(links.values()), np.float32).reshape(-1, len(CALL_FACTS))
    return _NounForms(starts, mass, ends[:, 0], ends[:, 1], link_facts, form_words)


def _probability_of_rest(start: Tokens, expected: Expected) -> float:
    probability = 1.0
    for size in range(1, len(start)):
        probability *= expected.next_tokens[start[:size]][start[size]]
    return probability


def _may_be_a_name(
    start: Tokens, entities: EntityTracker, reader: FormReader, starts_sentence: bool
) -> bool:
    """Return whether a form whose first token spells a function word stands for its calls.

    It does if the model has read on, as to "Me|gan", or if the capital can only be a name's.
    """
    if len(start) > 1:
        return True
    is_whole = any(call.tokens == start for _, call in entities.calls[start[0]])
    return bool(reader.is_capital[start[0]]) and (is_whole or not starts_sentence)


def said_pronoun(said: Wording | None, following: Sequence[str]) -> Pronoun | None:
    """Return the pronoun that a wording is, if any. The words after it tell which "her" it is."""
    if said and said.pronoun and said.pronoun.word == "her" and any(map(is_content, following[:1])):
        return Pronoun("her", "she", "possessor")
    return said.pronoun if said else None


def _matches(
    entities: EntityTracker,
    words: Sequence[str],
    said: Wording,
    own: Agreement,
    salience: np.ndarray,
) -> np.ndarray:
    """Return [row, MATCH_FEATURES] for a given noun phrase."""
    phrase = phrase_of(words, said)
    matches = entities.phrases.matches(phrase, len(entities))
    known = dict(
        zip(
            (*MATCHES, *AGREEMENT, *SALIENCE),
            np.column_stack([matches, entities.agreement(), salience]).T,
            strict=True,
        )
    )
    # The two should be of one kind: a person, a thing, or several.
    agreement = sum(
        np.exp(known[f"fits_{THIRD_PERSONS[kind]}"] + own.fits[kind]) for kind in (HE, IT, THEY)
    )
    log_agreement = np.log(agreement).clip(max=0) * known["noun"]
    other_name = ~matches.any(1) * known["name"] * phrase.is_name

    is_not = np.column_stack([known[f"is_not_{person}"] for person in THIRD_PERSONS])
    is_described = known["copula_subject"] + known["before_comma"] > 0
    signs_of_another = [
        np.maximum(is_not, own.ruled_out).min(1) * known["noun"],  # no pronoun fits both
        known["words_clash"],
        known["is_owner"],
        known["is_inside"] * known["animate"],  # a thing may be "the city of London"
        (said.opening == "indefinite") * ~is_described * (1 - known["new"]),
    ]
    is_another = np.max(signs_of_another, axis=0)
    if said.opening != "indefinite":
        is_another *= 1 - known["same_phrase"]
    return np.column_stack([matches, other_name, log_agreement, is_another])


def _candidates(
    entities: EntityTracker,
    gaps: Sequence[str],
    question: Question,
    reading: Reading,
    expected: Expected,
    whole_phrase: bool,
) -> CandidateArrays:
    discourse, place, reader = entities.discourse, question.word, reading.reader
    entities.read_to(place)
    salience, agreement = discourse.salience(place), entities.agreement()
    starts_sentence = ends_sentence(discourse.words, place)
    first_tokens = reading.wanted[question.text].first_tokens
    nouns = _noun_forms(entities, reader, first_tokens, expected, starts_sentence)

    is_counted = reader.is_content[[start[0] for start in nouns.starts]]
    all_nouns = np.append(expected.content[0], nouns.form_words @ _AS_DETERMINER)
    other_nouns = (all_nouns - nouns.mass[is_counted].sum(0)).clip(1e-9)
    is_name = nouns.link_facts[:, [CALL_FACTS.index("head"), CALL_FACTS.index("first")]].any(1)
    names = np.bincount(nouns.link_row, nouns.mass.sum(1)[nouns.link_form] * is_name, len(entities))
    share = np.log(names / (names.sum() + 1e-12) + 1e-3) * (entities.nouns[: len(entities)] > 0)
    is_subject = salience[:, SALIENCE.index("clause_subject")]
    is_beside = is_subject.max() - is_subject
    is_known = np.arange(1 + len(nouns.starts)) > 0
    # These two are centred near their usual values, which makes their weights easier to fit.
    log_mass = np.log(np.append(other_nouns.sum() / 0.3, nouns.mass.sum(1) / 0.01) + 1e-4)
    log_form_words = np.log(nouns.form_words.sum() / 0.3 + 1e-3)
    of_entity = salience[nouns.link_row][:, [SALIENCE.index(name) for name in _OF_ITS_ENTITY]]

    uses = [
        entities.uses[nouns.starts[form][0], row]
        for form, row in zip(nouns.link_form.tolist(), nouns.link_row.tolist(), strict=True)
    ]

    said = wording_of(question.wording) if question.wording else None
    pronoun = said_pronoun(said, discourse.words[place + 1 : place + 2])
    said_form, matches = 0, np.zeros((len(entities), len(MATCH_FEATURES)))
    if said and not said.pronoun:
        tokens = tokens_at(reader, said, discourse.words, gaps, place).tokens
        forms = (
            form for form, start in enumerate(nouns.starts, 1) if tokens[: len(start)] == start
        )
        said_form = max(forms, key=lambda form: len(nouns.starts[form - 1]), default=0)
        matches = _matches(entities, question.wording, said, reading.agreement[said], salience)
    return CandidateArrays(
        rows=np.column_stack(
            [salience, agreement, is_beside, share, salience[:, 0] * whole_phrase]
        ),
        row_place=np.zeros(len(entities), int),
        pronoun_mass=nouns.form_words[None, _PRONOUN_COLUMNS] + 1e-9,
        forms=np.column_stack(
            np.broadcast_arrays(
                1, is_known, whole_phrase, starts_sentence, log_mass, log_form_words
            )
        ).astype(float),
        noun_mass=np.vstack([other_nouns, nouns.mass]),
        form_place=np.zeros(len(is_known), int),
        links=np.column_stack([nouns.link_facts, of_entity, np.log(uses)]),
        link_row=nouns.link_row,
        link_form=1 + nouns.link_form,
        said_pronoun=np.array([PRONOUNS.index(pronoun) if pronoun else -1]),
        said_form=np.array([said_form]),
        said_opening=np.array([OPENINGS.index(said.opening) if said and said.opening else 0]),
        matches=matches,
    )


def _joined(parts: Sequence[CandidateArrays]) -> CandidateArrays:
    offsets = {
        "place": range(len(parts)),
        "row": np.cumsum([0, *(len(each.rows) for each in parts)]),
        "form": np.cumsum([0, *(len(each.forms) for each in parts)]),
    }
    arrays = []
    for name, own in zip(CandidateArrays._fields, zip(*parts, strict=True), strict=True):
        shifts: Iterable[int] = offsets.get(name.rpartition("_")[2], [0] * len(parts))
        joined = np.concatenate([each + shift for each, shift in zip(own, shifts, strict=False)])
        arrays.append(joined.astype(np.float32) if joined.dtype.kind == "f" else joined)
    return CandidateArrays(*arrays)


def nouns_in(texts: Iterable[Text]) -> set[Wording]:
    """Return the wordings of the texts' kept mentions, apart from pronouns."""
    wordings = set[Wording]()
    for text in texts:
        words = text.plain_words()
        wordings.update(wording_of(words[each.first : each.last + 1]) for each in text.kept)
    return {wording for wording in wordings if not wording.pronoun}


def read(reader: FormReader, texts: Sequence[Text], questions: Sequence[Question]) -> Reading:
    """Return what the model says at each question's place, which it reads once and on demand."""
    places = sorted({each[:2] for each in questions})
    wanted = {
        number: wanted_of(reader, texts[number], [place for _, place in own])
        for number, own in groupby(places, lambda place: place[0])
    }
    given = (wording_of(each.wording) for each in questions if each.wording)
    nouns = nouns_in(texts[n] for n in wanted) | {each for each in given if not each.pronoun}
    expected = zip(places, reader.expected(texts, places, wanted), strict=True)
    return Reading(reader, read_agreement(reader, nouns), wanted, expected)


def batches(
    texts: Sequence[Text], questions: Sequence[Question], reading: Reading, whole_phrases: bool
) -> Iterator[Batch]:
    """Yield the questions' candidates. `reading` is of these mentions, or of more."""
    asked: dict[tuple[int, int], list[int]] = {}
    for number, question in enumerate(questions):
        asked.setdefault(question[:2], []).append(number)
    waiting, rows = list[tuple[int, list[int], CandidateArrays]](), 0
    for text, places in groupby(reading.expected, lambda each: each[0][0]):
        entities, gaps = (
            EntityTracker(texts[text], reading.reader, reading.agreement),
            texts[text].gaps(),
        )
        for place, expected in places:
            for number in asked.pop(place, ()):
                own = _candidates(
                    entities, gaps, questions[number], reading, expected, whole_phrases
                )
                waiting.append((number, list(entities.discourse.rows), own))
                rows += len(own.rows)
            if waiting and (rows > _ROWS_AT_ONCE or len(waiting) > _PLACES_AT_ONCE or not asked):
                numbers, known, parts = zip(*waiting, strict=True)
                yield Batch(list(numbers), list(known), _joined(parts))
                waiting, rows = [], 0
