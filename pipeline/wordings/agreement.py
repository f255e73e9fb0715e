"""Which pronouns a noun phrase can take, as the language model has it.

The model is asked about the phrase's head, and about each word that modifies a person. A gender
runs from -1 to 1, where the model's own answers for "the woman" and "the man" are those two ends.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pipeline.text.forms import DETERMINERS, Wording, is_content, is_coordination
from pipeline.wordings.reader import THIRD_PERSONS, FormReader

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
