"""A trained resolver with its encoder, ready for new text."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from pipeline.base.errors import UserError, quoted
from pipeline.base.files import file_digest
from pipeline.coref.builtin import FOLDER, resolver_folder
from pipeline.coref.encoder import Encoder
from pipeline.coref.linking import Links, link
from pipeline.coref.resolver import Resolver
from pipeline.text.document import Document
from pipeline.text.language import is_english


class Annotator:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.name, folder = str(folder), resolver_folder(folder)
        self._only_english = folder.parent == FOLDER
        self.resolver = Resolver.load(folder, device)
        settings = self.resolver.settings
        try:
            self.encoder = Encoder(settings.encoder, device)
        except UserError as error:
            raise UserError(
                f"The resolver {self.name} needs its encoder, which is downloaded from Hugging "
                f"Face once. {error}"
            ) from None
        if self.encoder.width != settings.width:
            raise UserError(
                f"{settings.encoder.name} is not the encoder that {self.name} was made on."
            )
        self.splits_hyphens = settings.splits_hyphens
        self.digest = file_digest(folder / "resolver.json")  # which holds the weights' checksum
        self.about: dict[str, object] = {"model": self.name, "revision": self.digest}

    def links(self, document: Document, advance: Callable[[int], object] = int) -> Links:
        """`advance` is told how many more words are read."""
        if self._only_english and not is_english(document.words):
            raise UserError(
                f"The words of {quoted(document.name)} do not look like English, and {self.name} "
                "knows no other language. Give a resolver that is trained on a corpus in yours: "
                "`entitylm init FOLDER --source CORPUS` makes a project, in which `entitylm add "
                "resolver && dvc repro resolve` trains one. Set its encoder.name first."
            )

        def states() -> Iterator[Tensor]:
            for window in self.encoder.windows(document):
                yield self.encoder.read(window)
                advance(len(window))

        return link(self.resolver, document, states())
