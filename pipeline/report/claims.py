"""The paper's claims, and whether our figures bear them out.

A claim is a set of comparisons, each of which says that some difference lies above or below zero.
A comparison *holds* if its interval lies on the claimed side, is *contradicted* if it lies on the
other, and is *inconclusive* if it includes zero. A claim's outcome always comes from the models and
measures of the authors' code. Other definitions stand beside it, and never change it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from pipeline.measures.bootstrap import Estimate
from pipeline.measures.named import ALL_TOKENS, AT_DECISIONS, GOLD_LENGTH
from pipeline.report import published
from pipeline.report.notes import comparability_note, difference_note, joined_with_and
from pipeline.report.published import CHOICE_COUNTED_AS, ENTITY_MODELS
from pipeline.report.scorecard import RunRecord, Scorecard
from pipeline.report.table import PERCENT, TWO_PLACES, WHOLE, Style, Table, estimate_cell

HOLDS, INCONCLUSIVE, CONTRADICTED = "holds", "inconclusive", "contradicted"
NO_VERDICT, NOT_TESTED = "no verdict", "not tested"
FEWEST_SEEDS = 3  # With fewer, an architecture cannot be told from the luck of training.
LOWER, HIGHER = -1, 1

_RNNS = ("rnn_small", "rnn_large")
# In a claim, these stand in the place of a rival model.
_ITSELF, _LARGER = "itself", "larger"


@dataclass(frozen=True)
class Definition:
    """One way to measure a claim."""

    label: str
    measure: str
    against: str | None = None  # the measure to subtract, where a model is compared with itself
    exceptions: Mapping[str, str] = field(default_factory=dict)  # another measure, by model


@dataclass(frozen=True)
class Claim:
    """The claim that each of `subjects` is LOWER or HIGHER than each of `rivals`."""

    text: str
    subjects: tuple[str, ...]
    side: int
    rivals: tuple[str, ...]
    definitions: tuple[Definition, ...]  # The first is the authors'.
    published: tuple[str, ...]  # the measures that the paper gives for it
    style: Style = TWO_PLACES
    against_label: str = ""  # what a model is compared with, where that is itself


_PERPLEXITY = (
    Definition("gold perplexity", "ppl_all"),
    Definition("marginal perplexity", "ppl_marginal"),
)

CLAIMS = (
    Claim(
        "YangLM is the best entity model",
        ("yanglm",),
        LOWER,
        ("entitynlm", "setlm"),
        _PERPLEXITY,
        ("ppl_all",),
    ),
    Claim(
        "YangLM and SetLM beat RNN-64",
        ("yanglm", "setlm"),
        LOWER,
        ("rnn_small",),
        _PERPLEXITY,
        ("ppl_all",),
    ),
    Claim("Both RNNs beat EntityNLM", _RNNS, LOWER, ("entitynlm",), _PERPLEXITY, ("ppl_all",)),
    Claim(
        "RNN-512 beats all",
        ("rnn_large",),
        LOWER,
        ("rnn_small", *ENTITY_MODELS),
        _PERPLEXITY,
        ("ppl_all",),
    ),
    Claim(
        "Mentions are harder than other tokens",
        (*_RNNS, *ENTITY_MODELS),
        HIGHER,
        (_ITSELF,),
        (
            Definition("gold perplexity", "ppl_entity", "ppl_other"),
            Definition("marginal perplexity", "ppl_marginal_entity", "ppl_marginal_other"),
        ),
        ("ppl_entity", "ppl_other"),
        against_label="its other tokens",
    ),
    Claim(
        "YangLM and EntityNLM are relatively better on entity tokens",
        ("yanglm", "entitynlm"),
        HIGHER,
        (*_RNNS, "setlm"),
        (Definition("gold ratio", "ppl_ratio"), Definition("marginal ratio", "ppl_marginal_ratio")),
        ("ppl_ratio",),
    ),
    Claim(
        "SetLM has the best F1",
        ("setlm",),
        HIGHER,
        ("yanglm", "entitynlm"),
        (
            Definition("F1 at decisions (%)", "f1" + AT_DECISIONS),
            Definition("F1 on all tokens (%)", "f1" + ALL_TOKENS),
        ),
        ("f1",),
        PERCENT,
    ),
    Claim(
        "EntityNLM chooses entities best",
        ("entitynlm",),
        HIGHER,
        ("yanglm", "setlm"),
        (
            Definition(
                "choice, for SetLM where it says yes (%)",
                "choice_accuracy",
                exceptions=CHOICE_COUNTED_AS,
            ),
            Definition("all mention tokens (%)", "choice_accuracy"),
            Definition("where the model says yes (%)", "choice_when_yes"),
            Definition("first tokens (%)", "choice_first"),
        ),
        ("choice_accuracy",),
        PERCENT,
    ),
    Claim(
        "All entity models make mentions too short",
        ENTITY_MODELS,
        LOWER,
        (_ITSELF,),
        (Definition("mean length", "mean_length", GOLD_LENGTH),),
        ("mean_length",),
        against_label="gold",
    ),
    Claim(
        "The hardest decision is whether a mention comes",
        ENTITY_MODELS,
        HIGHER,
        (_ITSELF,),
        (
            Definition(
                "choice against F1 (%)", "choice_accuracy", "f1" + AT_DECISIONS, CHOICE_COUNTED_AS
            ),
            Definition("choice on first tokens against F1 (%)", "choice_first", "f1" + ALL_TOKENS),
        ),
        ("choice_accuracy", "f1"),
        PERCENT,
        against_label="its F1",
    ),
    Claim("Entity models do not gain from size", ENTITY_MODELS, LOWER, (_LARGER,), _PERPLEXITY, ()),
)


class Trial(NamedTuple):
    """One comparison of a claim under one definition."""

    subject: RunRecord
    rival: RunRecord  # the subject again, where it is compared with itself
    label: str  # such as "YangLM - RNN-64"
    difference: Estimate


class Judgement(NamedTuple):
    """A claim's outcome, and the comparisons behind it under each definition, by its label."""

    claim: Claim
    outcome: str
    trials: dict[str, list[Trial]]  # The authors' definition is first.

    @property
    def authors_trials(self) -> list[Trial]:
        """Return the comparisons under the authors' definition, which decide the outcome."""
        return self.trials.get(self.claim.definitions[0].label, [])

    @property
    def runs(self) -> list[RunRecord]:
        """Return the runs that are compared under the authors' definition, with repeats."""
        return _runs_of(self.authors_trials)


