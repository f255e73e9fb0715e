"""The paper's claims, each as comparisons that our intervals confirm, reverse or leave open."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from pipeline.measures.bootstrap import Estimate
from pipeline.measures.named import ALL_TOKENS, AT_DECISIONS, perplexity_name
from pipeline.report import published
from pipeline.report.measures import Measures
from pipeline.report.notes import comparability_note, difference_note
from pipeline.report.results import RunResult
from pipeline.report.table import PERCENT, TWO_PLACES, WHOLE, Cell, Style, Table, measured

HOLDS, REVERSED, NOT_RESOLVED = "holds", "reversed", "not resolved"
TOO_FEW_SEEDS, FEWEST_SEEDS = "too few seeds", 3
REPRODUCED, NOT_REPRODUCED = "reproduced", "not reproduced"
ONLY_AS_AUTHORS = "reproduced only with the authors' definitions"
# These stand in for a run: the annotation, and the subject's own tokens outside mentions.
_GOLD, _OUTSIDE = "gold", "its other tokens"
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
        return {*self.subjects, *self.others} - {_GOLD, _OUTSIDE}

    def measures(self) -> dict[str, str]:
        """The label and name of each figure that it is judged on: the authors', then a fair one."""
        if self.metric.startswith("ppl_"):
            part = self.metric.removeprefix("ppl_")
            label = "ratio" if part == "ratio" else "perplexity"
            return {f"{each} {label}": perplexity_name(each, part) for each in ("gold", "marginal")}
        return {
            "f1": {
                "F1 at decisions (%)": "f1" + AT_DECISIONS,
                "F1 on all tokens (%)": "f1" + ALL_TOKENS,
            },
            "choice_accuracy": {
                "all mention tokens (%)": "choice_accuracy",
                "first tokens (%)": "choice_first",
            },
            "mean_length": {"mean length": "mean_length"},
        }[self.metric]


