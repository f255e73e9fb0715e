"""Score RUN with SEED under the four protocols."""

from pipeline.base import layout
from pipeline.inference import runtime
from pipeline.inference.evaluate import evaluate_model
from pipeline.inference.model_folder import load_model_folder
from pipeline.stages._project import project_params


def run(name: str, seed: int) -> None:
    params = project_params().evaluate
    runtime.tune_process(params.threads)
    device = runtime.choose_device(params.device, "evaluate.device")
    trained = load_model_folder(layout.model_folder(name, seed), device)
    evaluate_model(trained, layout.CORPUS, params, layout.scores_folder(name, seed))
