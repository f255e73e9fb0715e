"""A study's page: its question, what its tables say to that, a figure, and then the tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.base.files import write_text
from pipeline.report import opening
from pipeline.report.page import Picture, templates
from pipeline.report.table import Cell, Number, Table

VERDICT = "On marginal"
GAP = "Minus its counterpart"
_MOST_NAMED = 4


class Part(NamedTuple):
    table: Table
    picture: Picture | None


def write_page(folder: Path, title: str, caveat: str, tables: Sequence[Table]) -> None:
    """A table's figure, if it has one, is in `folder` already. The first one leads the page."""
    pictures = [Picture(folder / f"figures/{each.name}.png", each.title) for each in tables]
    lead = next((each for each in pictures if each.path.exists()), None)
    parts = [
        Part(table, picture if picture.path.exists() and picture is not lead else None)
        for table, picture in zip(tables, pictures, strict=True)
    ]
    of_resolvers = any("CoNLL" in table.columns for table in tables)
    terms = "" if of_resolvers else opening.TERMS
    words = {"title": title, "terms": terms, "answer": f"{caveat}{answer(tables)}".strip()}
    for template, name in ("study.html", "index.html"), ("study.md", "README.md"):
        page = templates().get_template(template).render(lead=lead, parts=parts, **words)
        write_text(folder / name, page)


def answer(tables: Sequence[Table]) -> str:
    """Counted from the tables, so that it holds for anyone's run of the study."""
    said = [_verdicts(table) for table in tables if VERDICT in table.columns]
    for table in tables:
        cells = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        if table.name == "verdicts":
            for condition in table.columns[2:]:
                holding = sum(row[condition] == "holds" for row in cells)
                said.append(f"In {condition}, {holding} of the paper's {len(cells)} claims hold.")
        elif table.name == "results" and any(each.name == "against_baseline" for each in tables):
            said.append(_lowest(cells))  # a baseline means that the conditions can be compared
        elif GAP in table.columns:
            said.append(_main_measure(table.title, cells))
        elif "CoNLL" in table.columns:
            scores = (f"{row['CoNLL']} for {row['Run']} in {row['Condition']}" for row in cells)
            said.append(f"CoNLL F1 is {', '.join(scores)}.")
    return " ".join(said)


def _verdicts(table: Table) -> str:
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    judged = [row for row in rows if row[VERDICT] in ("better", "worse", "not resolved")]
    if not judged:
        return f"{table.title}: there are too few seeds for a verdict."
    several = len({row["Condition"] for row in judged}) > 1
    who = "Minus" if table.name == "contender" else "Model"
    counts = []
    for verdict in ("better", "worse", "not resolved"):
        found = [row for row in judged if row[VERDICT] == verdict]
        names = (f"{row[who]}" + f" in {row['Condition']}" * several for row in found)
        listed = f" ({'; '.join(names)})" if 0 < len(found) <= _MOST_NAMED else ""
        counts.append(f"{len(found) or 'none'}{listed}")
    return (
        f"{table.title}: of {len(judged)} fair comparisons, a gain shows in {counts[0]}, a loss in "
        f"{counts[1]}, and no measurable difference in {counts[2]}."
    )


def _main_measure(title: str, rows: Sequence[dict[str, Cell]]) -> str:
    """A task's first. It does not say whether more is better, so both ends are named."""
    main = [row for row in rows if row["Measure"] == rows[0]["Measure"]]
    values = [(cell, row) for row in main if isinstance(cell := row["Value"], Number)]
    values.sort(key=lambda pair: float(pair[0].value))
    ends = dict.fromkeys(f"{n.value} ({row['Model']})" for n, row in values[:1] + values[-1:])
    verb = "runs from" if len(ends) > 1 else "is"
    base = rows[0]["Baseline"]
    beside = f", with a baseline of {base.value}" if isinstance(base, Number) else ""
    return f"{title}: {rows[0]['Measure']} {verb} {' to '.join(ends)}{beside}." if ends else ""


def _lowest(rows: Sequence[dict[str, Cell]]) -> str:
    losses = [(cell, row) for row in rows if isinstance(cell := row.get("marginal"), Number)]
    if not losses:
        return ""
    loss, row = min(losses, key=lambda pair: float(pair[0].value))
    return f"The lowest perplexity is {loss.value}, for {row['Model']} in {row['Condition']}."
