"""Items whose chunks are marked for self-paced reading, as PCIbex and its like have them.

`The baker*thanked*the driver` divides the chunks by a mark. `The_baker thanked the_driver` joins
the words of each chunk instead, and blanks divide them.
"""

import re

import pandas as pd

from pipeline.base.errors import UserError, called, quoted

JOINER = "_"
_RARE_IN_PROSE = "*_|"
_ALSO_IN_PROSE = "/#~^@+"
_WORD_END = r"(?:[^\W_]|[.,;:?!)\"'\u201d\u2019])"
_WORD_START = r"[\[(\"'\u201c\u2018]*[^\W\d_]"


def split_chunks(cells: pd.DataFrame, mark: str) -> pd.DataFrame:
    """Return a region for each chunk of each cell, with the `start` of the chunk in its cell.

    A region is named by its number, after its column's name if there are several columns.
    """
    if not cells["text"].str.contains(mark, regex=False).any():
        raise UserError(f"No item has the mark {quoted(mark)} that --chunk-mark names.")
    divider = r"\s" if mark == JOINER else re.escape(mark)
    has_columns, regions = cells["region"].nunique() > 1, []
    for document, row, column, cell in cells[["document", "row", "region", "text"]].to_numpy():
        parts = re.finditer(f"(?s)(?:(?!{divider}).)+|{divider}", cell)
        chunks = [each for each in parts if not re.fullmatch(rf"{divider}|\s+", each[0])]
        # A cell without words keeps a region, as it does in a table without chunks.
        for number, chunk in enumerate(chunks or [None], 1):
            text, start = (chunk[0], chunk.start()) if chunk else ("", 0)
            text = re.sub(r"(?<=[^\s_])_(?=[^\s_])", " ", text)
            name = f"{column} {number}" if has_columns else str(number)
            regions.append(
                (document, row, name, text.strip(), start + len(text) - len(text.lstrip()))
            )
    return pd.DataFrame(regions, columns=["document", "row", "region", "text", "start"])


def refuse_chunk_marks(regions: pd.DataFrame, named: str | None) -> None:
    """Raise UserError if a mark stands between words too often to be part of the language."""
    for mark in _RARE_IN_PROSE + _ALSO_IN_PROSE:
        if not regions["text"].str.contains(mark, regex=False).any():
            continue
        sign = re.escape(mark)
        between_words = re.compile(f"{_WORD_END} ?{sign} ?(?={_WORD_START})")
        counts = regions["text"].map(
            lambda text, pattern=between_words: 0 if "://" in text else len(pattern.findall(text))
        )
        by_item = counts.groupby(regions["document"]).sum()
        if mark in _RARE_IN_PROSE:
            is_marked = (by_item > 1).any() or (by_item > 0).mean() >= 0.5
        else:  # "and/or" is language
            is_marked = (by_item > 1).mean() >= 0.5
        if is_marked:
            way_out = (
                "Take it out" if named else f"Give --chunk-mark '{mark}' to make the chunks regions"
            )
            raise UserError(
                f"There is a {mark} between words, as in {called(int(by_item.idxmax()))}, which "
                f"looks like the mark of chunks. {way_out}, or give --plain to score it as text."
            )
