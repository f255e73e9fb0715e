"""A trained resolver together with its encoder, ready for new text.

Its result for a text is a list of *offers*: the network's probabilities for each span, as
linking.py describes them. Offers are cached on disk, so that no text goes through the encoder
twice. A cached file holds positions of words, types and probabilities, and none of the words.
"""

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

# The resolvers that ship with the package lie here, each in a folder with its corpus's name.
# shipping.py makes them.
SHIPPED_FOLDER = Path(__file__).with_name("shipped")
CORPUS_OF_BUILTIN = {"builtin": "litbank", "builtin-gum": "gum"}

_MOST_CACHED_BYTES = 200_000_000  # This holds the offers of about a hundred novels.
_LEAST_BYTES_PER_FILE = 20_000  # Any file counts as this large, so there are at most ten thousand.


def _ignore_progress(words: int) -> None:
    """Do nothing, for callers that show no progress."""


class Annotator:
    """A coreference resolver that has been loaded, and can read any text in its language."""

    def __init__(self, folder: Path, device: torch.device, is_lazy: bool = False) -> None:
        """Load the resolver in `folder`, which may also be "builtin" or "builtin-gum".

        With `is_lazy`, its encoder is loaded only when a text has to be read.
        """
        self.name = str(folder)
        folder = _resolver_folder(folder)
        self.resolver = Resolver.load(folder, device)
        self.splits_hyphens = self.resolver.settings.splits_hyphens
        # resolver.json holds the weights' checksum, so its digest identifies the whole resolver.
        self.digest = file_digest(folder / "resolver.json")
        self.about: dict[str, object] = {"model": self.name, "revision": self.digest}
        self._weights_digest = file_digest(folder / "weights.safetensors")
        self._knows_only_english = folder.parent == SHIPPED_FOLDER
        self._device = device
        if not is_lazy:
            _ = self.encoder

    @cached_property
    def encoder(self) -> "Encoder":
        """Return the pretrained encoder that the resolver was trained on, loaded at first use."""
        # The import takes seconds, and a text whose offers are cached never needs it.
        from pipeline.coref.encoder import Encoder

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
        self,
        document: Document,
        advance: Callable[[int], object] = _ignore_progress,
        kept: Path | None = None,
    ) -> list[Offer]:
        """Return each kept span with its probabilities of being a mention and of each antecedent.

        `advance` is called with the number of words in each stretch that has been read. If `kept`
        is a folder, the result is taken from it where possible, and is otherwise stored in it.
        """
        if kept is None:
            return self._read(document, advance)
        path = kept / f"{self._cache_key(document)}.npz"
        offers = _load_offers(path)
        if offers is None:
            offers = self._read(document, advance)
            _store_offers(offers, path)
        else:
            advance(len(document.words))
        return offers

    def links(
        self, document: Document, advance: Callable[[int], object] = _ignore_progress
    ) -> Links:
        """Return each span's antecedent and its runner-up, as reranking needs them.

        They are decided by linking.py, even if the resolver otherwise uses the steps for books.
        """
        return link(self.resolver.settings, document, self.offers(document, advance))

    def _read(self, document: Document, advance: Callable[[int], object]) -> list[Offer]:
        """Return the document's offers, computed anew by the encoder and the network.

        Raise UserError if a resolver that ships is given a text that is not English.
        """
        if self._knows_only_english and not is_english(document.words):
            raise UserError(
                f"The words of {quoted(document.name)} do not look like English, and {self.name} "
                "knows no other language. Give a resolver that is trained on a corpus in yours: "
                "`entitylm init FOLDER` makes a project, in which `entitylm add resolver && dvc "
                "repro resolve` trains one. Set its corpus.source and encoder.name first."
            )

        def states() -> Iterator[Tensor]:
            for window in self.encoder.windows(document):
                yield self.encoder.read(window)
                advance(len(window))

        return read_offers(self.resolver, document, states())

    def _cache_key(self, document: Document) -> str:
        """Return a hash of all that decides the document's offers, to name their cached file."""
        # Calibration comes after the offers, so a change to it leaves them valid.
        settings = self.resolver.settings.model_dump(exclude={"calibration", "book_calibration"})
        reader = _code_digest(), settings, self._weights_digest, self._device.type
        text = document.words, document.sentence_starts, document.spacing()
        facts = reader, text, document.speakers, document.genre
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def _resolver_folder(name: Path) -> Path:
    """Return the folder of the resolver that ships as `name`, or else `name` itself.

    If the user has a resolver in a folder that is called "builtin", that one comes first.
    """
    if str(name) in CORPUS_OF_BUILTIN and not (name / "resolver.json").exists():
        return SHIPPED_FOLDER / CORPUS_OF_BUILTIN[str(name)]
    return name


# The cache of offers


@cache
def _code_digest() -> str:
    """Return a digest of this file's code, and of all the package's code that it imports."""
    return code_digest(imported_files([Path(__file__)]))


def offers_cache_folder() -> Path:
    """Return the folder of offers in the user's cache, after trimming it to 200 MB.

    The files that were written first are the ones to be deleted.
    """
    folder = cache_folder() / "annotations"
    bytes_left = _MOST_CACHED_BYTES
    with suppress(OSError):  # Another process may be deleting the same files.
        stats = {path: path.stat() for path in folder.glob("*.npz")}
        newest_first = sorted(stats, key=lambda path: -stats[path].st_mtime)
        for path in newest_first:
            bytes_left -= max(stats[path].st_size, _LEAST_BYTES_PER_FILE)
            if bytes_left < 0:
                path.unlink()
    return folder


def _store_offers(offers: list[Offer], path: Path) -> None:
    """Write `offers` to `path`. A cache that cannot be written only costs time, and is no error."""
    # The antecedents of all offers go into one list, and `counts` says how many each has.
    antecedents = [antecedent for offer in offers for antecedent in offer.antecedents]
    with suppress(OSError), atomic_file(path) as draft, draft.open("wb") as file:
        np.savez_compressed(
            file,
            spans=[offer.span for offer in offers],
            p_mention=[offer.p_mention for offer in offers],
            p_none=[offer.p_none for offer in offers],
            types=[offer.type for offer in offers],
            counts=[len(offer.antecedents) for offer in offers],
            places=[index for index, _ in antecedents],
            probabilities=[probability for _, probability in antecedents],
        )


def _load_offers(path: Path) -> list[Offer] | None:
    """Return the offers that `_store_offers` wrote, or None if the file is missing or damaged."""
    try:
        with np.load(path, allow_pickle=False) as file:
            lists = {name: file[name].tolist() for name in file.files}
        # Each offer takes its own number of antecedents from this one iterator.
        antecedents = zip(lists["places"], lists["probabilities"], strict=True)
        columns = (lists[name] for name in ("spans", "p_mention", "p_none", "counts", "types"))
        return [
            Offer((first, last), p_mention, p_none, list(islice(antecedents, count)), entity_type)
            for (first, last), p_mention, p_none, count, entity_type in zip(*columns, strict=True)
        ]
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, zlib.error):
        return None
