"""The Python interface to comparing trained models. See `api`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pandas as pd

from pipeline.api import scoring as api
from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.validation import validate
from pipeline.config import EvaluateParams, Section, SourcePart, load_params
from pipeline.project.template import params_anywhere

if TYPE_CHECKING:
    from pipeline.inference.model_folder import TrainedModel

Place = str | PathLike[str]
Split = Literal["train", "dev", "test", "all"]


class _Arguments(Section):
    split: Split | None


def compare(
    models: "Sequence[Place] | Mapping[str, Place | TrainedModel]",
    on: Place | None = None,
    *,
    split: Split | None = None,
    particles: int | None = None,
) -> pd.DataFrame:
    """The report's measures of `models` on the corpus `on`, each with its difference to the first.

    `models` lists model folders, or maps names to folders or loaded models. Without `on`, the
    project's corpus is scored. docs/comparing.md describes the rows.
    """
    from pipeline.scoring.comparison import compare_models

    validate(_Arguments, {"split": split}, "Wrong argument")
    if not models or isinstance(models, str | PathLike):
        raise UserError("Give a list of model folders, or a dict of named models.")
    if on is None and not layout.PARAMS.exists():
        raise UserError("This folder is no project, so name a corpus with --on.")
    params = load_params(layout.PARAMS) if on is None else params_anywhere()
    if particles is not None:
        values = params.evaluate.model_dump() | {"particles": particles}
        evaluate = validate(EvaluateParams, values, "Wrong argument")
        params = params.model_copy(update={"evaluate": evaluate})
    if on is None:
        on, split = params.corpus.source, split or params.evaluate.split
    named = models if isinstance(models, Mapping) else {_name(each): each for each in models}
    loaded = {name: [_trained(name, each)] for name, each in named.items()}
    return compare_models(loaded, SourcePart(source=str(Path(on)), split=split), params)


def _name(folder: object) -> str:
    if not isinstance(folder, str | PathLike):
        raise UserError("Loaded models need names: give them as a dict.")
    return str(folder)


def _trained(name: str, model: object) -> "TrainedModel":
    from pipeline.inference.model_folder import TrainedModel

    if isinstance(model, str | PathLike) and not str(model).startswith(api.HUB_PREFIX):
        model = api.load_model(model)
    if not isinstance(model, TrainedModel):
        raise UserError(
            f"{name} is no model that the pipeline trained. For a Hugging Face model, give the "
            "folder of an untouched run, such as the one that `entitylm add gpt2` makes."
        )
    return model
