"""The paper's claims, each as comparisons that our intervals confirm, reverse or leave open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from pipeline.report import published
from pipeline.report.bootstrap import Estimate
from pipeline.report.measures import Measures, perplexity_name
from pipeline.report.notes import comparability_note
from pipeline.report.table import PERCENT, TWO_PLACES, WHOLE, Cell, Style, Table, measured

HOLDS, REVERSED, NOT_RESOLVED = "holds", "reversed", "not resolved"
_GOLD = "gold"  # stands in for a run where a model is compared with the annotation
_RNNS = ("rnn_small", "rnn_large")
_ENTITY_MODELS = ("yanglm", "entitynlm", "setlm")


@dataclass(frozen=True)
class Claim:
    """Each of `subjects` is lower (`sign` -1) or higher (+1) than each of `others` in `metric`."""

    text: str
    subjects: tuple[str, ...]
    sign: int
    others: tuple[str, ...]
    metric: str
    style: Style = TWO_PLACES

    def measures(self) -> dict[str, str]:
        """The label and name of each figure that the claim is judged on."""
        if self.metric.startswith("ppl_"):
            part = self.metric.removeprefix("ppl_")
            label = "perplexity" if part == "all" else "ratio"
            return {f"{each} {label}": perplexity_name(each, part) for each in ("gold", "marginal")}
        return {
            "f1": {"F1 (%)": "f1"},
            "choice_accuracy": {"first tokens (%)": "choice_first"},
            "mean_length": {"mean length": "mean_length"},
        }[self.metric]


CLAIMS = (
    Claim("YangLM is the best entity model", ("yanglm",), -1, ("entitynlm", "setlm"), "ppl_all"),
    Claim("YangLM and SetLM beat RNN-64", ("yanglm", "setlm"), -1, ("rnn_small",), "ppl_all"),
    Claim("Both RNNs beat EntityNLM", _RNNS, -1, ("entitynlm",), "ppl_all"),
    Claim("RNN-512 beats all", ("rnn_large",), -1, ("rnn_small", *_ENTITY_MODELS), "ppl_all"),
    Claim(
        "YangLM and EntityNLM are relatively better on entity tokens",
        ("yanglm", "entitynlm"),
        1,
        (*_RNNS, "setlm"),
        "ppl_ratio",
    ),
    Claim("SetLM has the best F1", ("setlm",), 1, ("yanglm", "entitynlm"), "f1", PERCENT),
    Claim(
        "EntityNLM chooses entities best",
        ("entitynlm",),
        1,
        ("yanglm", "setlm"),
        "choice_accuracy",
        PERCENT,
    ),
    Claim("All models make mentions too short", _ENTITY_MODELS, -1, (_GOLD,), "mean_length"),
)


def judge(differences: Sequence[Estimate], sign: int) -> str:
    """A claim needs all its comparisons, so one that is clearly the other way reverses it."""
    intervals = [difference.cautious_interval() or (0, 0) for difference in differences]
    if any(max(sign * low, sign * high) < 0 for low, high in intervals):
        return REVERSED
    if all(min(sign * low, sign * high) > 0 for low, high in intervals):
        return HOLDS
    return NOT_RESOLVED


def verdicts_table(measures: Measures) -> Table:
    results = measures.results
    kinds = {name: run.settings["model"]["kind"] for name, run in results.runs.items()}
    runs = {
        _GOLD,
        *(name for name, kind in kinds.items() if kind == ("rnn" if name in _RNNS else name)),
    }
    testable = [claim for claim in CLAIMS if runs.issuperset((*claim.subjects, *claim.others))]
    seeds = len(results.params.seeds)
    notes = [
        f"{results.setting}. Brackets: {results.params.report.confidence * 100:g}% paired "
        "bootstrap intervals over documents.",
        f"They are widened by the spread over {seeds} seeds."
        if seeds > 1
        else "With one seed, they leave out the luck of training.",
        "For marginal perplexity they also allow for the filter erring high, by as much as its "
        "last step in particles gained. The published perplexities are all with labels.",
        "A claim holds if every interval lies on its side of zero, and is reversed if any lies "
        "on the other side.",
        comparability_note(results),
    ]
    if len(testable) < len(CLAIMS):
        notes.append("Claims about runs that params.yaml does not have are left out.")
    rows = list(chain.from_iterable(_rows(claim, measures) for claim in testable))
    columns = ["Claim", "Measure", "Verdict", "Our differences", "Published"]
    return Table("verdicts", "The paper's claims", columns, rows, notes)


def _rows(claim: Claim, measures: Measures) -> Iterator[list[Cell]]:
    def title(run: str) -> str:
        return _GOLD if run == _GOLD else measures.results.runs[run].title

    pairs, style = list(product(claim.subjects, claim.others)), claim.style._replace(signed=True)
    for label, name in claim.measures().items():
        differences = [
            measures[run][name]
            - (measures.gold_length if other == _GOLD else measures[other][name])
            for run, other in pairs
        ]
        shown = (measured(each, style, cautious=True) or "undefined" for each in differences)
        ours = "\n".join(
            f"{title(run)} - {title(other)}: {number}"
            for (run, other), number in zip(pairs, shown, strict=True)
        )
        yield [claim.text, label, judge(differences, claim.sign), ours, _published_evidence(claim)]


def _published_evidence(claim: Claim) -> str:
    style = WHOLE if claim.metric == "ppl_all" else claim.style
    lines = [
        f"{_GOLD} {published.GOLD_LENGTH}"
        if run == _GOLD
        else f"{published.TITLES[run]} {style.show(published.FIGURES[run][claim.metric])}"
        for run in (*claim.subjects, *claim.others)
    ]
    return "\n".join([*lines, "(all tokens)"] if claim.metric == "choice_accuracy" else lines)
