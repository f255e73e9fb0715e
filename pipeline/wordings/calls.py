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
from pipeline.wordings.reader import Branch, FormReader, Tokens, Wanted, blank_before, needs_capital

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
) -> Branch:
    """Return the core of `wording` as it would be spelled at `place` of a text."""
    text = _joined(wording.core)
    if wording.opening in DETERMINERS:
        return Branch(True, reader.tokens_of(text, " "))
    if needs_capital(words, gaps, place):
        text = text[0].upper() + text[1:]
    return Branch(False, reader.tokens_of(text, blank_before(words, gaps, place)))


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


def _branches(reader: FormReader, spelled: Sequence[tuple[int, Branch]]) -> list[Branch]:
    """Return the starts of these entities' wordings that do not yet tell which one is meant."""
    found = set()
    for _, (after_article, tokens) in spelled:
        if len(tokens) > 1 and not reader.is_content[tokens[0]]:
            found.add(Branch(after_article, tokens[:1]))
    for (row, one), (other_row, other) in combinations(spelled, 2):
        if row != other_row and one.after_article == other.after_article and one != other:
            pairs = zip(one.tokens[:_LONGEST_BRANCH], other.tokens, strict=False)
            if shared := tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)):
                found.add(Branch(one.after_article, shared))
    # A start is read once: in the longest branch that has it, and without an article if in both.
    kept: list[Branch] = []
    for branch in sorted(found, key=lambda each: (-len(each.tokens), each)):
        clashes = (
            other.tokens[: len(branch.tokens)] == branch.tokens
            or (other.tokens[0] == branch.tokens[0] and other.after_article != branch.after_article)
            for other in kept
        )
        if not any(clashes):
            kept.append(branch)
    return kept
