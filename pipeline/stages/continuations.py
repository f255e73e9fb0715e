"""Continue development passages with each entity model."""

from pipeline.base import layout
from pipeline.inference.model_folder import load_model_folder
from pipeline.scoring.passages import write_continuations
from pipeline.stages._device import evaluation_device
from pipeline.stages._project import project_params


def run() -> None:
    params = project_params()
    device = evaluation_device()
    models = (
        (load_model_folder(layout.model_folder(run, seed), device), seed)
        for run in params.runs
        for seed in params.seeds
    )
    write_continuations(models, layout.CORPUS, params.generation, layout.CONTINUATIONS)
