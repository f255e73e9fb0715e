"""The encode stage: the encoder reads the corpus once, so that training a resolver is quick."""

from pathlib import Path

import numpy as np
import torch

from pipeline.config import EncoderParams
from pipeline.coref.encoder import Encoder
from pipeline.inference.store import storing
from pipeline.project.code_digest import code_digest, imported_files
from pipeline.text.document import Document


def store_features(
    params: EncoderParams, corpus: Path, out: Path, checkpoint_root: Path, device: torch.device
) -> None:
    encoder = Encoder(params, device)
    name = (
        f"{params.name.partition('@')[0]}@{encoder.revision}" if encoder.revision else params.name
    )
    about = {
        "encoder": params.model_dump() | {"name": name},
        "width": encoder.width,
        "code_digest": code_digest(imported_files([Path(__file__)])),
    }

    def features(document: Document) -> np.ndarray:
        return encoder.features(document).cpu().numpy()

    with storing(corpus, features, about, out, checkpoint_root):
        pass
