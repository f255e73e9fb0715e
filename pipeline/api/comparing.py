"""Comparing trained models on any corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pipeline.api.models import Place, load_model, loaded
from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.config import Device, SourcePart, load_params
from pipeline.inputs.entries import read_entry
from pipeline.project import defaults
from pipeline.project.template import params_anywhere
from pipeline.scoring.provenance import stamped

if TYPE_CHECKING:
    from pipeline.scoring.model import Model


def compare(
    models: "Sequence[Place] | Mapping[str, Place | Model]",
    on: Place | None = None,
    *,
    split: str | None = None,
    particles: int | None = None,
    device: Device | None = None,
) -> pd.DataFrame:
    """The report's measures of `models` on the corpus `on`, each with its difference to the first.

    `models` lists model folders, or maps names to folders or loaded models. Without `on`, the
    project's corpus is scored as in its report. docs/reproducing.md describes the rows.
    """
    from pipeline.scoring.comparison import compare_models, shared_rules
    from pipeline.scoring.held_out import held_out

    if not models or isinstance(models, str | PathLike):
        raise UserError("Give a list of model folders, or a dict of named models.")
    if on is None and not layout.PARAMS.exists():
        raise UserError("This folder is no project, so name a corpus with --on.")
    if on is None:
        params = load_params(layout.PARAMS)
        on, split = params.corpus.source, split or params.evaluate.split
    else:
        params = defaults.apart_from_the_corpus(params_anywhere())
    entry = defaults.with_arguments(SourcePart(source=str(Path(on))), split=split)
    if not isinstance(models, Mapping):
        if not all(isinstance(each, str | PathLike) for each in models):
            raise UserError("Loaded models need names: give them as a dict.")
        models = {str(each): each for each in models}
    named = {
        name: load_model(each, device) if isinstance(each, str | PathLike) else loaded(each)
        for name, each in models.items()
    }
    params = params.model_copy(update={"mentions": shared_rules(named, params.mentions)})
    texts = read_entry(entry, next(iter(named.values())).vocabulary, params)
    if split != "train":
        texts = held_out(texts, [model.learned for model in named.values()])
    seeds = {
        name: [replace(model, params=params.evaluate).with_filter(particles)]
        for name, model in named.items()
    }
    table, (first, *others) = compare_models(seeds, texts, params.report)[0], named.values()
    options = {"on": on, "split": split, "particles": particles}
    return stamped(table, first, others=[each.about for each in others], **options)
