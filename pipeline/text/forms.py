"""The forms of English mentions, told from their words alone.

A mention is a pronoun or a noun phrase. A noun phrase's *opening* is its kind of determiner, its
*head* is its main noun, and its *core* runs from after the determiner to the head. In "the old
man in the car", the opening is "definite", the core is "old man" and the head is "man".
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple


def _words(text: str) -> list[str]:
    """Return the words that `text` lists with blanks between them."""
    return text.split()


class Pronoun(NamedTuple):
    """A pronoun with its person and case, such as ("him", "he", "object")."""

    word: str
    person: str  # one of PERSONS
    case: str  # "subject", "object", "possessor" or "reflexive"


_CASES = ("subject", "object", "possessor", "reflexive")
# Each person's pronouns in the order of _CASES. A dash marks an object spelled like the subject.
_PARADIGMS = {
    "i": "i me my myself",
    "we": "we us our ourselves",
    "you": "you - your yourself",
    "he": "he him his himself",
    "she": "she her her herself",
    "it": "it - its itself",
    "they": "they them their themselves",
}
# A person is named by its subject pronoun. "This" stands for the demonstratives, "there", "here".
PERSONS = (*_PARADIGMS, "this")
PRONOUNS = [
    *(
        Pronoun(word, person, case)
        for person, words in _PARADIGMS.items()
        for word, case in zip(words.split(), _CASES, strict=True)
        if word != "-"
    ),
    *(Pronoun(word, "this", "subject") for word in _words("this that these those there here")),
]
# Each of these counts as a commoner pronoun. A mention that is only "'s" is that of "let's".
_RARE_PRONOUNS = {"mine": "my", "ours": "our", "yours": "your", "hers": "her", "theirs": "their"}
_RARE_PRONOUNS |= {"yourselves": "yourself", "'s": "us", "\u2019s": "us"}

DETERMINERS = {
    "definite": ["the"],
    "demonstrative": _words("this that these those"),
    "possessive": _words("my our your his her its their"),
    "indefinite": _words("a an another"),
    "quantified": _words("some any no each every all both many several other one two"),
}
# The ways for a noun phrase to open. The first two have no determiner, and go by the first letter.
OPENINGS = ("lower_case", "capital", *DETERMINERS)
_OPENING_OF = {word: opening for opening, words in DETERMINERS.items() for word in words}
# The form words are all pronouns and determiners.
FORM_WORDS = sorted({*(pronoun.word for pronoun in PRONOUNS), *_OPENING_OF})

PREPOSITIONS = frozenset(
    _words(
        "about across after against along among around as at before behind between by down during "
        "for from in inside into like near of off on onto out over per since than through to "
        "toward towards under until up upon via with within without"
    )
)
# These start what follows a head: a prepositional phrase, an apposition or a relative clause.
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
# These words name no entity. Every other word is a content word.
FUNCTION_WORDS = (PREPOSITIONS | CLAUSE_OPENERS) | frozenset(
    _words(
        "then thus however also not n't am is are was were be been "
        "being has have had having do does did will would can could shall should may might must "
        "get got go went said very just too only even still again back away never always often "
        "really quite well yes yeah okay oh uh um"
    )
)
_QUOTES_AND_BRACKETS = "\"'\u2018\u2019\u201c\u201d()[]"
_LONGEST_LIST = 8  # the most words from a comma to an "and" that makes it part of a coordination


class Wording(NamedTuple):
    """The analysis of a mention's words: a pronoun, or else an opening, a core and a head."""

    pronoun: Pronoun | None  # None for a noun phrase
    opening: str  # one of OPENINGS; empty for a pronoun
    core: tuple[str, ...]  # the words after any determiner, up to the head; empty for a pronoun
    head: int  # the head's index among the mention's words


def is_content(word: str) -> bool:
    """Return whether `word` starts with a letter or a digit, and is no function word."""
    return word[:1].isalnum() and word.lower() not in FUNCTION_WORDS


