"""Evaluating models on a corpus or a task, and fitting their referent weights to a corpus."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Literal

import pandas as pd
from pydantic import Field, PositiveInt

from pipeline.api.arguments import NameOrFolder, as_path, as_path_or_none, exported
from pipeline.api.models import load_model
from pipeline.base import layout
from pipeline.base.errors import UserError, option
from pipeline.base.files import write_json
from pipeline.base.validation import validate
from pipeline.config import Device, Section, SourcePart, load_params
from pipeline.inputs.entries import read_entry
from pipeline.project import defaults
from pipeline.project.template import params_anywhere
from pipeline.scoring.provenance import PROVENANCE_KEY, with_provenance

if TYPE_CHECKING:
    from pipeline.scoring.model import Model

SplitName = Literal["train", "dev", "test", "all"]


@exported
def compare(
    models: "Sequence[NameOrFolder] | Mapping[str, NameOrFolder | Model]",
    on: NameOrFolder | None = None,
    *,
    split: str | None = None,
    particles: int | None = None,
    device: Device | None = None,
) -> pd.DataFrame:
    """Return the report's measures, such as perplexity, for trained models on any corpus.

    Args:
        models: A list of model folders, or a dict from names to folders or loaded models.
        on: A corpus or plain text. Without it, the project's corpus is scored as in its report.
        split: "train", "dev", "test" or "all". The default is the test split if the corpus names
            one, and otherwise all of it. Except with "train", documents that share a passage with
            a model's training text are left out.
        particles: How many guesses at a text's mentions an entity model follows side by side.
            Default: 64, or the project's.
        device: Where the folders are loaded, as for `load_model`.

    Returns:
        A row per `genre`, `model` and `measure`, where an empty genre stands for all documents.
        `value` is the estimate, and `low` and `high` bound its bootstrap interval. `difference`,
        `difference_low` and `difference_high` are the same for the paired difference from the
        first model that can be compared with this one.

    Example:
        >>> pipeline.compare(["data/models/rnn_small-1", "data/models/setlm-1"], "news.conllu")
    """
    from pipeline.scoring.comparison import compare_models, shared_rules
    from pipeline.scoring.held_out import held_out
    from pipeline.scoring.model import trained_model_of

    if not isinstance(models, Collection) or isinstance(models, str) or not len(models):
        raise UserError("Give a list of model folders, or a dict of named models.")
    if on is not None:
        params = defaults.with_default_scoring(params_anywhere())
    elif layout.PARAMS.exists():
        params = load_params(layout.PARAMS)
        on, split = params.corpus.source, split or params.evaluate.split
    else:
        raise UserError(f"This folder is no project, so name a corpus with {option('on')}.")
    entry = defaults.with_arguments(SourcePart(source=str(as_path(on, "on"))), split=split)

    loaded = _loaded_by_name(models, device)
    trained = {name: trained_model_of(model) for name, model in loaded.items()}
    params = params.model_copy(update={"mentions": shared_rules(trained, params.mentions)})
    first, *others = loaded.values()
    texts = read_entry(entry, first.vocabulary, params)
    if split != "train":
        texts = held_out(texts, [model.learned for model in trained.values()])

    one_seed_each = {name: [model] for name, model in trained.items()}
    evaluate_params = defaults.with_arguments(params.evaluate, particles=particles)
    table, _ = compare_models(one_seed_each, texts, evaluate_params, params.report)
    options = {"on": on, "split": split, "particles": particles}
    return with_provenance(table, first, others=[model.about for model in others], **options)


def _loaded_by_name(
    models: "Sequence[NameOrFolder] | Mapping[str, NameOrFolder | Model]", device: Device | None
) -> "dict[str, Model]":
    """Return a map from each model's name to the model, loading those that are given as folders.

    A dict's keys are the names. In a list, each folder's path is its name.
    """
    if not isinstance(models, Mapping):
        if not all(isinstance(model, str | PathLike) for model in models):
            raise UserError("Loaded models need names: give them as a dict.")
        models = {str(folder): folder for folder in models}
    return {
        name: load_model(model, device) if isinstance(model, str | PathLike) else model
        for name, model in models.items()
    }


class _TaskArguments(Section):
    """The values that these arguments of `task` may take."""

    name: str
    limit: PositiveInt | None
    split: SplitName | None


@exported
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
    item_column: str | None = None,
    zone_column: str | None = None,
    word_column: str | None = None,
    time_column: str | None = None,
    frequency_column: str | None = None,
) -> pd.DataFrame:
    """Return a model's figures on a task, each beside a baseline that needs no model.

    Args:
        name: "referents", "inscript", "mention-generation", "sentence-selection", "lambada",
            "implicit-causality", "reading-times", or a task of your own in pipeline/tasks.
        model: A loaded model, or a name that `load_model` takes.
        limit: Use only this many evenly spaced items, for a quick look.
        on: For the tasks on a corpus: which one. Default: the project's.
        split: Of that corpus: "train", "dev", "test" or "all".
        times: For "reading-times": your own table, with a row per word. Default: Natural Stories.
        resolver: For "reading-times": "builtin", "builtin-gum" or a resolver's folder. It finds
            the mentions, so that the surprisal of their referents is tested too.
        device: As for `load_model`, if `model` is a name.
        referent_weights: As for `load_model`, if `model` is a name.
        item_column: The column of `times` that names each word's text. Default: "item".
        zone_column: The one that numbers the words of a text. Default: "zone".
        word_column: The one with the words. Default: "word".
        time_column: The one with the times, in milliseconds. Default: "RT".
        frequency_column: The one with each word's frequency or its log. Default: "frequency".

    Returns:
        A row per `measure`. `value` is the model's figure, and `low` and `high` bound its
        bootstrap interval. `baseline` names the baseline, and `baseline_value` is its figure.

    Example:
        >>> pipeline.task("lambada", "hf:openai-community/gpt2", limit=100)
    """
    from pipeline.scoring.model import predictor_of
    from pipeline.tasks._running import as_table, figures_of, find_task
    from pipeline.tasks._task import Options

    validate(_TaskArguments, {"name": name, "limit": limit, "split": split}, "Wrong argument")
    on, times = as_path_or_none(on, "on"), as_path_or_none(times, "times")
    resolver = as_path_or_none(resolver, "resolver")
    column_arguments = {
        "item_column": item_column,
        "zone_column": zone_column,
        "word_column": word_column,
        "time_column": time_column,
        "frequency_column": frequency_column,
    }
    columns = {key: column for key, column in column_arguments.items() if column is not None}
    params = defaults.with_default_scoring(params_anywhere())
    options = Options(params, limit, on, split, times, resolver, columns)
    find_task(name, options)  # A wrong name or option is refused before a model is downloaded.
    if isinstance(model, str | PathLike):
        model = load_model(model, device, referent_weights=referent_weights)
    elif referent_weights:
        raise UserError("Give referent_weights to `load_model`, since this model is loaded.")
    table = as_table(figures_of(name, predictor_of(model), options))
    recorded = {"limit": limit, "on": on, "split": split, "times": times, "resolver": resolver}
    return with_provenance(table, model, task=name, **recorded, **columns)


class _FitArguments(Section):
    """The values that these arguments of `fit_referents` may take."""

    limit: PositiveInt | None
    split: SplitName | None
    widen_heads: bool
    new_bias: Annotated[float, Field(ge=-10, le=10)]


@exported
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
    """Fit the weights by which a pretrained model predicts referents, and return them.

    Use it for a corpus that is annotated in another way than GUM, to which the shipped weights
    were fitted. The new weights serve any pretrained model.

    Args:
        model: A Hugging Face model from `load_model`.
        on: An annotated English corpus.
        out: The .json file to write. `load_model` takes it as `referent_weights`.
        split: "train", "dev", "test" or "all". The default is the training split if the corpus
            names one, and otherwise all of it.
        limit: Fit on only this many evenly spaced documents.
        widen_heads: The corpus marks only each phrase's head, so widen those to whole phrases.
        new_bias: This is added to the fitted log odds of a new entity. Make it negative for use
            on texts in which new entities are rarer than in the corpus.

    Returns:
        A row per `weight`, with its `name` and the `group` of weights that it belongs to.

    Example:
        >>> pipeline.fit_referents(model, "stories.conllu", "weights.json", limit=20)
    """
    from pipeline.corpus.parse import read_part
    from pipeline.scoring.model import predictor_of
    from pipeline.scoring.wordings import fitted_weights
    from pipeline.tasks._task import Options

    arguments = {"split": split, "limit": limit, "widen_heads": widen_heads, "new_bias": new_bias}
    validate(_FitArguments, arguments, "Wrong argument")
    predictor, corpus, target = predictor_of(model), as_path(on, "on"), as_path(out, "out")
    if predictor.scorer.untouched_network is None:
        raise UserError(
            f"The weights are for a pretrained model as it is, and {model.name} is none."
        )
    predictor.require_referents()
    params = params_anywhere()
    rules = defaults.with_arguments(defaults.MENTIONS, widen_heads=widen_heads)
    all_texts = read_part(corpus, split, params.corpus, rules, "train")
    texts = Options(params, limit).some(list(all_texts.values()))

    fitted = fitted_weights(predictor, texts, rules)
    combiner = fitted.weights["combiner"]
    combiner["new"] = round(combiner["new"] + new_bias, 3)
    rows = [
        (group, name, weight)
        for group, weights in fitted.weights.items()
        for name, weight in weights.items()
    ]
    table = pd.DataFrame(rows, columns=["group", "name", "weight"])
    with_provenance(table, model, on=on, documents=len(texts), referent_weights=None, **arguments)
    write_json(target, fitted.model_dump() | {"fitted": table.attrs[PROVENANCE_KEY]})
    return table
