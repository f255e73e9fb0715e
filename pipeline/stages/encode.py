"""The stage `encode`: having a resolver's pretrained encoder read the corpus."""

from pipeline.base import layout
from pipeline.coref.encoder import store_features
from pipeline.stages._device import training_device
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    """Store in data/features the word vectors that the resolver `name` takes as its input.

    Its pretrained encoder computes them once for every document of the corpus.
    """
    encoder = entry_of(project_params().resolvers, name, "resolvers").encoder
    store_features(
        encoder, layout.CORPUS, layout.FEATURES / name, layout.CHECKPOINTS, training_device()
    )
