"""Where training stood after its latest epoch, so that a kill loses one epoch at most."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pipeline.base.files import atomic_file, file_digest
from pipeline.config import RunSettings
from pipeline.inference.model_folder import for_saving
from pipeline.kernels import arithmetic
from pipeline.project.code_digest import code_digest, training_files
from pipeline.training.process_group import ProcessGroup
from pipeline.training.trainer import Trainer

log = logging.getLogger(__name__)


@dataclass
class Progress:
    history: list[dict[str, float]]  # a row per finished epoch
    best_weights: dict[str, Tensor]


def training_key(run: RunSettings, seed: int, data: list[Path], group: ProcessGroup) -> str:
    """A hash of all that decides the trained bytes: settings, data, code and arithmetic."""
    # The run's own digest is stale if the code was edited after `configure`.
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
    tensors = for_saving(_live_tensors(trainer) | best)
    with atomic_file(path) as draft:
        draft.write_bytes(save(tensors, {"history": json.dumps(progress.history)}))


def restore_checkpoint(path: Path, trainer: Trainer, group: ProcessGroup) -> Progress:
    """Put `trainer` where rank zero's checkpoint left off. Without one, nothing changes."""
    saved = group.from_rank_zero(_read(path) if group.is_rank_zero else None)
    if saved is None:
        return Progress([], {})
    tensors, history = saved
    for name, value in _live_tensors(trainer).items():
        value.copy_(tensors[name])
    return Progress(history, {name: tensors[f"best/{name}"] for name in trainer.model.state_dict()})


def _read(path: Path) -> tuple[dict[str, Tensor], list[dict[str, float]]] | None:
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
            return tensors, json.loads(file.metadata()["history"])
    except SafetensorError:
        log.warning("%s is damaged, so training starts over.", path)
        return None
