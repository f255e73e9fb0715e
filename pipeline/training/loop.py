"""The train stage: epochs until the cap or until patience runs out, keeping the best."""

import logging
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pipeline.config import RunSettings
from pipeline.corpus.encoding import EncodedDocument, load_split
from pipeline.corpus.vocabulary import Vocabulary
from pipeline.errors import UserError
from pipeline.metrics import paper_metrics
from pipeline.models.core.kinds import build_model
from pipeline.training import checkpoints
from pipeline.training.batches import shuffled_order
from pipeline.training.gold import score_gold
from pipeline.training.model_folder import TrainedModel, save_model
from pipeline.training.team import Team
from pipeline.training.trainer import Trainer

log = logging.getLogger(__name__)

_UPDATES_BETWEEN_CHECKS = 50  # reading the loss makes a GPU wait
_LOGGED = ("train_ppl", "dev_ppl", "dev_ppl_joint", "dev_f1", "dev_choice_accuracy")


def train_run(
    run: RunSettings,
    seed: int,
    corpus: Path,
    vocabulary_file: Path,
    out: Path,
    checkpoint_root: Path,
    team: Team,
) -> None:
    vocabulary = Vocabulary.load(vocabulary_file)
    train, dev = (load_split(corpus, split, vocabulary) for split in ("train", "dev"))
    torch.manual_seed(seed)
    model = build_model(run.model, len(vocabulary)).to(team.device)
    trainer = Trainer(model, run.train, team)

    name, data = f"{run.name}-{seed}", [vocabulary_file, *sorted(corpus.glob("*.parquet"))]
    folder = checkpoint_root / f"{name}-{checkpoints.training_key(run, seed, data, team)}"
    checkpoint = folder / "latest.safetensors"
    progress = checkpoints.restore_checkpoint(checkpoint, trainer, team)
    history = progress.history
    if history and team.leads:
        log.info("%s resumes after epoch %d", name, len(history))

    while len(history) < min(run.train.epochs, best_epoch(history) + run.train.patience):
        epoch = len(history) + 1
        row = {"epoch": epoch, "train_ppl": _train_epoch(trainer, train, run, seed, epoch, team)}
        if team.leads:
            metrics = paper_metrics(score_gold(model, dev))
            row["dev_ppl"] = metrics.pop("ppl_all").value()
            row |= {f"dev_{metric}": ratio.value() for metric, ratio in metrics.items()}
        history.append(team.from_leader({key: round(value, 6) for key, value in row.items()}))
        _check_finite(history[-1]["dev_ppl"], run, epoch)
        if best_epoch(history) == epoch:
            progress.best_weights = {
                key: value.clone() for key, value in model.state_dict().items()
            }
        if team.leads:
            checkpoints.save_checkpoint(checkpoint, trainer, progress)
            shown = "  ".join(f"{key} {row[key]:#.4g}" for key in _LOGGED if key in row)
            log.info("%s epoch %2d  %s", name, epoch, shown)

    if team.leads:
        model.load_state_dict(progress.best_weights)
        save_model(out, TrainedModel(model, vocabulary, run), seed, history, best_epoch(history))
        shutil.rmtree(folder, ignore_errors=True)
        log.info("%s keeps epoch %d", name, best_epoch(history))


def best_epoch(history: list[dict[str, float]]) -> int:
    """The first epoch with the lowest dev perplexity; 0 before any."""
    return int(min(history, key=lambda row: row["dev_ppl"])["epoch"]) if history else 0


def _train_epoch(
    trainer: Trainer,
    documents: Sequence[EncodedDocument],
    run: RunSettings,
    seed: int,
    epoch: int,
    team: Team,
) -> float:
    """Return the words' perplexity. An epoch seeds itself, so a resumed run repeats it exactly."""
    generator = np.random.default_rng([seed, epoch])
    sizes = [len(document) for document in documents]
    order = shuffled_order(sizes, run.train.batch_size, run.train.window, generator)
    shuffled = [documents[index] for index in order]
    torch.manual_seed(int(generator.integers(2**62)) + team.rank)
    total = sum(sizes)
    loss = torch.zeros((), dtype=torch.float64, device=team.device)
    with tqdm(
        desc=f"{run.name}-{seed} epoch {epoch}/{run.train.epochs}",
        total=total,
        unit="token",
        unit_scale=True,
        leave=False,
        disable=None if team.leads else True,  # None: only on a terminal
    ) as bar:
        for update, (tokens, word_loss) in enumerate(trainer.updates(shuffled), 1):
            loss += word_loss
            bar.update(tokens)
            if update % _UPDATES_BETWEEN_CHECKS == 0:
                _check_finite(float(team.add_up(loss.clone())), run, epoch)
    return float((team.add_up(loss) / total).exp())


def _check_finite(value: float, run: RunSettings, epoch: int) -> None:
    if not math.isfinite(value):
        raise UserError(
            f"{run.name} diverged in epoch {epoch}: its loss is NaN or infinite. Most likely "
            f"train.learning_rate ({run.train.learning_rate:g}) is too high; otherwise check "
            "train.clip_norm and the loss weights."
        )
