"""Setting PyTorch up for a stage, as params.yaml asks."""

import torch

from pipeline.config import ModelSettings
from pipeline.inference import runtime
from pipeline.stages._project import project_params

_ALL_THREADS = torch.get_num_threads()  # PyTorch's own choice, before any stage changes it
# Below this hidden size, a model's matrix products are too small to share between threads.
_WIDE = 256


def threads_for(model: ModelSettings, device: torch.device) -> int:
    """Return the number of CPU threads that this model gets if the setting `threads` is null.

    The number changes the rounding, so it must not depend on how many other seeds are running.
    """
    if model.source or device.type != "cpu":
        return _ALL_THREADS
    return max(1, _ALL_THREADS // 3) if model.hidden >= _WIDE else 1


def training_device() -> torch.device:
    """Set this process up with `train.threads`, and return the device that `train.device` names."""
    params = project_params().train
    runtime.tune_process(params.threads)
    return runtime.choose_device(params.device, "train.device")


def evaluation_device() -> torch.device:
    """Set this process up with `evaluate.threads`, and return the device for scoring runs.

    That is `evaluate.device`, except that `mps` gives the CPU, since our models need float64.
    """
    params = project_params().evaluate
    runtime.tune_process(params.threads)
    return runtime.own_models_device(params.device, "evaluate.device")
