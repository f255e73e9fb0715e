"""Training one run with one seed, from its settings to its model folder.

A run may have several phases: a warm start from a plain model, pretraining on further corpora, and
then its own training. Each phase goes on until its last epoch, or until the development perplexity
has not improved for `patience` epochs, and ends on the weights of its best epoch. A checkpoint is
written after every epoch, so a kill loses one epoch at most.

A history is a list with a row of measures for each finished epoch. A lane is one row of a batch,
which reads one document after another, a window of tokens at each update.
"""

import hashlib
import heapq
import json
import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pipeline.base.errors import UserError
from pipeline.base.files import file_digest
from pipeline.config import ModelSettings, RunSettings
from pipeline.inference.gold import read_windows, score_gold
from pipeline.inference.model_folder import TrainedModel, save_model
from pipeline.kernels import arithmetic
from pipeline.measures.ratios import paper_metrics, perplexity
from pipeline.models.core.kinds import build_model, model_class
from pipeline.models.core.language_model import LanguageModel
from pipeline.project.code_digest import code_digest, training_files
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.vectors import load_vectors
from pipeline.training.checkpoints import EpochRows, read_checkpoint, write_checkpoint
from pipeline.training.data import (
    TrainingPaths,
    files_read,
    load_data,
    tokeniser_of,
    training_text_digests,
)
from pipeline.training.process_group import ProcessGroup
from pipeline.training.trainer import Trainer

log = logging.getLogger(__name__)

# The loss is checked for divergence only this often, since reading it makes a GPU wait.
_UPDATES_BETWEEN_CHECKS = 50
_LOGGED_MEASURES = ("train_ppl", "dev_ppl", "dev_ppl_joint", "dev_f1", "dev_choice_accuracy")


# A run and its phases


def train_run(
    run: RunSettings,
    seed: int,
    paths: TrainingPaths,
    out: Path,
    checkpoint_root: Path,
    group: ProcessGroup,
) -> None:
    """Train `run` with `seed`, after any warm start and pretraining, and write the model to `out`.

    It resumes from its checkpoints under `checkpoint_root`, if there are any, and deletes them at
    the end. Every process of `group` must call it, and only rank zero writes.
    """
    vocabulary = tokeniser_of(run, paths)
    key = _training_key(run, seed, files_read(run, paths), group)
    checkpoints = checkpoint_root / f"{run.name}-{seed}-{key}"

    def new_model(settings: ModelSettings) -> LanguageModel:
        """Return an untrained model, which starts from the run's word vectors if it has any."""
        torch.manual_seed(seed)
        model = build_model(settings, len(vocabulary), vocabulary.roles)
        if run.vectors_digest:
            ids, vectors = map(torch.from_numpy, load_vectors(paths.vectors))
            model.backbone.embedding.weight.data[ids] = vectors
            model.backbone.embedding.requires_grad_(run.train.word_vectors == "trained")
        return model.to(group.device)

    model = new_model(run.model)
    data = load_data(run, seed, paths, vocabulary, model.backbone)
    train, dev = data.train, data.dev

    # Between phases, `strict=False` hands over the weights that both models have.
    if run.train.warm_start_epochs:
        phase = _phase_settings(run, "warm-start", run.train.warm_start_epochs, "rnn")
        plain = new_model(phase.model)
        _fit(plain, phase, seed, train, dev, checkpoints / "warm-start.safetensors", group)
        model.load_state_dict(plain.state_dict(), strict=False)

    if model.is_counted:
        corpora = [*(documents for _, documents in data.pretraining), train]
        model.count([document.tokens for corpus in corpora for document in corpus])
    if model.is_counted or model.is_untouched:
        history = _history_without_updates(model, train, dev)
    else:
        for entry, documents in data.pretraining:
            # Text without labels would teach an entity model that nothing is a mention. So the
            # model's baseline, which has no entities, reads such text in its place.
            has_mentions = any(len(document.mentions) for document in documents)
            stand_in = model.baseline if model.uses_mentions() and not has_mentions else None
            label = f"on-{entry.name}"
            phase = _phase_settings(run, label, entry.epochs, stand_in)
            learner = new_model(phase.model)
            learner.load_state_dict(model.state_dict(), strict=False)
            _fit(learner, phase, seed, documents, dev, checkpoints / f"{label}.safetensors", group)
            model.load_state_dict(learner.state_dict(), strict=False)
        history = _fit(model, run, seed, train, dev, checkpoints / "latest.safetensors", group)

    if group.is_rank_zero:
        with torch.no_grad():
            model.calibrate((scores, window) for _, window, scores in read_windows(model, dev))
        trained = TrainedModel(model, vocabulary, run, training_text_digests(run, paths))
        save_model(out, trained, seed, history, _best_epoch(history))
        shutil.rmtree(checkpoints, ignore_errors=True)
        log.info("%s-%d keeps epoch %d", run.name, seed, _best_epoch(history))


