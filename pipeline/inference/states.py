"""The states stage: a pretrained model reads the corpus once, for all runs and seeds on it."""

from pathlib import Path

import numpy as np
import torch

from pipeline.backbones._network import Network, PretrainedOptions
from pipeline.config import PretrainedParams, PretrainedSource
from pipeline.inference.store import storing
from pipeline.project.code_digest import code_digest, imported_files
from pipeline.text.document import Document


def store_states(
    params: PretrainedParams, corpus: Path, out: Path, checkpoint_root: Path, device: torch.device
) -> None:
    options = PretrainedOptions(context=params.context, stride=params.stride, precision="float32")
    network = Network(params.name, device, options)
    network.require_fit_for_head(params.inner_layers)
    source = PretrainedSource(
        name=params.name.partition("@")[0] if network.revision else params.name,
        revision=network.revision,
        context=network.context,
        stride=network.stride,
        inner_layers=params.inner_layers,
        width=network.output_layer()["weight"].shape[1],
        output_digest=network.output_digest(),
        code_digest=code_digest(imported_files([Path(__file__)])),
    )

    def states(document: Document) -> np.ndarray:
        ids = network.vocabulary.split(document.words, document.gaps()).ids
        windows = network.windows(np.append(np.int32(network.vocabulary.roles.start), ids))
        return network.readings(windows, params.inner_layers)

    with storing(corpus, states, {"source": source.model_dump()}, out, checkpoint_root) as folder:
        network.vocabulary.save(folder / "vocabulary.json")
