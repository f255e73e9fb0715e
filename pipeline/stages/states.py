"""Have the pretrained model NAME read the corpus, for all runs on it."""

from pipeline.base import layout
from pipeline.inference.store import store_states
from pipeline.stages._device import training_device
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    entry = entry_of(project_params().pretrained, name, "pretrained")
    store_states(entry, layout.CORPUS, layout.STATES / name, layout.CHECKPOINTS, training_device())
