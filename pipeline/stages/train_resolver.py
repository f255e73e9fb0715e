"""Train the resolver NAME, resuming if it was interrupted."""

from pipeline.base import layout
from pipeline.coref import training
from pipeline.stages._device import training_device
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    entry = entry_of(project_params().resolvers, name, "resolvers")
    paths = layout.CORPUS, layout.FEATURES / name, layout.RESOLVERS / name, layout.CHECKPOINTS
    training.train_resolver(entry, *paths, training_device())
