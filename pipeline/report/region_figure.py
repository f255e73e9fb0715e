"""Mean surprisal by region and condition, and the paired differences between conditions."""

import json
import logging
import re
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.base.errors import UserError, option, quoted
from pipeline.base.files import atomic_file
from pipeline.inputs.tables import find_column
from pipeline.measures.bootstrap import Bootstrap
from pipeline.measures.ratios import mean
from pipeline.project import defaults
from pipeline.report.figures.style import RC, titled_panels
from pipeline.report.row_files import measure_of, our_column
from pipeline.scoring.provenance import PROVENANCE_KEY

log = logging.getLogger(__name__)

_MOST_CONDITIONS, _MOST_REGIONS = 16, 60
_NAMES_AN_ITEM = re.compile(r"(item|set)[ _.-]?(id|no|nr|num|number)?", re.IGNORECASE)
_MEAN = ["surprisal", "low", "high"]
_DIFFERENCE = ["difference", "difference_low", "difference_high"]


def region_means(
    rows: pd.DataFrame, conditions: list[str], pair_column: str | None
) -> pd.DataFrame:
    """Return the mean surprisal in bits of each region of an experiment's items, by condition.

    `rows` are those of `score` by region, and `conditions` names the columns that make a condition.
    A row of the result also has the mean difference to the first condition, over the items that are
    in both, which `pair_column` names. Intervals are a bootstrap over items. With a second model,
    each model has its own rows.
    """
    ours = pd.DataFrame({n: our_column(rows, n) for n in ("document", "position", "region")})
    labels = rows[[find_column(rows, name) for name in conditions]].astype(object).fillna("")
    ours["condition"] = [", ".join(map(str, values)) or "all" for values in labels.to_numpy()]
    ours["item"] = _items(rows, pair_column) if ours["condition"].nunique() > 1 else None
    about = rows.attrs[PROVENANCE_KEY]
    models = {"surprisal": about["model"]}
    if against := about["options"].get("against"):
        models["against_surprisal"] = against["model"]
    ours = ours.assign(**{column: our_column(rows, column) for column in models})
    ours = ours.drop_duplicates()  # a word that has a row for each reader
    if ours.duplicated(["document", "condition", "region"]).any():  # regions in rows have no names
        ours["region"] = (ours["position"] + 1).astype(str)
    for name, most in (("condition", _MOST_CONDITIONS), ("region", _MOST_REGIONS)):
        if (count := ours[name].nunique()) > most:
            such = quoted(ours[name].iloc[0])
            raise UserError(f"A plot has room for {most} {name}s, not {count:,} such as {such}.")
    table = pd.DataFrame(
        {"model": model} | row
        for column, model in models.items()
        for row in _rows_of_model(ours.assign(bits=ours[column]))
    )
    if "difference" not in table and ours["condition"].nunique() > 1:
        if pair_column:
            raise UserError(
                f"No value of {quoted(pair_column)} is in the first condition and another."
            )
        log.info(
            "For paired differences, name the column of the items in %s.", option("pair_column")
        )
    if "pairs" in table:
        table["pairs"] = table["pairs"].astype("Int64")
    table = table if against else table.drop(columns="model")
    table.attrs = rows.attrs
    return table.rename(columns={"surprisal": measure_of(rows).lower().replace("-", "_")})


def _items(rows: pd.DataFrame, pair_column: str | None) -> pd.Series | None:
    """Return the column that says which experimental item each row is of, or None if there is none.

    It is `pair_column`, or else the only column with a name such as "item" or "set_id".
    """
    named = [name for name in rows if _NAMES_AN_ITEM.fullmatch(str(name))]
    if not pair_column and len(named) != 1:
        return None
    values = rows[find_column(rows, pair_column or named[0])]
    return values.mask(values.astype(str).str.strip() == "")


