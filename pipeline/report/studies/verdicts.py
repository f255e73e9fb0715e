"""Views of how the paper's claims fare in the conditions of a study."""

from collections.abc import Sequence

from pipeline.report import claims
from pipeline.report.figures.style import Point, interval_figure
from pipeline.report.notes import difference_note, joined_with_and
from pipeline.report.scorecard import Scorecard
from pipeline.report.studies.view import Looks, View, in_words, setting_of
from pipeline.report.table import Cell, Table, estimate_cell

CLAIM_TABLE = "claim"
_AS_VERB = {
    claims.HOLDS: "holds",
    claims.INCONCLUSIVE: "is inconclusive",
    claims.CONTRADICTED: "is contradicted",
}


def one_claim(cards: Sequence[Scorecard], text: str, looks: Looks) -> View:
    """Return a table and a chart of the differences that decide one claim, in each condition.

    `text` is the claim's wording. The chart has a panel for each way of measuring the claim, with
    the authors' way first.
    """
    [claim] = [claim for claim in claims.CLAIMS if claim.text == text]
    style = claim.style._replace(signed=True)
    rows: list[list[Cell]] = []
    panels: dict[str, list[Point]] = {}
    sentences = [f'The paper\'s claim is "{text}".']
    for card in cards:
        judgement, condition = claims.judgement_of(card, claim), in_words(card.condition)
        place = f'In "{condition}"' if len(cards) > 1 else "Here"
        sentences.append(_outcome_sentence(card, judgement, place))
        for measure, trials in judgement.trials.items():
            for trial in trials:
                outcome = claims.outcome_of(card, claim, [trial])
                cell = estimate_cell(trial.difference, style)
                rows.append([condition, measure, trial.label, outcome, cell])
                row = f"{condition}: {trial.label}" if len(cards) > 1 else trial.label
                ends = (style.factor * end for end in trial.difference.with_interval(cautious=True))
                point = Point(row, looks[trial.subject.name], *ends)
                panels.setdefault(measure[0].upper() + measure[1:], []).append(point)
    side = "below" if claim.side == claims.LOWER else "above"
    reading = (
        f"The claim is that each difference lies {side} zero. Its outcome comes from the first "
        "measure, which is the authors'."
    )
    columns = ["Condition", "Measure", "Comparison", "Outcome", "Difference"]
    notes = [reading, *dict.fromkeys(map(difference_note, cards))]
    table = Table(CLAIM_TABLE, text, columns, rows, notes, " ".join(sentences))
    if not panels:
        return View(table)
    figure = interval_figure(setting_of(cards), panels, "Difference", no_effect=0, per_row=2)
    return View(table, figure, caption=reading)


def _outcome_sentence(card: Scorecard, judgement: claims.Judgement, place: str) -> str:
    """Return a sentence with a claim's outcome for each model in one condition, or why it has none.

    It starts with `place`, such as "Here".
    """
    if judgement.outcome == claims.NOT_TESTED:
        return f"{place} it is not tested, since a model that it speaks of was not trained."
    if reason := claims.why_no_verdict(card, judgement.runs):
        return f"{place} there is no verdict, since {reason}."
    parts: dict[str, list[str]] = {}  # by outcome
    for model, outcome in claims.outcomes_by_model(card, judgement).items():
        parts.setdefault(outcome, []).append(model.removeprefix("against "))
    preposition = "for" if len(judgement.claim.subjects) > 1 else "against"
    clauses = [
        f"{_AS_VERB[outcome]} {preposition} {joined_with_and(models)}"
        for outcome, models in parts.items()
    ]
    return f"{place} it {', and '.join(clauses)}."


def claim_outcomes(cards: Sequence[Scorecard]) -> View:
    """Return a table of the outcome of each tested claim of the paper, in each condition."""
    per_card = [claims.judgements(card) for card in cards]
    rows = [
        [judgements[0].claim.text, *(judgement.outcome for judgement in judgements)]
        for judgements in zip(*per_card, strict=True)
        if any(judgement.trials for judgement in judgements)
    ]
    tallies = {in_words(card.condition): claims.tally(card) for card in cards}
    if len(set(tallies.values())) == 1:
        [counts] = set(tallies.values())
    else:
        counts = " ".join(f'In "{name}": {tally}' for name, tally in tallies.items() if tally)
    finding = " ".join(filter(None, [_where_outcomes_differ(cards, per_card), counts]))
    note = "The tables for each condition give the evidence."
    return View(Table("verdicts", "The paper's claims", ["Claim", *tallies], rows, [note], finding))


def _where_outcomes_differ(
    cards: Sequence[Scorecard], per_card: Sequence[Sequence[claims.Judgement]]
) -> str:
    """Return a sentence for each part of a claim whose outcome depends on the study's condition.

    `per_card` has each condition's judgements. A part is a claim as it concerns one model. The
    result is empty unless some part has a verdict in several conditions.
    """
    outcomes: dict[tuple[str, str], dict[str, str]] = {}  # by claim and model, then by condition
    for card, judgements in zip(cards, per_card, strict=True):
        for judgement in judgements:
            for model, outcome in claims.outcomes_by_model(card, judgement).items():
                if outcome != claims.NO_VERDICT:
                    part = judgement.claim.text, model
                    outcomes.setdefault(part, {})[in_words(card.condition)] = outcome
    if all(len(by_condition) < 2 for by_condition in outcomes.values()):
        return ""
    sentences = []
    for (claim, model), by_condition in outcomes.items():
        if len(set(by_condition.values())) > 1:
            clauses = (f'{_AS_VERB[outcome]} in "{name}"' for name, outcome in by_condition.items())
            sentences.append(f'The claim "{claim}" ({model}) {joined_with_and(clauses)}.')
    return " ".join(sentences) or "No outcome depends on the condition."