def _phase_settings(run: RunSettings, label: str, epochs: int, kind: str | None) -> RunSettings:
    """Return a copy of the run's settings for a preliminary phase of at most `epochs` epochs.

    The phase is pretraining, or a warm start, which first trains a plain language model. `label` is
    added to the run's name. If `kind` is given, such as "rnn", a model of that kind is trained in
    place of the run's own.
    """
    model = run.model
    if kind:
        options = {key: model.options[key] for key in model_class(kind).Options.model_fields}
        model = model.model_copy(update={"kind": kind, "options": options})
    train = run.train.model_copy(update={"epochs": epochs})
    return run.model_copy(update={"name": f"{run.name}-{label}", "model": model, "train": train})


def _history_without_updates(
    model: LanguageModel, train: Sequence[EncodedDocument], dev: Sequence[EncodedDocument]
) -> EpochRows:
    """Return one row of training perplexity and dev measures, for a model that takes no updates.

    It stands in for the rows per epoch that training would give.
    """
    train_ppl = perplexity(score_gold(model, train)["nll_gold"]).value()
    return [_rounded({"epoch": 1, "train_ppl": train_ppl} | _dev_metrics(model, dev))]


# The epochs of one phase


def _fit(
    model: LanguageModel,
    run: RunSettings,
    seed: int,
    train: Sequence[EncodedDocument],
    dev: Sequence[EncodedDocument],
    checkpoint: Path,
    group: ProcessGroup,
) -> EpochRows:
    """Train `model`, leave its best epoch's weights on it, and return a row of measures per epoch.

    It resumes from the file `checkpoint` if that exists, and writes it after each epoch.
    """
    name = f"{run.name}-{seed}"
    trainer = Trainer(model, run.train, group)
    progress = _restore_checkpoint(checkpoint, trainer, group)
    history = progress.history
    if history and group.is_rank_zero:
        log.info("%s resumes after epoch %d", name, len(history))

    while len(history) < min(run.train.epochs, _best_epoch(history) + run.train.patience):
        epoch = len(history) + 1
        row = {"epoch": epoch, "train_ppl": _train_epoch(trainer, train, run, seed, epoch, group)}
        # The averaged weights are the ones that are scored and kept.
        with trainer.averaged():
            if group.is_rank_zero:
                row |= _dev_metrics(model, dev)
            # All processes get the same row, so that they all stop after the same epoch.
            history.append(group.from_rank_zero(_rounded(row)))
            _check_finite(history[-1]["dev_ppl"], run, epoch)
            if _best_epoch(history) == epoch:
                progress.best_weights = {
                    key: value.clone() for key, value in model.state_dict().items()
                }
        if group.is_rank_zero:
            _save_checkpoint(checkpoint, trainer, progress)
            measures = "  ".join(f"{key} {row[key]:#.4g}" for key in _LOGGED_MEASURES if key in row)
            log.info("%s epoch %2d  %s", name, epoch, measures)

    model.load_state_dict(progress.best_weights)
    return history


def _best_epoch(history: EpochRows) -> int:
    """Return the first epoch with the lowest dev perplexity, counting from 1, or 0 if none."""
    if not history:
        return 0
    return int(min(history, key=lambda row: row["dev_ppl"])["epoch"])


def _dev_metrics(model: LanguageModel, dev: Sequence[EncodedDocument]) -> dict[str, float]:
    """Return the model's perplexities on `dev`, and how well it predicts mentions and referents.

    The annotated mentions are given. The names are such as `dev_ppl` and `dev_f1`. A model without
    entities has only perplexities.
    """
    metrics = paper_metrics(score_gold(model, dev))
    if not model.has_entities:
        # Nothing in a plain model's folder may depend on the mention rules, as these two do.
        del metrics["ppl_entity"], metrics["ppl_other"]
    row = {"dev_ppl": metrics.pop("ppl_all").value()}
    return row | {f"dev_{metric}": ratio.value() for metric, ratio in metrics.items()}


def _rounded(row: dict[str, float]) -> dict[str, float]:
    """Return `row` with each value rounded to six decimals."""
    return {key: round(value, 6) for key, value in row.items()}


def _check_finite(value: float, run: RunSettings, epoch: int) -> None:
    """Raise UserError, saying that the run has diverged, if `value` is NaN or infinite."""
    if not math.isfinite(value):
        raise UserError(
            f"{run.name} diverged in epoch {epoch}: its loss is NaN or infinite. Most likely "
            f"train.learning_rate ({run.train.learning_rate:g}) is too high; otherwise check "
            "train.clip_norm and the loss weights."
        )


# One epoch