CLAIMS = (
    Claim("YangLM is the best entity model", ("yanglm",), -1, ("entitynlm", "setlm"), "ppl_all"),
    Claim("YangLM and SetLM beat RNN-64", ("yanglm", "setlm"), -1, ("rnn_small",), "ppl_all"),
    Claim("Both RNNs beat EntityNLM", _RNNS, -1, ("entitynlm",), "ppl_all"),
    Claim("RNN-512 beats all", ("rnn_large",), -1, ("rnn_small", *_ENTITY_MODELS), "ppl_all"),
    Claim(
        "Mentions are harder than other tokens",
        (*_RNNS, *_ENTITY_MODELS),
        1,
        (_OUTSIDE,),
        "ppl_entity",
    ),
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


class _Trial(NamedTuple):
    """A claim, on one measure and one family of models."""

    label: str
    differences: dict[str, Estimate]
    verdict: str


def claim_tables(measures: Measures) -> list[Table]:
    """An outcome for each claim, and then all the comparisons behind them."""
    results = measures.results
    tried = {claim: trials for claim in CLAIMS if (trials := list(_trials(claim, measures)))}
    notes = [difference_note(results), comparability_note(results)]
    if len(tried) < len(CLAIMS):
        notes.append("Claims about models that no run matches in size and design are left out.")
    return [_outcomes_table(tried, notes), _verdicts_table(tried, notes)]


def _trials(claim: Claim, measures: Measures) -> Iterator[_Trial]:
    """With the authors' models first, if they were trained, and then with those of the text."""
    families = [measures.results.paper_runs(by_the_text) for by_the_text in (False, True)]
    for place, runs in enumerate(each for each in families if claim.models <= each.keys()):
        for label, name in claim.measures().items():
            found = dict(_differences(claim, name, runs, measures))
            label += ", models by the text" * place
            yield _Trial(label, found, verdict(list(found.values()), claim.sign))


def _differences(
    claim: Claim, name: str, runs: dict[str, RunResult], measures: Measures
) -> Iterator[tuple[str, Estimate]]:
    for model, other in product(claim.subjects, claim.others):
        own = measures[runs[model].name]
        if other == _GOLD:
            theirs = measures.gold_length
        elif other == _OUTSIDE:
            theirs = own[name.replace("entity", "other")]
        else:
            theirs, other = measures[runs[other].name][name], runs[other].title
        yield f"{runs[model].title} - {other}", own[name] - theirs


def _outcome(trials: list[_Trial]) -> str:
    if trials[0].verdict != HOLDS:
        return TOO_FEW_SEEDS if trials[0].verdict == TOO_FEW_SEEDS else NOT_REPRODUCED
    return REPRODUCED if all(each.verdict == HOLDS for each in trials) else ONLY_AS_AUTHORS


def _outcomes_table(tried: dict[Claim, list[_Trial]], notes: list[str]) -> Table:
    def weakest(claim: Claim, trial: _Trial) -> str:
        def margin(pair: str) -> float:
            """How far the interval is on the claim's side of zero."""
            ends = trial.differences[pair].interval() or (trial.differences[pair].value,)
            return min(claim.sign * end for end in ends)

        def worst(pair: str) -> tuple[bool, float]:
            return judge([trial.differences[pair]], claim.sign) != REVERSED, margin(pair)

        return _lines(claim, trial, [min(trial.differences, key=worst)])

    rows: list[list[Cell]] = [
        [
            claim.text,
            _outcome(trials),
            f"{trials[0].label}: {trials[0].verdict}\n{weakest(claim, trials[0])}",
            "\n".join(f"{each.label}: {each.verdict}" for each in trials[1:]),
        ]
        for claim, trials in tried.items()
    ]
    meaning = (
        "A claim is reproduced if it holds as the authors measured it and under each other "
        "definition here: without labels, with like-for-like counts, and with the models as the "
        "paper's text describes them, if those were trained. The figure is the claim's weakest "
        "comparison."
    )
    outcomes = [row[1] for row in rows]
    partly = outcomes.count(ONLY_AS_AUTHORS)
    more = f", and {partly} more only with the authors' definitions" * bool(partly)
    finding = (
        f"Of the paper's {len(rows)} claims, we reproduce {outcomes.count(REPRODUCED)}{more}."
    ) * bool(rows and TOO_FEW_SEEDS not in outcomes)
    columns = ["Claim", "Outcome", "As the authors measured", "Under other definitions"]
    return Table("claims", "The paper's claims", columns, rows, [meaning, *notes], finding)


def _verdicts_table(tried: dict[Claim, list[_Trial]], notes: list[str]) -> Table:
    rows: list[list[Cell]] = [
        [
            claim.text,
            each.label,
            each.verdict,
            _lines(claim, each, each.differences),
            _published(claim),
        ]
        for claim, trials in tried.items()
        for each in trials
    ]
    meaning = (
        f"A verdict needs {FEWEST_SEEDS} seeds. A claim then holds if every interval lies on its "
        "side of zero, and is reversed if any lies on the other side. The published perplexities "
        "are all with labels."
    )
    columns = ["Claim", "Measure", "Verdict", "Our differences", "Published"]
    return Table("verdicts", "Every comparison behind the claims", columns, rows, [meaning, *notes])


def _lines(claim: Claim, trial: _Trial, pairs: Iterable[str]) -> str:
    style = claim.style._replace(signed=True)
    shown = (f"{pair}: {measured(trial.differences[pair], style) or 'undefined'}" for pair in pairs)
    return "\n".join(shown)


def _published(claim: Claim) -> str:
    style = WHOLE if claim.metric in ("ppl_all", "ppl_entity") else claim.style
    lines = []
    for model in (*claim.subjects, *claim.others):
        if model == _GOLD:
            lines.append(f"{_GOLD} {published.GOLD_LENGTH}")
        elif figures := published.FIGURES.get(model):
            outside = f" against {figures['ppl_other']}" * (_OUTSIDE in claim.others)
            lines.append(f"{published.TITLES[model]} {style.show(figures[claim.metric])}{outside}")
    return "\n".join(lines)
