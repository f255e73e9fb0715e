"""Setting PyTorch up for a stage, as params.yaml asks."""

import torch

from pipeline.inference import runtime
from pipeline.stages._project import project_params


def training_device() -> torch.device:
    params = project_params().train
    runtime.tune_process(params.threads)
    return runtime.choose_device(params.device, "train.device")


def evaluation_device() -> torch.device:
    params = project_params().evaluate
    runtime.tune_process(params.threads)
    return runtime.choose_device(params.device, "evaluate.device")
