"""Figures of how training went, and of the mentions that it saw."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.corpus.tables import document_numbers_in_split, read_table
from pipeline.measures import ratios
from pipeline.measures.named import BITS, PERPLEXITY, LossUnit
from pipeline.report.figures.style import INK, add_legend, looks_of, titled_panels
from pipeline.report.results import Results
from pipeline.report.scorecard import RunRecord

# The columns of a model's history.csv, each with the title of its panel
_PERPLEXITIES = {
    "train_ppl": "Training perplexity (gold)",
    "dev_ppl": "Development perplexity (gold)",
}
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
_LONGEST_SHOWN = 8  # Longer mentions are counted with those of this length.


def learning_curves(results: Results, unit: LossUnit) -> Figure:
    """Return a figure of training and development perplexity by epoch, for the runs in `unit`."""
    return _by_epoch(results, results.card.runs_in(unit), _PERPLEXITIES, 1, "train and dev splits")


def decision_trends(results: Results) -> Figure:
    """Return a figure of how well the entity models predict mentions on the dev split, by epoch.

    Its panels are perplexity, mention precision, recall and F1, the accuracy of the chosen entity,
    and mention lengths. It follows figure 7.1 of Kunz's thesis.
    """
    return _by_epoch(results, results.card.entity_runs, _TRENDS, 2, "dev split")


def _by_epoch(
    results: Results, runs: list[RunRecord], titles: dict[str, str], rows: int, splits: str
) -> Figure:
    """Return a figure of training curves, with a line per run and seed, ringed at its best epoch.

    `titles` maps columns of history.csv to the titles of their panels, which stand in `rows` rows.
    `splits` is text for the caption.
    """
    looks = looks_of(results.card.runs.values())
    unit = PERPLEXITY if any(run.unit == PERPLEXITY for run in runs) else BITS
    setting = f"{results.card.corpus_label}, {splits}; rings mark the kept epoch"
    figure, axes = titled_panels(setting, len(titles) // rows, rows, 1.3 + 1.6 * rows)
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        for run in runs:
            if "ppl" in column and run.unit != unit:
                continue  # One axis holds the perplexities of one kind of vocabulary.
            for seed in results.runs[run.name].seeds:
                if column in seed.history:
                    look, values = looks[run.name], seed.history[column]
                    axis.plot(seed.history["epoch"], values, **look, markersize=2.5)
                    kept = values[seed.best_epoch - 1]
                    axis.plot(seed.best_epoch, kept, "o", mfc="none", mec=look["color"], ms=8)
        axis.set(title=title, xlabel="Epoch", visible=bool(axis.lines))
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    add_legend(figure, {run.title: looks[run.name] for run in runs})
    return figure


def mention_lengths(results: Results) -> Figure:
    """Return a figure of the lengths of gold and predicted mentions, after the thesis's
    figure 6.1.
    """
    card, gold = results.card, results.gold
    looks = looks_of(card.runs.values())
    figure, (training, predicted) = titled_panels(card.corpus_label, 2)

    table = read_table(results.corpus_folder / "mentions.parquet").drop_columns("label").to_pandas()
    in_training = table["document"].isin(document_numbers_in_split(results.corpus_folder, "train"))
    kept = table[in_training & table["dropped"].isna()]
    counts = np.bincount(kept["last"] - kept["first"] + 1, minlength=_LONGEST_SHOWN)[1:]
    training.bar(np.arange(len(counts)) + 1, counts, color=INK)
    training.set(title="Kept mentions, train split", xlabel="Words", ylabel="Mentions")
    training.xaxis.set_major_locator(MaxNLocator(integer=True))

    lengths = np.arange(1, _LONGEST_SHOWN + 1)
    gold_lengths = gold["length"][ratios.starts_mention(gold)]
    predicted.bar(lengths, _percent_by_length(gold_lengths), color="#cccccc")
    for run in card.entity_runs:
        per_seed = [_percent_by_length(_predicted_lengths(s.rows)) for s in results.scores(run)]
        predicted.plot(lengths, np.mean(per_seed, axis=0), **looks[run.name])
    title = f"Predicted against gold (bars), {card.text.split} split"
    predicted.set(title=title, xlabel="Tokens", ylabel="% of mentions")
    predicted.set_xticks(lengths, [*map(str, lengths[:-1]), f"{_LONGEST_SHOWN}+"])
    if card.entity_runs:
        add_legend(figure, {run.title: looks[run.name] for run in card.entity_runs})
    return figure


def _predicted_lengths(rows: ratios.TokenRows) -> np.ndarray:
    """Return the length in tokens that the model predicts for each gold mention.

    For a model that predicts no lengths, it is that of each stretch of tokens it calls a mention.
    """
    if "predicted_length" in rows:
        return rows["predicted_length"][ratios.starts_mention(rows)]
    stretch_of_token = ratios.starts_run(rows).cumsum()[rows["says_mention"]]
    return np.bincount(stretch_of_token)[1:]


def _percent_by_length(lengths: np.ndarray) -> np.ndarray:
    """Return the percentage of `lengths` that is 1, 2 and so on, up to _LONGEST_SHOWN or more."""
    counts = np.bincount(np.minimum(lengths, _LONGEST_SHOWN), minlength=_LONGEST_SHOWN + 1)
    return 100 * counts[1:] / max(len(lengths), 1)
