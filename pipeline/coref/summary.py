"""From each document's counts to the figures of a corpus, with their intervals."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pipeline.config import ReportParams
from pipeline.coref.measures import MEASURES, scores
from pipeline.measures.bootstrap import Bootstrap


def distinct_entities(
    clusters: Iterable[Iterable[Sequence[int]]], singletons: bool
) -> list[list[tuple[int, ...]]]:
    """A span in two entities stays in the one that comes first."""
    owner: dict[tuple[int, ...], int] = {}
    own = [
        [span for span in map(tuple, cluster) if owner.setdefault(span, index) == index]
        for index, cluster in enumerate(clusters)
    ]
    return [entity for entity in own if len(entity) > (0 if singletons else 1)]


def conll(summed: np.ndarray) -> np.ndarray:
    """The mean F1 of MUC, B-cubed and CEAF-e, from counts [..., measure, 2, 2]."""
    return scores(summed)[..., :3, 2].mean(-1)


def score_table(each: np.ndarray, params: ReportParams) -> pd.DataFrame:
    """A row per measure, and one for the CoNLL mean. `f1_low` and `f1_high` bound F1's interval."""
    table = pd.DataFrame(scores(each.sum(0)), MEASURES, ["precision", "recall", "f1"])
    table.loc["conll", "f1"] = conll(each.sum(0))
    bootstrap = Bootstrap(np.arange(len(each)), params)
    sums = bootstrap.totals(each)
    samples = *scores(sums)[..., 2].T, conll(sums)
    table[["f1_low", "f1_high"]] = [bootstrap.stack([f1]).with_interval()[1:] for f1 in samples]
    return table.rename_axis("measure")


def flat_figures(table: pd.DataFrame) -> dict[str, float]:
    """`conll` and its interval first, then each measure's F1."""
    low, high = table.loc["conll", ["f1_low", "f1_high"]]
    figures = {"conll": table.loc["conll", "f1"], "conll_low": low, "conll_high": high}
    figures |= table["f1"].to_dict()
    return {name: round(float(value), 4) for name, value in figures.items() if pd.notna(value)}
