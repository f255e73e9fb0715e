"""The params of the project in whose folder a stage runs."""

from collections.abc import Mapping
from typing import TypeVar

from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.config import Params, load_params

EntryT = TypeVar("EntryT")
# This is the text of the `.keep` files, which make sure that a folder exists.
KEEP_FILE_TEXT = "DVC cannot depend on a folder that is missing.\n"


def project_params() -> Params:
    """Return the checked settings in the current folder's params.yaml."""
    return load_params(layout.PARAMS)


def entry_of(entries: Mapping[str, EntryT], name: str, section: str) -> EntryT:
    """Return `entries[name]`, or raise UserError that says that `section` has no such entry."""
    if name not in entries:
        raise UserError(f"params.yaml has no entry {quoted(name)} under `{section}`.")
    return entries[name]
