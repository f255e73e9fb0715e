"""What the text and its annotation say about each scored token, as masks of the rows.

`words` is the corpus's table of the scored words, with `document`, `word` and `tag`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from pipeline.measures.named import has_labels
from pipeline.measures.ratios import TokenRows, in_mention, starts_mention
from pipeline.tokens.encoding import NEW


# MERGED: How long ago each mention's entity was last seen.
def distances(rows: Mapping[str, np.ndarray]) -> np.ndarray:
    """At each mention token, the tokens since its entity's last one; 0 if there was none."""
    result = np.zeros(len(rows["token"]), dtype=int)
    latest: dict[tuple[int, int], int] = {}
    for index in np.flatnonzero(rows["entity"]).tolist():
        entity = rows["document"][index], rows["entity"][index]
        result[index] = index - latest.get(entity, index)
        latest[entity] = index
    return result


# Universal Dependencies tags, then Penn Treebank ones.
_PRONOUN_TAGS = frozenset(("PRON", "PRP", "PRP$", "WP", "WP$"))
_NAME_TAGS = frozenset(("PROPN", "NNP", "NNPS"))
_NOUN_TAGS = frozenset(("NOUN", "NN", "NNS"))
_DISTANCES, _ABSENCES = (0, 10, 30, 100), (0, 16, 64, 256, 1024, 4096)
BEYOND_SPAN = "beyond the span of"


def at_tokens(per_word: pd.Series, rows: TokenRows, at_ends: object = "") -> np.ndarray:
    """An entry per row, where `per_word` has none for sentence ends."""
    values = np.full(len(rows["is_end"]), at_ends, dtype=object)
    values[~rows["is_end"]] = per_word.to_numpy()
    return values


def mention_form(tags: Sequence[str]) -> str:
    """A name has a proper noun and no common noun: "Mary's", but not "Mary's cat"."""
    if len(tags) == 1 and tags[0] in _PRONOUN_TAGS:
        return "pronoun"
    return "name" if _NAME_TAGS.intersection(tags) and _NOUN_TAGS.isdisjoint(tags) else "other"


def repeated_names(words: pd.DataFrame, rows: TokenRows) -> np.ndarray:
    """A mask of the proper nouns that occurred earlier in their document, spelled the same."""
    repeated = words["tag"].isin(_NAME_TAGS) & words.duplicated(["document", "word"])
    return at_tokens(repeated, rows).astype(bool)


def _mention_distances(rows: TokenRows) -> np.ndarray:
    """On all tokens of a mention, the distance from its start to its entity's last token."""
    return distances(rows)[np.arange(len(rows["token"])) - rows["offset"]] * in_mention(rows)


def _ranges(distance: np.ndarray, bounds: Sequence[int]) -> dict[str, np.ndarray]:
    masks = {f"{a + 1} to {b}": (distance > a) & (distance <= b) for a, b in pairwise(bounds)}
    return masks | {f"over {bounds[-1]}": distance > bounds[-1]}


def token_groups(
    words: pd.DataFrame, genres: Mapping[int, str], rows: TokenRows
) -> dict[tuple[str, str], np.ndarray]:
    """A mask per (aspect, group). Genres cover all their tokens; the rest, those of mentions."""
    groups: dict[tuple[str, str], np.ndarray] = {}
    tags = at_tokens(words["tag"], rows)
    if (_PRONOUN_TAGS | _NAME_TAGS).intersection(tags):
        forms = np.full(len(tags), "", dtype=object)
        for first in np.flatnonzero(starts_mention(rows)):
            span = slice(first, first + rows["length"][first])
            forms[span] = mention_form(list(tags[span]))
        groups |= {("form", form): forms == form for form in ("pronoun", "name", "other")}
    distance = _mention_distances(rows)
    groups["mention", "first"] = in_mention(rows) & (distance == 0)
    groups["mention", "later"] = distance > 0
    for label, mask in _ranges(distance, _DISTANCES).items():
        groups["distance", f"{label} tokens"] = mask
    genre_of_row = pd.Series(rows["document"]).map(genres).to_numpy()
    groups |= {("genre", genre): genre_of_row == genre for genre in sorted(set(genres.values()))}
    return {key: mask for key, mask in groups.items() if mask.any()}


def absences(words: pd.DataFrame, rows: TokenRows, spans: Iterable[int]) -> dict[str, np.ndarray]:
    """The words at which an entity returns, by how many words and sentence ends it was away.

    Without labels, a name stands for an entity: a capitalised word, other than "I", that the texts
    never write in lower case. The groups beyond each of the `spans` overlap the others.
    """
    if has_labels(rows):
        distance = _mention_distances(rows)
    else:
        word = words["word"]
        is_name = word.str.istitle() & (word.str.len() > 1) & ~word.str.lower().isin(word)
        names = at_tokens(is_name * (word.factorize()[0] + 1), rows, 0).astype(int)
        distance = distances({**rows, "entity": names})
    groups = _ranges(distance, _ABSENCES)
    groups |= {f"{BEYOND_SPAN} {span}": distance > span for span in sorted(spans)}
    return {label: mask for label, mask in groups.items() if mask.any()}


def baseline_choices(rows: TokenRows) -> dict[str, np.ndarray]:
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
