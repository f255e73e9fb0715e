"""Where the models fail: the yes/no forecast, choice against naive rules, and kinds of mention."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from pipeline.measures import ratios
from pipeline.measures.forecasts import forecast, scopes
from pipeline.measures.groups import baseline_choices, token_groups
from pipeline.measures.named import BITS
from pipeline.measures.ratios import Ratio, TokenRows
from pipeline.report.notes import uncertainty_note
from pipeline.report.results import Results
from pipeline.report.scorecard import RunRecord
from pipeline.report.table import (
    PERCENT,
    TWO_PLACES,
    WHOLE,
    Cell,
    Style,
    Table,
    estimate_cell,
    number_cell,
)


def yes_no_table(results: Results) -> Table:
    """Return a table of how well each entity model predicts that a token is in a mention.

    Precision, recall and F1 judge its own yes or no. Average precision and calibration error judge
    its probability.
    """
    rows = [
        [run.title, scope, *_yes_no_cells(results, run, among)]
        for scope, among in scopes(results.gold).items()
        for run in results.card.entity_runs
    ]
    columns = ["Model", "Tokens", "Base rate", "Precision", "Recall", "F1"]
    columns += ["Average precision", "Calibration error"]
    note = (
        '"first" keeps the tokens that do not follow a mention token, so that a mention could '
        "only be starting. Precision, recall and F1 judge the "
        "model's own yes; the last two columns judge its probability at every threshold."
    )
    title = "The yes/no decision beyond one threshold (%)"
    return Table("yes_no", title, columns, rows, [uncertainty_note(results.card), note])


def _yes_no_cells(results: Results, run: RunRecord, among: np.ndarray) -> list[Cell]:
    """Return six cells on how well a run predicts mentions, for the tokens in the mask `among`.

    They are the base rate, precision, recall, F1, average precision and calibration error, in %.
    """
    bootstrap, bins = results.bootstrap, results.params.report.calibration_bins
    gold = ratios.in_mention(results.gold) & among
    seeds = [scores.rows for scores in results.scores(run)]
    decisions = [ratios.yes_no_metrics(rows["says_mention"] & among, gold) for rows in seeds]
    forecasts = [forecast(rows, among, bootstrap, bins) for rows in seeds]
    estimates = [
        bootstrap.estimate([ratios.mean(gold, among)]),
        *(bootstrap.estimate([seed[name] for seed in decisions]) for name in decisions[0]),
        bootstrap.stack([seed.average_precision() for seed in forecasts]),
        bootstrap.stack([seed.calibration_error() for seed in forecasts]),
    ]
    return [estimate_cell(estimate, PERCENT) for estimate in estimates]


def choice_baselines_table(results: Results) -> Table:
    """Return each entity model's accuracy in choosing an entity, beside that of naive rules."""
    card, gold = results.card, results.gold
    accuracies = {
        run.title: [card[run.name]["choice_first"], card[run.name]["choice_accuracy"]]
        for run in card.entity_runs
    }
    for rule, choice in baseline_choices(gold).items():
        accuracies[rule] = [
            results.bootstrap.estimate([ratios.mean(choice == gold["referent"], among)])
            for among in (ratios.starts_mention(gold), ratios.in_mention(gold))
        ]
    rows = [
        [chooser, *(estimate_cell(estimate, PERCENT) for estimate in estimates)]
        for chooser, estimates in accuracies.items()
    ]
    columns = ["Chooser", "First tokens", "All mention tokens"]
    title = "Choice of entity against naive baselines (%)"
    return Table("choice_baselines", title, columns, rows, [uncertainty_note(card)])


def breakdown_tables(results: Results) -> Iterator[Table]:
    """Yield tables with a column per run and a row per group of tokens, such as pronouns.

    They give the mean loss, the recall of mentions' starts, and the accuracy of the chosen entity.
    """
    card = results.card
    genres = results.corpus_table("documents").set_index("document")["genre"].dropna().to_dict()
    groups = token_groups(results.corpus_table("tokens"), genres, results.gold)
    starts = ratios.starts_mention(results.gold)
    note = (
        "Distance is to the entity's last mention. A genre's loss covers all its tokens, and "
        "the other groups' those in mentions. Intervals from few documents are too narrow."
    )

    def table(
        name: str, title: str, runs: list[RunRecord], ratio_of: Callable[..., Ratio], style: Style
    ) -> Table:
        """Return a table with a column per run, whose cells are `ratio_of(rows, among)`."""
        rows = []
        for (aspect, group), mask in groups.items():
            documents = number_cell(len(np.unique(results.gold["document"][mask])), WHOLE)
            mentions = number_cell((mask & starts).sum(), WHOLE)
            estimates = [results.estimate(run, partial(ratio_of, among=mask)) for run in runs]
            cells = [estimate_cell(estimate, style) for estimate in estimates]
            rows.append([aspect, group, documents, mentions, *cells])
        columns = ["By", "Group", "Documents", "Mentions", *(run.title for run in runs)]
        return Table(name, title, columns, rows, [uncertainty_note(card), note])

    for unit, protocol in product(card.units, ("marginal", "gold")):
        per_what = "nats per word, spelled in pieces" if unit == BITS else "nats per token"
        name = f"loss_{protocol}_by_group{unit.suffix}"
        title = f"Loss by group under {protocol} ({per_what})"
        yield table(name, title, card.runs_in(unit), partial(_mean_loss, protocol), TWO_PLACES)
    if card.entity_runs:
        title = "Mentions foreseen at their first token, by group (%)"
        yield table("recall_by_group", title, card.entity_runs, _share_foreseen, PERCENT)
        title = "Entities chosen rightly at a mention's first token, by group (%)"
        yield table("choice_by_group", title, card.entity_runs, _share_chosen_rightly, PERCENT)


def _mean_loss(protocol: str, rows: TokenRows, among: np.ndarray) -> Ratio:
    """Return the mean loss in nats under `protocol`, over the tokens in the mask `among`.

    `protocol` says how entity labels were treated, such as "gold" (given) or "marginal" (summed
    out).
    """
    return ratios.mean(rows[f"nll_{protocol}"], among)


def _share_foreseen(rows: TokenRows, among: np.ndarray) -> Ratio:
    """Return the share of the mentions in `among` at whose first token a mention is predicted."""
    return ratios.mean(rows["says_mention"], among & ratios.starts_mention(rows))


def _share_chosen_rightly(rows: TokenRows, among: np.ndarray) -> Ratio:
    """Return the share of gold mentions for which the model predicts the right entity.

    Each is judged at its first token, and counts only if that token is in the mask `among`.
    """
    return ratios.mean(rows["choice"] == rows["referent"], among & ratios.starts_mention(rows))
