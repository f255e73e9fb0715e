"""Tuned runs that the default pipeline leaves out, and adding them to params.yaml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeline.config import load_params, read_yaml
from pipeline.errors import UserError, quoted
from pipeline.project import editing_params


def more_runs() -> dict[str, dict[str, Any]]:
    """Entries for `runs`, by name."""
    return read_yaml(Path(__file__).with_suffix(".yaml"))


def add_runs(params_file: Path, names: Sequence[str]) -> list[str]:
    """Return the names that were added. An entry that is already there stays as it is."""
    known, present = more_runs(), load_params(params_file).runs
    for name in names:
        if name not in known:
            raise UserError(f"{quoted(name)} is not a run to add. Valid: {', '.join(known)}.")
    added = [name for name in dict.fromkeys(names) if name not in present]
    if added:
        with editing_params(params_file) as params:
            for name in added:
                params["runs"][name] = known[name]
    return added
