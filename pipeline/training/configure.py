"""The configure stage: what is in force for each run, in a file that only its training reads."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import create_model

from pipeline.backbones.core.base import backbone_class
from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.base.files import (
    atomic_folder,
    file_digest,
    read_json,
    require,
    tree_digest,
    write_text,
)
from pipeline.base.validation import validate
from pipeline.config import (
    CorpusInUse,
    MentionParams,
    ModelParams,
    ModelSettings,
    Params,
    PretrainedSource,
    RunSettings,
    Section,
    TrainSettings,
    check_limits,
)
from pipeline.corpus.overlap import StoredSplit, refuse_shared_passage
from pipeline.inference.runtime import check_processes, choose_device, own_models_device
from pipeline.models.core.kinds import model_class
from pipeline.project.code_digest import code_digest, training_files
from pipeline.tokens.loading import VOCABULARY_FILE
from pipeline.tokens.vectors import load_vectors

_INPUTS = layout.WORDS_DIGEST, layout.MENTIONS_DIGEST, layout.VOCABULARY
# What stands in a run's file for a setting that cannot affect the run, and so must not retrain it.
_UNUSED: dict[str, Any] = {
    **dict.fromkeys(("hidden", "layers", "epochs", "patience", "batch_size", "window"), 1),
    **dict.fromkeys(("dropout", "input_dropout", "weight_decay"), 0.0),
    **dict.fromkeys(("embedding_range", "learning_rate", "clip_norm", "yes_weight"), 1.0),
    **dict.fromkeys(("mention_weight", "choice_weight", "length_weight"), 0.0),
    **dict.fromkeys(("word_classes", "distance_buckets", "average_updates", "missed_weight")),
    **{"tie_embeddings": False, "warm_start_epochs": 0, "word_vectors": "unused", "processes": 1},
    "softmax_precision": "float32",
}
_UNUSED_MENTIONS = MentionParams(
    drop_singletons=True,
    drop_cross_sentence=True,
    overlap="outermost",
    max_length=25,
    one_word=False,
)


def configure_runs(params: Params, vectors: Path, out: Path) -> list[RunSettings]:
    """Write a file for each run to the folder `out`, and return the runs."""
    runs = planned_runs(params, vectors)
    with atomic_folder(out) as draft:
        for run in runs:
            write_text(draft / f"{run.name}.json", run_text(run))
    return runs


def planned_runs(params: Params, vectors: Path) -> list[RunSettings]:
    """Return each run's checked settings, with the digests of its code and data."""
    for name, options in params.backbones.items():
        with _about("backbones"):
            schema = backbone_class(name).Options
        validate(schema, options, "params.yaml", f"backbones.{name}.")
    runs = [with_source(resolve_run(params, name), layout.STATES) for name in params.runs]
    if params.vectors.source:
        runs = [_with_vectors(run, params, vectors) for run in runs]
    choose_device(params.evaluate.device, "evaluate.device")
    for run in runs:
        check_processes(run.train.processes, own_models_device(run.train.device, "train.device"))
    # MD5 as in dvc.lock, from which a clone without data can then rebuild each run's file.
    digests = {path: file_digest(require(path), "md5") for path in _INPUTS}
    runs = [_with_corpora(with_inputs(run, digests), layout.CORPORA) for run in runs]
    runs = with_twins_marked(runs, params)
    for held_out in params.corpora_for("dev"):
        dev = StoredSplit(layout.CORPORA / held_out, "dev", f"corpora.{held_out}")
        for name in params.corpora_for("pretrain", "train"):
            refuse_shared_passage(
                StoredSplit(layout.CORPORA / name, "train", f"corpora.{name}"), dev
            )
    return runs


def with_twins_marked(runs: list[RunSettings], params: Params) -> list[RunSettings]:
    """Runs with the same settings are one model, which the first of them trains.

    A run's epochs go with its own size. So runs that `model.hidden` has brought to one size are
    the same model whatever their epochs, and get the most of them.
    """

    def are_alike(one: RunSettings, other: RunSettings) -> bool:
        sizes = {params.runs[run.name].get("hidden") for run in (one, other)}
        apart: Any = {"name": True, "train": {"epochs"} if len(sizes) > 1 else set()}
        return one.model_dump(exclude=apart) == other.model_dump(exclude=apart)

    marked = []
    for run in runs:
        twins = [other for other in runs if are_alike(run, other)]
        longest = max(twins, key=lambda twin: twin.train.epochs)
        same_as = None if twins[0] is run else twins[0].name
        marked.append(run.model_copy(update={"train": longest.train, "same_as": same_as}))
    return marked


def with_inputs(run: RunSettings, digests: Mapping[Path, str]) -> RunSettings:
    """A run depends on the mention table and on the word vocabulary only if it uses them."""
    is_open = run.model.pieces or run.model.source
    used = {
        "words_digest": digests[layout.WORDS_DIGEST],
        "mentions_digest": digests[layout.MENTIONS_DIGEST]
        if model_class(run.model.kind).uses_mentions()
        else None,
        "vocabulary_digest": None if is_open else digests[layout.VOCABULARY],
    }
    return run.model_copy(update=used)


def _with_corpora(run: RunSettings, corpora: Path) -> RunSettings:
    names = [VOCABULARY_FILE, layout.WORDS_DIGEST.name]
    names += [layout.MENTIONS_DIGEST.name] * model_class(run.model.kind).uses_mentions()

    def digest(folder: Path) -> str:
        return tree_digest(folder, (f for f in require(folder).iterdir() if f.name in names))

    found = [e.model_copy(update={"digest": digest(corpora / e.name)}) for e in run.corpora]
    return run.model_copy(update={"corpora": found})


