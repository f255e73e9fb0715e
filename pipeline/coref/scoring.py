"""A response's coreference against a key's, for any two corpora that we read."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.config import ReportParams, Section
from pipeline.coref.measures import best_pairs, counts, score_table
from pipeline.corpus.collect import read_documents
from pipeline.project import defaults
from pipeline.text.document import Document, EmptyNode, Mention, head_of, nodes_of

# MERGED: Which of a response's mentions stand for which of the key's, by CorefUD's rules.
# MERGED: Zeros are paired by their dependencies, then equal mentions, then mentions that share a head.
_WEIGHT_OF_RELATIONS = 10  # against that of the parents alone


class Markable(NamedTuple):
    nodes: tuple[float, ...]
    head: float | None  # None where mentions match by their nodes alone
    zero: EmptyNode | None  # its head, if that is an empty node


def matched(key: Iterable[Markable], response: Iterable[Markable]) -> dict[Markable, Markable]:
    """The key's mention for each of the response's that has one."""
    ours, theirs = dict.fromkeys(key), dict.fromkeys(response)
    found: dict[Markable, Markable] = {}
    for group, similarity in (
        (lambda each: each.zero and each.zero.sentence, _shared_dependencies),
        (lambda each: (each.nodes, each.head), lambda *_: 1),
        (lambda each: each.head, lambda a, b: len({*a.nodes} & {*b.nodes}) / len(a.nodes)),
    ):
        for own, other in _paired(list(ours), list(theirs), group, similarity):
            found[other] = own
            del ours[own], theirs[other]
    return found


def _paired(
    key: list[Markable],
    response: list[Markable],
    group: Callable[[Markable], Hashable],
    similarity: Callable[[Markable, Markable], float],
) -> list[tuple[Markable, Markable]]:
    members = defaultdict(list)
    for index, each in enumerate(response):
        members[group(each)].append(index)
    members.pop(None, None)
    pairs = np.array([(i, j) for i, own in enumerate(key) for j in members[group(own)]], int)
    scores = np.array([similarity(key[i], response[j]) for i, j in pairs])
    pairs = pairs.reshape(-1, 2)[scores > 0]
    return [(key[i], response[j]) for i, j in pairs[best_pairs(pairs.T, scores[scores > 0])]]


def _shared_dependencies(*mentions: Markable) -> float:
    arcs = [set(each.zero.dependencies.split("|")) - {"_"} for each in mentions if each.zero]
    parents = [{arc.partition(":")[0] for arc in own} for own in arcs]
    return _WEIGHT_OF_RELATIONS * _f1(*arcs) + _f1(*parents)


def _f1(first: set[str], second: set[str]) -> float:
    return 2 * len(first & second) / max(1, len(first) + len(second))


log = logging.getLogger(__name__)

_MASKS = ("", "[WORD]")
_BRACKET_ESCAPES = ("-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-")


class CorefOptions(Section):
    singletons: bool
    match: Literal["exact", "head"]
    ignore_words: bool


def score_corpora(
    key: Path, response: Path, options: CorefOptions, report: ReportParams
) -> pd.DataFrame:
    ours = list(read_documents(key, defaults.MENTIONS, "key"))
    theirs = list(read_documents(response, defaults.MENTIONS, "response"))
    if not any(document.mentions for document in ours):
        raise UserError(f"{key}: the key has no mention, so there is nothing to score against.")
    if not any(document.has_coreference_layer for document in theirs):
        raise UserError(f"{response}: there is no coreference: no word has `Entity=`.")
    each = []
    for pair in _paired_documents(ours, theirs):
        _require_same_words(*pair, options.ignore_words)
        gold, found = _entities(*pair, options), _entities(*pair[::-1], options)
        stands_for = matched(chain(*gold), chain(*found))
        # A mention that matches none must not equal one of the key's by chance.
        renamed = [[stands_for.get(own) or (own,) for own in entity] for entity in found]
        each.append(counts(gold, renamed))
    return score_table(np.stack(each), report)


def _paired_documents(
    key: list[Document], response: list[Document]
) -> list[tuple[Document, Document]]:
    """Return the documents in pairs: by name where both sides use the same, and else in order."""
    by_name = {document.name: document for document in response}
    if len(by_name) == len(response) == len(key) and set(by_name) == {each.name for each in key}:
        return [(document, by_name[document.name]) for document in key]
    in_key, in_response = (Counter(each.name for each in side) for side in (key, response))
    share_names = any(name is not None for name in in_key & in_response)
    in_step = len(key) == len(response) and all(
        ours.name == theirs.name or (ours.name not in in_response and theirs.name not in in_key)
        for ours, theirs in zip(key, response, strict=True)
    )
    if share_names and not in_step:
        for side, names, others in (("response", in_response, key), ("key", in_key, response)):
            for number, document in enumerate(others, 1):
                names[document.name] -= 1
                if names[document.name] < 0:
                    raise UserError(
                        f"The {side} has no document {number}, {quoted(document.name)}."
                    )
    if len(key) != len(response):
        raise UserError(
            f"The key has {len(key):,} document(s) and the response {len(response):,}, and they "
            "share no name that would tell which is missing."
        )
    return list(zip(key, response, strict=True))


def _require_same_words(key: Document, response: Document, ignore_words: bool) -> None:
    """Mentions are compared by position, so the words only show that the positions agree."""
    is_masked = any(all(w.strip("_-") in _MASKS for w in each.words) for each in (key, response))
    is_as_long = len(key.words) == len(response.words)
    if is_as_long and (ignore_words or is_masked):
        return
    for place, words in enumerate(zip_longest(key.words, response.words), 1):
        if None in words or not (is_masked or _letters(words[0]) == _letters(words[1])):
            first, second = ("nothing" if word is None else quoted(word) for word in words)
            way_out = " If they only spell them differently, give --ignore-words." * is_as_long
            raise UserError(
                f"In the document {quoted(key.name)}, word {place} is {first} in the key and "
                f"{second} in the response. Both must have the same documents and words.{way_out}"
            )


def _letters(word: str) -> str:
    """Tools differ in case, quotation marks and escapes such as `/.` and `-LRB-`."""
    letters = unicodedata.normalize("NFKD", "" if word.upper() in _BRACKET_ESCAPES else word)
    return "".join(filter(str.isalnum, letters.casefold()))


def _entities(document: Document, other: Document, options: CorefOptions) -> list[list[Markable]]:
    """A mention in two entities stays in the one that was mentioned first."""
    entities: dict[str, list[Markable]] = defaultdict(list)
    for mention in sorted(document.mentions):
        entities[mention.label].append(_markable(mention, document, other, options.match))
    owner: dict[Markable, int] = {}
    kept = [
        [each for each in dict.fromkeys(entity) if owner.setdefault(each, index) == index]
        for index, entity in enumerate(sorted(entities.values(), key=_spans))
    ]
    if repeats := sum(len(set(entity)) for entity in entities.values()) - len(owner):
        message = "%s: %d span(s) are in a second entity, and count once."
        log.warning(message, quoted(document.name), repeats)
    return [entity for entity in kept if len(entity) > (0 if options.singletons else 1)]


def _spans(entity: list[Markable]) -> list[tuple[float, float]]:
    return [(each.nodes[0], each.nodes[-1]) for each in entity]


def _markable(mention: Mention, document: Document, other: Document, match: str) -> Markable:
    trees = document.trees
    nodes = nodes_of(mention, trees) or [mention.first - 0.5]  # only CoNLL-U numbers its zeros
    head = head_of(mention, nodes, trees)
    if head is None and match == "head" and (head := head_of(mention, nodes, other.trees)) is None:
        raise UserError(
            f"In the document {quoted(document.name)}, the mention at word {mention.first + 1} has "
            "no head. Head match needs CoNLL-U with a `head` field or with dependency trees."
        )
    zero = trees.empty_nodes.get(head) if trees and head is not None else None
    if not other.trees and mention.first <= mention.last:  # the other side has only whole spans
        nodes = list(range(mention.first, mention.last + 1))
    return Markable(tuple(nodes), head if match == "head" else None, zero)
