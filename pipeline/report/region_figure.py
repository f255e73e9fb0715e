"""Mean surprisal by region and condition, with intervals."""

import json
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pipeline.base.errors import UserError, quoted
from pipeline.base.files import atomic_file
from pipeline.inputs.tables import find_column
from pipeline.measures.bootstrap import Bootstrap
from pipeline.measures.ratios import mean
from pipeline.project import defaults
from pipeline.report.figures.style import RC, titled_panels
from pipeline.report.row_files import our_column
from pipeline.scoring.provenance import KEY

_MOST_CONDITIONS, _MOST_REGIONS = 16, 60


def region_means(rows: pd.DataFrame, conditions: list[str]) -> pd.DataFrame:
    """From the rows of `score` by region. The intervals are a bootstrap over items."""
    ours = pd.DataFrame({n: our_column(rows, n) for n in ("document", "position", "surprisal")})
    labels = rows[[find_column(rows, name) for name in conditions]].astype(object).fillna("")
    ours["condition"] = [", ".join(map(str, each)) or "all" for each in labels.to_numpy()]
    ours["region"] = our_column(rows, "region")
    ours = ours.drop_duplicates()  # a word that has a row for each reader
    if ours.duplicated(["document", "condition", "region"]).any():  # regions in rows have no names
        ours["region"] = (ours["position"] + 1).astype(str)
    for name, most in (("condition", _MOST_CONDITIONS), ("region", _MOST_REGIONS)):
        if (count := ours[name].nunique()) > most:
            such = quoted(ours[name].iloc[0])
            raise UserError(f"A plot has room for {most} {name}s, not {count:,} such as {such}.")
    means = []
    for cell, own in ours.groupby(["condition", "region"], sort=False):
        bits = own["surprisal"].to_numpy(float)
        scored = mean(bits, ~np.isnan(bits))
        estimate = Bootstrap(own["document"].to_numpy(), defaults.REPORT).estimate([scored])
        means.append((*cell, *estimate.with_interval(), scored.denominator.sum()))
    table = pd.DataFrame(
        means, columns=["condition", "region", "surprisal", "low", "high", "items"]
    )
    table.attrs = rows.attrs
    return table


@matplotlib.style.context(["default", "tableau-colorblind10", RC])
def draw_regions(means: pd.DataFrame, path: Path) -> Figure:
    about, regions = means.attrs.get(KEY, {}), list(means["region"].unique())
    note = f"{about.get('model', '')}  Bars: {defaults.REPORT.confidence:.0%} intervals over items"
    figure, (axes,) = titled_panels(note, 1, 1, 3.4)
    conditions, lines = means.groupby("condition", sort=False), list[Any]()
    for number, ((_, own), marker) in enumerate(zip(conditions, cycle("os^Dv"))):
        shift = 0.3 * ((number + 0.5) / conditions.ngroups - 0.5)  # so that no bar hides another
        places = own["region"].map(regions.index) + shift
        bars = np.abs(own[["low", "high"]].to_numpy().T - own["surprisal"].to_numpy())
        lines.append(axes.errorbar(places, own["surprisal"], bars, marker=marker, capsize=2))
    axes.set_xticks(range(len(regions)), regions)
    axes.set(xlabel="Region", ylabel="Mean surprisal (bits)")
    figure.legend(lines, list(means["condition"].unique()), loc="outside right center")
    suffix = path.suffix.lower()[1:]
    facts = {"Subject" if suffix == "pdf" else "Description": json.dumps(about)}
    with atomic_file(path) as draft:
        figure.savefig(draft, format=suffix, dpi=170, metadata=facts)
    return figure
