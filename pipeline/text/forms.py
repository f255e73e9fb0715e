"""The forms of English mentions, told from their words alone."""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple


def _words(text: str) -> list[str]:
    return text.split()


# Each person's pronouns as subject, object, possessor and reflexive.
_PARADIGMS = {
    "i": "i me my myself",
    "we": "we us our ourselves",
    "you": "you - your yourself",
    "he": "he him his himself",
    "she": "she her her herself",
    "it": "it - its itself",
    "they": "they them their themselves",
}
PERSONS = (*_PARADIGMS, "this")
CASES = ("subject", "object", "possessor", "reflexive")


class Pronoun(NamedTuple):
    word: str
    person: str
    case: str


PRONOUNS = [
    *(
        Pronoun(word, person, case)
        for person, words in _PARADIGMS.items()
        for word, case in zip(words.split(), CASES, strict=True)
        if word != "-"
    ),
    *(Pronoun(word, "this", "subject") for word in _words("this that these those there here")),
]
_RARE_PRONOUNS = {"mine": "my", "ours": "our", "yours": "your", "hers": "her", "theirs": "their"}
_RARE_PRONOUNS |= {"yourselves": "yourself", "'s": "us", "\u2019s": "us"}  # as in "let's"

DETERMINERS = {
    "definite": ["the"],
    "demonstrative": _words("this that these those"),
    "possessive": _words("my our your his her its their"),
    "indefinite": _words("a an another"),
    "quantified": _words("some any no each every all both many several other one two"),
}
# How a noun phrase opens. The first two have no determiner.
OPENINGS = ("lower_case", "capital", *DETERMINERS)
_OPENING_OF = {word: kind for kind, words in DETERMINERS.items() for word in words}
FORM_WORDS = sorted({*(each.word for each in PRONOUNS), *_OPENING_OF})

PREPOSITIONS = frozenset(
    _words(
        "about across after against along among around as at before behind between by down during "
        "for from in inside into like near of off on onto out over per since than through to "
        "toward towards under until up upon via with within without"
    )
)
_AFTER_A_HEAD = PREPOSITIONS | frozenset(
    _words(
        ", ( [ : ; \u2013 \u2014 who whom whose which that where when the i we you he she it they"
    )
)
# Conjunctions, question words, pronouns and determiners: a verb group ends before any of them.
CLAUSE_OPENERS = frozenset(
    FORM_WORDS
    + _words(
        "and or but nor so yet if because while when where which who whom whose what how why "
        "whether though although unless"
    )
)
FUNCTION_WORDS = (PREPOSITIONS | CLAUSE_OPENERS) | frozenset(
    _words(
        "then thus however also not n't am is are was were be been "
        "being has have had having do does did will would can could shall should may might must "
        "get got go went said very just too only even still again back away never always often "
        "really quite well yes yeah okay oh uh um"
    )
)
_QUOTES_AND_BRACKETS = "\"'\u2018\u2019\u201c\u201d()[]"
_LONGEST_LIST = 8  # words from a comma to the "and" that makes it part of a coordination


class Wording(NamedTuple):
    pronoun: Pronoun | None
    opening: str  # one of OPENINGS; empty for a pronoun
    core: tuple[str, ...]  # the words after any determiner, up to the head
    head: int  # its index among the mention's words


def is_content(word: str) -> bool:
    return word[:1].isalnum() and word.lower() not in FUNCTION_WORDS


def wording_of(words: Sequence[str]) -> Wording:
    """The head is the last word before a preposition, a comma or a relative clause."""
    lower = [word.lower() for word in words]
    if len(words) == 1:
        word = _RARE_PRONOUNS.get(lower[0], lower[0])
        if pronoun := next((each for each in PRONOUNS if each.word == word), None):
            return Wording(pronoun, "", (), 0)
    start = next((n for n, word in enumerate(words) if any(map(str.isalnum, word))), 0)
    opening = "lower_case" if words[start][:1].islower() else "capital"
    if lower[start] in _OPENING_OF and start + 1 < len(words):
        opening, start = _OPENING_OF[lower[start]], start + 1
    stop = _end_of_core(lower, start)
    head = next((n for n in reversed(range(start, stop)) if words[n][:1].isalnum()), stop - 1)
    return Wording(None, opening, tuple(words[start : head + 1]), head)


def _end_of_core(lower: Sequence[str], start: int) -> int:
    """Return the place after the head. A coordination runs on to the head of its last part."""
    for place in range(start + 1, len(lower)):
        if lower[place] not in _AFTER_A_HEAD or lower[place - 1] == "and":
            continue
        later = list(takewhile(lambda word: word != "and", lower[place:]))
        is_in_a_list = lower[place] == "," or lower[place - 1] == ","
        goes_on_to_and = place + len(later) < len(lower) and len(later) <= _LONGEST_LIST
        if not (is_in_a_list and goes_on_to_and and _AFTER_A_HEAD & set(later) <= {",", "the"}):
            return place
    return len(lower)


def is_coordination(wording: Wording) -> bool:
    """Return whether "and" joins whole phrases in it, as it does not in "a black and white dog"."""
    return any(
        word.lower() == "and" and (after[:1].isupper() or after.lower() in FORM_WORDS)
        for word, after in pairwise(wording.core)
    )


def form_of(words: Sequence[str], tags: Sequence[str]) -> str:
    """`pronoun`, `name`, `bare` or the kind of determiner. Without tags, a capital makes a name."""
    wording = wording_of(words)
    if wording.pronoun:
        return "pronoun"
    head, tag = words[wording.head], tags[wording.head]
    if tag.startswith(("NNP", "PROPN")) if tag else head[:1].isupper():
        return "name"
    if any(word in ("'s", "\u2019s") for word in wording.core):
        return "possessive"
    return wording.opening if wording.opening in DETERMINERS else "bare"


def ends_sentence(words: Sequence[str], place: int) -> bool:
    """Whether the words before `place` do. A text's own boundary may rest on the word after it."""
    before = (
        word.strip(_QUOTES_AND_BRACKETS) for word in reversed(words[max(0, place - 3) : place])
    )
    return not next(filter(None, before), "").strip(".?!\u2026")
