"""Writing a table as Markdown, CSV, LaTeX or plain text. What a user wrote stays text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tabulate import tabulate

from pipeline.base.files import write_text
from pipeline.report.formulas import without_formula
from pipeline.report.table import Cell, Number, Table

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Besides Markdown's own signs, this finds what GitHub would turn into a link or a mention.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
_HTML_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # After the `\\` that ends a line, LaTeX would take these as its options.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': "''",
        "±": r"$\pm$",
    }
)
_LATIN_END = 0x100  # pdfLaTeX sets most letters below this without further packages.
_LATEX_TEXT_WIDTH, _LATEX_HEADING_WIDTH = 18, 11  # characters on a line of a cell
_TEXT_HEADING_WIDTH = 10


def save_table(table: Table, folder: Path) -> None:
    """Write the table into `folder` as NAME.md, NAME.csv and NAME.tex."""
    for suffix, render in {"md": to_markdown, "csv": to_csv, "tex": to_latex}.items():
        write_text(folder / f"{table.name}.{suffix}", render(table))


def to_markdown(table: Table) -> str:
    """Return the table as Markdown, under its title in bold."""
    return f"**{markdown_text(table.title)}**\n\n{markdown_body(table)}\n"


def markdown_body(table: Table) -> str:
    """Return the table's grid and its notes as Markdown, without the title."""

    def cell_text(cell: Cell) -> str:
        """Return one cell as Markdown."""
        if isinstance(cell, str):
            return "<br>".join(map(markdown_text, cell.split("\n")))
        return "" if cell is None else str(cell)

    rules = ["--:" if table.is_numeric(index) else ":--" for index in range(len(table.columns))]
    lines = [map(cell_text, table.columns), rules, *(map(cell_text, row) for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{grid}\n\n{markdown_text(' '.join(table.notes))}".rstrip()


def markdown_text(text: str) -> str:
    """Return the text on one line, escaped so that Markdown shows it as it is."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _CONTROL.sub(" ", text)).translate(_HTML_ENTITIES)


def to_text(table: Table, width: int) -> str:
    """Return the table for a terminal. Its first column is folded until all fits in `width`."""
    rows = [[str(cell or "").strip() for cell in row] for row in table.rows]
    headings = ["\n".join(textwrap.wrap(name, _TEXT_HEADING_WIDTH)) for name in table.columns]
    align = ["right" if table.is_numeric(index) else "left" for index in range(len(headings))]
    grid = partial(tabulate, rows, headings, disable_numparse=True, colalign=align)
    excess = max(map(len, grid().splitlines())) - width
    first_width = max(len(row[0]) for row in rows) - max(excess, 0)
    folded = grid(maxcolwidths=[max(first_width, _TEXT_HEADING_WIDTH)])
    return "\n".join([table.title, folded, textwrap.fill(" ".join(table.notes), width)])


def to_csv(table: Table) -> str:
    """Return the table as CSV, in which intervals and spreads have columns of their own.

    A last column, Notes, has the table's notes in its first row.
    """
    columns: dict[str, list[str]] = {}
    for index, name in enumerate(table.columns):
        cells = [_csv_parts(row[index]) for row in table.rows]
        columns[name] = [parts["value"] for parts in cells]
        for part in ("low", "high", "seed_sd", "published"):
            values = [parts.get(part, "") for parts in cells]
            if any(values):
                columns[f"{name} {part.replace('_', ' ')}"] = values
    notes = _csv_text(" ".join(table.notes))
    columns["Notes"] = [notes if index == 0 else "" for index in range(len(table.rows))]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(_csv_text, columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def _csv_parts(cell: Cell) -> dict[str, str]:
    """Return a cell's `value` as text, and a number's further parts, such as `low` and `high`."""
    return cell.parts() if isinstance(cell, Number) else {"value": _csv_text(cell or "")}


def _csv_text(text: str) -> str:
    """Return the text on one line, in a form that a spreadsheet will not run as a formula."""
    return without_formula(_CONTROL.sub(" ", text.replace("\n", "; ")))


def to_latex(table: Table) -> str:
    """Return the table as a LaTeX `table`, which shrinks to the page and has its notes
    as caption.
    """
    align = "".join("r" if table.is_numeric(index) else "l" for index in range(len(table.columns)))
    header = " & ".join(map(_latex_heading, table.columns, align)) + r" \\"
    body = (" & ".join(map(_latex_cell, row, align)) + r" \\" for row in table.rows)
    title = re.sub(r"^Table \d+: ", "", table.title)  # LaTeX numbers its tables itself.
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{align}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{_latex_text(' '.join([f'{title}.', *table.notes]))}}}",
        rf"\label{{tab:{table.name}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex_heading(text: str, align: str) -> str:
    """Return a column's heading as LaTeX, folded into short lines."""
    lines = textwrap.wrap(text, _LATEX_HEADING_WIDTH, break_long_words=False)
    return _stacked(list(map(_latex_text, lines)), align, "b")


def _latex_cell(cell: Cell, align: str) -> str:
    """Return a cell as LaTeX. A number has its interval in small type below it."""
    if isinstance(cell, Number):
        value = cell.text.replace(",", "{,}")
        lines = [f"${value}$"]
        if cell.asides:
            lines.append(rf"{{\scriptsize {_latex_text(' '.join(cell.asides))}}}")
        return _stacked(lines, align, "t")
    text = cell or ""
    lines = text.split("\n") if "\n" in text else textwrap.wrap(text, _LATEX_TEXT_WIDTH)
    return _stacked(list(map(_latex_text, lines)), align, "t")


def _stacked(lines: Sequence[str], align: str, anchor: str) -> str:
    """Return LaTeX that sets `lines` below each other in one cell, anchored at the top
    or bottom.
    """
    if len(lines) < 2:
        return "".join(lines)
    body = r"\\".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{align}@{{}}}}{body}\end{{tabular}}"


def _latex_text(text: str) -> str:
    """Return the text escaped for LaTeX. Letters that would stop pdfLaTeX become code points."""
    escaped = _CONTROL.sub(" ", text).translate(_LATEX)
    return "".join(
        character
        if character.isascii() or (ord(character) < _LATIN_END and character not in "ÐðÞþ«»")
        else f"U+{ord(character):04X}"
        for character in escaped
    )
