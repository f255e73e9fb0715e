"""Setting a model a task."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd
from pydantic import PositiveInt

from pipeline.api.models import Place, load_model, loaded
from pipeline.base.errors import UserError
from pipeline.base.validation import validate
from pipeline.config import Device, Section
from pipeline.project import defaults
from pipeline.project.template import params_anywhere
from pipeline.scoring.provenance import stamped

if TYPE_CHECKING:
    from pipeline.scoring.model import Model

Split = Literal["train", "dev", "test", "all"]


class _Arguments(Section):
    name: str
    limit: PositiveInt | None
    split: Split | None


def task(
    name: str,
    model: "Place | Model",
    *,
    limit: int | None = None,
    on: Place | None = None,
    split: Split | None = None,
    times: Place | None = None,
    resolver: Place | None = None,
    device: Device | None = None,
    referent_weights: Place | None = None,
    **columns: str | None,
) -> pd.DataFrame:
    """A row per figure of the task, with its interval and a trivial baseline.

    `model` is loaded, or is what `load_model` takes. `columns`, such as `time_column`, name those
    of `times`. docs/tasks.md describes the options.
    """
    from pipeline.tasks._running import as_table, figures_of, find_task
    from pipeline.tasks._task import Options

    validate(_Arguments, {"name": name, "limit": limit, "split": split}, "Wrong argument")
    on, times, resolver = (None if each is None else Path(each) for each in (on, times, resolver))
    params = defaults.apart_from_the_corpus(params_anywhere())
    given = {key: value for key, value in columns.items() if value is not None}
    options = Options(params, limit, on, split, times, resolver, given)
    find_task(name, options)  # before a model is downloaded
    if isinstance(model, str | PathLike):
        model = load_model(model, device, referent_weights=referent_weights)
    elif referent_weights:
        raise UserError("Give referent_weights to `load_model`, since this model is loaded.")
    own = loaded(model)
    asked = {"limit": limit, "on": on, "split": split, "times": times, "resolver": resolver}
    return stamped(as_table(figures_of(name, own, options)), own, task=name, **asked, **given)
