"""What the mentions before a place say of each entity: its gender, its number and its calls."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.text.forms import (
    DETERMINERS,
    OPENINGS,
    PERSONS,
    Pronoun,
    Wording,
    is_content,
    is_coordination,
)
from pipeline.text.texts import Text
from pipeline.wordings.calls import Call, Phrases, calls_of, phrase_of
from pipeline.wordings.discourse import Discourse
from pipeline.wordings.reader import THIRD_PERSONS, FormReader

# MERGED: Which pronouns a noun phrase can take, as the language model has it.
# MERGED: The model is asked about the phrase's head, and about each word that modifies a person. A gender
# MERGED: runs from -1 to 1, where the model's own answers for "the woman" and "the man" are those two ends.
HE, SHE, IT, THEY = range(len(THIRD_PERSONS))
_ANCHORS = ("the man", "the woman")
_LONGEST_PHRASE = 8  # words of a coordination that the model is shown
# Stereotypes such as "the nurse" stay below the first, and "the girl" or "Mary" pass the second.
_MERE_LEANING, _CERTAIN_GENDER = 0.7, 0.85
_STATED_GENDER = 0.6  # a modifier such as "male" or "lady" has at least this much by itself
_LEAST_SHIFT = 0.2  # and it moves the gender of a head that leans the other way this far
_DOUBTED, _RULED_OUT = -3.0, -4.5  # log probabilities of a pronoun's number or animacy
_PLURAL = np.log([1e-3, 1e-3, 1e-3, 1])


class Agreement(NamedTuple):
    fits: np.ndarray  # [THIRD_PERSONS] log probabilities
    gender: float
    ruled_out: np.ndarray  # [THIRD_PERSONS] from 0 to 1: how surely the phrase is no such one


def read_agreement(reader: FormReader, wordings: Iterable[Wording]) -> dict[Wording, Agreement]:
    """Return the agreement of each of `wordings`, none of which is a pronoun."""
    fits: dict[str, np.ndarray] = {}

    def ask(phrases: Iterable[str]) -> None:
        unread = sorted(set(phrases) - fits.keys())
        fits.update(zip(unread, reader.agreement(unread), strict=True))

    heads = {wording: _head_phrase(wording) for wording in wordings}
    ask([*_ANCHORS, *heads.values()])
    man, woman = (fits[each][HE] - fits[each][SHE] for each in _ANCHORS)

    def gender(phrase: str) -> float:
        odds = fits[phrase][HE] - fits[phrase][SHE]
        return float((2 * odds - man - woman) / max(man - woman, 1))

    # "The female" by itself shows what "the female surgeon" states, which "surgeon" would dilute.
    modifiers = {
        wording: [f"the {word}" for word in _modifiers(wording)]
        for wording, head in heads.items()
        if np.exp(fits[head][[HE, SHE]]).sum() > 0.5
    }
    ask(phrase for own in modifiers.values() for phrase in own)
    strongest = {w: max(own, key=lambda p: abs(gender(p))) for w, own in modifiers.items() if own}
    stating = {
        w: phrase for w, phrase in strongest.items() if abs(gender(phrase)) >= _STATED_GENDER
    }
    wholes = {wording: f"{phrase} {wording.core[-1]}" for wording, phrase in stating.items()}
    ask(wholes.values())

    found = {}
    for wording, head in heads.items():
        own = gender(head)
        if wording in stating:
            stated = np.sign(gender(stating[wording]))
            # "Chief" leans male by itself, but does not make a man of "the chief nurse".
            shift = stated * (gender(wholes[wording]) - own)
            own = stated if stated * own > -_STATED_GENDER / 2 or shift > _LEAST_SHIFT else 0
        is_name = wording.opening == "capital" and wording.core[-1][:1].isupper()
        found[wording] = _agreement(
            _PLURAL if is_coordination(wording) else fits[head], own, is_name
        )
    return found


def _head_phrase(wording: Wording) -> str:
    """Return the noun or the name that the model is asked about."""
    *before, head = wording.core
    if "and" in before:
        phrase = " ".join(wording.core[-_LONGEST_PHRASE:])
        return f"the {phrase}" if wording.opening in DETERMINERS else phrase
    if not head[:1].isupper():
        return f"the {head}"
    name = " ".join([*(word for word in before[-2:] if word[:1].isupper()), head])
    return f"the {name}" if wording.opening in DETERMINERS else name


def _modifiers(wording: Wording) -> list[str]:
    """Return the words that describe the head. Those before a possessive 's do not."""
    words: list[str] = []
    for word in wording.core[:-1]:
        if word in ("'s", "'", "and"):
            words = []
        elif is_content(word) and not wording.core[-1][:1].isupper():
            words.append(word.lower())
    return words


