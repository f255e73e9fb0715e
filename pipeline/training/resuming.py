"""Where training stood after its latest epoch, so that a kill loses one epoch at most."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from pipeline.base.files import file_digest
from pipeline.config import RunSettings
from pipeline.kernels import arithmetic
from pipeline.project.code_digest import code_digest, training_files
from pipeline.training.checkpoints import History, read_checkpoint, write_checkpoint
from pipeline.training.process_group import ProcessGroup
from pipeline.training.trainer import Trainer


@dataclass
class Progress:
    history: History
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
