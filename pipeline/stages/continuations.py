"""The stage that continues development passages with each entity model."""

from pipeline.base import layout
from pipeline.scoring.passages import write_continuations
from pipeline.stages._models import project_model
from pipeline.stages._project import project_params


def run() -> None:
    """Write a table of how each entity model continues passages that are cut before a mention."""
    params = project_params()
    models = ((project_model(run, seed), seed) for run in params.runs for seed in params.seeds)
    write_continuations(models, layout.CORPUS, params.generation, layout.CONTINUATIONS)