def _rows_of_model(ours: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield one model's mean surprisal for each condition and region, with its interval.

    Where items are paired, a row also has the mean difference to the first condition.
    """
    first = ours["condition"].iloc[0]
    for (condition, region), cell in ours.groupby(["condition", "region"], sort=False):
        row = {"condition": condition, "region": region}
        row |= dict(zip(_MEAN, _with_interval(cell["bits"], cell["document"]), strict=True))
        row["items"] = cell["bits"].count()
        baseline = ours[(ours["condition"] == first) & (ours["region"] == region)]
        by_item, baseline_by_item = (
            part.groupby("item")["bits"].mean() for part in (cell, baseline)
        )
        gaps = by_item.sub(baseline_by_item).dropna()  # Only the items that are in both remain.
        if condition != first and len(gaps):
            row |= dict(zip(_DIFFERENCE, _with_interval(gaps, range(len(gaps))), strict=True))
            row["pairs"] = len(gaps)
        yield row


def _with_interval(bits: pd.Series, items: Any) -> tuple[float, float, float]:
    """Return the mean of `bits` and its interval's two ends, from a bootstrap over `items`."""
    values = bits.to_numpy(float)
    bootstrap = Bootstrap(np.asarray(items), defaults.REPORT)
    return bootstrap.estimate([mean(values, ~np.isnan(values))]).with_interval()


@matplotlib.style.context(["default", "tableau-colorblind10", RC])
def draw_regions(means: pd.DataFrame, path: Path) -> Figure:
    """Plot the mean surprisal by region with a line per condition, save it, and return the figure.

    Each model has a column of panels, with any differences between conditions below the means.
    """
    about, measure = means.attrs.get(PROVENANCE_KEY, {}), measure_of(means).lower()
    means = means.rename(columns={"pseudo_surprisal": "surprisal"})
    # One model may be set against itself under other options, so its name does not tell the two.
    count = 2 if "model" in means else 1
    models = [means.iloc[part] for part in np.array_split(range(len(means)), count)]
    is_paired = "difference" in means
    note = f"Bars: {defaults.REPORT.confidence:.0%} intervals over items"
    panel_rows, height = (2, 5.2) if is_paired else (1, 3.4)
    figure, axes = titled_panels(note, count, panel_rows, height, sharex=True, sharey="row")
    for column, model_means in enumerate(models):
        lines = _draw_panel(axes[column], model_means, _MEAN)
        name = model_means["model"].iloc[0] if "model" in model_means else about.get("model", "")
        axes[column].set_title(
            name if len(name) < 80 / count else f"\u2026{name[-70 // count :]}", fontsize=8
        )
        if is_paired:
            axes[count + column].axhline(0, color="#888888", linewidth=0.8)
            _draw_panel(axes[count + column], model_means, _DIFFERENCE)
    axes[0].set_ylabel(f"Mean {measure} (bits)")
    if is_paired:
        axes[count].set_ylabel(f"Paired difference to\n{means['condition'].iloc[0]} (bits)")
    for axis in axes[-count:]:
        axis.set_xlabel("Region")
    figure.legend(lines, list(means["condition"].unique()), loc="outside right center")
    suffix = path.suffix.lower()[1:]
    facts = {"Subject" if suffix == "pdf" else "Description": json.dumps(about)}
    with atomic_file(path) as draft:
        figure.savefig(draft, format=suffix, dpi=170, metadata=facts)
    return figure


def _draw_panel(axes: Axes, means: pd.DataFrame, columns: list[str]) -> list[Any]:
    """Plot a line with error bars for each experimental condition, and return the lines.

    The horizontal axis has the regions of the sentence. `columns` names three columns of `means`:
    the value, and the low and high ends of its interval.
    """
    regions, conditions = list(means["region"].unique()), means.groupby("condition", sort=False)
    lines = []
    for number, ((_, condition_means), marker) in enumerate(zip(conditions, cycle("os^Dv"))):
        shift = 0.3 * ((number + 0.5) / conditions.ngroups - 0.5)  # so that no bar hides another
        places = condition_means["region"].map(regions.index) + shift
        values, *ends = condition_means[columns].to_numpy(float).T
        lines.append(axes.errorbar(places, values, np.abs(ends - values), marker=marker, capsize=2))
    axes.set_xticks(range(len(regions)), regions)
    return lines
