"""A trained resolver with its encoder, ready for new text."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from pipeline.base.errors import UserError
from pipeline.base.files import file_digest
from pipeline.coref.encoder import Encoder
from pipeline.coref.linking import Links, link
from pipeline.coref.resolver import Resolver
from pipeline.text.document import Document


class Annotator:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.resolver = Resolver.load(folder, device)
        settings = self.resolver.settings
        self.encoder = Encoder(settings.encoder, device)
        if self.encoder.width != settings.width:
            raise UserError(
                f"{settings.encoder.name} is not the encoder that {folder} was made on."
            )
        self.splits_hyphens = settings.splits_hyphens
        self.digest = file_digest(folder / "resolver.json")  # which holds the weights' checksum

    def links(self, document: Document, advance: Callable[[int], object] = int) -> Links:
        """`advance` is told how many more words are read."""

        def states() -> Iterator[Tensor]:
            for window in self.encoder.windows(document):
                yield self.encoder.read(window)
                advance(len(window))

        return link(self.resolver, document, states())
