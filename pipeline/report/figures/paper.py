"""Tables 1, 3 and 4 and the mention-bit control as charts, with the published figures marked."""

from matplotlib.figure import Figure

from pipeline.measures.named import MENTION_BIT, perplexity_name
from pipeline.report import published
from pipeline.report.figures.style import (
    PUBLISHED_LOOK,
    Point,
    add_legend,
    interval_figure,
    looks_of,
)
from pipeline.report.paper_tables import table1_rows
from pipeline.report.scorecard import Scorecard


def table1(card: Scorecard) -> Figure:
    """Return a chart of the perplexity of all tokens, of those in mentions, and of the others."""
    looks = looks_of(card.runs.values())
    panels: dict[str, list[Point]] = {}
    for title, part in {
        "All tokens": "all",
        "Entity tokens": "entity",
        "Other tokens": "other",
    }.items():
        points = panels[title] = []
        for run, protocol in table1_rows(card):
            row = run.title if protocol == "gold" else f"{run.title}, {protocol.replace('_', ' ')}"
            ours = card[run.name][perplexity_name(protocol, part)]
            points.append(Point(row, looks[run.name], *ours.with_interval()))
            theirs = published.figure(run.paper_model, f"ppl_{part}")
            if theirs and protocol != MENTION_BIT:
                points.append(Point(row, PUBLISHED_LOOK, theirs))
    return _with_published_key(card, panels, "Perplexity")


def table3(card: Scorecard) -> Figure:
    """Return a chart of precision, recall and F1 in predicting that a token is in a mention."""
    return _decisions(card, {"Yes/no precision": "precision", "Recall": "recall", "F1": "f1"})


def table4(card: Scorecard) -> Figure:
    """Return a chart of the entity models' accuracy in predicting which entity a mention is of.

    The panels count all tokens of mentions, those where a mention is predicted, and first tokens.
    """
    measures = {
        "All mention tokens": "choice_accuracy",
        "Where it says yes": "choice_when_yes",
        "First tokens": "choice_first",
    }
    return _decisions(card, measures)


def _decisions(card: Scorecard, measures: dict[str, str]) -> Figure:
    """Return a dot chart of each entity model's scores in percent, beside any published ones.

    `measures` maps each panel's title to the measure that it shows, as in {"Recall": "recall"}.
    """
    looks = looks_of(card.runs.values())
    panels: dict[str, list[Point]] = {}
    for title, measure in measures.items():
        points = panels[title] = []
        for run in card.entity_runs:
            percentages = (100 * share for share in card[run.name][measure].with_interval())
            points.append(Point(run.title, looks[run.name], *percentages))
            if theirs := published.figure_counted_alike(run.paper_model, measure):
                points.append(Point(run.title, PUBLISHED_LOOK, 100 * theirs))
    return _with_published_key(card, panels, "%")


def _with_published_key(card: Scorecard, panels: dict[str, list[Point]], axis_label: str) -> Figure:
    """Return a chart of values and their intervals, with a panel for each title in `panels`.

    If some of the points are the paper's published values, a legend explains their marker.
    """
    figure = interval_figure(card.setting, panels, axis_label)
    if any(point.look is PUBLISHED_LOOK for points in panels.values() for point in points):
        label = (
            "Published"
            if card.text.is_papers_corpus
            else "Published, on another corpus (OntoNotes)"
        )
        add_legend(figure, {label: PUBLISHED_LOOK | {"linestyle": "none"}})
    return figure


def mention_bit(card: Scorecard) -> Figure:
    """Return a chart that sets YangLM's gain beside the gain from knowing only where mentions are.

    Both are changes in % from the perplexity of RNN-64, the small LSTM without entities. The first
    is for the entity model YangLM, and the second for RNN-64 itself, when it is told whether each
    word is in a mention.
    """
    looks, runs = looks_of(card.runs.values()), card.paper_runs()
    plain = runs["rnn_small"]
    rows = {f"{plain.title} with the mention bit": (plain, MENTION_BIT)}
    if yanglm := runs.get("yanglm"):
        rows["Our YangLM, with true labels"] = yanglm, "gold"
        rows["Our YangLM, without labels"] = yanglm, "marginal"
    panels = {}
    for title, part in {"All tokens": "all", "In mentions": "entity"}.items():
        measure = f"ppl_{part}"
        theirs = published.FIGURES["yanglm"][measure] / published.FIGURES["rnn_small"][measure]
        points = [Point("Published YangLM (OntoNotes)", PUBLISHED_LOOK, 100 * (theirs - 1))]
        for row, (run, protocol) in rows.items():
            ratio = card[run.name][perplexity_name(protocol, part)] / card[plain.name][measure]
            changes = (100 * (value - 1) for value in ratio.with_interval(cautious=True))
            points.append(Point(row, looks[run.name], *changes))
        panels[title] = points
    label = f"Change from the perplexity of {plain.title} without labels (%)"
    return interval_figure(card.setting, panels, label, no_effect=0)
