"""The Python interface to the tasks. See `api`."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd
from pydantic import PositiveInt

from pipeline.api import scoring as api
from pipeline.base.validation import validate
from pipeline.config import Section
from pipeline.project.template import params_anywhere

if TYPE_CHECKING:
    from pipeline.tasks._task import Subject

Place = str | PathLike[str]
Split = Literal["train", "dev", "test", "all"]


class _Arguments(Section):
    name: str
    limit: PositiveInt | None
    split: Split | None


def task(
    name: str,
    model: "Place | Subject",
    *,
    limit: int | None = None,
    on: Place | None = None,
    split: Split | None = None,
    times: Place | None = None,
    resolver: Place | None = None,
) -> pd.DataFrame:
    """A row per figure of the task, with its interval and a trivial baseline.

    `model` is loaded, or is what `load_model` takes. docs/tasks.md describes the options.
    """
    from pipeline.scoring.any_model import require_loaded
    from pipeline.tasks._running import as_table, figures_of, find_task
    from pipeline.tasks._task import Options

    validate(_Arguments, {"name": name, "limit": limit, "split": split}, "Wrong argument")
    on, times, resolver = (None if each is None else Path(each) for each in (on, times, resolver))
    options = Options(params_anywhere(), limit, on, split, times, resolver)
    find_task(name, options)  # before a model is downloaded
    loaded = api.load_model(model) if isinstance(model, str | PathLike) else model
    require_loaded(loaded)
    return as_table(figures_of(name, loaded, options))
