"""The stage `train-resolver`: training a coreference resolver on its encoder's stored states."""

from pipeline.base import layout
from pipeline.coref import training
from pipeline.stages._device import training_device
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    """Train the resolver `name` into data/resolvers, resuming if it was interrupted."""
    entry = entry_of(project_params().resolvers, name, "resolvers")
    features = layout.FEATURES / name
    out = layout.RESOLVERS / name
    training.train_resolver(
        entry, layout.CORPUS, features, out, layout.CHECKPOINTS, training_device()
    )
