"""Have the encoder of the resolver NAME read the corpus."""

from pipeline.base import layout
from pipeline.coref.encoder import store_features
from pipeline.stages._device import training_device
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    entry = entry_of(project_params().resolvers, name, "resolvers").encoder
    store_features(
        entry, layout.CORPUS, layout.FEATURES / name, layout.CHECKPOINTS, training_device()
    )
