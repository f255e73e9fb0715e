"""Tables as Markdown, CSV, LaTeX and plain text. What a user wrote stays text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence
from functools import partial

from tabulate import tabulate

from pipeline.report.table import Cell, Number, Table

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take them as options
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
_LATIN_END = 0x100  # pdfLaTeX sets letters below this without further packages
_LATEX_TEXT_WIDTH, _LATEX_HEADING_WIDTH = 18, 11  # characters
_TEXT_HEADING_WIDTH = 10


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _CONTROL.sub(" ", text)).translate(_ENTITIES)


def markdown_body(table: Table) -> str:
    def cell_text(cell: Cell) -> str:
        if isinstance(cell, str):
            return "<br>".join(map(markdown_text, cell.split("\n")))
        return "" if cell is None else str(cell)

    rules = ["--:" if table.is_numeric(index) else ":--" for index in range(len(table.columns))]
    lines = [map(cell_text, table.columns), rules, *(map(cell_text, row) for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"{grid}\n\n{markdown_text(' '.join(table.notes))}".rstrip()


def to_markdown(table: Table) -> str:
    return f"**{markdown_text(table.title)}**\n\n{markdown_body(table)}\n"


def to_text(table: Table, width: int) -> str:
    """For a terminal. The first column is folded to what the others leave of `width`."""
    rows = [[str(cell or "").strip() for cell in row] for row in table.rows]
    heads = ["\n".join(textwrap.wrap(head, _TEXT_HEADING_WIDTH)) for head in table.columns]
    align = ["right" if table.is_numeric(index) else "left" for index in range(len(heads))]
    grid = partial(tabulate, rows, heads, disable_numparse=True, colalign=align)
    excess = max(map(len, grid().splitlines())) - width
    first = max(len(row[0]) for row in rows) - max(excess, 0)
    folded = grid(maxcolwidths=[max(first, _TEXT_HEADING_WIDTH)])
    return "\n".join([table.title, folded, textwrap.fill(" ".join(table.notes), width)])


def _csv_text(text: str) -> str:
    """A leading quote keeps a spreadsheet from running the text as a formula."""
    text = _CONTROL.sub(" ", text.replace("\n", "; "))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_csv(table: Table) -> str:
    """Intervals and spreads get columns of their own. A last column repeats the notes."""
    columns: dict[str, list[str]] = {}
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        parts = [
            cell.parts() if isinstance(cell, Number) else {"value": _csv_text(cell or "")}
            for cell in cells
        ]
        columns[name] = [each["value"] for each in parts]
        for part in ("low", "high", "seed_sd", "published"):
            values = [each.get(part, "") for each in parts]
            if any(values):
                columns[f"{name} {part.replace('_', ' ')}"] = values
    columns["Notes"] = [
        "" if index else _csv_text(" ".join(table.notes)) for index in range(len(table.rows))
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(_csv_text, columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def latex_text(text: str) -> str:
    escaped = _CONTROL.sub(" ", text).translate(_LATEX)
    # Other scripts would stop pdfLaTeX, so they are spelled as code points.
    return "".join(
        character
        if character.isascii() or (ord(character) < _LATIN_END and character not in "ÐðÞþ«»")
        else f"U+{ord(character):04X}"
        for character in escaped
    )


def _stacked(lines: Sequence[str], align: str, anchor: str) -> str:
    """Several lines in one cell keep a table narrow enough to read."""
    if len(lines) < 2:
        return "".join(lines)
    body = r"\\".join(lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{align}@{{}}}}{body}\end{{tabular}}"


def _latex_cell(cell: Cell, align: str) -> str:
    if isinstance(cell, Number):
        value = cell.text.replace(",", "{,}")
        interval = [rf"{{\scriptsize {latex_text(cell.aside)}}}"] if cell.aside else []
        return _stacked([f"${value}$", *interval], align, "t")
    text = cell or ""
    lines = text.split("\n") if "\n" in text else textwrap.wrap(text, _LATEX_TEXT_WIDTH)
    return _stacked(list(map(latex_text, lines)), align, "t")


def _latex_heading(text: str, align: str) -> str:
    lines = textwrap.wrap(text, _LATEX_HEADING_WIDTH, break_long_words=False)
    return _stacked(list(map(latex_text, lines)), align, "b")


def to_latex(table: Table) -> str:
    columns = "".join("r" if table.is_numeric(i) else "l" for i in range(len(table.columns)))
    header = " & ".join(map(_latex_heading, table.columns, columns)) + r" \\"
    body = (" & ".join(map(_latex_cell, row, columns)) + r" \\" for row in table.rows)
    title = re.sub(r"^Table \d+: ", "", table.title)  # LaTeX numbers its tables itself
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{latex_text(' '.join([f'{title}.', *table.notes]))}}}",
        rf"\label{{tab:{table.name}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
