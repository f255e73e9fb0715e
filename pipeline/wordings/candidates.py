"""At each place, the forms that the language model expects, and the entities that each may mean.

Shapes: N places, R rows (at each place a new entity, then the known ones), F noun forms (at each
place any other word, then the pieces of earlier mentions), L links from such a piece to an entity.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.inference.referents import Question
from pipeline.text.forms import (
    DETERMINERS,
    FORM_WORDS,
    OPENINGS,
    PERSONS,
    PRONOUNS,
    Wording,
    ends_sentence,
    is_content,
    wording_of,
)
from pipeline.text.texts import Text
from pipeline.wordings.discourse import SALIENCE, Discourse
from pipeline.wordings.reader import THIRD_PERSONS, Expected, FormReader

_AGREEMENT = [f"{fact}_{person}" for fact in ("ever", "last") for person in PERSONS]
_AGREEMENT += [*(f"fits_{person}" for person in THIRD_PERSONS), "has_pronoun", "animate"]
ROW_FEATURES = (*SALIENCE, *_AGREEMENT, "log_share_of_names", "new_whole_phrase")
_OF_A_WORD = ("link", "head", "first", "core", "capital", "partial", "other_number")
_OF_A_LINK = (*_OF_A_WORD, *(f"was_{each}" for each in OPENINGS))
_OF_ITS_ENTITY = ("log_words_back", "log_count", "same_sentence")
LINK_FEATURES = (*_OF_A_LINK, *_OF_ITS_ENTITY)
FORM_FEATURES = ("always", "known_piece", "whole_phrase", "sentence_start")

_PRONOUN_COLUMNS = [FORM_WORDS.index(each.word) for each in PRONOUNS]
_AS_DETERMINER = np.array(  # "that" is mostly no determiner, and "her" as often an object
    [
        [(word in words) * {"that": 0.2, "her": 0.5}.get(word, 1) for words in DETERMINERS.values()]
        for word in FORM_WORDS
    ]
)
_LEAST_MASS = 2e-5  # a less likely piece counts as any other word, which spares most of the work
_LONGEST_READ_WHOLE = 7  # of a longer mention, only the words up to the head are remembered
_ROWS_AT_ONCE, _PLACES_AT_ONCE = 20_000, 200


class Candidates(NamedTuple):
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
    # [N]: the wording that was given, as a pronoun or else as a noun form with its opening
    said_pronoun: np.ndarray  # -1 for a noun
    said_form: np.ndarray
    said_opening: np.ndarray


class Batch(NamedTuple):
    questions: list[int]
    entities: list[list[int]]  # of each question, after the new one
    candidates: Candidates


def _noun(wording: Wording) -> str:
    """What the language model is asked about, to learn its gender and number."""
    *before, head = wording.core
    if not head[:1].isupper():
        return f"the {head}"
    name = " ".join([*(word for word in before[-1:] if word[:1].isupper()), head])
    return f"the {name}" if wording.opening in DETERMINERS else name


def _spellings(words: Sequence[str], wording: Wording) -> Iterator[tuple[str, set[str]]]:
    """The words by which a mention's entity may be called again, each with what it was there."""
    for word in filter(is_content, words if len(words) <= _LONGEST_READ_WHOLE else wording.core):
        facts = {"head": word == wording.core[-1], "first": word == wording.core[0]}
        facts |= {"core": word in wording.core, "capital": word[0].isupper()}
        facts[f"was_{wording.opening}"] = facts["first"]
        yield word, {name for name in facts if facts[name]}
        if facts["head"] and word.islower() and len(word) > 2:
            yield word[:-1] if word.endswith("s") else f"{word}s", {"other_number"}


