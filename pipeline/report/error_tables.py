"""Where the models fail: the yes/no forecast, choice against baselines, and by kind of mention."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from pipeline.measures import ratios as metrics
from pipeline.measures.forecasts import forecast, scopes
from pipeline.measures.groups import baseline_choices, token_groups
from pipeline.measures.ratios import Ratio, TokenRows
from pipeline.measures.units import BITS
from pipeline.report.measures import Measures
from pipeline.report.notes import uncertainty_note
from pipeline.report.results import RunResult
from pipeline.report.table import PERCENT, TWO_PLACES, WHOLE, Cell, Style, Table, measured, plain


def yes_no_table(measures: Measures) -> Table:
    results = measures.results
    rows = [
        _yes_no_row(measures, run, scope, among)
        for scope, among in scopes(results.gold).items()
        for run in results.entity_runs
    ]
    columns = ["Model", "Tokens", "Base rate", "Precision", "Recall", "F1"]
    columns += ["Average precision", "Calibration error"]
    note = (
        '"first" keeps the tokens that do not follow a mention token, so that a mention could '
        "only be starting. Precision, recall and F1 judge the "
        "model's own yes; the last two columns judge its probability at every threshold."
    )
    title = "The yes/no decision beyond one threshold (%)"
    return Table("yes_no", title, columns, rows, [uncertainty_note(results), note])


def _yes_no_row(measures: Measures, run: RunResult, scope: str, among: np.ndarray) -> list[Cell]:
    bootstrap, bins = measures.bootstrap, measures.results.params.report.calibration_bins
    gold = metrics.in_mention(measures.results.gold) & among
    hard = [metrics.yes_no_metrics(seed.rows["says_mention"] & among, gold) for seed in run.seeds]
    soft = [forecast(seed.rows, among, bootstrap, bins) for seed in run.seeds]
    estimates = [
        bootstrap.estimate([metrics.mean(gold, among)]),
        *(bootstrap.estimate([each[name] for each in hard]) for name in hard[0]),
        bootstrap.stack([each.average_precision() for each in soft]),
        bootstrap.stack([each.calibration_error() for each in soft]),
    ]
    return [run.title, scope, *(measured(estimate, PERCENT) for estimate in estimates)]


def choice_baselines_table(measures: Measures) -> Table:
    results, gold = measures.results, measures.results.gold
    rows: list[list[Cell]] = [
        [
            run.title,
            *(
                measured(measures[run.name][n], PERCENT)
                for n in ("choice_first", "choice_accuracy")
            ),
        ]
        for run in results.entity_runs
    ]
    for name, choice in baseline_choices(gold).items():
        accuracies = (
            measures.bootstrap.estimate([metrics.mean(choice == gold["referent"], among)])
            for among in (metrics.starts_mention(gold), metrics.in_mention(gold))
        )
        rows.append([name, *(measured(accuracy, PERCENT) for accuracy in accuracies)])
    columns = ["Chooser", "First tokens", "All mention tokens"]
    title = "Choice of entity against naive baselines (%)"
    return Table("choice_baselines", title, columns, rows, [uncertainty_note(results)])


def _loss(protocol: str, rows: TokenRows, among: np.ndarray) -> Ratio:
    return metrics.mean(rows[f"nll_{protocol}"], among)


def _found(rows: TokenRows, among: np.ndarray) -> Ratio:
    return metrics.mean(rows["says_mention"], among & metrics.starts_mention(rows))


def _chosen(rows: TokenRows, among: np.ndarray) -> Ratio:
    return metrics.mean(rows["choice"] == rows["referent"], among & metrics.starts_mention(rows))


def breakdown_tables(measures: Measures) -> Iterator[Table]:
    results = measures.results
    genres = results.corpus_table("documents").set_index("document")["genre"].dropna().to_dict()
    groups = token_groups(results.corpus_table("tokens"), genres, results.gold)
    starts = metrics.starts_mention(results.gold)
    note = (
        "Distance is to the entity's last mention. A genre's loss covers all its tokens, and "
        "the other groups' those in mentions. Intervals from few documents are too narrow."
    )

    def table(
        name: str, title: str, runs: list[RunResult], ratio: Callable[..., Ratio], style: Style
    ) -> Table:
        rows: list[list[Cell]] = [
            [
                *key,
                plain(len(np.unique(results.gold["document"][mask])), WHOLE),
                plain((mask & starts).sum(), WHOLE),
                *(measured(measures.of(run, partial(ratio, among=mask)), style) for run in runs),
            ]
            for key, mask in groups.items()
        ]
        columns = ["By", "Group", "Documents", "Mentions", *(run.title for run in runs)]
        return Table(name, title, columns, rows, [uncertainty_note(results), note])

    for (scale, part), protocol in product(results.by_scale().items(), ("marginal", "gold")):
        unit = "nats per word, spelled in pieces" if scale == BITS else "nats per token"
        name, title = f"loss_{protocol}_by_group", f"Loss by group under {protocol} ({unit})"
        runs = list(part.runs.values())
        yield table(name + scale.suffix, title, runs, partial(_loss, protocol), TWO_PLACES)
    if runs := results.entity_runs:
        title = "Mentions foreseen at their first token, by group (%)"
        yield table("recall_by_group", title, runs, _found, PERCENT)
        title = "Entities chosen rightly at a mention's first token, by group (%)"
        yield table("choice_by_group", title, runs, _chosen, PERCENT)
