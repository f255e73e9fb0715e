"""How a given noun phrase compares with the phrases by which each entity has been called."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.text.forms import Wording, is_coordination
from pipeline.wordings.calls import may_call

# Of an entity's phrase that is most like the given one. The earlier ones count for more.
MATCHES = (
    "same_phrase",  # apart from its determiner
    "same_head",
    "shortens_name",  # "John" after "John Smith", or the other way round
    "other_number",
    "shares_word",
    "adds_words",  # "the old man" after "the man"
    "words_clash",  # "the old man" after "the young man", or "his car" after "her car"
    "is_inside",  # "the city of London" after "London"
    "contains",  # "London" after "the city of London"
    "is_owner",  # "John's sister" after "John", or the other way round
)


class Phrase(NamedTuple):
    head: str  # empty for a coordination
    others: frozenset[str]  # the words beside the head and the determiner
    owner: str  # a possessive pronoun before it
    is_name: bool
    possessors: frozenset[str]  # the words before a possessive 's


def phrase_of(words: Sequence[str], wording: Wording) -> Phrase:
    """Return what counts of a noun phrase when it is compared with another."""
    head = "" if is_coordination(wording) else wording.core[-1].lower()
    others = frozenset(word.lower() for word in words if may_call(word)) - {head}
    owner = words[0].lower() if wording.opening == "possessive" else ""
    is_name = bool(head) and all(word[:1].isupper() for word in words if word[:1].isalpha())
    ending = max((n for n, word in enumerate(wording.core) if word in ("'s", "'")), default=0)
    possessors = frozenset(word.lower() for word in wording.core[:ending])
    return Phrase(head, others, owner, is_name and not possessors, possessors)


class Phrases:
    """The noun phrases of a text so far, by the words in them."""

    def __init__(self) -> None:
        self._with_word = defaultdict[str, set[tuple[int, Phrase]]](set)

    def add(self, row: int, phrase: Phrase) -> None:
        for word in (phrase.head, *phrase.others):
            self._with_word[_singular(word)].add((row, phrase))

    def matches(self, given: Phrase, rows: int) -> np.ndarray:
        """Return [row, MATCHES]. An entity that shares no word with `given` has zeros."""
        best: dict[int, tuple[bool, ...]] = {}
        for word in filter(None, (given.head, *given.others)):
            for row, earlier in self._with_word.get(_singular(word), ()):
                match = _match(given, earlier)
                best[row] = max(best.get(row, match), match, key=_likeness)
        found = np.zeros((rows, len(MATCHES)), np.float32)
        for row, match in best.items():
            found[row] = match
        return found


def _singular(word: str) -> str:
    return word.removesuffix("s")


def _match(given: Phrase, earlier: Phrase) -> tuple[bool, ...]:
    """Return the `MATCHES` of two phrases that share a word."""
    added, dropped = given.others - earlier.others, earlier.others - given.others
    same_head = given.head == earlier.head
    other_owner = bool(given.owner and earlier.owner) and given.owner != earlier.owner
    own, its = ({each.head, *each.others} for each in (given, earlier))
    both_names = given.is_name and earlier.is_name
    shortens_name = both_names and not same_head and (own < its or its < own)
    other_number = not same_head and _singular(given.head) == _singular(earlier.head)
    is_other = not (same_head or shortens_name or other_number)
    is_inside, contains = earlier.head in given.others, given.head in earlier.others
    is_owner = is_other and (earlier.head in given.possessors or given.head in earlier.possessors)
    return (
        same_head and not (added or dropped or other_owner),
        same_head,
        shortens_name,
        other_number,
        is_other and not (is_inside or contains),
        same_head and bool(added) and not dropped,
        (same_head and (bool(added and dropped) or other_owner))
        or (both_names and is_other and not (is_inside or contains)),
        is_other and is_inside and not is_owner,
        is_other and contains and not is_owner,
        is_owner,
    )


def _likeness(match: tuple[bool, ...]) -> tuple[bool, ...]:
    return *match[:5], *(not each for each in match[5:])