def judge(differences: Sequence[Estimate], side: int) -> str:
    """Return HOLDS if all intervals lie on `side` of zero, and CONTRADICTED if any lies opposite.

    Otherwise the result is INCONCLUSIVE. `side` is -1 for below zero, and 1 for above.
    """
    intervals = [difference.cautious_interval() or (0, 0) for difference in differences]
    if any(max(side * low, side * high) < 0 for low, high in intervals):
        return CONTRADICTED
    if all(min(side * low, side * high) > 0 for low, high in intervals):
        return HOLDS
    return INCONCLUSIVE


def why_no_verdict(card: Scorecard, runs: Iterable[RunRecord]) -> str | None:
    """Return a clause that says why these runs cannot settle a claim, or None if they can.

    The reasons are synthetic text, too few seeds, and training that was cut short.
    """
    if card.text.is_synthetic:
        return "the text is synthetic"
    if len(card.seeds) < FEWEST_SEEDS:
        return f"it takes {FEWEST_SEEDS} seeds to rule out the luck of training"
    if cut_short := dict.fromkeys(run.title for run in runs if run.was_cut_short):
        return f"the training of {joined_with_and(cut_short)} was cut short"
    return None


def judgements(card: Scorecard) -> list[Judgement]:
    """Return the judgement of each of the paper's claims, in their order."""
    return [judgement_of(card, claim) for claim in CLAIMS]


