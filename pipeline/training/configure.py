"""The configure stage: what is in force for each run, in a file that only its training reads."""

import ast
from pathlib import Path
from typing import Any

from pydantic import create_model

from pipeline.config import (
    ModelParams,
    ModelSettings,
    Params,
    RunSettings,
    TrainSettings,
    validate,
)
from pipeline.corpus.vectors import load_vectors
from pipeline.errors import UserError, quoted
from pipeline.files import atomic_folder, file_digest, read_json, tree_digest, write_json
from pipeline.models.core.kinds import MODELS_FOLDER, model_class
from pipeline.training.runtime import choose_device

_NO_NETWORK = {"hidden": 1, "epochs": 1, "word_vectors": "unused", "processes": 1}


def configure_runs(params: Params, vectors: Path, out: Path) -> list[RunSettings]:
    runs = [resolve_run(params, name) for name in params.runs]
    if params.vectors.source:
        runs = [_with_vectors(run, params, vectors) for run in runs]
    choose_device(params.evaluate.device, "evaluate.device")
    for run in runs:
        choose_device(run.train.device, "train.device")
    with atomic_folder(out) as draft:
        for run in runs:
            write_json(draft / f"{run.name}.json", run.model_dump())
    return runs


def _with_vectors(run: RunSettings, params: Params, vectors: Path) -> RunSettings:
    if run.train.word_vectors == "unused":
        return run
    size = load_vectors(vectors)[1].shape[1]
    if size != run.model.hidden:
        raise UserError(
            f"{params.vectors.file} has vectors of dimension {size}, but {run.name} has hidden "
            f"size {run.model.hidden}. Set model.hidden to {size}, or "
            f"runs.{run.name}.word_vectors to unused."
        )
    return run.model_copy(update={"vectors_digest": file_digest(vectors)})


def load_run(path: Path) -> RunSettings:
    return validate(RunSettings, read_json(path), str(path))


def resolve_run(params: Params, name: str) -> RunSettings:
    """Apply the order of precedence that params.yaml states at its top."""
    if name not in params.runs:
        raise UserError(f"{quoted(name)} is not a run. Valid: {', '.join(params.runs)}.")
    entry = params.runs[name]
    try:
        kind = model_class(entry.get("kind"))
    except UserError as error:
        raise UserError(f"params.yaml: runs.{name}.kind: {error}") from None
    shared = params.model.model_dump() | params.train.model_dump()
    overrides = {key: shared.pop(key) for key in ("hidden", "epochs")}
    values = shared | entry | {key: value for key, value in overrides.items() if value is not None}
    if kind.is_counted:
        values |= _NO_NETWORK
    schema = create_model(
        "Run",
        __base__=(TrainSettings, ModelParams, kind.Options),
        kind=(str, ...),
        hidden=(int, ModelSettings.model_fields["hidden"]),
    )
    values = validate(schema, values, "params.yaml", f"runs.{name}.").model_dump()

    # A setting that cannot affect a run must not retrain it.
    if not kind.has_entities:
        values |= {"mention_weight": 0.0, "yes_weight": 1.0, "choice_weight": 0.0}
        values |= {"missed_weight": None, "distance_buckets": None}
    if not (kind.has_entities or kind.is_entity_twin):
        values |= {"warm_start_epochs": 0}
    if not params.vectors.source:
        values |= {"word_vectors": "unused"}
    if not kind.has_lengths:
        values |= {"length_weight": 0.0}

    def part(section: Any) -> dict[str, Any]:
        return {key: values[key] for key in section.model_fields}

    model = ModelSettings(
        **part(ModelParams),
        kind=values["kind"],
        options=part(kind.Options),
        max_mention_length=params.mentions.max_length,
    )
    digest = tree_digest(MODELS_FOLDER, _model_sources(model.kind))
    return RunSettings(
        name=name,
        model=model,
        train=TrainSettings(**part(TrainSettings)),
        mentions=params.mentions,
        code_digest=digest,
        vectors_digest=None,
    )


def _model_sources(kind: str) -> set[Path]:
    """The model's file, and the files beside it that it builds on."""
    found, waiting = set(), [kind]
    while waiting:
        path = MODELS_FOLDER / f"{waiting.pop()}.py"
        if path in found or not path.is_file():
            continue
        found.add(path)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
                waiting += [name.removeprefix("pipeline.models.") for name in names]
    return found


def describe_run(run: RunSettings, params: Params) -> str:
    """One line. `-S` stays in params.yaml, so overrides that are in force are pointed out."""
    model, train = run.model, run.train
    if model_class(model.kind).is_counted:
        options = (f"{key} {value}" for key, value in model.options.items())
        return f"{run.name}: {', '.join([model.kind, *options])}"
    hidden = f"{model.hidden}{' (from model.hidden)' if params.model.hidden else ''}"
    epochs = f"{train.epochs}{' (from train.epochs)' if params.train.epochs else ''}"
    return (
        f"{run.name}: {model.kind}, hidden {hidden}, epochs {epochs}, dropout {model.dropout:g}, "
        f"learning rate {train.learning_rate:g}, batch {train.batch_size} x {train.window}"
    )