def _train_epoch(
    trainer: Trainer,
    documents: Sequence[EncodedDocument],
    run: RunSettings,
    seed: int,
    epoch: int,
    group: ProcessGroup,
) -> float:
    """Train on `documents` once, in a random order, and return the perplexity per word on them."""
    # An epoch seeds itself, so that a resumed run repeats it exactly.
    generator = np.random.default_rng([seed, epoch])
    sizes = [len(document) for document in documents]
    order = shuffled_order(sizes, run.train.batch_size, run.train.window, generator)
    shuffled = [documents[index] for index in order]
    # All processes share the order, but each draws its own dropout and noise.
    torch.manual_seed(int(generator.integers(2**62)) + group.rank)

    loss = torch.zeros((), dtype=torch.float64, device=group.device)
    with tqdm(
        desc=f"{run.name}-{seed} epoch {epoch}/{run.train.epochs}",
        total=sum(sizes),
        unit="token",
        unit_scale=True,
        leave=False,
        disable=None if group.is_rank_zero else True,  # None shows the bar only on a terminal.
    ) as bar:
        for update, (tokens, word_loss) in enumerate(trainer.updates(shuffled), 1):
            loss += word_loss
            bar.update(tokens)
            if update % _UPDATES_BETWEEN_CHECKS == 0:
                _check_finite(float(group.add_up(loss.clone())), run, epoch)
    words = sum(len(document.word_level.word_starts()) for document in documents)
    return float((group.add_up(loss) / words).exp())


def shuffled_order(
    sizes: Sequence[int], lanes: int, window: int, generator: np.random.Generator
) -> list[int]:
    """Return the documents' indices in a random order that keeps a batch full until near the end.

    `sizes` are the documents' lengths in tokens. A batch has `lanes` rows, and each reads `window`
    tokens per update. After a plain shuffle, an epoch would end with many updates on one or two
    documents, just before the model is scored.
    """
    updates = [math.ceil(size / window) for size in sizes]

    # Deal the documents out from the longest to the shortest, each to the lane with least to do.
    # The heap holds (updates so far, lane, its documents).
    heap: list[tuple[int, int, list[int]]] = [(0, lane, []) for lane in range(lanes)]
    random_order = generator.permutation(len(sizes)).tolist()  # This breaks ties in length.
    for index in sorted(random_order, key=lambda index: -updates[index]):
        load, lane, lane_documents = heap[0]
        lane_documents.append(index)
        heapq.heapreplace(heap, (load + updates[index], lane, lane_documents))

    # Shuffle within each lane, and then list all documents by the update at which they start.
    starts = []
    for _, lane, lane_documents in heap:
        generator.shuffle(lane_documents)
        start = 0
        for index in lane_documents:
            starts.append((start, lane, index))
            start += updates[index]
    return [index for _, _, index in sorted(starts)]


# Checkpoints


@dataclass
class _PhaseProgress:
    """What a phase has achieved so far, apart from the state of its trainer."""

    history: EpochRows
    best_weights: dict[str, Tensor]  # the model's state_dict after its best epoch


def _training_key(run: RunSettings, seed: int, data: list[Path], group: ProcessGroup) -> str:
    """Return a short hash of all that decides the trained bytes: settings, data, code, arithmetic.

    It is part of the checkpoints' folder name, so that only the very same training resumes there.
    """
    facts = (
        run.model_dump(exclude_defaults=True),
        seed,
        [file_digest(path) for path in data],
        code_digest(training_files(run)),
        (torch.__version__, torch.get_num_threads(), group.device.type, group.size),
        arithmetic(),
    )
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def _save_checkpoint(path: Path, trainer: Trainer, progress: _PhaseProgress) -> None:
    """Write the present weights, the optimiser's state and `progress` to the file `path`.

    `progress` holds the measures of each epoch so far, and the best epoch's weights.
    """
    best = {f"best/{name}": value for name, value in progress.best_weights.items()}
    write_checkpoint(path, _live_tensors(trainer) | best, progress.history)


def _restore_checkpoint(path: Path, trainer: Trainer, group: ProcessGroup) -> _PhaseProgress:
    """Load rank zero's checkpoint into `trainer`, and return the history and best weights in it.

    Without a checkpoint, `trainer` stays as it is, and both are empty.
    """
    saved = group.from_rank_zero(read_checkpoint(path) if group.is_rank_zero else None)
    if saved is None:
        return _PhaseProgress([], {})
    tensors, history = saved
    for name, value in _live_tensors(trainer).items():
        value.copy_(tensors[name])
    best_weights = {name: tensors[f"best/{name}"] for name in trainer.model.state_dict()}
    return _PhaseProgress(history, best_weights)


def _live_tensors(trainer: Trainer) -> dict[str, Tensor]:
    """Return the model's and the optimiser's tensors, by their names in a checkpoint.

    They are not copies, so writing into them changes the trainer.
    """
    tensors = {f"model/{name}": value for name, value in trainer.model.state_dict().items()}
    for kind, values in trainer.optimiser_state.items():
        tensors |= {f"adam/{kind}/{index}": value for index, value in enumerate(values)}
    return tensors
