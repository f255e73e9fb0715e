"""What the default report quotes of a finished study."""

import csv
from pathlib import Path
from typing import Any

from pipeline.base.files import read_json
from pipeline.report import published
from pipeline.report.quoted_verdicts import run_settings, shared_settings
from pipeline.study.plan import apply_overrides
from pipeline.training.configure import resolve_run


def verdict_record(report: Path) -> dict[str, Any]:
    """From the study's `report` folder: each condition's verdicts, and the settings behind them."""
    provenance = read_json(report / "settings.json")
    rows, against_plain = (_rows(report / f"tables/{n}.csv") for n in ("verdicts", "against_plain"))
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
            "gaining": [
                row["Model"]
                for row in against_plain
                if row["Condition"] == name and float(row["marginal high"] or 0) < 0
            ],
        }
    return {"study": report.name, "conditions": conditions}


def _rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
