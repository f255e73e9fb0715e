"""Showing scored words in colour, on a terminal or as one offline page."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import pandas as pd

from pipeline.base.terminal import terminal_safe
from pipeline.report.row_files import measure_of, our_column
from pipeline.scoring.provenance import PROVENANCE_KEY

# On a terminal, a word gets the colour of the first band whose limit, in bits, it does not exceed.
_BANDS = ((4, "green"), (8, None), (12, "yellow"), (float("inf"), "red"))

_STEPS = 8  # A page has this many shades on either side of zero.
_BITS_PER_STEP = {"surprisal": 2.5, "difference": 0.5}  # One shade covers this many bits.
_HIGHEST_LISTED = 12  # A page opens with a list of this many of its highest values.


# On a terminal


def coloured_lines(words: pd.DataFrame) -> Iterator[str]:
    """Yield a line per sentence, with each word coloured by its surprisal.

    If there are several documents, a heading comes before each.
    """
    names = ("document", "sentence", "word", "unknown", "surprisal")
    rows = pd.DataFrame({name: our_column(words, name) for name in names}).dropna()
    documents = rows.groupby("document", sort=False)
    for name, document in documents:
        if documents.ngroups > 1:
            yield click.style(f"# {terminal_safe(str(name))}", bold=True)
        for _, sentence in document.groupby("sentence"):
            yield " ".join(
                _styled(terminal_safe(row.word), row.surprisal, row.unknown)
                for row in sentence.itertuples()
            )


def _styled(word: str, bits: float, unknown: bool) -> str:
    """Return `word` with the terminal's codes for the colour of its bits, or of unknown words."""
    if unknown:
        return click.style(word, fg="magenta", underline=True)
    return click.style(word, fg=next(colour for limit, colour in _BANDS if bits <= limit))


def colour_key(words: pd.DataFrame) -> str:
    """Return a line that explains the colours of `coloured_lines`."""
    bands = []
    for limit, colour in _BANDS:
        label = f"up to {limit}" if limit < float("inf") else "more"
        bands.append(click.style(label, fg=colour))
    return f"{measure_of(words)} in bits: {', '.join(bands)}; {_styled('unknown', 0, True)}"


# On a page


class _ShadedWord(NamedTuple):
    """A word as the template scores.html shows it."""

    word: str
    gap: str | None  # What stands before the word. None starts a new line.
    step: int | None  # Its shade, from -_STEPS to _STEPS, or None for an unknown word.
    about: str  # What a reader sees on pointing at it, such as "3.2 bits".


def write_page(rows: pd.DataFrame, models: Sequence[str], path: Path) -> None:
    """Write the rows of `score` to `path` as an HTML page of words coloured by their surprisal.

    With two names in `models`, the colour is the first one's surprisal minus the second's.
    """
    # The templates import SciPy, which printing colours on a terminal should not wait for.
    from pipeline.report.templating import write_template

    colour_column = "surprisal"
    names = ["document", "sentence", "word", "unknown", "surprisal", "start", "end"]
    if len(models) > 1:
        colour_column = "difference"
        names += ["against_surprisal", "difference"]
    scores = pd.DataFrame({name: our_column(rows, name) for name in names})
    # The user's own columns stand before ours, which start with `document`.
    user_columns = rows.iloc[:, : rows.columns.get_loc(our_column(rows, "document").name)]
    groups = list(scores.dropna(subset="surprisal").groupby("document", sort=False))
    documents = (
        (_heading(name, user_columns.loc[words.index]), _shaded_words(words, colour_column))
        for name, words in groups
    )

    # The page's script finds a listed word by its index among all the words on the page.
    in_page_order = pd.concat([scores[:0], *(words for _, words in groups)], ignore_index=True)
    known = in_page_order[~in_page_order["unknown"].astype(bool)]
    magnitudes = known[colour_column].astype(float).abs().dropna()
    highest = known.loc[magnitudes.nlargest(_HIGHEST_LISTED).index]
    write_template(
        "scores.html",
        path,
        documents=documents,
        made=json.dumps(rows.attrs.get(PROVENANCE_KEY, {}), ensure_ascii=False),
        models=models,
        steps=_STEPS,
        bits=_BITS_PER_STEP[colour_column],
        measure=measure_of(rows),
        highest=zip(highest.index, _shaded_words(highest, colour_column), strict=True),
    )


def _heading(name: object, user_columns: pd.DataFrame) -> str:
    """Return the heading of one scored text on the page, such as "item: 3, condition: active".

    It lists those of the user's input columns that have one value in all the text's rows. If there
    are none, it is `name`.
    """
    labels = [
        f"{column}: {values.iloc[0]}"
        for column, values in user_columns.items()
        if values.astype(str).nunique() == 1
    ]
    return ", ".join(labels) if labels else str(name)


def _shaded_words(rows: pd.DataFrame, colour_column: str) -> Iterator[_ShadedWord]:
    """Yield each row's word as the page shows it, shaded by its value in `colour_column`."""
    previous: Any = None
    for row in rows.astype({"start": float, "end": float}).itertuples():
        gap: str | None
        if previous is None or previous.end == row.start:
            gap = ""
        elif previous.sentence == row.sentence:
            gap = " "
        else:
            gap = None
        previous = row
        value = getattr(row, colour_column)
        if row.unknown or pd.isna(value):
            yield _ShadedWord(row.word, gap, None, "unknown word")
            continue
        against = f" against {row.against_surprisal:.1f}" if colour_column == "difference" else ""
        step = max(-_STEPS, min(_STEPS, round(value / _BITS_PER_STEP[colour_column])))
        yield _ShadedWord(row.word, gap, step, f"{row.surprisal:.1f}{against} bits")
