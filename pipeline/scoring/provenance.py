"""What made a table: the model, its revision, the options, and our own version."""

import json
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any, Protocol

import pandas as pd

from pipeline.base.files import tree_digest
from pipeline.base.snapshot import PACKAGE

KEY = "provenance"


class Maker(Protocol):
    @property
    def about(self) -> Mapping[str, object]: ...


@cache
def version() -> str:
    """With a digest of the code, since a project's copy of it may be edited."""
    try:
        release = metadata.version("entitylm")
    except metadata.PackageNotFoundError:
        release = "unknown"
    return f"{release}+{tree_digest(PACKAGE, PACKAGE.rglob('*.py'))[:12]}"


def stamped(rows: pd.DataFrame, model: Maker, **options: object) -> pd.DataFrame:
    """With `attrs["provenance"]`. Options that were left empty go without saying."""
    about = dict(model.about)
    names = {"model": about.pop("model"), "revision": about.pop("revision")}
    plain = json.loads(json.dumps(about | options, default=_as_json))
    given = {name: value for name, value in plain.items() if value not in (None, [])}
    rows.attrs[KEY] = names | {"options": given, "version": version()}
    return rows


def _as_json(value: Any) -> object:
    return list(value) if pd.api.types.is_list_like(value) else str(value)


def as_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """For a CSV file, which has no other place for it."""
    facts = rows.attrs[KEY] | {"options": json.dumps(rows.attrs[KEY]["options"])}
    return rows.assign(**{f"entitylm_{name}": value for name, value in facts.items()})
