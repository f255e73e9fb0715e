"""The four protocols side by side, paired differences, and the filter's convergence.

Each function takes the runs of one scale.
"""

from itertools import combinations

from pipeline.measures.named import REPEATED_NAMES, by_particles
from pipeline.report.measures import Measures
from pipeline.report.notes import difference_note, uncertainty_note, vocabulary_note
from pipeline.report.table import WHOLE, Cell, Style, Table, measured, plain

_FAIR_FIRST = ("marginal", "gold", "greedy", "joint")  # a phone shows only the first columns


def _losses(measures: Measures, protocols: tuple[str, ...]) -> dict[str, str]:
    """The heading and the name of each figure."""
    results = measures.results
    names = {protocol: results.scale.name(protocol) for protocol in protocols}
    if REPEATED_NAMES in measures[results.reference.name]:
        names["Repeated names"] = REPEATED_NAMES
    return names


def protocols_table(measures: Measures) -> Table:
    results, names = measures.results, _losses(measures, _FAIR_FIRST)
    scale = results.scale
    rows: list[list[Cell]] = [
        [
            run.title,
            *(measured(measures[run.name][name], Style(scale.decimals)) for name in names.values()),
            plain(run.parameters, WHOLE),
        ]
        for run in results.runs.values()
    ]
    meaning = (
        "gold is shown the labels; greedy follows its own best guesses; joint pays for the "
        "labels; marginal sums them out, and is the fair figure beside a plain model."
    )
    notes = [uncertainty_note(results), f"Protocols: {meaning}", vocabulary_note(results)]
    title = f"{scale.noun.capitalize()} under the four protocols"
    return Table(f"protocols{scale.suffix}", title, ["Model", *names, "Parameters"], rows, notes)


def differences_table(measures: Measures) -> Table:
    results, names = measures.results, _losses(measures, ("gold", "marginal"))
    scale = results.scale
    style = Style(scale.decimals, signed=True)
    rows: list[list[Cell]] = [
        [
            run.title,
            other.title,
            *(
                measured(measures[run.name][n] - measures[other.name][n], style)
                for n in names.values()
            ),
        ]
        for other, run in combinations(results.runs.values(), 2)
    ]
    notes = [difference_note(results), "Below zero, the first model is the better one."]
    title = f"Paired differences in {scale.noun}"
    return Table(f"differences{scale.suffix}", title, ["Model", "Minus", *names], rows, notes)


def convergence_table(measures: Measures) -> Table:
    results = measures.results
    rows: list[list[Cell]] = [
        [
            run.title,
            plain(particles, WHOLE),
            plain(ppl, Style(results.scale.decimals)),
            plain(ess, Style(1)),
            plain(sd, Style(results.scale.decimals + 1)),
        ]
        for run in results.entity_runs
        for particles, ppl, sd, ess in by_particles(run.scores, run.scale).itertuples()
    ]
    columns = ["Model", "Particles", "marginal", "Effective particles", "SD over filter seeds"]
    note = (
        f"{results.setting}. The text is the same in every row, so only the filter's own noise "
        "matters here. The estimate errs high and falls as particles are added. Effective "
        "particles: the mean over tokens of the effective sample size before resampling. "
        f"Filter seeds: {len(results.params.evaluate.filter_seeds)}."
    )
    title = f"Convergence of the particle filter, in {results.scale.noun}"
    return Table(f"convergence{results.scale.suffix}", title, columns, rows, [note])
