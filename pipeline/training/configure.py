"""Working out what is in force for each run, for the stage `configure`.

Each run gets a file in data/runs, which is the only dependency of its training. So the file must
change whenever the trained model could, and should not change otherwise. It holds the settings
that can affect the run, and digests of the code and the data that the run uses.

Runs that come to the same settings are called identical. The first is trained, and the others copy
its model.
"""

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

# These files stand for the main corpus's data in a run's digests.
_DATA_FILES = layout.WORDS_DIGEST, layout.MENTIONS_DIGEST, layout.VOCABULARY

# A setting that cannot affect a run must not retrain it. So the run's file holds the fixed value
# below in its place. A counted model, such as the n-gram, uses none of these settings.
_PLACEHOLDERS: dict[str, Any] = {
    "hidden": 1,
    "layers": 1,
    "dropout": 0.0,
    "input_dropout": 0.0,
    "embedding_range": 1.0,
    "tie_embeddings": False,
    "word_classes": None,
    "distance_buckets": None,
    "epochs": 1,
    "patience": 1,
    "learning_rate": 1.0,
    "weight_decay": 0.0,
    "average_updates": None,
    "clip_norm": 1.0,
    "batch_size": 1,
    "window": 1,
    "mention_weight": 0.0,
    "yes_weight": 1.0,
    "missed_weight": None,
    "choice_weight": 0.0,
    "length_weight": 0.0,
    "warm_start_epochs": 0,
    "word_vectors": "unused",
    "softmax_precision": "float32",
    "processes": 1,
}
# These rules stand in the file of a run that does not learn from mentions.
_PLACEHOLDER_MENTIONS = MentionParams(
    drop_singletons=True,
    drop_cross_sentence=True,
    overlap="outermost",
    max_length=25,
    one_word=False,
)


# All runs together


def configure_runs(params: Params, vectors: Path, out: Path) -> list[RunSettings]:
    """Write each training run's settings to NAME.json in the folder `out`, and return them."""
    runs = planned_runs(params, vectors)
    with atomic_folder(out) as draft:
        for run in runs:
            write_text(draft / f"{run.name}.json", run_text(run))
    return runs


def planned_runs(params: Params, vectors: Path) -> list[RunSettings]:
    """Return each run's checked settings, with the digests of its code and data.

    `vectors` is the table of word vectors that the stage `vocab` wrote. Whatever is wrong raises
    UserError here, before any training has started.
    """
    for name, options in params.backbones.items():
        with _errors_about("backbones"):
            schema = backbone_class(name).Options
        validate(schema, options, "params.yaml", f"backbones.{name}.")
    runs = [_with_network(resolve_run(params, name), layout.STATES) for name in params.runs]
    if params.vectors.source:
        runs = [_with_vectors(run, params, vectors) for run in runs]

    # These calls are made only for the errors that they raise if a device is missing.
    choose_device(params.evaluate.device, "evaluate.device")
    for run in runs:
        check_processes(run.train.processes, own_models_device(run.train.device, "train.device"))

    # dvc.lock holds the same MD5 sums, so a clone without data can rebuild each run's file.
    digests = {path: file_digest(require(path), "md5") for path in _DATA_FILES}
    runs = [_with_corpus_digests(with_data_digests(run, digests), layout.CORPORA) for run in runs]
    runs = with_identical_runs_marked(runs, params)
    _refuse_training_on_dev_text(params)
    return runs


def run_text(run: RunSettings) -> str:
    """Return a run's settings as the JSON text of its file in data/runs.

    Optional settings are left out while they are unset, so that adding one retrains nothing.
    """
    return json.dumps(run.model_dump(exclude_defaults=True), indent=2) + "\n"


def with_identical_runs_marked(runs: list[RunSettings], params: Params) -> list[RunSettings]:
    """Return `runs`, with each duplicate's `same_as` set to the name of the first run like it.

    A duplicate has the same settings apart from its name. Runs whose entries in params.yaml differ
    in hidden size, but which `model.hidden` overrides to one size, are duplicates even if their
    epochs differ. They all get the largest number of epochs.
    """

    def are_identical(one: RunSettings, other: RunSettings) -> bool:
        ignored: Any = {"name": True}
        if params.runs[one.name].get("hidden") != params.runs[other.name].get("hidden"):
            ignored["train"] = {"epochs"}
        return one.model_dump(exclude=ignored) == other.model_dump(exclude=ignored)

    marked = []
    for run in runs:
        identical = [other for other in runs if are_identical(run, other)]  # It includes `run`.
        longest = max(identical, key=lambda other: other.train.epochs)
        same_as = None if identical[0] is run else identical[0].name
        marked.append(run.model_copy(update={"train": longest.train, "same_as": same_as}))
    return marked


