"""Setting PyTorch up for a stage, as params.yaml asks."""

import torch

from pipeline.config import ModelSettings
from pipeline.inference import runtime
from pipeline.stages._project import project_params

_ALL_THREADS = torch.get_num_threads()  # PyTorch's choice, before any stage sets its own
_WIDE = 256  # a narrower model's products are too small to share between threads


def threads_for(model: ModelSettings, device: torch.device) -> int:
    """The count for `threads: null`. It changes the rounding, so other seeds have no say in it."""
    if model.source or device.type != "cpu":
        return _ALL_THREADS
    return max(1, _ALL_THREADS // 3) if model.hidden >= _WIDE else 1


def training_device() -> torch.device:
    params = project_params().train
    runtime.tune_process(params.threads)
    return runtime.choose_device(params.device, "train.device")


def evaluation_device() -> torch.device:
    params = project_params().evaluate
    runtime.tune_process(params.threads)
    return runtime.own_models_device(params.device, "evaluate.device")
