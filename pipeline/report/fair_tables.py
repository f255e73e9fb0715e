"""The fair test: the four protocols side by side, paired differences, and the filter's convergence.

Each table holds the runs whose loss is in one unit.
"""

from itertools import combinations

from pipeline.measures.named import REPEATED_NAMES, LossUnit, by_particles
from pipeline.report.notes import difference_note, uncertainty_note, vocabulary_note
from pipeline.report.results import Results
from pipeline.report.scorecard import Scorecard
from pipeline.report.table import WHOLE, Style, Table, estimate_cell, number_cell


def protocols_table(card: Scorecard, unit: LossUnit) -> Table:
    """Return a table of each run's parameter count, and its loss in four ways of using entities.

    The entity labels are summed out (marginal), given (gold), guessed (greedy), or predicted along
    with the words and counted in the loss (joint). `unit` is perplexity or bits per word.
    """
    # The fair figure comes first, since a phone shows only the first columns.
    columns = _loss_columns(card, unit, ("marginal", "gold", "greedy", "joint"))
    rows = [
        [
            run.title,
            *(
                estimate_cell(card[run.name][loss], Style(unit.decimals))
                for loss in columns.values()
            ),
            number_cell(run.parameters, WHOLE),
        ]
        for run in card.runs_in(unit)
    ]
    meaning = (
        "Protocols: gold is shown the labels; greedy follows its own best guesses; joint pays for "
        "the labels; marginal sums them out, and is the fair figure beside a plain model."
    )
    notes = [uncertainty_note(card), meaning, vocabulary_note(card, unit)]
    title = f"{unit.noun.capitalize()} under the four protocols"
    return Table(f"protocols{unit.suffix}", title, ["Model", *columns, "Parameters"], rows, notes)


def differences_table(card: Scorecard, unit: LossUnit) -> Table:
    """Return a table with a row per pair of runs: the first one's loss minus the second's.

    The loss is in `unit` (perplexity or bits per word), with gold entity labels and without.
    """
    columns = _loss_columns(card, unit, ("gold", "marginal"))
    style = Style(unit.decimals, signed=True)
    rows = []
    for other, run in combinations(card.runs_in(unit), 2):
        ours, theirs = card.frame[run.name], card.frame[other.name]
        cells = [estimate_cell(ours.minus(theirs, loss), style) for loss in columns.values()]
        rows.append([run.title, other.title, *cells])
    notes = [difference_note(card), "Below zero, the first model is the better one."]
    title = f"Paired differences in {unit.noun}"
    return Table(f"differences{unit.suffix}", title, ["Model", "Minus", *columns], rows, notes)


def convergence_table(results: Results, unit: LossUnit) -> Table:
    """Return a table of how each entity model's estimated loss settles as particles are added.

    The loss is that without gold entity labels, which a particle filter sums out by sampling. A row
    has a model, a number of particles, the loss, the effective sample size, and the loss's standard
    deviation over the filter's random seeds.
    """
    rows = [
        [
            run.title,
            number_cell(particles, WHOLE),
            number_cell(loss, Style(unit.decimals)),
            number_cell(effective_particles, Style(1)),
            number_cell(spread, Style(unit.decimals + 1)),
        ]
        for run in results.card.runs_in(unit)
        if run.has_entities
        for particles, loss, spread, effective_particles in by_particles(
            results.scores(run), unit
        ).itertuples()
    ]
    columns = ["Model", "Particles", "marginal", "Effective particles", "SD over filter seeds"]
    note = (
        f"{results.card.setting}. The text is the same in every row, so only the filter's own "
        "noise matters here. The estimate errs high and falls as particles are added. Effective "
        "particles: the mean over tokens of the effective sample size before resampling. "
        f"Filter seeds: {len(results.params.evaluate.filter_seeds)}."
    )
    title = f"Convergence of the particle filter, in {unit.noun}"
    return Table(f"convergence{unit.suffix}", title, columns, rows, [note])


def _loss_columns(card: Scorecard, unit: LossUnit, protocols: tuple[str, ...]) -> dict[str, str]:
    """Return `{heading: name of a measure}` for a table's columns of losses in `unit`.

    Each of `protocols`, the ways of treating entity labels, is a heading, as in {"gold": "ppl_all",
    "marginal": "ppl_marginal"}. The bits per proper noun that occurred before ("Repeated names")
    come last, if they were measured.
    """
    columns = {protocol: unit.name(protocol) for protocol in protocols}
    if REPEATED_NAMES in card[card.reference(unit).name]:
        columns["Repeated names"] = REPEATED_NAMES
    return columns