class Lexicon:
    """What the language model says of the words in the mentions of some texts."""

    def __init__(self, reader: FormReader, texts: dict[int, Text]) -> None:
        self.first_piece, self.pieces = cache(reader.first_piece), dict[int, list[str]]()
        nouns = set[str]()
        for number, text in texts.items():
            spans = (text.document.words[each.first : each.last + 1] for each in text.kept)
            named = [(words, form) for words in spans if not (form := wording_of(words)).pronoun]
            nouns.update(_noun(wording) for _, wording in named)
            pieces = (self.first_piece(word) for each in named for word, _ in _spellings(*each))
            self.pieces[number] = list(dict.fromkeys(filter(None, pieces)))
        self.fits = dict(zip(sorted(nouns), reader.agreement(sorted(nouns)), strict=True))


class _Entities:
    """A text's entities, with the pronouns and the words by which each has been called."""

    def __init__(self, text: Text, lexicon: Lexicon, pieces: list[str]) -> None:
        self.discourse, self._lexicon = Discourse(text), lexicon
        self._piece = {piece: number for number, piece in enumerate(pieces)}
        size = 1 + len({each.entity for each in text.kept})
        self._ever, self._last = np.zeros((2, size, len(PERSONS)), np.float32)
        self._fits, self._nouns = np.zeros((size, len(THIRD_PERSONS))), np.zeros((size, 1))
        most = sum(2 * (each.last - each.first + 1) for each in text.kept)
        self._link: dict[tuple[int, int], int] = {}
        self._ends, self._links = np.zeros((most, 2), int), np.zeros((most, len(_OF_A_LINK)), "f")

    def _take_in(self, row: int, words: list[str], wording: Wording) -> None:
        if wording.pronoun:
            person = np.array(PERSONS) == wording.pronoun.person
            self._ever[row, person] = 1
            self._last[row] = self._last[row] if wording.pronoun.person == "this" else person
            return
        self._fits[row] += self._lexicon.fits[_noun(wording)]
        self._nouns[row] += 1
        for word, facts in _spellings(words, wording):
            if piece := self._lexicon.first_piece(word):
                ends = self._piece[piece], row
                link = self._link.setdefault(ends, len(self._link))
                facts |= {"link", "partial"} if len(piece) < min(4, len(word)) else {"link"}
                self._ends[link] = ends
                self._links[link, [_OF_A_LINK.index(name) for name in facts]] = 1

    def _agreement(self, size: int) -> np.ndarray:
        """[row, _AGREEMENT]. What the nouns suggest counts until the pronoun has been used."""
        ever, last, nouns = self._ever[:size], self._last[:size], self._nouns[:size]
        fits = self._fits[:size] / nouns.clip(1)
        unused = 1 - ever[:, [PERSONS.index(each) for each in THIRD_PERSONS]]
        animate = np.exp(fits[:, :2]).sum(1) * (nouns[:, 0] > 0)
        return np.column_stack([ever, last, fits * unused, last.any(1), animate])

    def candidates(self, question: Question, expected: Expected, whole_phrase: bool) -> Candidates:
        discourse, place = self.discourse, question.word
        for mention in discourse.read_to(place):
            self._take_in(*mention)
        salience = discourse.salience(place)
        said = wording_of(question.wording) if question.wording else None
        own = said and not said.pronoun and self._lexicon.first_piece(said.core[0])
        said_piece = self._piece.get(own or "", -1)

        piece, row = self._ends[: len(self._link)].T
        bare, after_the = expected.pieces
        # Every determiner goes on as "the" does, with a content word.
        opened = expected.form_words @ _AS_DETERMINER
        going_on = after_the.sum(0)[piece] / max(expected.content[1].sum(), 0.3)
        mass = np.column_stack([bare.T[piece], np.outer(going_on, opened)])
        is_likely = mass.sum(1) > _LEAST_MASS
        mass *= is_likely[:, None]  # so that a given wording changes no other figure
        kept = np.flatnonzero(is_likely | (piece == said_piece))
        pieces, first, form = np.unique(piece[kept], return_index=True, return_inverse=True)
        row, links, mass = row[kept], self._links[kept], mass[kept]
        other = (np.append(expected.content[0], opened) - mass[first].sum(0)).clip(1e-9)

        is_name = links[:, [_OF_A_LINK.index("head"), _OF_A_LINK.index("first")]].any(1)
        names = np.bincount(row, mass.sum(1) * is_name, len(salience))
        share = np.log(names / (names.sum() + 1e-12) + 1e-3) * (self._nouns[: len(salience), 0] > 0)
        is_known = np.arange(1 + len(pieces)) > 0
        forms = np.broadcast_arrays(
            1, is_known, whole_phrase, ends_sentence(discourse.words, place)
        )
        of_entity = salience[row][:, [SALIENCE.index(name) for name in _OF_ITS_ENTITY]]
        return Candidates(
            rows=np.column_stack(
                [salience, self._agreement(len(salience)), share, salience[:, 0] * whole_phrase]
            ),
            row_place=np.zeros(len(salience), int),
            pronoun_mass=expected.form_words[None, _PRONOUN_COLUMNS] + 1e-9,
            forms=np.column_stack(forms).astype(float),
            noun_mass=np.vstack([other, mass[first]]),
            form_place=np.zeros(len(is_known), int),
            links=np.column_stack([links, of_entity]),
            link_row=row,
            link_form=1 + form,
            said_pronoun=np.array([PRONOUNS.index(said.pronoun) if said and said.pronoun else -1]),
            said_form=np.append(False, pieces == said_piece).argmax(0, keepdims=True),
            said_opening=np.array([OPENINGS.index(said.opening) if said and said.opening else 0]),
        )


