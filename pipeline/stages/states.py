"""The stage `states`: having a pretrained network read the corpus once, for all runs on it."""

from pipeline.base import layout
from pipeline.inference.store import store_states
from pipeline.stages._device import training_device
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    """Store in data/states a pretrained network's hidden states for every document of the corpus.

    `name` is the network's entry under `pretrained` in params.yaml.
    """
    entry = entry_of(project_params().pretrained, name, "pretrained")
    store_states(entry, layout.CORPUS, layout.STATES / name, layout.CHECKPOINTS, training_device())
