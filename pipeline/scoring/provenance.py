"""A table's provenance: the model that made it, its revision, the options, and our own version."""

import json
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any, Protocol

import pandas as pd

from pipeline.base.files import tree_digest
from pipeline.base.snapshot import PACKAGE

PROVENANCE_KEY = "provenance"  # A DataFrame holds its provenance under this key of its `attrs`.


class _TableMaker(Protocol):
    """A model or resolver, as far as a table's provenance needs it."""

    @property
    def about(self) -> Mapping[str, object]:
        """Return its name under `model`, its `revision`, and any options that it has."""


@cache
def version() -> str:
    """Return our release number, a "+" and a digest of the code, which a project may edit."""
    try:
        release = metadata.version("entitylm")
    except metadata.PackageNotFoundError:
        release = "unknown"
    return f"{release}+{tree_digest(PACKAGE, PACKAGE.rglob('*.py'))[:12]}"


def with_provenance(rows: pd.DataFrame, model: _TableMaker, **options: object) -> pd.DataFrame:
    """Return the table `rows` itself, after recording what made it in `attrs["provenance"]`.

    The record has the `model`'s name, its `revision`, the `options` and this package's `version`.
    Options that are None or empty lists are left out.
    """
    about = dict(model.about)
    identity = {"model": about.pop("model"), "revision": about.pop("revision")}
    # The trip through JSON leaves only values that a file's metadata can hold.
    plain_options = json.loads(json.dumps(about | options, default=_as_json))
    set_options = {name: value for name, value in plain_options.items() if value not in (None, [])}
    rows.attrs[PROVENANCE_KEY] = identity | {"options": set_options, "version": version()}
    return rows


def _as_json(value: Any) -> object:
    """Return a value that JSON cannot hold as a list if it is list-like, and else as a string."""
    return list(value) if pd.api.types.is_list_like(value) else str(value)


def with_provenance_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the record of what made it added as columns, which CSV can hold.

    The record is `attrs["provenance"]`, and gives `entitylm_model`, `entitylm_revision`,
    `entitylm_options` (as JSON) and `entitylm_version`.
    """
    facts = rows.attrs[PROVENANCE_KEY] | {
        "options": json.dumps(rows.attrs[PROVENANCE_KEY]["options"])
    }
    return rows.assign(**{f"entitylm_{name}": value for name, value in facts.items()})
