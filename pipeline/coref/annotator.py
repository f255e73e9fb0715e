"""A trained resolver with its encoder, ready for new text."""

import hashlib
import json
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pipeline.base.errors import UserError, quoted
from pipeline.base.files import file_digest
from pipeline.coref.builtin import FOLDER, resolver_folder
from pipeline.coref.linking import Links, Offer, link, read_offers
from pipeline.coref.offer_cache import store_offers, stored_offers
from pipeline.coref.resolver import Resolver
from pipeline.project.code_digest import code_digest, imported_files
from pipeline.text.document import Document
from pipeline.text.language import is_english

if TYPE_CHECKING:
    from pipeline.coref.encoder import Encoder


class Annotator:
    def __init__(self, folder: Path, device: torch.device, is_lazy: bool = False) -> None:
        """Load the resolver. With `is_lazy`, its encoder waits until a text has to be read."""
        self.name, folder = str(folder), resolver_folder(folder)
        self._only_english, self._device = folder.parent == FOLDER, device
        self.resolver = Resolver.load(folder, device)
        self.splits_hyphens = self.resolver.settings.splits_hyphens
        self.digest = file_digest(folder / "resolver.json")  # which holds the weights' checksum
        self._weights = file_digest(folder / "weights.safetensors")
        self.about: dict[str, object] = {"model": self.name, "revision": self.digest}
        if not is_lazy:
            _ = self.encoder

    @cached_property
    def encoder(self) -> "Encoder":
        from pipeline.coref.encoder import Encoder  # which takes seconds to import

        settings = self.resolver.settings
        try:
            encoder = Encoder(settings.encoder, self._device)
        except UserError as error:
            raise UserError(
                f"The resolver {self.name} needs its encoder, which is downloaded from Hugging "
                f"Face once. {error}"
            ) from None
        if encoder.width != settings.width:
            raise UserError(
                f"{settings.encoder.name} is not the encoder that {self.name} was made on."
            )
        return encoder

    def offers(
        self, document: Document, advance: Callable[[int], object] = int, kept: Path | None = None
    ) -> list[Offer]:
        """Return what the resolver thinks of each span. `advance` is told of each word read.

        The folder `kept` keeps the result, and is looked in first.
        """
        path = kept and kept / f"{self._key(document)}.npz"
        if path and (offers := stored_offers(path)) is not None:
            advance(len(document.words))
            return offers
        offers = self._read(document, advance)
        if path:
            store_offers(offers, path)
        return offers

    def links(self, document: Document, advance: Callable[[int], object] = int) -> Links:
        """Return the resolver's own links, each with its runner-up, as reranking needs them."""
        return link(self.resolver.settings, document, self.offers(document, advance))

    def _read(self, document: Document, advance: Callable[[int], object]) -> list[Offer]:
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

        return read_offers(self.resolver, document, states())

    def _key(self, document: Document) -> str:
        """Return a digest of all that decides the offers."""
        read = document.words, document.sentence_starts, document.spacing()
        network = self.resolver.settings.model_dump(exclude={"calibration", "book_calibration"})
        reader = _code_digest(), network, self._weights, self._device.type
        facts = reader, read, document.speakers, document.genre
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


@cache
def _code_digest() -> str:
    return code_digest(imported_files([Path(__file__)]))