def _refuse_training_on_dev_text(params: Params) -> None:
    """Raise UserError if an entry of `corpora` to train on shares a passage with a dev entry."""
    for dev_name in params.corpora_for("dev"):
        dev = StoredSplit(layout.CORPORA / dev_name, "dev", f"corpora.{dev_name}")
        for name in params.corpora_for("pretrain", "train"):
            train = StoredSplit(layout.CORPORA / name, "train", f"corpora.{name}")
            refuse_shared_passage(train, dev)


# One run's settings


def resolve_run(params: Params, name: str) -> RunSettings:
    """Return the checked settings of the run `name`, with the digest of its code.

    No data is read, so the digests of data are left empty. `planned_runs` fills them in.
    """
    run = settings_in_force(params, name)
    return run.model_copy(update={"code_digest": code_digest(training_files(run))})


def settings_in_force(params: Params, name: str) -> RunSettings:
    """Return the checked settings of the run `name`, with all its digests left empty.

    Each setting follows the order of precedence that params.yaml states at its top. This reads no
    source files, and so is quick enough to check a grid of hundreds of runs.
    """
    if name not in params.runs:
        raise UserError(f"{quoted(name)} is not a run. Valid: {', '.join(params.runs)}.")
    entry = params.runs[name]
    with _errors_about(f"runs.{name}.kind"):
        kind = model_class(entry.get("kind"))
    # A counted model has no use for a backbone, so the choice of one must not retrain it.
    backbone_name = "lstm" if kind.is_counted else entry.get("backbone", params.model.backbone)
    with _errors_about(f"runs.{name}.backbone" if "backbone" in entry else "model.backbone"):
        backbone = backbone_class(backbone_name)

    values = _values_by_precedence(params, entry, backbone_name)
    if kind.is_counted:  # Its entry need not give a size or epochs.
        values |= {key: _PLACEHOLDERS[key] for key in ("hidden", "epochs")}
        values["backbone"] = backbone_name
    schema = _entry_schema(kind.Options, backbone.Options)
    values = validate(schema, values, "params.yaml", f"runs.{name}.").model_dump()
    check_limits(values, f"runs.{name}.")

    unused = kind.unused_settings(values)
    if not params.vectors.source or values["pieces"]:
        unused = unused | {"word_vectors"}
    if kind.is_counted:
        unused = set(_PLACEHOLDERS)
    values |= {key: _PLACEHOLDERS[key] for key in unused}
    mentions = params.mentions if kind.uses_mentions() else _PLACEHOLDER_MENTIONS
    values |= {"max_mention_length": mentions.max_length} | backbone.fixed_settings

    def values_for(section: type[Section]) -> dict[str, Any]:
        return {key: values[key] for key in section.model_fields}

    model = ModelSettings(
        **values_for(ModelParams),
        kind=values["kind"],
        options=values_for(kind.Options),
        backbone_options=values_for(backbone.Options),
        max_mention_length=values["max_mention_length"],
    )
    with _errors_about(f"runs.{name}"):
        backbone.check(model)
    run = RunSettings(
        name=name,
        model=model,
        train=TrainSettings(**values_for(TrainSettings)),
        mentions=mentions,
        code_digest="",
        vectors_digest=None,
        corpora=_corpora_read(params, model),
    )
    network = network_of(run)
    if network and network not in params.pretrained:
        known = f" Valid: {', '.join(params.pretrained)}." if params.pretrained else ""
        raise UserError(
            f"params.yaml: runs.{name}.network is {network}, which has no entry under "
            f"`pretrained`.{known} `entitylm add gpt2` writes one."
        )
    return run


def _values_by_precedence(
    params: Params, entry: dict[str, Any], backbone_name: str
) -> dict[str, Any]:
    """Return all settings of one training run as a flat dict, such as {"epochs": 10, ...}.

    `entry` is the run's own part of params.yaml, and overrides the shared sections `model`, `train`
    and `backbones`. But `model.hidden` and `train.epochs` override it, unless they are null. The
    values are not validated.
    """
    shared = params.model.model_dump() | params.train.model_dump()
    shared |= params.backbones.get(backbone_name, {}) | {"backbone": backbone_name}
    overrides = {key: shared.pop(key) for key in ("hidden", "epochs")}
    return shared | entry | {key: value for key, value in overrides.items() if value is not None}


def _entry_schema(kind_options: type[Section], backbone_options: type[Section]) -> type[Section]:
    """Return the schema of a run's entry in params.yaml.

    It has the settings that all runs share, and the options of its kind of model and its backbone.
    """
    # A kind or a backbone without settings of its own has the bare Section as its `Options`.
    options = [schema for schema in (kind_options, backbone_options) if schema is not Section]
    bases: Any = (TrainSettings, ModelParams, *options)
    hidden = ModelSettings.model_fields["hidden"]  # Unlike `model.hidden`, it cannot be null.
    return create_model("Run", __base__=bases, kind=(str, ...), hidden=(int, hidden))


