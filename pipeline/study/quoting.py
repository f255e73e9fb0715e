"""What the default report quotes of a finished study."""

import csv
from pathlib import Path
from typing import Any

from pipeline.files import read_json
from pipeline.report import published
from pipeline.report.quoted_verdicts import run_settings, shared_settings
from pipeline.study.plan import apply_overrides
from pipeline.training.configure import resolve_run


def verdict_record(report: Path) -> dict[str, Any]:
    """From the study's `report` folder: each condition's verdicts, and the settings behind them."""
    provenance = read_json(report / "settings.json")
    with (report / "tables/verdicts.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    conditions = {}
    for name, about in provenance["conditions"].items():
        params = apply_overrides(about["overrides"], provenance["params"])
        runs = [resolve_run(params, run).model_dump() for run in reversed(params.runs)]
        models = {published.model_of(run["model"]): run_settings(run) for run in runs}
        verdicts: dict[str, dict[str, str]] = {}
        for row in rows:
            verdicts.setdefault(row["Claim"], {})[row["Measure"]] = row[name]
        conditions[name] = {
            "seeds": len(params.seeds),
            "settings": shared_settings(params),
            "models": {model: settings for model, settings in models.items() if model},
            "verdicts": verdicts,
        }
    return {"study": report.name, "conditions": conditions}
