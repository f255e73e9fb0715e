"""The train stage: epochs until the cap or until patience runs out, keeping the best."""

import hashlib
import heapq
import json
import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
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
from pipeline.training.data import Inputs, files_read, learned_digests, load_data, tokeniser_of
from pipeline.training.process_group import ProcessGroup
from pipeline.training.trainer import Trainer


# MERGED: The order in which an epoch reads its documents.
def shuffled_order(
    sizes: Sequence[int], lanes: int, window: int, generator: np.random.Generator
) -> list[int]:
    """A random order of the documents in which all lanes run dry at about the same step.

    After a plain shuffle an epoch ends with many updates on one or two documents, just before
    the model is scored.
    """
    steps = [-(-size // window) for size in sizes]
    shares: list[tuple[int, int, list[int]]] = [(0, lane, []) for lane in range(lanes)]
    for index in sorted(generator.permutation(len(sizes)).tolist(), key=lambda i: -steps[i]):
        load, lane, share = shares[0]  # the longest document goes to the emptiest lane
        share.append(index)
        heapq.heapreplace(shares, (load + steps[index], lane, share))
    starts = []
    for _, lane, share in shares:
        generator.shuffle(share)
        times = accumulate((steps[index] for index in share), initial=0)
        starts += [(time, lane, index) for time, index in zip(times, share, strict=False)]
    return [index for _, _, index in sorted(starts)]


# MERGED: Where training stood after its latest epoch, so that a kill loses one epoch at most.
@dataclass
class Progress:
    history: EpochRows
    best_weights: dict[str, Tensor]


def training_key(run: RunSettings, seed: int, data: list[Path], group: ProcessGroup) -> str:
    """A hash of all that decides the trained bytes: settings, data, code and arithmetic."""
    facts = (
        run.model_dump(exclude_defaults=True),
        seed,
        [file_digest(path) for path in data],
        code_digest(training_files(run)),
        (torch.__version__, torch.get_num_threads(), group.device.type, group.size),
        arithmetic(),
    )
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def _live_tensors(trainer: Trainer) -> dict[str, Tensor]:
    tensors = {f"model/{name}": value for name, value in trainer.model.state_dict().items()}
    for kind, values in trainer.moments.items():
        tensors |= {f"adam/{kind}/{index}": value for index, value in enumerate(values)}
    return tensors


def save_checkpoint(path: Path, trainer: Trainer, progress: Progress) -> None:
    best = {f"best/{name}": value for name, value in progress.best_weights.items()}
    write_checkpoint(path, _live_tensors(trainer) | best, progress.history)


def restore_checkpoint(path: Path, trainer: Trainer, group: ProcessGroup) -> Progress:
    """Put `trainer` where rank zero's checkpoint left off. Without one, nothing changes."""
    saved = group.from_rank_zero(read_checkpoint(path) if group.is_rank_zero else None)
    if saved is None:
        return Progress([], {})
    tensors, history = saved
    for name, value in _live_tensors(trainer).items():
        value.copy_(tensors[name])
    return Progress(history, {name: tensors[f"best/{name}"] for name in trainer.model.state_dict()})


log = logging.getLogger(__name__)

_UPDATES_BETWEEN_CHECKS = 50  # reading the loss makes a GPU wait
_LOGGED = ("train_ppl", "dev_ppl", "dev_ppl_joint", "dev_f1", "dev_choice_accuracy")


def train_run(
    run: RunSettings,
    seed: int,
    inputs: Inputs,
    out: Path,
    checkpoint_root: Path,
    group: ProcessGroup,
) -> None:
    vocabulary = tokeniser_of(run, inputs)
    key = training_key(run, seed, files_read(run, inputs), group)
    folder = checkpoint_root / f"{run.name}-{seed}-{key}"

    def new_model(settings: ModelSettings) -> LanguageModel:
        torch.manual_seed(seed)
        model = build_model(settings, len(vocabulary), vocabulary.roles)
        if run.vectors_digest:
            ids, vectors = map(torch.from_numpy, load_vectors(inputs.vectors))
            model.backbone.embedding.weight.data[ids] = vectors
            model.backbone.embedding.requires_grad_(run.train.word_vectors == "trained")
        return model.to(group.device)

    model = new_model(run.model)
    data = load_data(run, seed, inputs, vocabulary, model.backbone)
    train, dev = data.train, data.dev
    if run.train.warm_start_epochs:
        plain_run = _phase(run, "warm-start", run.train.warm_start_epochs, "rnn")
        plain = new_model(plain_run.model)
        _fit(plain, plain_run, seed, train, dev, folder / "warm-start.safetensors", group)
        model.load_state_dict(plain.state_dict(), strict=False)
    if model.is_counted:
        parts = [*(documents for _, documents in data.earlier), train]
        model.count([document.tokens for part in parts for document in part])
    for entry, documents in () if model.is_counted or model.is_untouched else data.earlier:
        # Plain text must not teach that nothing is an entity, so the twin without any reads it.
        words_only = model.uses_mentions() and not any(len(each.mentions) for each in documents)
        phase = _phase(
            run, f"on-{entry.name}", entry.epochs, model.baseline if words_only else None
        )
        learner = new_model(phase.model)
        learner.load_state_dict(model.state_dict(), strict=False)
        _fit(learner, phase, seed, documents, dev, folder / f"on-{entry.name}.safetensors", group)
        model.load_state_dict(learner.state_dict(), strict=False)
    if model.is_counted or model.is_untouched:
        history = _as_one_epoch(model, train, dev)
    else:
        history = _fit(model, run, seed, train, dev, folder / "latest.safetensors", group)
    if group.is_rank_zero:
        with torch.no_grad():
            model.calibrate((scores, window) for _, window, scores in read_windows(model, dev))
        trained = TrainedModel(model, vocabulary, run, learned_digests(run, inputs))
        save_model(out, trained, seed, history, best_epoch(history))
        shutil.rmtree(folder, ignore_errors=True)
        log.info("%s-%d keeps epoch %d", run.name, seed, best_epoch(history))


def _phase(run: RunSettings, label: str, epochs: int, kind: str | None) -> RunSettings:
    """Training that comes before the run's own. With `kind`, a simpler model stands in."""
    model = run.model
    if kind:
        options = {key: model.options[key] for key in model_class(kind).Options.model_fields}
        model = model.model_copy(update={"kind": kind, "options": options})
    train = run.train.model_copy(update={"epochs": epochs})
    return run.model_copy(update={"name": f"{run.name}-{label}", "model": model, "train": train})


def _as_one_epoch(
    model: LanguageModel, train: Sequence[EncodedDocument], dev: Sequence[EncodedDocument]
) -> list[dict[str, float]]:
    """The history of a model that takes no gradient steps."""
    train_ppl = perplexity(score_gold(model, train)["nll_gold"]).value()
    return [_rounded({"epoch": 1, "train_ppl": train_ppl} | _dev_metrics(model, dev))]


def _dev_metrics(model: LanguageModel, dev: Sequence[EncodedDocument]) -> dict[str, float]:
    metrics = paper_metrics(score_gold(model, dev))
    if not model.has_entities:  # so that nothing in its folder depends on the mention rules
        del metrics["ppl_entity"], metrics["ppl_other"]
    row = {"dev_ppl": metrics.pop("ppl_all").value()}
    return row | {f"dev_{metric}": ratio.value() for metric, ratio in metrics.items()}


def _rounded(row: dict[str, float]) -> dict[str, float]:
    return {key: round(value, 6) for key, value in row.items()}


def _fit(
    model: LanguageModel,
    run: RunSettings,
    seed: int,
    train: Sequence[EncodedDocument],
    dev: Sequence[EncodedDocument],
    checkpoint: Path,
    group: ProcessGroup,
) -> list[dict[str, float]]:
    """Leave the best epoch's weights on `model`, and return a row per epoch."""
    name, trainer = f"{run.name}-{seed}", Trainer(model, run.train, group)
    progress = restore_checkpoint(checkpoint, trainer, group)
    history = progress.history
    if history and group.is_rank_zero:
        log.info("%s resumes after epoch %d", name, len(history))

    while len(history) < min(run.train.epochs, best_epoch(history) + run.train.patience):
        epoch = len(history) + 1
        row = {"epoch": epoch, "train_ppl": _train_epoch(trainer, train, run, seed, epoch, group)}
        with trainer.averaged():
            if group.is_rank_zero:
                row |= _dev_metrics(model, dev)
            history.append(group.from_rank_zero(_rounded(row)))
            _check_finite(history[-1]["dev_ppl"], run, epoch)
            if best_epoch(history) == epoch:
                progress.best_weights = {
                    key: value.clone() for key, value in model.state_dict().items()
                }
        if group.is_rank_zero:
            save_checkpoint(checkpoint, trainer, progress)
            shown = "  ".join(f"{key} {row[key]:#.4g}" for key in _LOGGED if key in row)
            log.info("%s epoch %2d  %s", name, epoch, shown)

    model.load_state_dict(progress.best_weights)
    return history


def best_epoch(history: list[dict[str, float]]) -> int:
    """The first epoch with the lowest dev perplexity; 0 before any."""
    return int(min(history, key=lambda row: row["dev_ppl"])["epoch"]) if history else 0


def _train_epoch(
    trainer: Trainer,
    documents: Sequence[EncodedDocument],
    run: RunSettings,
    seed: int,
    epoch: int,
    group: ProcessGroup,
) -> float:
    """Return the words' perplexity. An epoch seeds itself, so a resumed run repeats it exactly."""
    generator = np.random.default_rng([seed, epoch])
    sizes = [len(document) for document in documents]
    order = shuffled_order(sizes, run.train.batch_size, run.train.window, generator)
    shuffled = [documents[index] for index in order]
    torch.manual_seed(int(generator.integers(2**62)) + group.rank)
    total = sum(sizes)
    loss = torch.zeros((), dtype=torch.float64, device=group.device)
    with tqdm(
        desc=f"{run.name}-{seed} epoch {epoch}/{run.train.epochs}",
        total=total,
        unit="token",
        unit_scale=True,
        leave=False,
        disable=None if group.is_rank_zero else True,  # None: only on a terminal
    ) as bar:
        for update, (tokens, word_loss) in enumerate(trainer.updates(shuffled), 1):
            loss += word_loss
            bar.update(tokens)
            if update % _UPDATES_BETWEEN_CHECKS == 0:
                _check_finite(float(group.add_up(loss.clone())), run, epoch)
    words = sum(len(document.outline.word_starts()) for document in documents)
    return float((group.add_up(loss) / words).exp())


def _check_finite(value: float, run: RunSettings, epoch: int) -> None:
    if not math.isfinite(value):
        raise UserError(
            f"{run.name} diverged in epoch {epoch}: its loss is NaN or infinite. Most likely "
            f"train.learning_rate ({run.train.learning_rate:g}) is too high; otherwise check "
            "train.clip_norm and the loss weights."
        )
