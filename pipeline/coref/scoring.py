"""Scoring the coreference of one corpus against another's, in any formats that we read.

The *key* is the corpus with the right annotation, and the *response* is the one that is judged.
Their documents are paired, then the mentions of each pair, and measures.py does the counting.

The terms and rules for mentions are CorefUD's. A *node* is a word or an empty node, which stands
for something unspoken such as a dropped subject. A *zero* is a mention whose head is an empty node.
"""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, option, quoted
from pipeline.config import ReportParams, Section
from pipeline.coref.measures import best_pairs, measure_counts, score_table
from pipeline.corpus.collect import read_documents
from pipeline.project import defaults
from pipeline.text.document import Document, EmptyNode, Mention, head_of, nodes_of

log = logging.getLogger(__name__)

# A corpus that hides its text has one of these for every word, once "_" and "-" are stripped.
_MASKED_WORDS = ("", "[WORD]")
_BRACKET_ESCAPES = ("-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-")
# When zeros are paired, the same parents with the same relations count this many times as much as
# the same parents alone.
_WEIGHT_OF_RELATIONS = 10


class CorefOptions(Section):
    """The user's choices of how two corpora are compared."""

    singletons: bool  # whether entities with only one mention count
    match: Literal["exact", "head"]  # whether two mentions must share all nodes, or only the head
    ignore_words: bool  # whether the two may spell their words differently


class Markable(NamedTuple):
    """A mention in the form in which the two corpora are compared."""

    nodes: tuple[float, ...]  # a word's position, or a fraction between two for an empty node
    head: float | None  # its head node, or None where mentions match by their nodes alone
    zero: EmptyNode | None  # its head, if that is an empty node


def score_corpora(
    key: Path, response: Path, options: CorefOptions, report: ReportParams
) -> pd.DataFrame:
    """Return the coreference scores of the predicted corpus `response` against the gold `key`.

    The rows are MUC, B-cubed, CEAF-e, LEA and the CoNLL mean. The columns are precision, recall, F1
    and the bounds of F1's interval, from 0 to 1. Raise UserError if either corpus has no
    coreference, or if their documents or words differ.
    """
    key_documents = list(read_documents(key, defaults.MENTIONS, "key"))
    response_documents = list(read_documents(response, defaults.MENTIONS, "response"))
    if not any(document.mentions for document in key_documents):
        raise UserError(f"{key}: the key has no mention, so there is nothing to score against.")
    if not any(document.has_coreference_layer for document in response_documents):
        raise UserError(f"{response}: there is no coreference: no word has `Entity=`.")
    document_counts = [
        _document_counts(key_document, response_document, options)
        for key_document, response_document in _paired_documents(key_documents, response_documents)
    ]
    return score_table(np.stack(document_counts), report)


def _document_counts(key: Document, response: Document, options: CorefOptions) -> np.ndarray:
    """Return the counts that score a document's predicted `response` against its gold `key`.

    The axes are [(MUC, B-cubed, CEAF-e, LEA), (recall, precision), (numerator, denominator)].
    """
    _require_same_words(key, response, options.ignore_words)
    key_entities = _entities(key, response, options)
    response_entities = _entities(response, key, options)
    key_mention_of = _matched_mentions(chain(*key_entities), chain(*response_entities))
    # The measures compare mentions by equality, so each is replaced by the key's that it matches.
    # One that matches none is wrapped in a tuple, so that it cannot equal any by chance.
    renamed_entities = [
        [key_mention_of.get(mention, (mention,)) for mention in entity]
        for entity in response_entities
    ]
    return measure_counts(key_entities, renamed_entities)


# Pairing the documents


def _paired_documents(
    key: list[Document], response: list[Document]
) -> list[tuple[Document, Document]]:
    """Return pairs (gold document, predicted document), by name if possible, else in order.

    Raise UserError if either side lacks a document that the other has.
    """
    key_names = {document.name for document in key}
    response_by_name = {document.name: document for document in response}
    if len(response_by_name) == len(response) == len(key) and set(response_by_name) == key_names:
        return [(document, response_by_name[document.name]) for document in key]

    # The order can be trusted if the names in each pair are equal, or are both of one side only.
    shared_names = key_names & set(response_by_name)
    are_in_step = len(key) == len(response) and all(
        in_key.name == in_response.name or not {in_key.name, in_response.name} & shared_names
        for in_key, in_response in zip(key, response, strict=True)
    )
    if shared_names - {None} and not are_in_step:
        _require_all_names("response", response, key)
        _require_all_names("key", key, response)
    if len(key) != len(response):
        raise UserError(
            f"The key has {len(key):,} document(s) and the response {len(response):,}, and they "
            "share no name that would tell which is missing."
        )
    return list(zip(key, response, strict=True))


