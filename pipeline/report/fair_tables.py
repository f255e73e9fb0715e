"""The four protocols side by side, paired differences, and the filter's convergence."""

from itertools import combinations

from pipeline.report.measures import Measures, by_particles, perplexity_name
from pipeline.report.notes import difference_note, uncertainty_note, vocabulary_note
from pipeline.report.results import PROTOCOLS
from pipeline.report.table import PERPLEXITY, WHOLE, Cell, Style, Table, measured, plain

DIFFERENCE = PERPLEXITY._replace(signed=True)


def protocols_table(measures: Measures) -> Table:
    results = measures.results
    rows: list[list[Cell]] = [
        [
            run.title,
            plain(run.parameters, WHOLE),
            *(
                measured(measures[run.name][perplexity_name(each)], PERPLEXITY)
                for each in PROTOCOLS
            ),
        ]
        for run in results.runs.values()
    ]
    meaning = (
        "gold is shown the labels; greedy follows its own best guesses; joint pays for the "
        "labels; marginal sums them out, and is the fair figure beside a plain model."
    )
    notes = [uncertainty_note(results), f"Protocols: {meaning}", vocabulary_note(results)]
    columns = ["Model", "Parameters", *PROTOCOLS]
    return Table("protocols", "Perplexity under the four protocols", columns, rows, notes)


def differences_table(measures: Measures) -> Table:
    protocols = ("gold", "marginal")
    names = [perplexity_name(protocol) for protocol in protocols]
    rows: list[list[Cell]] = [
        [
            run.title,
            other.title,
            *(measured(measures[run.name][n] - measures[other.name][n], DIFFERENCE) for n in names),
        ]
        for other, run in combinations(measures.results.runs.values(), 2)
    ]
    notes = [difference_note(measures.results), "Below zero, the first model is the better one."]
    columns = ["Model", "Minus", *protocols]
    return Table("differences", "Paired differences in perplexity", columns, rows, notes)


def convergence_table(measures: Measures) -> Table:
    results = measures.results
    rows: list[list[Cell]] = [
        [
            run.title,
            plain(particles, WHOLE),
            plain(ppl, PERPLEXITY),
            plain(ess, Style(1)),
            plain(sd, Style(3)),
        ]
        for run in results.entity_runs
        for particles, ppl, sd, ess in by_particles(run).itertuples()
    ]
    columns = ["Model", "Particles", "marginal", "Effective particles", "SD over filter seeds"]
    note = (
        f"{results.setting}. The text is the same in every row, so only the filter's own noise "
        "matters here. The estimate errs high and falls as particles are added. Effective "
        "particles: the mean over tokens of the effective sample size before resampling. "
        f"Filter seeds: {len(results.params.evaluate.filter_seeds)}."
    )
    return Table("convergence", "Convergence of the particle filter", columns, rows, [note])
