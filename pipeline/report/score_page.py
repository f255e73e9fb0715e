"""Scores as one offline page of coloured text."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import pandas as pd

from pipeline.base.terminal import terminal_safe
from pipeline.report.row_files import measure_of, our_column
from pipeline.report.templating import write_template
from pipeline.scoring.provenance import KEY

# MERGED: Scores as coloured text for a terminal.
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


_STEPS = 8  # of colour, on either side of zero
_LISTED = 12  # of the highest values
_BITS_PER_STEP = {"surprisal": 2.5, "difference": 0.5}


class Shown(NamedTuple):
    word: str
    gap: str | None  # before it; None starts a line
    step: int | None  # None for an unknown word
    about: str


def write_page(rows: pd.DataFrame, models: Sequence[str], path: Path) -> None:
    """With two `models`, the colour is the first one's surprisal minus the second's."""
    shown = "difference" if len(models) > 1 else "surprisal"
    names = ["document", "sentence", "word", "unknown", "surprisal", "start", "end"]
    names += ["against_surprisal", "difference"] * (len(models) > 1)
    ours = pd.DataFrame({name: our_column(rows, name) for name in names})
    labels = rows.iloc[:, : rows.columns.get_loc(our_column(rows, "document").name)]
    groups = list(ours.dropna(subset="surprisal").groupby("document", sort=False))
    documents = (
        (_heading(name, labels.loc[own.index]), _words(own, shown)) for name, own in groups
    )
    in_order = pd.concat([ours[:0], *(own for _, own in groups)], ignore_index=True)
    known = in_order[~in_order["unknown"].astype(bool)]
    highest = known.loc[known[shown].astype(float).abs().dropna().nlargest(_LISTED).index]
    made = json.dumps(rows.attrs.get(KEY, {}), ensure_ascii=False)
    values = {"models": models, "steps": _STEPS, "bits": _BITS_PER_STEP[shown]}
    values["measure"] = measure_of(rows)
    values["highest"] = zip(highest.index, _words(highest, shown), strict=True)
    write_template("scores.html", path, documents=documents, made=made, **values)


def _heading(name: object, labels: pd.DataFrame) -> str:
    """An item is known by those of the user's columns that hold for all of it."""
    shared = [
        (key, values.iloc[0]) for key, values in labels.items() if values.astype(str).nunique() == 1
    ]
    return ", ".join(f"{key}: {value}" for key, value in shared) or str(name)


def _words(rows: pd.DataFrame, shown: str) -> Iterator[Shown]:
    before: Any = None
    for row in rows.astype({"start": float, "end": float}).itertuples():
        touches = before is None or before.end == row.start
        gap = "" if touches else " " if before.sentence == row.sentence else None
        value, before = getattr(row, shown), row
        if row.unknown or pd.isna(value):
            yield Shown(row.word, gap, None, "unknown word")
            continue
        against = f" against {row.against_surprisal:.1f}" if shown == "difference" else ""
        step = max(-_STEPS, min(_STEPS, round(value / _BITS_PER_STEP[shown])))
        yield Shown(row.word, gap, step, f"{row.surprisal:.1f}{against} bits")