def _require_all_names(side: str, documents: list[Document], wanted: list[Document]) -> None:
    """Raise UserError unless `documents` has each name as often as `wanted` has it.

    `side` is what the message calls `documents`, either "key" or "response".
    """
    unused_names = Counter(document.name for document in documents)
    for number, document in enumerate(wanted, 1):
        if not unused_names[document.name]:
            raise UserError(f"The {side} has no document {number}, {quoted(document.name)}.")
        unused_names[document.name] -= 1


def _require_same_words(key: Document, response: Document, ignore_words: bool) -> None:
    """Raise UserError at the first word in which the two documents differ.

    Mentions are compared by position, so the words only show that the positions agree. Equal
    lengths are enough with `ignore_words`, or if either side hides its words.
    """
    is_masked = _has_masked_words(key) or _has_masked_words(response)
    has_same_length = len(key.words) == len(response.words)
    if has_same_length and (ignore_words or is_masked):
        return
    for number, words in enumerate(zip_longest(key.words, response.words), 1):
        if None not in words and (is_masked or _letters(words[0]) == _letters(words[1])):
            continue
        in_key, in_response = ("nothing" if word is None else quoted(word) for word in words)
        message = (
            f"In the document {quoted(key.name)}, word {number} is {in_key} in the key and "
            f"{in_response} in the response. Both must have the same documents and words."
        )
        if has_same_length:
            message += f" If they only spell them differently, give {option('ignore_words', True)}."
        raise UserError(message)


def _has_masked_words(document: Document) -> bool:
    """Return whether every word of the document is a placeholder, such as "_" or "[WORD]"."""
    return all(word.strip("_-") in _MASKED_WORDS for word in document.words)


def _letters(word: str) -> str:
    """Return only the word's letters and digits, in lower case and without accents.

    Tools differ in case, in quotation marks, and in escapes such as `/.` and `-LRB-`.
    """
    if word.upper() in _BRACKET_ESCAPES:
        return ""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))


# The entities of one side


def _entities(document: Document, other: Document, options: CorefOptions) -> list[list[Markable]]:
    """Return the mentions of each entity of `document`, as word positions and heads for scoring.

    `other` is the same document in the corpus that it is compared with. A mention in two entities
    stays in the one that was mentioned first, with a warning. Entities with one mention are dropped
    if the options say so.
    """
    mentions_by_label: dict[str, list[Markable]] = defaultdict(list)
    for mention in sorted(document.mentions):
        mentions_by_label[mention.label].append(_markable(mention, document, other, options.match))
    annotated = sorted(mentions_by_label.values(), key=_first_and_last_nodes)

    owner_of: dict[Markable, int] = {}
    entities = [
        [span for span in dict.fromkeys(entity) if owner_of.setdefault(span, index) == index]
        for index, entity in enumerate(annotated)
    ]
    repeats = sum(len(set(entity)) for entity in annotated) - len(owner_of)
    if repeats:
        message = "%s: %d span(s) are in a second entity, and count once."
        log.warning(message, quoted(document.name), repeats)
    fewest_mentions = 1 if options.singletons else 2
    return [entity for entity in entities if len(entity) >= fewest_mentions]


def _first_and_last_nodes(entity: list[Markable]) -> list[tuple[float, float]]:
    """Return the first and last position of each of the entity's mentions, as a key for sorting.

    An empty node, such as a dropped subject, has a fractional position between two words.
    """
    return [(mention.nodes[0], mention.nodes[-1]) for mention in entity]