def _corpora_read(params: Params, model: ModelSettings) -> list[CorpusInUse]:
    """Return the extra corpora, from `corpora` in params.yaml, that training this model reads.

    Each has a role: "pretrain", "train", "dev" or "vocabulary". Its `digest`, the hash of its
    content, is left empty.
    """
    corpora = [
        CorpusInUse(name=name, role=entry.role, share=entry.share, epochs=entry.epochs, digest="")
        for name, entry in params.corpora_for("pretrain", "train", "dev").items()
    ]
    # Training makes its own pieces from `vocab.corpus`. Whole words come from the stage `vocab`.
    if model.pieces and (name := params.vocab.corpus):
        corpora.append(CorpusInUse(name=name, role="vocabulary", share=1, epochs=1, digest=""))
    return corpora


def network_of(run: RunSettings) -> str | None:
    """Return the key under `pretrained` in params.yaml of the network that the run builds on.

    It is None for a run without a pretrained network.
    """
    return run.model.backbone_options["network"] if run.model.backbone == "pretrained" else None


@contextmanager
def _errors_about(key: str) -> Iterator[None]:
    """Put "params.yaml: KEY: " before the message of any UserError that the block raises."""
    try:
        yield
    except UserError as error:
        raise UserError(f"params.yaml: {key}: {error}") from None


# What a run's file records of its data


def with_data_digests(run: RunSettings, digests: Mapping[Path, str]) -> RunSettings:
    """Return `run` with the digests of the main corpus's words, mentions and vocabulary set.

    `digests` has them by their files' paths. The last two are None if the run does not use them.
    """
    uses_mentions = model_class(run.model.kind).uses_mentions()
    has_own_tokens = run.model.pieces or run.model.source
    update = {
        "words_digest": digests[layout.WORDS_DIGEST],
        "mentions_digest": digests[layout.MENTIONS_DIGEST] if uses_mentions else None,
        "vocabulary_digest": None if has_own_tokens else digests[layout.VOCABULARY],
    }
    return run.model_copy(update=update)


def _with_corpus_digests(run: RunSettings, corpora: Path) -> RunSettings:
    """Return `run` with a digest for each of its further corpora, whose folders are in `corpora`.

    A corpus's mentions count only if the run learns from mentions.
    """
    file_names = [VOCABULARY_FILE, layout.WORDS_DIGEST.name]
    if model_class(run.model.kind).uses_mentions():
        file_names.append(layout.MENTIONS_DIGEST.name)
    entries = []
    for entry in run.corpora:
        folder = require(corpora / entry.name)
        files = [file for file in folder.iterdir() if file.name in file_names]
        entries.append(entry.model_copy(update={"digest": tree_digest(folder, files)}))
    return run.model_copy(update={"corpora": entries})


def _with_network(run: RunSettings, states: Path) -> RunSettings:
    """Return `run` with the name and revision of any pretrained network in `model.source`.

    They are read from the folder `states`, since only the stage that wrote it knows at which
    revision it found the network.
    """
    network = network_of(run)
    if not network:
        return run
    path = states / network / "about.json"
    source = validate(PretrainedSource, read_json(path)["source"], str(path))
    return run.model_copy(update={"model": run.model.model_copy(update={"source": source})})


def _with_vectors(run: RunSettings, params: Params, vectors: Path) -> RunSettings:
    """Return `run` with the digest of the word vectors, if it uses them.

    Raise UserError if their dimension is not the run's hidden size.
    """
    if run.train.word_vectors == "unused":
        return run
    _, matrix = load_vectors(vectors)
    dimension = matrix.shape[1]
    if dimension != run.model.hidden:
        raise UserError(
            f"{params.vectors.file} has vectors of dimension {dimension}, but {run.name} has "
            f"hidden size {run.model.hidden}. Set model.hidden to {dimension}, or "
            f"runs.{run.name}.word_vectors to unused."
        )
    return run.model_copy(update={"vectors_digest": file_digest(vectors)})


# What the stage prints


def describe_run(run: RunSettings, params: Params) -> str:
    """Return one line that tells the user a run's name and its main settings."""
    if run.same_as:
        return f"{run.name}: the same model as {run.same_as}, so it is trained and shown once"
    model, train = run.model, run.train
    description = model.kind
    if model.backbone != "lstm":
        description += f" on {network_of(run) or model.backbone}"
    if model.pieces:
        description += f", {model.pieces:,} pieces"
    if train.corpus_share < 1:
        description += f", share {train.corpus_share:g} of the corpus"
    if model_class(model.kind).is_counted:
        options = (f"{key} {value}" for key, value in model.options.items())
        return f"{run.name}: {', '.join([description, *options])}"

    # A value from `dvc exp run -S` stays in params.yaml and is easily forgotten, so overrides that
    # are in force are pointed out.
    hidden_origin = " (from model.hidden)" if params.model.hidden else ""
    epochs_origin = " (from train.epochs)" if params.train.epochs else ""
    return (
        f"{run.name}: {description}, hidden {model.hidden}{hidden_origin}, "
        f"epochs {train.epochs}{epochs_origin}, dropout {model.dropout:g}, "
        f"learning rate {train.learning_rate:g}, batch {train.batch_size} x {train.window}"
    )
