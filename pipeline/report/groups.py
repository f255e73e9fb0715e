"""What the annotation says about each scored token: its group, and the naive guesses at it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pipeline.corpus.distance import distances
from pipeline.measures.ratios import Rows, in_mention, starts_mention
from pipeline.report.results import Results
from pipeline.tokens.encoding import NEW

# Universal Dependencies tags, then Penn Treebank ones.
_PRONOUN_TAGS = frozenset(("PRON", "PRP", "PRP$", "WP", "WP$"))
_NAME_TAGS = frozenset(("PROPN", "NNP", "NNPS"))
_NOUN_TAGS = frozenset(("NOUN", "NN", "NNS"))
_DISTANCES = ((1, 10), (11, 30), (31, 100), (101, None))


def mention_form(tags: Sequence[str]) -> str:
    """A name has a proper noun and no common noun: "Mary's", but not "Mary's cat"."""
    if len(tags) == 1 and tags[0] in _PRONOUN_TAGS:
        return "pronoun"
    return "name" if _NAME_TAGS.intersection(tags) and _NOUN_TAGS.isdisjoint(tags) else "other"


def repeated_names(results: Results) -> np.ndarray:
    """A mask of the proper nouns that occurred earlier in their document, spelled the same."""
    words = results.corpus_table("tokens")
    words["repeated"] = words["tag"].isin(_NAME_TAGS) & words.duplicated(["document", "word"])
    return results.at_tokens(words, "repeated").astype(bool)


def token_groups(results: Results) -> dict[tuple[str, str], np.ndarray]:
    """A mask per (aspect, group). Genres cover all their tokens; the rest, those of mentions."""
    gold = results.gold
    inside, start = in_mention(gold), np.arange(len(gold["token"])) - gold["offset"]
    groups: dict[tuple[str, str], np.ndarray] = {}

    tags = results.at_tokens(results.corpus_table("tokens"), "tag")
    if (_PRONOUN_TAGS | _NAME_TAGS).intersection(tags):
        forms = np.full(len(tags), "", dtype=object)
        for first in np.flatnonzero(starts_mention(gold)):
            span = slice(first, first + gold["length"][first])
            forms[span] = mention_form(list(tags[span]))
        groups |= {("form", form): forms == form for form in ("pronoun", "name", "other")}

    distance = distances(gold)[start] * inside
    groups["mention", "first"] = inside & (distance == 0)
    groups["mention", "later"] = distance > 0
    for low, high in _DISTANCES:
        label = f"{low} to {high} tokens" if high else f"over {low - 1} tokens"
        groups["distance", label] = (distance >= low) & (distance <= (high or np.inf))

    for genre, documents in results.corpus_table("documents").groupby("genre")["document"]:
        groups["genre", genre] = np.isin(gold["document"], documents)
    return {key: mask for key, mask in groups.items() if mask.any()}


def baseline_choices(rows: Rows) -> dict[str, np.ndarray]:
    """Each baseline's referent at the mention tokens. With no entity yet, all say NEW."""
    recent, frequent = np.full((2, len(rows["token"])), NEW)
    document, last, top = None, NEW, NEW
    mentions: Counter[int] = Counter()
    for index in np.flatnonzero(in_mention(rows)):
        if rows["document"][index] != document:
            document, last, top, mentions = rows["document"][index], NEW, NEW, Counter()
        recent[index], frequent[index] = last, top
        last = rows["entity"][index]
        mentions[last] += rows["offset"][index] == 0
        if mentions[last] >= mentions[top]:  # a tie goes to the more recent
            top = last
    return {
        "always new": np.full_like(recent, NEW),
        "most recent": recent,
        "most frequent": frequent,
    }
