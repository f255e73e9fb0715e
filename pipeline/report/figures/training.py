"""Figures of how training went, and of the data that it saw."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.corpus.tables import read_table, split_documents
from pipeline.measures import ratios as metrics
from pipeline.measures.units import BITS, PERPLEXITY
from pipeline.report.figures.style import INK, legend, look, panels
from pipeline.report.measures import Measures
from pipeline.report.results import RunResult

_TRENDS = {
    "dev_ppl": "Perplexity (gold)",
    "dev_precision": "Yes/no precision",
    "dev_recall": "Yes/no recall",
    "dev_f1": "Yes/no F1",
    "dev_choice_accuracy": "Choice accuracy",
    "dev_choice_first": "Choice on first tokens",
    "dev_mean_length": "Mean mention length",
    "dev_length_accuracy": "Length accuracy",
}
_LONGEST_SHOWN = 8


def _by_epoch(
    measures: Measures, runs: list[RunResult], titles: dict[str, str], rows: int, splits: str
) -> Figure:
    """A panel per column of the history. A ring marks the epoch that was kept."""
    results = measures.results
    scale = PERPLEXITY if any(run.scale == PERPLEXITY for run in runs) else BITS
    setting = f"{results.corpus_label}, {splits}"
    figure, axes = panels(
        results,
        len(titles) // rows,
        rows,
        1.3 + 1.6 * rows,
        f"{setting}; rings mark the kept epoch",
    )
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        # One axis holds the perplexities of one kind of vocabulary.
        for run in (run for run in runs if "ppl" not in column or run.scale == scale):
            for seed in (seed for seed in run.seeds if column in seed.history):
                style, values = look(results, run), seed.history[column]
                axis.plot(seed.history["epoch"], values, **style, markersize=2.5)
                kept = values[seed.best_epoch - 1]
                axis.plot(seed.best_epoch, kept, "o", mfc="none", mec=style["color"], ms=8)
        axis.set(title=title, xlabel="Epoch", visible=bool(axis.lines))
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    legend(figure, results, runs)
    return figure


def learning_curves(measures: Measures) -> Figure:
    titles = {"train_ppl": "Training perplexity (gold)", "dev_ppl": "Development perplexity (gold)"}
    return _by_epoch(
        measures, list(measures.results.runs.values()), titles, 1, "train and dev splits"
    )


def decision_trends(measures: Measures) -> Figure:
    """After figure 7.1 of the thesis."""
    return _by_epoch(measures, measures.results.entity_runs, _TRENDS, 2, "dev split")


def _predicted_lengths(rows: metrics.TokenRows) -> np.ndarray:
    if "predicted_length" in rows:
        return rows["predicted_length"][metrics.starts_mention(rows)]
    return np.bincount(metrics.starts_run(rows).cumsum()[rows["says_mention"]])[1:]


def _shares(lengths: np.ndarray) -> np.ndarray:
    counts = np.bincount(np.minimum(lengths, _LONGEST_SHOWN), minlength=_LONGEST_SHOWN + 1)
    return 100 * counts[1:] / max(len(lengths), 1)


def mention_lengths(measures: Measures) -> Figure:
    """After figure 6.1 of the thesis, with the models' own mentions beside it."""
    results, gold = measures.results, measures.results.gold
    figure, (training, predicted) = panels(results, 2, setting=results.corpus_label)

    table = read_table(results.corpus_folder / "mentions.parquet").drop_columns("label").to_pandas()
    in_training = table["document"].isin(split_documents(results.corpus_folder, "train"))
    kept = table[in_training & table["dropped"].isna()]
    counts = np.bincount(kept["last"] - kept["first"] + 1, minlength=_LONGEST_SHOWN)[1:]
    training.bar(np.arange(len(counts)) + 1, counts, color=INK)
    training.set(title="Kept mentions, train split", xlabel="Words", ylabel="Mentions")
    training.xaxis.set_major_locator(MaxNLocator(integer=True))

    lengths = np.arange(1, _LONGEST_SHOWN + 1)
    predicted.bar(lengths, _shares(gold["length"][metrics.starts_mention(gold)]), color="#cccccc")
    for run in results.entity_runs:
        shares = np.mean([_shares(_predicted_lengths(seed.rows)) for seed in run.seeds], axis=0)
        predicted.plot(lengths, shares, **look(results, run))
    title = f"Predicted against gold (bars), {results.params.evaluate.split} split"
    predicted.set(title=title, xlabel="Tokens", ylabel="% of mentions")
    predicted.set_xticks(lengths, [*map(str, lengths[:-1]), f"{_LONGEST_SHOWN}+"])
    if results.entity_runs:
        legend(figure, results, results.entity_runs)
    return figure