def _agreement(fits: np.ndarray, gender: float, is_name: bool) -> Agreement:
    person = np.logaddexp(fits[HE], fits[SHE])
    gender = float(np.clip(gender, -1, 1) * np.exp(person))  # a thing has none
    is_gendered = _ramp(abs(gender), _MERE_LEANING, _CERTAIN_GENDER)
    ruled_out = _ramp(np.array([person, person, fits[IT], fits[THEY]]), _DOUBTED, _RULED_OUT)
    other_gender = SHE if gender > 0 else HE
    ruled_out[other_gender] = max(ruled_out[other_gender], is_gendered)
    # One student may now and then be "they". Mary or the man hardly ever is.
    ruled_out[THEY] *= 1 if is_name else max(is_gendered, 0.5)
    return Agreement(np.array([person, person, fits[IT], fits[THEY]]), gender, ruled_out)


def _ramp(values: np.ndarray | float, zero_at: float, one_at: float) -> np.ndarray:
    return np.clip((np.asarray(values) - zero_at) / (one_at - zero_at), 0, 1)


AGREEMENT = (
    *(f"{fact}_{person}" for fact in ("ever", "last") for person in PERSONS),
    *(f"{fact}_{person}" for fact in ("fits", "is_not") for person in THIRD_PERSONS),
    *("leans_he", "leans_she", "has_pronoun", "animate"),
)
CALL_FACTS = (
    *("link", "head", "first", "core", "capital", "partial", "other_number", "other_case"),
    *(f"was_{each}" for each in OPENINGS),
)
_THIRD = [PERSONS.index(each) for each in THIRD_PERSONS]
_LEAST_FIT = -3.0  # a log probability, below which a noun is not taken for a pronoun's antecedent
_FAIRLY_SURE = 0.6  # that an entity cannot be meant


def fact_vector(call: Call) -> np.ndarray:
    """Return [CALL_FACTS]."""
    return np.array([name in call.facts for name in CALL_FACTS], np.float32)


