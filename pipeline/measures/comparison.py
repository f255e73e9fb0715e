"""The table of `compare`: several models on one text, each against the first that is comparable."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.config import ReportParams
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.frame import Basis, Measured, comparable, measure_table
from pipeline.measures.groups import repeated_names
from pipeline.measures.named import (
    BITS,
    DECIMALS,
    PERPLEXITY,
    SeedScores,
    estimates_from,
    seed_sums,
)


class ScoredModel(NamedTuple):
    """A model's scores with each of its training seeds, and what decides whom it compares with."""

    seeds: Sequence[SeedScores]
    vocabulary_size: int
    vocabulary_key: Hashable  # equal where the same words are <unk>; None if it spells all words
    tokens_key: Hashable = None  # equal where the column `pieces` counts the same tokens


def compare(
    models: Mapping[str, ScoredModel],
    words: pd.DataFrame,
    genres: Mapping[int, str | None],
    params: ReportParams,
) -> pd.DataFrame:
    """Return a table that compares the models on one text, with a row per genre, model and measure.

    A row has the value, and its paired difference to the first model that is comparable, each with
    its interval. The rows for all documents come first, and have an empty `genre`. All models have
    scored `words`, which has the columns `document`, `word` and `tag`. `genres` is by document.
    """
    text = next(iter(models.values())).seeds[0].rows
    is_repeated_name = repeated_names(words, text)
    documents_by_genre: dict[str | None, list[int]] = {None: list(genres)}
    for name in sorted(set(filter(None, genres.values()))):
        documents_by_genre[name] = [number for number in genres if genres[number] == name]

    frame = []
    for genre, documents in documents_by_genre.items():
        is_kept = np.isin(text["document"], documents)
        bootstrap = Bootstrap(np.unique(text["document"][is_kept]), params)
        for name, model in models.items():
            part = model._replace(seeds=[_only(seed, documents) for seed in model.seeds])
            estimates = _estimates(part, is_repeated_name[is_kept], bootstrap)
            basis = Basis(genre, model.vocabulary_key, model.tokens_key)
            frame.append(Measured(name, estimates, basis, corpus=genre))

    def first_comparable(measured: Measured, measure: str) -> Measured | None:
        """Return the first model that is comparable in this measure, unless it is this one."""
        first = next(other for other in frame if comparable(measured, other, measure))
        return first if measure in DECIMALS and first is not measured else None

    table = measure_table(frame, first_comparable).drop(columns="condition")
    return table.rename(columns={"corpus": "genre", "run": "model"})


def _only(scores: SeedScores, documents: list[int]) -> SeedScores:
    """Return the part of one seed's scores that belongs to `documents`."""
    rows, filter_runs = scores
    is_kept = np.isin(rows["document"], documents)
    if len(filter_runs):
        filter_runs = filter_runs[filter_runs["document"].isin(documents)]
    return SeedScores({name: column[is_kept] for name, column in rows.items()}, filter_runs)


def _estimates(
    model: ScoredModel, is_repeated_name: np.ndarray, bootstrap: Bootstrap
) -> dict[str, Estimate]:
    """Return a model's figures by name, such as its perplexity and its F1 on mentions.

    The first three have no interval: `documents`, `vocabulary` (its size) and `unknown_rate`.
    """
    rows = model.seeds[0].rows
    counts = {
        "documents": len(np.unique(rows["document"])),
        "vocabulary": model.vocabulary_size,
        "unknown_rate": rows["unknown"].mean(),
    }
    unit = BITS if model.vocabulary_key is None else PERPLEXITY
    sums = [seed_sums(seed, unit, is_repeated_name) for seed in model.seeds]
    estimates = estimates_from(sums, unit, bootstrap)
    reported = {name: estimates[name] for name in DECIMALS if name in estimates}
    return {name: Estimate.exact(count) for name, count in counts.items()} | reported
