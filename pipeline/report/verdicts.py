"""The paper's claims, each as comparisons that our intervals confirm, reverse or leave open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from pipeline.measures.bootstrap import Estimate
from pipeline.measures.named import perplexity_name
from pipeline.report import published
from pipeline.report.measures import Measures
from pipeline.report.notes import comparability_note, difference_note
from pipeline.report.table import PERCENT, TWO_PLACES, WHOLE, Cell, Style, Table, measured

HOLDS, REVERSED, NOT_RESOLVED = "holds", "reversed", "not resolved"
TOO_FEW_SEEDS, FEWEST_SEEDS = "too few seeds", 3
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

    @property
    def models(self) -> set[str]:
        return {*self.subjects, *self.others} - {_GOLD}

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


def verdict(differences: Sequence[Estimate], sign: int) -> str:
    """`judge`, if there are enough seeds to tell an architecture from the luck of training."""
    enough = all(len(difference.values) >= FEWEST_SEEDS for difference in differences)
    return judge(differences, sign) if enough else TOO_FEW_SEEDS


def verdicts_table(measures: Measures) -> Table:
    results = measures.results
    testable = [claim for claim in CLAIMS if claim.models <= results.paper_runs.keys()]
    notes = [
        difference_note(results),
        "The published perplexities are all with labels.",
        f"A verdict needs {FEWEST_SEEDS} seeds. A claim then holds if every interval lies on its "
        "side of zero, and is reversed if any lies on the other side.",
        comparability_note(results),
    ]
    if len(testable) < len(CLAIMS):
        notes.append("Claims about models that no run matches in size and design are left out.")
    columns = ["Claim", "Measure", "Verdict", "Our differences", "Published"]
    rows = list(chain.from_iterable(_rows(claim, measures) for claim in testable))
    return Table("verdicts", "The paper's claims", columns, rows, notes)


def _rows(claim: Claim, measures: Measures) -> Iterator[list[Cell]]:
    runs = measures.results.paper_runs

    def title(model: str) -> str:
        return _GOLD if model == _GOLD else runs[model].title

    def figure(model: str, name: str) -> Estimate:
        return measures.gold_length if model == _GOLD else measures[runs[model].name][name]

    pairs, style = list(product(claim.subjects, claim.others)), claim.style._replace(signed=True)
    for label, name in claim.measures().items():
        differences = [figure(model, name) - figure(other, name) for model, other in pairs]
        ours = "\n".join(
            f"{title(model)} - {title(other)}: {measured(difference, style) or 'undefined'}"
            for (model, other), difference in zip(pairs, differences, strict=True)
        )
        yield [
            claim.text,
            label,
            verdict(differences, claim.sign),
            ours,
            _published_evidence(claim),
        ]


def _published_evidence(claim: Claim) -> str:
    style = WHOLE if claim.metric == "ppl_all" else claim.style
    lines = [
        f"{_GOLD} {published.GOLD_LENGTH}"
        if run == _GOLD
        else f"{published.TITLES[run]} {style.show(published.FIGURES[run][claim.metric])}"
        for run in (*claim.subjects, *claim.others)
    ]
    return "\n".join([*lines, "(all tokens)"] if claim.metric == "choice_accuracy" else lines)
