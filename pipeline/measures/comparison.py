"""Several models on one text, each against the first that it can be compared with."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.config import ReportParams
from pipeline.measures.bootstrap import Bootstrap
from pipeline.measures.groups import repeated_names
from pipeline.measures.named import DECIMALS, PER_TOKEN, SeedScores, measure
from pipeline.measures.units import BITS, PERPLEXITY

COLUMNS = ["genre", "model", "measure", "value", "low", "high"]
COLUMNS += ["difference", "difference_low", "difference_high"]


class ScoredModel(NamedTuple):
    seeds: Sequence[SeedScores]
    vocabulary_size: int
    vocabulary_key: Hashable  # equal where the same words are <unk>; None if it spells them all
    tokens_key: Hashable = None  # equal where the column `pieces` counts the same tokens

    def key_for(self, name: str) -> Hashable:
        """Equal for two models exactly if they can be compared in the measure `name`."""
        if name == PER_TOKEN:
            return self.tokens_key
        return self.vocabulary_key if name.startswith(("ppl_", "bits_")) else None


def compare(
    models: Mapping[str, ScoredModel],
    words: pd.DataFrame,
    genres: Mapping[int, str | None],
    params: ReportParams,
) -> pd.DataFrame:
    """A row per model and measure: for all documents, where `genre` is empty, and per genre.

    All models have scored `words`, which has the columns `document`, `word` and `tag`.
    """
    text = next(iter(models.values())).seeds[0].rows
    names = repeated_names(words, text)
    parts: dict[str | None, list[int]] = {None: list(genres)}
    for document in sorted(filter(genres.get, genres), key=lambda each: str(genres[each])):
        parts.setdefault(genres[document], []).append(document)
    rows = []
    for genre, documents in parts.items():
        kept = np.isin(text["document"], documents)
        bootstrap = Bootstrap(text["document"][kept], params)
        own = {name: _of_documents(model, documents) for name, model in models.items()}
        rows += [(genre, *row) for row in _rows(own, names[kept], bootstrap)]
    return pd.DataFrame(
        [(*row, *[np.nan] * (len(COLUMNS) - len(row))) for row in rows], None, COLUMNS
    )


def _of_documents(model: ScoredModel, documents: list[int]) -> ScoredModel:
    seeds = []
    for rows, runs in model.seeds:
        kept = np.isin(rows["document"], documents)
        own_runs = runs[runs["document"].isin(documents)] if len(runs) else runs
        seeds.append(SeedScores({name: column[kept] for name, column in rows.items()}, own_runs))
    return model._replace(seeds=seeds)


def _rows(
    models: Mapping[str, ScoredModel], names: np.ndarray, bootstrap: Bootstrap
) -> Iterator[tuple[object, ...]]:
    firsts: dict = {}
    for name, model in models.items():
        rows = model.seeds[0].rows
        yield name, "documents", float(len(np.unique(rows["document"])))
        yield name, "vocabulary", float(model.vocabulary_size)
        yield name, "unknown_rate", float(rows["unknown"].mean())
        unit = BITS if model.vocabulary_key is None else PERPLEXITY
        measures = measure(model.seeds, unit, names, bootstrap)
        for key in filter(measures.__contains__, DECIMALS):
            own = measures[key]
            first = firsts.setdefault((key, model.key_for(key)), own)
            yield (
                name,
                key,
                *own.with_interval(),
                *(() if first is own else (own - first).with_interval()),
            )
