"""The words at which an entity returns, grouped by how long it was away."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pipeline.corpus.distance import distances
from pipeline.measures.ratios import in_mention
from pipeline.report.results import Results, has_labels

_BOUNDS = (0, 16, 64, 256, 1024, 4096)


class Returns(NamedTuple):
    what: str  # stands for an entity's return in this text
    words: dict[str, int]  # in each group
    beyond_spans: list[str]  # the groups that a run cannot copy from; they overlap the others


def returns_in(results: Results) -> tuple[Returns, dict[str, np.ndarray]]:
    """With a mask per group. Distances count words and sentence ends, each at least one token."""
    gold = results.gold
    if has_labels(gold):
        start = np.arange(len(gold["token"])) - gold["offset"]
        what, distance = "mentions", distances(gold)[start] * in_mention(gold)
    else:
        what, distance = "names", _since_the_same_name(results)
    groups = {f"{a + 1} to {b}": (distance > a) & (distance <= b) for a, b in pairwise(_BOUNDS)}
    groups[f"over {_BOUNDS[-1]}"] = distance > _BOUNDS[-1]
    spans = {run.settings["model"]["options"].get("span", 0) for run in results.runs.values()}
    beyond = {f"beyond the span of {span}": distance > span for span in sorted(spans - {0})}
    groups |= beyond
    groups = {label: mask for label, mask in groups.items() if mask.any()}
    words = {label: int(mask.sum()) for label, mask in groups.items()}
    return Returns(what, words, list(beyond)), groups


def _since_the_same_name(results: Results) -> np.ndarray:
    """A name is a capitalised word that the texts never write in lower case, other than "I"."""
    words = results.corpus_table("tokens")
    written = words["word"]
    is_name = written.str.istitle() & (written.str.len() > 1) & ~written.str.lower().isin(written)
    words["name"] = (written.factorize()[0] + 1) * is_name
    names = results.at_tokens(words, "name")
    return distances({**results.gold, "entity": np.where(names == "", 0, names).astype(int)})
