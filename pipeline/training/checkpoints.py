"""A checkpoint's file: named tensors, and a row for each finished epoch."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pipeline.base.files import atomic_file

log = logging.getLogger(__name__)

EpochRows = list[dict[str, float]]  # for each finished epoch, its measures by name


def write_checkpoint(path: Path, tensors: Mapping[str, Tensor], history: EpochRows) -> None:
    """Write `tensors` and `history` to the safetensors file `path`, whole or not at all."""
    # safetensors refuses tensors that share memory, as tied weights do.
    copies = {name: value.to("cpu", copy=True) for name, value in tensors.items()}
    with atomic_file(path) as draft:
        draft.write_bytes(save(copies, {"history": json.dumps(history)}))


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], EpochRows] | None:
    """Return a checkpoint's (tensors by name, history), or None if it is missing or damaged."""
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
