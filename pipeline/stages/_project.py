"""The params of the project in whose folder a stage runs."""

from collections.abc import Mapping
from typing import TypeVar

from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.config import Params, load_params

EntryT = TypeVar("EntryT")
KEEP = "DVC cannot depend on a folder that is missing.\n"


def project_params() -> Params:
    return load_params(layout.PARAMS)


def entry_of(entries: Mapping[str, EntryT], name: str, section: str) -> EntryT:
    if name not in entries:
        raise UserError(f"params.yaml has no entry {quoted(name)} under `{section}`.")
    return entries[name]