def network_of(run: RunSettings) -> str | None:
    """The entry of `pretrained` that the run is on."""
    return run.model.backbone_options["network"] if run.model.backbone == "pretrained" else None


def with_source(run: RunSettings, states: Path) -> RunSettings:
    """Only the states stage can say at which revision it found a pretrained network."""
    if not (network := network_of(run)):
        return run
    path = states / network / "about.json"
    source = validate(PretrainedSource, read_json(path)["source"], str(path))
    return run.model_copy(update={"model": run.model.model_copy(update={"source": source})})


def run_text(run: RunSettings) -> str:
    """Optional settings are left out while they are unset, so that a new one retrains nothing."""
    return json.dumps(run.model_dump(exclude_defaults=True), indent=2) + "\n"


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


@contextmanager
def _about(key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"params.yaml: {key}: {error}") from None


def resolve_run(params: Params, name: str) -> RunSettings:
    """Apply the order of precedence that params.yaml states at its top."""
    if name not in params.runs:
        raise UserError(f"{quoted(name)} is not a run. Valid: {', '.join(params.runs)}.")
    entry = params.runs[name]
    with _about(f"runs.{name}.kind"):
        kind = model_class(entry.get("kind"))
    backbone_name = "lstm" if kind.is_counted else entry.get("backbone", params.model.backbone)
    with _about(f"runs.{name}.backbone" if "backbone" in entry else "model.backbone"):
        backbone = backbone_class(backbone_name)
    shared = params.model.model_dump() | params.train.model_dump()
    shared |= params.backbones.get(backbone_name, {}) | {"backbone": backbone_name}
    overrides = {key: shared.pop(key) for key in ("hidden", "epochs")}
    values = shared | entry | {key: value for key, value in overrides.items() if value is not None}
    if kind.is_counted:  # it need not give a size or epochs
        values |= {key: _UNUSED[key] for key in overrides} | {"backbone": backbone_name}
    own = (each for each in (kind.Options, backbone.Options) if each is not Section)
    bases: Any = (TrainSettings, ModelParams, *own)
    schema = create_model(
        "Run",
        __base__=bases,
        kind=(str, ...),
        hidden=(int, ModelSettings.model_fields["hidden"]),
    )
    values = validate(schema, values, "params.yaml", f"runs.{name}.").model_dump()
    check_limits(values, f"runs.{name}.")
    has_vectors = params.vectors.source and not values["pieces"]
    unused = kind.unused_settings(values) | (set() if has_vectors else {"word_vectors"})
    values |= {key: _UNUSED[key] for key in (_UNUSED if kind.is_counted else unused)}
    mentions = params.mentions if kind.uses_mentions() else _UNUSED_MENTIONS
    values |= {"max_mention_length": mentions.max_length} | backbone.fixed_settings

    def part(section: Any) -> dict[str, Any]:
        return {key: values[key] for key in section.model_fields}

    model = ModelSettings(
        **part(ModelParams),
        kind=values["kind"],
        options=part(kind.Options),
        backbone_options=part(backbone.Options),
        max_mention_length=values["max_mention_length"],
    )
    with _about(f"runs.{name}"):
        backbone.check(model)
    train = TrainSettings(**part(TrainSettings))
    run = RunSettings(
        name=name,
        model=model,
        train=train,
        mentions=mentions,
        code_digest="",
        vectors_digest=None,
        corpora=_corpora_read(params, model),
    )
    if (network := network_of(run)) and network not in params.pretrained:
        known = f" Valid: {', '.join(params.pretrained)}." if params.pretrained else ""
        raise UserError(
            f"params.yaml: runs.{name}.network is {network}, which has no entry under "
            f"`pretrained`.{known} `entitylm add gpt2` writes one."
        )
    return run.model_copy(update={"code_digest": code_digest(training_files(run))})


def _corpora_read(params: Params, model: ModelSettings) -> list[CorpusInUse]:
    found = [
        CorpusInUse(name=name, digest="", **entry.model_dump(include={"role", "share", "epochs"}))
        for name, entry in params.corpora_for("pretrain", "train", "dev").items()
    ]
    if model.pieces and (name := params.vocab.corpus):  # whole words come from the vocab stage
        found.append(CorpusInUse(name=name, role="vocabulary", share=1, epochs=1, digest=""))
    return found


def describe_run(run: RunSettings, params: Params) -> str:
    """One line. `-S` stays in params.yaml, so overrides that are in force are pointed out."""
    if run.same_as:
        return f"{run.name}: the same model as {run.same_as}, so it is trained and shown once"
    model, train = run.model, run.train
    kind = model.kind + (
        "" if model.backbone == "lstm" else f" on {network_of(run) or model.backbone}"
    )
    kind += f", {model.pieces:,} pieces" if model.pieces else ""
    kind += f", share {train.corpus_share:g} of the corpus" if train.corpus_share < 1 else ""
    if model_class(model.kind).is_counted:
        options = (f"{key} {value}" for key, value in model.options.items())
        return f"{run.name}: {', '.join([kind, *options])}"
    hidden = f"{model.hidden}{' (from model.hidden)' if params.model.hidden else ''}"
    epochs = f"{train.epochs}{' (from train.epochs)' if params.train.epochs else ''}"
    return (
        f"{run.name}: {kind}, hidden {hidden}, epochs {epochs}, dropout {model.dropout:g}, "
        f"learning rate {train.learning_rate:g}, batch {train.batch_size} x {train.window}"
    )