def wording_of(words: Sequence[str]) -> Wording:
    """Return an analysis of a mention's words: which pronoun it is, or a noun phrase's parts.

    The parts are its `opening` (the kind of determiner, or else the first word's case), its `core`
    (the words after any determiner, up to and with the head) and the index of its `head`. The head
    is taken to be the last word before a preposition, a comma or a relative clause.
    """
    lower = [word.lower() for word in words]
    if len(words) == 1:
        spelling = _RARE_PRONOUNS.get(lower[0], lower[0])
        for pronoun in PRONOUNS:
            if pronoun.word == spelling:
                return Wording(pronoun, "", (), 0)
    # Punctuation at either end, such as a quotation mark, is no part of the core.
    start = next((index for index, word in enumerate(words) if any(map(str.isalnum, word))), 0)
    if lower[start] in _OPENING_OF and start + 1 < len(words):
        opening = _OPENING_OF[lower[start]]
        start += 1
    else:
        opening = "lower_case" if words[start][:1].islower() else "capital"
    stop = _end_of_core(lower, start)
    possible_heads = (index for index in range(start, stop) if words[index][:1].isalnum())
    head = max(possible_heads, default=stop - 1)
    return Wording(None, opening, tuple(words[start : head + 1]), head)


def _end_of_core(lower: Sequence[str], start: int) -> int:
    """Return the index at which the words after a mention's head begin, or else its length.

    `lower` has its words in lower case, and `start` is the index after any determiner. A
    preposition, a comma or a relative clause ends the part with the head (the core). A
    coordination, such as "Tom, the cook and Ann", runs on to the head of its last part.
    """
    for index in range(start + 1, len(lower)):
        if lower[index] not in _AFTER_A_HEAD or lower[index - 1] == "and":
            continue
        # This word would end the core, unless it is in a list that soon reaches an "and".
        before_and = list(takewhile(lambda word: word != "and", lower[index:]))
        is_at_comma = lower[index] == "," or lower[index - 1] == ","
        reaches_and = index + len(before_and) < len(lower) and len(before_and) <= _LONGEST_LIST
        has_only_items = _AFTER_A_HEAD & set(before_and) <= {",", "the"}
        if not (is_at_comma and reaches_and and has_only_items):
            return index
    return len(lower)


def is_coordination(wording: Wording) -> bool:
    """Return whether "and" joins whole phrases in a mention, between its determiner and its head.

    It does so before a capital, a pronoun or a determiner: in "Mary and her dog", but not in "a
    black and white dog".
    """
    return any(
        word.lower() == "and" and (after[:1].isupper() or after.lower() in FORM_WORDS)
        for word, after in pairwise(wording.core)
    )


def form_of(words: Sequence[str], tags: Sequence[str]) -> str:
    """Return a mention's form: "pronoun", "name", "bare", or its kind of determiner.

    The kinds are "definite", "demonstrative", "possessive" (also for "Mary's dog"), "indefinite"
    and "quantified". `tags` has each word's part of speech. Where the head's is "", a capital makes
    it a name.
    """
    wording = wording_of(words)
    if wording.pronoun:
        return "pronoun"
    head, tag = words[wording.head], tags[wording.head]
    is_name = tag.startswith(("NNP", "PROPN")) if tag else head[:1].isupper()
    if is_name:
        return "name"
    if any(word in ("'s", "\u2019s") for word in wording.core):
        return "possessive"
    return wording.opening if wording.opening in DETERMINERS else "bare"


def ends_sentence(words: Sequence[str], place: int) -> bool:
    """Return whether a sentence ends just before the word at `place`, or the text starts there.

    Only the three words before `place` are read, and quotes and brackets are skipped. A text's
    own sentence boundaries would not do, since they may depend on the word at `place`.
    """
    for word in reversed(words[max(0, place - 3) : place]):
        unquoted = word.strip(_QUOTES_AND_BRACKETS)
        if unquoted:
            return not unquoted.strip(".?!\u2026")
    return True