def judgement_of(card: Scorecard, claim: Claim) -> Judgement:
    """Return whether our runs bear out a claim of the paper, and by which comparisons.

    A claim whose models were not trained is NOT_TESTED.
    """
    trials: dict[str, list[Trial]] = {}
    for by_the_text, definition in product((False, True), claim.definitions):
        if comparisons := _trials(card, claim, definition, by_the_text):
            label = f"{definition.label}, models by the text" if by_the_text else definition.label
            trials[label] = comparisons
    as_authors = trials.get(claim.definitions[0].label)
    outcome = outcome_of(card, claim, as_authors) if as_authors else NOT_TESTED
    return Judgement(claim, outcome, trials)


def _trials(
    card: Scorecard, claim: Claim, definition: Definition, by_the_text: bool
) -> list[Trial]:
    """Return the comparisons that test a claim: a model's measure minus its rival's, per pair.

    `definition` names the measure, such as perplexity with gold labels. The list is empty if a
    model is missing. With `by_the_text`, the entity models are those that follow the paper's text,
    and otherwise those that follow the authors' code.
    """
    runs, trials = card.paper_runs(by_the_text), []
    for model, rival_model in product(claim.subjects, claim.rivals):
        subject = runs.get(model)
        rival = subject and _rival(card, runs, subject, rival_model)
        if not (subject and rival):
            return []
        ours = card[subject.name][definition.exceptions.get(model, definition.measure)]
        rival_measure = definition.exceptions.get(rival_model, definition.measure)
        theirs = card[rival.name][definition.against or rival_measure]
        label = f"{subject.title} - {claim.against_label or rival.title}"
        trials.append(Trial(subject, rival, label, ours - theirs))
    return trials


def _rival(
    card: Scorecard, paper_runs: Mapping[str, RunRecord], subject: RunRecord, model: str
) -> RunRecord | None:
    """Return the run that a claim compares `subject` with, or None if there is none.

    `model` is the key of one of the paper's models, or "itself", or "larger" for the largest run
    that is like `subject` but has a greater hidden size.
    """
    if model == _ITSELF:
        return subject
    if model != _LARGER:
        return paper_runs.get(model)
    larger = [
        run
        for run in card.runs.values()
        if (run.kind, run.is_by_the_text) == (subject.kind, subject.is_by_the_text)
        and run.has_papers_design
        and run.hidden > subject.hidden
    ]
    return max(larger, key=lambda run: run.hidden, default=None)


def _runs_of(trials: Iterable[Trial]) -> list[RunRecord]:
    """Return every run that takes part in these comparisons, with repeats."""
    return [run for trial in trials for run in (trial.subject, trial.rival)]


def outcome_of(card: Scorecard, claim: Claim, trials: Sequence[Trial]) -> str:
    """Return whether these comparisons bear out the claim: HOLDS, CONTRADICTED or INCONCLUSIVE.

    It is NO_VERDICT if the runs cannot settle a claim, as with too few seeds.
    """
    if why_no_verdict(card, _runs_of(trials)):
        return NO_VERDICT
    return judge([trial.difference for trial in trials], claim.side)


def tally(card: Scorecard) -> str:
    """Return a sentence that counts the claims by outcome, or says why there is no verdict.

    It is empty if no claim was tested.
    """
    outcomes = [judgement.outcome for judgement in judgements(card)]
    tested = len(outcomes) - outcomes.count(NOT_TESTED)
    if not tested:
        return ""
    reason = why_no_verdict(card, card.paper_runs().values())
    if outcomes.count(NO_VERDICT) == tested:
        return f"There is no verdict on the paper's claims, since {reason}."
    wordings = {
        HOLDS: ("holds", "hold"),
        INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
        CONTRADICTED: ("is contradicted", "are contradicted"),
        NOT_TESTED: ("is not tested here", "are not tested here"),
        NO_VERDICT: (f"has no verdict, since {reason}", f"have no verdict, since {reason}"),
    }
    counts = [
        f"{count} {singular if count == 1 else plural}"
        for outcome, (singular, plural) in wordings.items()
        if (count := outcomes.count(outcome))
    ]
    return f"Of the paper's {len(outcomes)} claims, {joined_with_and(counts)}."


