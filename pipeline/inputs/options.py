"""The options that say how an input is to be read.

An *item* is a short text that is scored by itself, such as one stimulus of an experiment. A
*region* is a part of an item, such as one cell of its row in a table.

`InputKeywords` is the one place that declares these options. The flags of the commands, the
signatures and help of the Python functions, and the attributes of `InputOptions` all come from it.
The command line imports this file at its start, so it must not import pandas.
"""

import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, TypedDict, Unpack, get_args, get_type_hints

from pipeline.base.errors import UserError, option, quoted

Columns = str | Sequence[str]  # The name of one column, or the names of several.


class InputKeywords(TypedDict, total=False):
    """The keywords of every function that reads an input, each with its type and its help."""

    text_column: Annotated[
        Columns,
        "The input is a table, and this column has each item's text. Several columns are the "
        "item's regions.",
    ]
    item_column: Annotated[
        Columns,
        "Rows that agree in this column, or in these several, are one item. Use it for a table "
        "with a word in each row.",
    ]
    order_column: Annotated[str | None, "The column that numbers the rows within an item."]
    sheet: Annotated[str | None, "The sheet of an Excel workbook that holds the table."]
    chunk_mark: Annotated[
        str | None,
        "A sign such as * that divides each item into regions. The sign _ joins a region's words "
        "instead.",
    ]
    lines: Annotated[bool, "Each line of the input is an item."]
    plain: Annotated[
        bool, "Read the input as prose, even if it looks like a table, a list or marked text."
    ]
    as_written: Annotated[bool, "Pass layout and typography on to the model, without tidying."]
    encoding: Annotated[str | None, "The file's encoding, such as cp1250. Default: detected."]
    tokenized: Annotated[bool, "The input has a sentence on each line, and blanks between words."]
    marked: Annotated[bool, "The input marks its mentions with brackets, as in [Mary]1."]


class InputKeyword(NamedTuple):
    """What `InputKeywords` declares about one keyword."""

    type: Any  # It is `bool`, `Columns` or `str | None`.
    help: str

    @property
    def default(self) -> object:
        """Return this input option's value when it is not given: False, () for columns, or None."""
        if self.type is bool:
            return False
        return () if self.type == Columns else None


INPUT_KEYWORDS = {
    name: InputKeyword(*get_args(annotation))
    for name, annotation in get_type_hints(InputKeywords, include_extras=True).items()
}


class InputOptions(SimpleNamespace):
    """Checked options for reading one input, with an attribute for each of `InputKeywords`.

    Two more attributes say what the input is for. If `is_prompt`, it is to be continued, so dots
    or a line at its end stand for the blank. If `is_book`, it is for `annotate`, which leaves out
    Project Gutenberg's header and licence, and takes brackets and lists for prose.
    """

    def __init__(
        self, *, is_prompt: bool = False, is_book: bool = False, **keywords: Unpack[InputKeywords]
    ) -> None:
        defaults = {name: keyword.default for name, keyword in INPUT_KEYWORDS.items()}
        super().__init__(**{**defaults, **keywords}, is_prompt=is_prompt, is_book=is_book)
        self.text_columns = column_names(self.text_column)
        self.item_columns = column_names(self.item_column)
        self._check_values()
        self._check_combination()

    def _check_values(self) -> None:
        """Raise UserError if an option has a value that it cannot take."""
        for name, keyword in INPUT_KEYWORDS.items():
            value = getattr(self, name)
            if keyword.type is bool and value not in (True, False, None):
                raise UserError(f"{option(name)} takes True or False, not {quoted(value)}.")
        if not isinstance(self.sheet, str | None):
            raise UserError(f"{option('sheet')} takes a sheet's name, not {quoted(self.sheet)}.")
        mark = self.chunk_mark
        if mark is not None and not (
            isinstance(mark, str) and re.fullmatch(r"_|[^\w\s\[\]]+", mark)
        ):
            raise UserError(f"{option('chunk_mark')} takes a sign such as *, not {quoted(mark)}.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            raise UserError(f"{quoted(self.encoding)} is no encoding, such as cp1250.") from None

    def _check_combination(self) -> None:
        """Raise UserError if an option needs one that is missing, or excludes one that is given."""
        text_column, item_column = option("text_column"), option("item_column")
        if (self.item_columns or self.sheet) and not self.text_columns:
            raise UserError(f"{item_column} and {option('sheet')} need {text_column}.")
        if self.order_column is not None and not self.item_columns:
            raise UserError(f"{option('order_column')} needs {item_column}.")
        if self.lines and self.text_columns:
            raise UserError(
                f"Give {option('lines', True)} for a text file or {text_column} for a table, "
                "not both."
            )


def column_names(columns: Any) -> list[str]:
    """Return a list of the columns that a user named, whether none, one or several."""
    if columns is None:
        return []
    # A DataFrame's column may have any label, such as a number.
    is_several = isinstance(columns, Iterable) and not isinstance(columns, str | bytes)
    return list(columns) if is_several else [columns]
