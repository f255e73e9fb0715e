"""The words at which an entity returns, grouped by how long it was away."""

from typing import NamedTuple

import numpy as np

from pipeline.measures.groups import BEYOND_SPAN, absences
from pipeline.measures.named import has_labels
from pipeline.report.results import Results


class Returns(NamedTuple):
    what: str  # stands for an entity's return in this text
    words: dict[str, int]  # in each group
    beyond_spans: list[str]  # the groups that a run cannot copy from; they overlap the others


def returns_in(results: Results) -> tuple[Returns, dict[str, np.ndarray]]:
    """With a mask per group. Distances count words and sentence ends, each at least one token."""
    spans = {run.settings["model"]["options"].get("span", 0) for run in results.runs.values()}
    groups = absences(results.corpus_table("tokens"), results.gold, spans - {0})
    words = {label: int(mask.sum()) for label, mask in groups.items()}
    beyond = [f"{BEYOND_SPAN} {span}" for span in sorted(spans - {0})]
    return Returns("mentions" if has_labels(results.gold) else "names", words, beyond), groups