def claim_tables(card: Scorecard) -> list[Table]:
    """Return three tables: each claim's outcome, its outcome by model, and every comparison.

    All three have no rows if no claim has its models among the runs.
    """
    judged = judgements(card)
    if not any(judgement.trials for judgement in judged):
        judged = []
    notes = [difference_note(card), comparability_note(card)]
    meaning = (
        "A claim holds if all its intervals lie on its side of zero, is contradicted if any lies "
        "on the other side, and is otherwise inconclusive. The outcome is that of the authors' own "
        "models and measures. A claim is not tested if no run has the size and design of a model "
        "that it speaks of."
    )
    return [
        Table(
            "outcomes",
            "The paper's claims at a glance",
            ["Claim", "Outcome"],
            [[judgement.claim.text, judgement.outcome] for judgement in judged],
            [f"{card.setting}. A claim is contradicted if it clearly fails for even one model."],
            tally(card),
        ),
        Table(
            "claims",
            "The paper's claims",
            ["Claim", "Outcome", "By model", "Under other definitions"],
            [_claim_row(card, judgement) for judgement in judged],
            [meaning, *notes],
        ),
        Table(
            "verdicts",
            "Every comparison behind the claims",
            ["Claim", "Measure", "Verdict", "Our differences", "Published"],
            [row for judgement in judged for row in _comparison_rows(card, judgement)],
            ["The published perplexities are all with labels.", *notes],
        ),
    ]


def outcomes_by_model(card: Scorecard, judgement: Judgement) -> dict[str, str]:
    """Return a claim's outcome for each model that it is about, as the authors measured.

    The keys are titles such as "YangLM". For a claim about one model they name its rivals instead,
    as in "against YangLM".
    """
    claim = judgement.claim
    by_model: dict[str, list[Trial]] = {}
    for trial in judgement.authors_trials:
        key = trial.subject.title if len(claim.subjects) > 1 else f"against {trial.rival.title}"
        by_model.setdefault(key, []).append(trial)
    return {key: outcome_of(card, claim, trials) for key, trials in by_model.items()}


def _claim_row(card: Scorecard, judgement: Judgement) -> list[str]:
    """Return four table cells that say whether our runs bear out one claim of the paper.

    They are the claim's text, its outcome (such as HOLDS), the outcome for each model, and the
    outcomes under other ways of measuring it, such as perplexity without gold labels.
    """
    claim, others = judgement.claim, dict(judgement.trials)
    trials = others.pop(claim.definitions[0].label, [])
    lines = [f"{key}: {outcome}" for key, outcome in outcomes_by_model(card, judgement).items()]
    improving = dict.fromkeys(t.subject.title for t in trials if t.subject.was_still_improving)
    lines += [f"{title} was still improving at its last epoch." for title in improving]
    other_lines = [f"{label}: {outcome_of(card, claim, part)}" for label, part in others.items()]
    return [claim.text, judgement.outcome, "\n".join(lines), "\n".join(other_lines)]


def _comparison_rows(card: Scorecard, judgement: Judgement) -> Iterator[list[str]]:
    """Yield a table row for each way of measuring a claim of the paper.

    It has the claim, the measure, the verdict, our differences and the published figures.
    """
    claim = judgement.claim
    style = claim.style._replace(signed=True)
    for label, trials in judgement.trials.items():
        lines = [f"{t.label}: {estimate_cell(t.difference, style) or 'undefined'}" for t in trials]
        verdict = outcome_of(card, claim, trials)
        yield [claim.text, label, verdict, "\n".join(lines), _published_figures(claim)]


def _published_figures(claim: Claim) -> str:
    """Return the paper's own figures for a claim, with a line per model."""
    if not claim.published:
        return ""
    style = WHOLE if claim.published[0] in ("ppl_all", "ppl_entity") else claim.style
    lines = []
    for model in (*claim.subjects, *claim.rivals):
        if model in published.MODELS:
            figures = (style.show(published.FIGURES[model][name]) for name in claim.published)
            lines.append(f"{published.MODELS[model].title} {' against '.join(figures)}")
    if claim.definitions[0].against == GOLD_LENGTH:
        lines.append(f"gold {published.GOLD_LENGTH}")
    return "\n".join(lines)