def _markable(mention: Mention, document: Document, other: Document, match: str) -> Markable:
    """Return a mention of `document` as its word positions and head, to compare it with `other`.

    `other` is the same document in the other corpus. The head is kept only if `match` is "head",
    and then UserError is raised unless one of the two documents tells it.
    """
    trees = document.trees
    nodes = nodes_of(mention, trees)
    if not nodes:
        # Only CoNLL-U numbers its empty nodes. Any other zero stands between two words.
        nodes = [mention.first - 0.5]
    head = head_of(mention, nodes, trees)
    if head is None and match == "head":
        head = head_of(mention, nodes, other.trees)
        if head is None:
            raise UserError(
                f"In the document {quoted(document.name)}, the mention at word {mention.first + 1} "
                "has no head. Head match needs CoNLL-U with a `head` field or with dependency "
                "trees."
            )
    zero = trees.empty_nodes.get(head) if trees and head is not None else None
    if not other.trees and mention.first <= mention.last:
        # The other side's format has only whole spans of words, without gaps or empty nodes.
        nodes = list(range(mention.first, mention.last + 1))
    return Markable(tuple(nodes), head if match == "head" else None, zero)


# Pairing the mentions


def _matched_mentions(
    key: Iterable[Markable], response: Iterable[Markable]
) -> dict[Markable, Markable]:
    """Return a map from each predicted mention (`response`) to its gold match in `key`, if any.

    Matches are one to one. Zero mentions, such as dropped subjects, pair by their dependencies,
    then equal mentions pair, and last those that have the same head, if heads are compared.
    """
    # These dictionaries serve as sets that keep their order.
    unmatched_key, unmatched_response = dict.fromkeys(key), dict.fromkeys(response)
    key_mention_of: dict[Markable, Markable] = {}
    for group_of, similarity in (
        # First, the zeros of one sentence are paired by their dependencies.
        (lambda mention: mention.zero.sentence if mention.zero else None, _dependency_similarity),
        # Then equal mentions are paired.
        (lambda mention: (mention.nodes, mention.head), lambda *_: 1),
        # Last, under head match, mentions with one head are paired by the nodes that they share.
        (lambda mention: mention.head, _share_of_key_nodes),
    ):
        pairs = _pairs_within_groups(
            list(unmatched_key), list(unmatched_response), group_of, similarity
        )
        for key_mention, response_mention in pairs:
            key_mention_of[response_mention] = key_mention
            del unmatched_key[key_mention], unmatched_response[response_mention]
    return key_mention_of


def _pairs_within_groups(
    key: list[Markable],
    response: list[Markable],
    group_of: Callable[[Markable], Hashable],
    similarity: Callable[[Markable, Markable], float],
) -> list[tuple[Markable, Markable]]:
    """Return the one-to-one pairs (gold mention, predicted one) of the highest total similarity.

    `key` has the gold mentions, and `response` the predicted. Two can pair only if `group_of` gives
    them the same value, other than None, and their `similarity` is positive.
    """
    response_indices = defaultdict(list)  # by group
    for index, mention in enumerate(response):
        response_indices[group_of(mention)].append(index)
    response_indices.pop(None, None)
    pairs = np.array(
        [(i, j) for i, mention in enumerate(key) for j in response_indices[group_of(mention)]], int
    )
    similarities = np.array([similarity(key[i], response[j]) for i, j in pairs])
    is_similar = similarities > 0
    pairs = pairs.reshape(-1, 2)[is_similar]
    is_chosen = best_pairs(pairs.T, similarities[is_similar])
    return [(key[i], response[j]) for i, j in pairs[is_chosen]]


def _dependency_similarity(key: Markable, response: Markable) -> float:
    """Return how alike the dependencies of two zero mentions, such as dropped subjects, are.

    That is 10 times the F1 of their (parent, relation) pairs plus the F1 of their parents, so from
    0 for no shared parent up to 11.
    """
    # A dependency is written "parent:relation", as in "2:nsubj".
    arcs = [
        set(mention.zero.dependencies.split("|")) - {"_"}
        for mention in (key, response)
        if mention.zero
    ]
    parents = [{arc.partition(":")[0] for arc in zero_arcs} for zero_arcs in arcs]
    return _WEIGHT_OF_RELATIONS * _overlap_f1(*arcs) + _overlap_f1(*parents)


def _overlap_f1(first: set[str], second: set[str]) -> float:
    """Return 2 |first & second| / (|first| + |second|), or 0 if both sets are empty."""
    return 2 * len(first & second) / max(1, len(first) + len(second))


def _share_of_key_nodes(key: Markable, response: Markable) -> float:
    """Return the share of the gold mention's words and empty nodes that `response` has too."""
    return len(set(key.nodes) & set(response.nodes)) / len(key.nodes)
