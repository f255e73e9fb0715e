"""Scores as coloured text for a terminal."""

from collections.abc import Iterator

import click
import pandas as pd

from pipeline.base.terminal import terminal_safe
from pipeline.report.row_files import measure_of, our_column

_BANDS = ((4, "green"), (8, None), (12, "yellow"), (float("inf"), "red"))  # up to this many bits


def coloured_lines(words: pd.DataFrame) -> Iterator[str]:
    """A line per sentence."""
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
    if unknown:
        return click.style(word, fg="magenta", underline=True)
    return click.style(word, fg=next(colour for limit, colour in _BANDS if bits <= limit))


def colour_key(words: pd.DataFrame) -> str:
    labels = (f"up to {limit}" if limit < float("inf") else "more" for limit, _ in _BANDS)
    bands = (
        click.style(label, fg=colour) for label, (_, colour) in zip(labels, _BANDS, strict=True)
    )
    return f"{measure_of(words)} in bits: {', '.join(bands)}; {_styled('unknown', 0, True)}"
