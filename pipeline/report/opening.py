"""How the report begins: the question, the terms that it needs, and this run's answer."""

from collections.abc import Sequence

from pipeline.measures.bootstrap import Estimate
from pipeline.report.measures import Measures
from pipeline.report.notes import comparability_note
from pipeline.report.results import Results, RunResult
from pipeline.report.verdicts import FEWEST_SEEDS, HOLDS, verdict

QUESTION = "Does a language model gain from tracking who and what a text is about?"
TERMS = (
    "An entity model also predicts a label for each word: whom or what it refers to. Under gold it "
    "is shown the true labels, as in Kunz and Hardmeier (2019). Under marginal they are summed "
    "out, which is the fair test against a plain model."
)


def answer(measures: Measures) -> str:
    """For the runs of one scale. Each entity model is set against its counterpart without any."""
    results = measures.results
    pairs = [
        (run, plain)
        for run in results.entity_runs
        if (plain := results.baseline_of(run)) and not plain.has_entities
    ]
    if not pairs:
        return "These runs cannot say, since none has both entities and a plain counterpart."
    scale, runs = results.scale, [run for run, _ in pairs]
    gold, marginal = (
        [measures[run.name][name] - measures[plain.name][name] for run, plain in pairs]
        for name in (scale.name("gold"), scale.name("marginal"))
    )
    (first, *others) = {plain.title for _, plain in pairs}
    against = "their plain counterparts" if others else first
    return (
        f"{_conclusion(results, runs, marginal)} Shown the true labels (gold), entity models "
        f"differ from {against} in {scale.noun} by {_span(runs, gold)}, where below zero is a "
        f"gain. Without labels (marginal), they differ by {_span(runs, marginal)}."
    )


def sources(results: Results) -> str:
    twins = (f" The runs {one} and {twin} are one model." for twin, one in results.twins.items())
    return (
        "This reproduces Kunz and Hardmeier (2019), Entity Decisions in Neural Language Modelling. "
        '"The thesis" is Kunz\'s longer account of the same work. The figures are for '
        f"{results.setting}. {comparability_note(results)}{_definitions(results)}{''.join(twins)}"
    )


def _definitions(results: Results) -> str:
    if all(run.is_by_the_text for run in results.entity_runs if run.paper_model):
        return ""
    return (
        " Unless they are marked as by the text, the paper's entity models follow the authors' "
        "code, which made the published figures and differs from the paper's text."
    )


def _span(runs: Sequence[RunResult], changes: Sequence[Estimate]) -> str:
    ordered = sorted(zip((each.value for each in changes), range(len(runs)), strict=True))
    ends = (
        f"{value:+.{runs[index].scale.decimals - 1}f} ({runs[index].title})"
        for value, index in dict.fromkeys((ordered[0], ordered[-1]))
    )
    return " to ".join(ends)


def _conclusion(results: Results, runs: Sequence[RunResult], changes: Sequence[Estimate]) -> str:
    seeds = len(results.params.seeds)
    if seeds >= FEWEST_SEEDS:
        found = zip(runs, changes, strict=True)
        gaining = [run.title for run, change in found if verdict([change], -1) == HOLDS]
        return f"Over {seeds} seeds, {_who_gains(gaining)}."
    trained = "one seed" if seeds == 1 else f"{seeds} seeds"
    return f"With {trained}, a difference may be the luck of training, so there is no verdict."


def _who_gains(titles: Sequence[str]) -> str:
    if not titles:
        return "no entity model gains measurably in the fair test"
    return f"the gain in the fair test is measurable for {', '.join(titles)}"
