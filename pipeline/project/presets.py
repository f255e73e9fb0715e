"""Runs and resolvers that the default pipeline leaves out, and adding them to params.yaml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeline.base.errors import UserError, quoted
from pipeline.base.validation import read_yaml
from pipeline.config import load_params
from pipeline.project.editing import editing, extend

Entries = dict[str, dict[str, Any]]


def more_runs() -> Entries:
    """Entries for `runs`, by name."""
    return read_yaml(Path(__file__).parents[1] / "more_runs.yaml")


def more_entries() -> dict[str, Entries]:
    """The same for the optional sections, by section."""
    return read_yaml(Path(__file__).parents[1] / "more_entries.yaml")


def networks_of(runs: Entries) -> list[str]:
    """The entries of `pretrained` that `runs` name."""
    return [name for entry in runs.values() if isinstance(name := entry.get("network"), str)]


def add_runs(params_file: Path, names: Sequence[str]) -> list[str]:
    """Return the runs and resolvers that were added. An entry that is there stays as it is."""
    known, present = {"runs": more_runs()} | more_entries(), load_params(params_file)
    valid = [*known["runs"], *known["resolvers"]]
    for name in names:
        if name not in valid:
            raise UserError(f"{quoted(name)} is not a run to add. Valid: {', '.join(valid)}.")

    def lacking(section: str, wanted: Sequence[str]) -> Entries:
        new = (name for name in wanted if name not in getattr(present, section))
        return {name: known[section][name] for name in new if name in known[section]}

    runs, resolvers = lacking("runs", names), lacking("resolvers", names)
    networks = lacking("pretrained", networks_of(runs))
    if runs or resolvers:
        with editing(params_file) as params:
            for section, new in ("runs", runs), ("pretrained", networks), ("resolvers", resolvers):
                if new:
                    extend(params, section, new)
    return [*runs, *resolvers]