def _joined(parts: Sequence[Candidates]) -> Candidates:
    offsets = {
        "place": range(len(parts)),
        "row": np.cumsum([0, *(len(each.rows) for each in parts)]),
        "form": np.cumsum([0, *(len(each.forms) for each in parts)]),
    }
    arrays = []
    for name, own in zip(Candidates._fields, zip(*parts, strict=True), strict=True):
        shifts: Iterable[int] = offsets.get(name.rpartition("_")[2], [0] * len(parts))
        joined = np.concatenate([each + shift for each, shift in zip(own, shifts, strict=False)])
        arrays.append(joined.astype(np.float32) if joined.dtype.kind == "f" else joined)
    return Candidates(*arrays)


def read(
    reader: FormReader, texts: Sequence[Text], questions: Sequence[Question]
) -> tuple[Lexicon, Iterator[tuple[tuple[int, int], Expected]]]:
    """All that the language model is asked. It reads each place once, in the order of the texts."""
    places = sorted({each[:2] for each in questions})
    lexicon = Lexicon(reader, {text: texts[text] for text, _ in places})
    return lexicon, zip(places, reader.expected(texts, places, lexicon.pieces), strict=True)


def batches(
    texts: Sequence[Text],
    questions: Sequence[Question],
    lexicon: Lexicon,
    expected: Iterable[tuple[tuple[int, int], Expected]],
    whole_phrases: bool,
) -> Iterator[Batch]:
    """`lexicon` and `expected` are what `read` gave, for these mentions or for more."""
    asked: dict[tuple[int, int], list[int]] = {}
    for number, question in enumerate(questions):
        asked.setdefault(question[:2], []).append(number)
    waiting, rows = list[tuple[int, list[int], Candidates]](), 0
    for text, places in groupby(expected, lambda each: each[0][0]):
        entities = _Entities(texts[text], lexicon, lexicon.pieces[text])
        for place, forms in places:
            for number in asked.pop(place, ()):
                own = entities.candidates(questions[number], forms, whole_phrases)
                waiting.append((number, list(entities.discourse.rows), own))
                rows += len(own.rows)
            if waiting and (rows > _ROWS_AT_ONCE or len(waiting) > _PLACES_AT_ONCE or not asked):
                numbers, known, parts = zip(*waiting, strict=True)
                yield Batch(list(numbers), list(known), _joined(parts))
                waiting, rows = [], 0
