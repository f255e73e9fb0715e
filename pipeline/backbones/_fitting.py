"""Finding out, before a pretrained model is downloaded or loaded, whether it can fit in memory.

Only the weights are counted, and against all the memory that there is. So a model is refused only
if it could not fit even with every other program closed.
"""

import math
from pathlib import Path

import torch
from huggingface_hub import model_info
from safetensors import safe_open

from pipeline.base.errors import UserError, has_option, option
from pipeline.base.files import read_json
from pipeline.base.memory import total_memory

_BYTES_PER_PARAMETER = {"float32": 4, "bfloat16": 2}
_SECONDS_FOR_THE_HUB = 10


def weight_files(folder: Path) -> list[Path]:
    """Return the files with the weights of the model in `folder`, or none if any is missing."""
    files = [folder / "model.safetensors"]
    index = folder / "model.safetensors.index.json"
    if index.is_file() and not files[0].is_file():
        files = [folder / name for name in sorted(set(read_json(index)["weight_map"].values()))]
    return files if all(path.is_file() for path in files) else []


def parameters_in(files: list[Path]) -> int:
    """Return how many numbers these safetensors files hold. Only their headers are read."""
    count = 0
    for path in files:
        with safe_open(path, "numpy") as tensors:
            names = tensors.keys()
            count += sum(math.prod(tensors.get_slice(name).get_shape()) for name in names)
    return count


def parameters_on_hub(repository: str, revision: str) -> int:
    """Return how many parameters the hub lists for a model, or 0 if it does not say."""
    try:
        listed = model_info(repository, revision=revision, timeout=_SECONDS_FOR_THE_HUB).safetensors
    except Exception:  # A mirror may lack this service. A real fault shows in the download.
        return 0
    return listed.total if listed else 0


def require_fit(name: str, parameters: int, precision: str, device: torch.device | None) -> None:
    """Raise UserError if that many parameters in `precision` cannot fit, and say what would help.

    They must fit in the machine's memory, into which they are loaded, and also on `device`.
    """
    machine_bytes = total_memory()
    room, holder = machine_bytes, "this machine"
    if device is not None and device.type == "cuda":
        gpu_bytes = torch.cuda.get_device_properties(device).total_memory
        if gpu_bytes < machine_bytes:
            room, holder = gpu_bytes, "the GPU"
    needed = parameters * _BYTES_PER_PARAMETER[precision]
    if needed <= room:
        return

    sentences = [
        f"{name} has {parameters / 1e9:.1f} billion parameters, which need {needed / 1e9:.1f} GB "
        f"in {precision}, but {holder} has {room / 1e9:.1f} GB."
    ]
    halved = parameters * _BYTES_PER_PARAMETER["bfloat16"]
    if halved <= room and has_option("precision"):
        sentences.append(f"With {option('precision', 'bfloat16')} they need {halved / 1e9:.1f} GB.")
    if needed <= machine_bytes and has_option("device"):
        sentences.append(f"With {option('device', 'cpu')} they fit, but run more slowly.")
    opening = "Or give" if sentences[1:] else "Give"
    sentences.append(f"{opening} a smaller model, or use a machine with more memory.")
    raise UserError(" ".join(sentences))
