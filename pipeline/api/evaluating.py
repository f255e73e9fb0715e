"""Fitting the weights by which a pretrained model predicts referents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import pandas as pd
from pydantic import Field, PositiveInt

from pipeline.api.models import NameOrFolder, load_model, loaded
from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import write_json
from pipeline.base.validation import validate
from pipeline.config import Device, Section, SourcePart, load_params
from pipeline.inputs.entries import read_entry
from pipeline.project import defaults
from pipeline.project.template import params_anywhere
from pipeline.scoring.provenance import KEY, stamped

if TYPE_CHECKING:
    from pipeline.scoring.model import Model


# MERGED: Comparing trained models on any corpus.
def compare(
    models: "Sequence[NameOrFolder] | Mapping[str, NameOrFolder | Model]",
    on: NameOrFolder | None = None,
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


# MERGED: Setting a model a task.
SplitName = Literal["train", "dev", "test", "all"]


class _TaskArguments(Section):
    name: str
    limit: PositiveInt | None
    split: SplitName | None


def task(
    name: str,
    model: "NameOrFolder | Model",
    *,
    limit: int | None = None,
    on: NameOrFolder | None = None,
    split: SplitName | None = None,
    times: NameOrFolder | None = None,
    resolver: NameOrFolder | None = None,
    device: Device | None = None,
    referent_weights: NameOrFolder | None = None,
    **columns: str | None,
) -> pd.DataFrame:
    """A row per figure of the task, with its interval and a trivial baseline.

    `model` is loaded, or is what `load_model` takes. `columns`, such as `time_column`, name those
    of `times`. docs/tasks.md describes the options.
    """
    from pipeline.tasks._running import as_table, figures_of, find_task
    from pipeline.tasks._task import Options

    validate(_TaskArguments, {"name": name, "limit": limit, "split": split}, "Wrong argument")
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


class _FitArguments(Section):
    limit: PositiveInt | None
    split: SplitName | None
    widen_heads: bool
    new_bias: Annotated[float, Field(ge=-10, le=10)]


def fit_referents(
    model: "Model",
    on: NameOrFolder,
    out: NameOrFolder,
    *,
    split: SplitName | None = None,
    limit: int | None = None,
    widen_heads: bool = False,
    new_bias: float = 0.0,
) -> pd.DataFrame:
    """Return a row per weight, fitted to the corpus `on`, and write the weights to `out`.

    That file serves as `referent_weights`. `new_bias` is added to the fitted log odds of a new
    entity, for use on texts in which new entities are rarer or commoner than in the corpus.
    """
    from pipeline.corpus.parse import read_part
    from pipeline.scoring.wordings import fitted_weights
    from pipeline.tasks._task import Options

    given = {"split": split, "limit": limit, "widen_heads": widen_heads, "new_bias": new_bias}
    validate(_FitArguments, given, "Wrong argument")
    if loaded(model).scorer.untouched_network is None:
        raise UserError(
            f"The weights are for a pretrained model as it is, and {model.name} is none."
        )
    model.require_referents()
    params = params_anywhere()
    rules = defaults.with_arguments(defaults.MENTIONS, widen_heads=widen_heads)
    read = read_part(Path(on), split, params.corpus, rules, "train")
    texts = Options(params, limit).some(list(read.values()))
    found = fitted_weights(model, texts, rules)
    combiner = found.weights["combiner"]
    combiner["new"] = round(combiner["new"] + new_bias, 3)
    rows = [(group, *each) for group, own in found.weights.items() for each in own.items()]
    table = pd.DataFrame(rows, columns=["group", "name", "weight"])
    stamped(table, model, on=on, documents=len(texts), referent_weights=None, **given)
    write_json(Path(out), found.model_dump() | {"fitted": table.attrs[KEY]})
    return table
