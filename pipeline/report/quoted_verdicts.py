"""A study's verdicts, for a report that has too few seeds to pass its own.

The study writes them to a file beside this one, where DVC watches them and every project has them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.base.files import read_json
from pipeline.config import Params, RunSettings
from pipeline.report.results import Results

FILE = Path(__file__).with_suffix(".json")
_MACHINE = ("device", "threads", "processes")


@dataclass(frozen=True)
class Quoted:
    heading: str
    same_models: set[str]  # the paper's models that the study trained with the same settings
    verdicts: dict[str, dict[str, str]]  # by claim and measure
    gaining: list[str] = field(default_factory=list)  # titles of the runs that beat a plain one


def shared_settings(params: Params) -> dict[str, Any]:
    """What a verdict depends on besides its runs."""
    whole = ("corpus", "corpora", "mentions", "vocab", "vectors")
    sections: dict[str, Any] = dict.fromkeys(whole, True)
    sections |= {"evaluate": {"split", "particles", "resample_below"}, "report": {"confidence"}}
    return params.model_dump(include=sections, exclude_defaults=True)


def run_settings(run: Mapping[str, Any]) -> dict[str, Any]:
    given = RunSettings.model_validate(run).model_dump(exclude_defaults=True)
    settings = {**given["model"], **given["train"]}
    return {k: value for k, value in settings.items() if k not in _MACHINE}


def find_quoted(results: Results) -> Quoted | None:
    record = read_json(FILE)
    for condition in record["conditions"].values():
        if condition["settings"] == shared_settings(results.params):
            same = {
                model
                for model, run in results.paper_runs.items()
                if condition["models"].get(model) == run_settings(run.settings)
            }
            heading = f"In the {record['study']} study ({condition['seeds']} seeds)"
            return Quoted(heading, same, condition["verdicts"], condition["gaining"])
    return None
