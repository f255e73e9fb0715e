"""The token sequences by which a text's entities may be called again, as a trie.

A call is a word or the core of an earlier mention. Mostly its first token is enough to know it by.
But "Megan" may start with the function word "Me", and "old man" starts as "old woman" does. There
the language model reads on along a branch, until the call is told from the others.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, takewhile
from typing import NamedTuple

import numpy as np

from pipeline.text.forms import DETERMINERS, FORM_WORDS, Wording, is_content, is_coordination
from pipeline.text.spacing import usual_spacing
from pipeline.text.texts import Text
from pipeline.wordings.discourse import Discourse
from pipeline.wordings.reader import (
    FormReader,
    Tokens,
    Wanted,
    WordingPrefix,
    blank_before,
    needs_capital,
)

_LONGEST_READ_WHOLE = 7  # of a longer mention, only the words up to the head are remembered
_LONGEST_BRANCH = 8  # tokens
# Each token of a branch costs as much as one of the text, so only the latest entities get any.
_RECENT_ENTITIES, _WORDINGS_OF_EACH = 6, 2


class Call(NamedTuple):
    tokens: Tokens
    facts: frozenset[str]  # what it was in its mention; candidates.py lists the names


def may_call(word: str) -> bool:
    """Return whether an entity may be known by this word. "Will" is a name, and "will" is not."""
    return is_content(word) or (word[:1].isupper() and word.lower() not in FORM_WORDS)


def calls_of(reader: FormReader, words: Sequence[str], wording: Wording) -> list[Call]:
    """Return the calls that a mention gives its entity, with and without a blank before them."""
    calls = []
    for text, facts in _spellings(words, wording):
        for spelling, more in ((text, set()), (text[0].swapcase() + text[1:], {"other_case"})):
            if not may_call(spelling.partition(" ")[0]):
                continue
            for tokens in filter(None, (reader.tokens_of(spelling, gap) for gap in (" ", ""))):
                is_partial = len(reader.spellings[tokens[0]]) < min(4, len(text))
                partial = {"partial"} if is_partial else set()
                calls.append(Call(tokens, frozenset({"link", *facts, *more, *partial})))
    return calls


def _spellings(words: Sequence[str], wording: Wording) -> Iterator[tuple[str, set[str]]]:
    core, opening = wording.core, f"was_{wording.opening}"
    if len(core) > 1:
        yield _joined(core), {"first", "core", opening}
    for word in filter(may_call, words if len(words) <= _LONGEST_READ_WHOLE else core):
        # "John" alone does not mean "Mary and John".
        is_part = is_coordination(wording)
        facts = {
            "head": word == core[-1] and not is_part,
            "first": word == core[0] and not is_part,
            "core": word in core and not is_part,
            "capital": word[0].isupper(),
            opening: word == core[0] and not is_part,
        }
        yield word, {name for name in facts if facts[name]}
        if facts["head"] and word.islower() and len(word) > 2:
            yield word[:-1] if word.endswith("s") else f"{word}s", {"other_number"}


def _joined(words: Sequence[str]) -> str:
    spaces = usual_spacing(words, [0])
    return "".join(word + " " * space for word, space in zip(words, spaces, strict=True)).strip()


def tokens_at(
    reader: FormReader, wording: Wording, words: Sequence[str], gaps: Sequence[str], place: int
) -> WordingPrefix:
    """Return the core of `wording` as it would be spelled at `place` of a text."""
    text = _joined(wording.core)
    if wording.opening in DETERMINERS:
        return WordingPrefix(True, reader.tokens_of(text, " "))
    if needs_capital(words, gaps, place):
        text = text[0].upper() + text[1:]
    return WordingPrefix(False, reader.tokens_of(text, blank_before(words, gaps, place)))


def wanted_of(reader: FormReader, text: Text, places: Sequence[int]) -> Wanted:
    """Return what the model must be asked at the sorted `places`, by the mentions before each."""
    discourse, gaps = Discourse(text), text.gaps()
    recent: dict[int, list[Wording]] = {}  # by entity, with the latest last
    known: set[Tokens] = set()
    branches = {}
    for place in places:
        for row, words, wording in discourse.read_to(place):
            wordings = recent.pop(row, [])
            if not wording.pronoun:
                known.update(call.tokens for call in calls_of(reader, words, wording))
                wordings = [*(each for each in wordings if each != wording), wording]
            if wordings:
                recent[row] = wordings[-_WORDINGS_OF_EACH:]
        spelled = [
            (row, tokens_at(reader, wording, discourse.words, gaps, place))
            for row in list(recent)[-_RECENT_ENTITIES:]
            for wording in _with_surnames(recent[row])
        ]
        branches[place] = _branches(reader, spelled)
    next_tokens = defaultdict[Tokens, set[int]](set)
    for tokens in known:
        for size in range(1, min(len(tokens), _LONGEST_BRANCH + 1)):
            next_tokens[tokens[:size]].add(tokens[size])
    following = defaultdict(list, {start: sorted(own) for start, own in next_tokens.items()})
    return Wanted(np.unique([tokens[0] for tokens in known]).astype(int), following, branches)


def _with_surnames(wordings: Sequence[Wording]) -> Iterator[Wording]:
    for wording in wordings:
        yield wording
        is_name = wording.opening == "capital" and wording.core[-1][:1].isupper()
        if is_name and len(wording.core) == 2:
            yield wording._replace(core=wording.core[-1:])


def _branches(
    reader: FormReader, spelled: Sequence[tuple[int, WordingPrefix]]
) -> list[WordingPrefix]:
    """Return the starts of these entities' wordings that do not yet tell which one is meant."""
    found = set()
    for _, (after_article, tokens) in spelled:
        if len(tokens) > 1 and not reader.is_content[tokens[0]]:
            found.add(WordingPrefix(after_article, tokens[:1]))
    for (row, one), (other_row, other) in combinations(spelled, 2):
        if row != other_row and one.after_article == other.after_article and one != other:
            pairs = zip(one.tokens[:_LONGEST_BRANCH], other.tokens, strict=False)
            if shared := tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)):
                found.add(WordingPrefix(one.after_article, shared))
    # A start is read once: in the longest branch that has it, and without an article if in both.
    kept: list[WordingPrefix] = []
    for branch in sorted(found, key=lambda each: (-len(each.tokens), each)):
        clashes = (
            other.tokens[: len(branch.tokens)] == branch.tokens
            or (other.tokens[0] == branch.tokens[0] and other.after_article != branch.after_article)
            for other in kept
        )
        if not any(clashes):
            kept.append(branch)
    return kept


# MERGED: How a given noun phrase compares with the phrases by which each entity has been called.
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
