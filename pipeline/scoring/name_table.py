"""Reading the user's table of names, which joins, parts or renames characters."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.coref.book.corrections import NARRATOR, NameRow, wording_key
from pipeline.inputs.tables import find_column, read_table
from pipeline.inputs.tables.rows import name_key
from pipeline.text.texts import Text

NameTable: TypeAlias = str | PathLike[str] | pd.DataFrame


def rows_by_document(names: NameTable, texts: Sequence[Text]) -> dict[str | int, list[NameRow]]:
    """Return the rows of `names` that apply to each text. Raise UserError for an unknown name."""
    table = names if isinstance(names, pd.DataFrame) else read_table(Path(names), ["name"])
    table = table.astype(object).where(table.notna(), "").astype(str)
    columns = {"name": table[find_column(table, "name")]}
    for key in ("other_names", "document", "first", "last"):
        has_it = key in (name_key(each).replace(" ", "_") for each in table)
        own = (each for each in table if name_key(each).replace(" ", "_") == key)
        columns[key] = table[next(own)] if has_it else pd.Series("", table.index)
    cells = pd.DataFrame(columns).map(str.strip)
    spelled = {str(text.name): wording_key(text.document.words) for text in texts}
    found: dict[str | int, list[NameRow]] = {text.name: [] for text in texts}
    # The table of one text still fits it after the file has been renamed.
    is_of_one_text = len(texts) == 1 and cells["document"].replace("", None).nunique() < 2
    for name, others, document, first, last in cells.itertuples(index=False):
        if not name and others:
            raise UserError(f"The table of names has a row without a name, for {quoted(others)}.")
        own_texts = [text for text in texts if is_of_one_text or document in ("", str(text.name))]
        if not name or not own_texts:
            continue
        written = [spelled[str(text.name)] for text in own_texts]
        other_names = tuple(_other_names(others, written))
        row = NameRow(_unguarded(name), other_names, _number(first), _number(last))
        if not other_names and row.first is None and not _is_in(name, written):
            raise _unknown(name, "To rename a character, put its old name in other_names.")
        for text in own_texts:
            found[text.name].append(row)
    if cells["name"].ne("").any() and not any(found.values()):
        document = quoted(cells["document"].iloc[0])
        raise UserError(f"The table of names is of other documents than these, such as {document}.")
    return found


def _other_names(cell: str, written: Sequence[str]) -> list[str]:
    """Return the names in `cell`, which semicolons divide. Commas may, if no name has one."""
    names: list[str] = []
    for part in filter(None, map(str.strip, cell.replace("\n", ";").split(";"))):
        names += [part] if _is_in(part, written) else filter(None, map(str.strip, part.split(",")))
    for name in names:
        if not _is_in(name, written):
            raise _unknown(name, "Check its spelling, and divide names by semicolons.")
    return names


def _is_in(name: str, written: Sequence[str]) -> bool:
    key = wording_key(name.split())
    return key == NARRATOR or any(key in text for text in written)


def _unknown(name: str, way_out: str) -> UserError:
    return UserError(f"The table of names has {quoted(name)}, but the text does not. {way_out}")


def _unguarded(name: str) -> str:
    """Return `name` without the apostrophe that kept a spreadsheet from reading it as a formula."""
    return name[1:] if name[:2] in ("'=", "'+", "'-", "'@") else name


def _number(cell: str) -> int | None:
    number = pd.to_numeric(cell, errors="coerce")
    return None if pd.isna(number) else int(number)
