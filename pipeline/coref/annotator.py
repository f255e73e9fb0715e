"""A trained resolver with its encoder, ready for new text."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from pipeline.base.errors import UserError, quoted
from pipeline.base.files import atomic_file, file_digest
from pipeline.coref.linking import Links, Offer, link, read_offers
from pipeline.coref.resolver import Resolver
from pipeline.corpus.sources import cache_folder
from pipeline.project.code_digest import code_digest, imported_files
from pipeline.text.document import Document
from pipeline.text.language import is_english

if TYPE_CHECKING:
    from pipeline.coref.encoder import Encoder

# MERGED: Where the resolvers lie that ship with the package. shipping.py makes them.
FOLDER = Path(__file__).with_name("shipped")
CORPORA = {"builtin": "litbank", "builtin-gum": "gum"}  # whose scheme each one follows


def resolver_folder(name: Path) -> Path:
    """Return the folder of the resolver `name`. A user's own folder comes first."""
    is_builtin = str(name) in CORPORA and not (name / "resolver.json").exists()
    return FOLDER / CORPORA[str(name)] if is_builtin else name


# MERGED: Keeping a resolver's offers on disk, so that no text goes through the encoder twice.
# MERGED: A file holds places of words and probabilities, and none of the words themselves.
_MOST_BYTES = 200_000_000  # about a hundred novels
_LEAST_BYTES = 20_000  # counted for any file, so that there are at most ten thousand


def user_folder() -> Path:
    """Return the folder of offers in the user's cache, without the oldest if it has grown large."""
    folder, room = cache_folder() / "annotations", _MOST_BYTES
    with suppress(OSError):  # another process may be at it too
        files = {path: path.stat() for path in folder.glob("*.npz")}
        for path in sorted(files, key=lambda each: -files[each].st_mtime):
            room -= max(files[path].st_size, _LEAST_BYTES)
            if room < 0:
                path.unlink()
    return folder


def store_offers(offers: list[Offer], path: Path) -> None:
    """Write `offers` to `path`. A cache that cannot be written only costs time, and is no error."""
    links = [link for offer in offers for link in offer.antecedents]
    with suppress(OSError), atomic_file(path) as draft, draft.open("wb") as file:
        np.savez_compressed(
            file,
            spans=[offer.span for offer in offers],
            p_mention=[offer.p_mention for offer in offers],
            p_none=[offer.p_none for offer in offers],
            types=[offer.type for offer in offers],
            counts=[len(offer.antecedents) for offer in offers],
            places=[place for place, _ in links],
            probabilities=[probability for _, probability in links],
        )


def stored_offers(path: Path) -> list[Offer] | None:
    """Return the offers in `path`, or None if it is missing or damaged."""
    try:
        with np.load(path, allow_pickle=False) as file:
            own = {name: file[name].tolist() for name in file.files}
        links = zip(own["places"], own["probabilities"], strict=True)
        columns = (own[name] for name in ("spans", "p_mention", "p_none", "counts", "types"))
        return [
            Offer((first, last), p_mention, p_none, list(islice(links, count)), entity_type)
            for (first, last), p_mention, p_none, count, entity_type in zip(*columns, strict=True)
        ]
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error):
        return None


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
