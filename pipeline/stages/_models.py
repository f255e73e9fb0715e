"""The project's trained models, set up as `evaluate` in params.yaml asks."""

from pathlib import Path

from pipeline.base import layout
from pipeline.inference.model_folder import load_model_folder
from pipeline.scoring.model import Model
from pipeline.stages._device import evaluation_device
from pipeline.stages._project import project_params


def project_model(run: str, seed: int) -> Model:
    return open_model(layout.model_folder(run, seed))


def open_model(folder: Path) -> Model:
    trained = load_model_folder(folder, evaluation_device())
    return Model.of_run(trained, project_params().evaluate)
