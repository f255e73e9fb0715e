"""Opening the project's trained models."""

from pipeline.base import layout
from pipeline.inference.model_folder import TrainedModel, load_model_folder
from pipeline.stages._device import evaluation_device


def project_model(run: str, seed: int) -> TrainedModel:
    """Return the model that `run` trained with `seed`, on the device that `evaluate` names."""
    return load_model_folder(layout.model_folder(run, seed), evaluation_device())
