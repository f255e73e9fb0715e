"""Continue development passages with each entity model."""

from pipeline.base import layout
from pipeline.inference import runtime
from pipeline.inference.model_folder import load_model_folder
from pipeline.scoring.passages import write_continuations
from pipeline.stages._project import project_params


def run() -> None:
    params = project_params()
    runtime.tune_process(params.evaluate.threads)
    device = runtime.choose_device(params.evaluate.device, "evaluate.device")
    models = (
        (load_model_folder(layout.model_folder(run, seed), device), seed)
        for run in params.runs
        for seed in params.seeds
    )
    write_continuations(models, layout.CORPUS, params.generation, layout.CONTINUATIONS)