class EntityTracker:
    """It reads a text's kept mentions from left to right. Row 0 stands for a new entity."""

    def __init__(
        self, text: Text, reader: FormReader, agreement: Mapping[Wording, Agreement]
    ) -> None:
        self.discourse, self.phrases = Discourse(text), Phrases()
        self._reader, self._agreement = reader, agreement
        size = 1 + len({each.entity for each in text.kept})
        self._ever, self._last = np.zeros((2, size, len(PERSONS)), np.float32)
        self._fit_sums = np.zeros((size, len(THIRD_PERSONS)))
        self._ruled_out = np.zeros((size, len(THIRD_PERSONS)))
        self._gender, self.nouns = np.zeros((2, size))
        # A link joins an entity to the first token of any of its calls.
        self.calls = defaultdict[int, dict[tuple[int, Call], None]](dict)  # by first token
        self.uses = Counter[tuple[int, int]]()  # how many mentions gave each link
        self._link_of: dict[tuple[int, int], int] = {}
        self._link_ends = np.zeros((0, 2), int)
        self._link_facts = np.zeros((0, len(CALL_FACTS)), np.float32)

    def __len__(self) -> int:
        return 1 + len(self.discourse.rows)

    def read_to(self, place: int) -> None:
        """Take in the mentions that end before `place`."""
        for row, words, wording in self.discourse.read_to(place):
            if wording.pronoun:
                person = np.array(PERSONS) == wording.pronoun.person
                self._ever[row, person] = 1
                if wording.pronoun.person != "this":
                    self._last[row] = person
            else:
                self._take_in_agreement(row, self._agreement[wording])
                self._take_in_calls(row, calls_of(self._reader, words, wording))
                self.phrases.add(row, phrase_of(words, wording))

    def _take_in_agreement(self, row: int, phrase: Agreement) -> None:
        # Any phrase can allow a number. But the one that says most decides the gender.
        ruled_out = phrase.ruled_out.copy()
        if self.nouns[row]:
            clearer = (
                ruled_out if abs(phrase.gender) > abs(self._gender[row]) else self._ruled_out[row]
            )
            ruled_out = np.append(clearer[:IT], np.minimum(ruled_out, self._ruled_out[row])[IT:])
        self._ruled_out[row] = ruled_out
        self._gender[row] = max(self._gender[row], phrase.gender, key=abs)
        self._fit_sums[row] += phrase.fits
        self.nouns[row] += 1

    def _take_in_calls(self, row: int, calls: Sequence[Call]) -> None:
        self.uses.update({(call.tokens[0], row) for call in calls})
        for call in calls:
            self.calls[call.tokens[0]][row, call] = None
            link = self._link_of.setdefault((call.tokens[0], row), len(self._link_of))
            if link == len(self._link_ends):  # the tables double as they fill
                room = (0, link + 64), (0, 0)
                self._link_ends = np.pad(self._link_ends, room)
                self._link_facts = np.pad(self._link_facts, room)
            self._link_ends[link] = call.tokens[0], row
            self._link_facts[link] = np.maximum(self._link_facts[link], fact_vector(call))

    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each link's first token and entity row, and its [link, CALL_FACTS]."""
        tokens, rows = self._link_ends[: len(self._link_of)].T
        return tokens, rows, self._link_facts[: len(self._link_of)]

    def agreement(self) -> np.ndarray:
        """Return [row, AGREEMENT]. What the nouns suggest counts until a pronoun is used."""
        size = len(self)
        ever, last, nouns = self._ever[:size], self._last[:size], self.nouns[:size]
        fits, used = self._fit_sums[:size] / nouns[:, None].clip(1), ever[:, _THIRD]
        ruled_out = self._ruled_out[:size].copy()
        ruled_out[:, [HE, SHE]] = np.maximum(ruled_out[:, [HE, SHE]], used[:, [SHE, HE]])
        ruled_out[:, [IT, THEY]] = np.maximum(
            ruled_out[:, [IT, THEY]], used[:, :IT].max(1)[:, None]
        )
        gender = self._gender[:size] * (1 - used[:, :IT].max(1))
        animate = np.exp(fits[:, HE]) * (nouns > 0)
        unused = 1 - used
        columns = [
            ever,
            last,
            fits * unused,
            ruled_out * unused,
            gender,
            -gender,
            last.any(1),
            animate,
        ]
        return np.column_stack(columns)

    def agreeing(self, pronoun: Pronoun, place: int) -> list[int] | None:
        """Return the entities that `pronoun` could mean at `place`, or None if that is unclear."""
        if pronoun.person == "this":
            return None
        known = dict(zip(AGREEMENT, self.agreement().T, strict=True))
        doubt = 1 - known[f"ever_{pronoun.person}"]
        if pronoun.person in THIRD_PERSONS:
            is_unfit = known[f"fits_{pronoun.person}"] < _LEAST_FIT
            by_nouns = np.maximum(known[f"is_not_{pronoun.person}"], 0.5 * is_unfit)
            doubt = np.where(self.nouns[: len(self)] > 0, by_nouns, doubt)
        subject = self.discourse.clause_subject(place)
        if subject and pronoun.case == "object":
            doubt[subject] = 1
        if subject and pronoun.case == "reflexive":
            doubt[np.arange(len(self)) != subject] = 1
        possible = [entity for entity, row in self.discourse.rows.items() if doubt[row] < 0.5]
        return possible if possible or doubt.min() > _FAIRLY_SURE else None
