"""A trained resolver together with its encoder, ready for new text.

Its result for a text is a list of *offers*: the network's probabilities for each span, as
linking.py describes them. Offers are cached on disk, so that no text goes through the encoder
twice. A cached file holds positions of words, types and probabilities, and none of the words.

The encoder's *precision* is that of its matrix products: "float32", or "int8", which is faster and
changes a few decisions. "auto" lets `Annotator.precision_for` choose for each document.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache, cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from pipeline.backbones._int8_layers import has_fast_int8
from pipeline.base.errors import UserError, option, quoted
from pipeline.base.files import atomic_file, file_digest, tree_digest
from pipeline.base.snapshot import PACKAGE
from pipeline.coref.linking import Links, Offer, link, read_offers
from pipeline.coref.resolver import Resolver
from pipeline.coref.workers import one_torch_thread, results_in_order, worker_count
from pipeline.corpus.sources import cache_folder
from pipeline.text.document import Document
from pipeline.text.language import is_english

if TYPE_CHECKING:
    from tqdm import tqdm

    from pipeline.coref.encoder import Encoder

EncoderPrecision = Literal["auto", "float32", "int8"]

# The resolvers that ship with the package lie here, each in a folder with its corpus's name.
# shipping.py makes them.
SHIPPED_FOLDER = Path(__file__).with_name("shipped")
CORPUS_OF_BUILTIN = {"builtin": "litbank", "builtin-gum": "gum"}

_MOST_CACHED_BYTES = 200_000_000  # This holds the offers of about a hundred novels.
_LEAST_BYTES_PER_FILE = 20_000  # Any file counts as this large, so there are at most ten thousand.

# A shorter document does not repay the time that it takes to round the encoder's weights.
_FEWEST_WORDS_FOR_INT8 = 2_000
# Fewer words fill too few windows to share out, so PyTorch's own threads read them.
_FEWEST_WORDS_FOR_WORKERS = 1_000
# Documents are read in batches of at least this many words, so that short ones keep all cores busy.
_WORDS_PER_BATCH = 20_000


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
        self._is_shipped = folder.resolve().parent == SHIPPED_FOLDER.resolve()
        self._device = device
        if not is_lazy:
            _ = self.encoder

    @cached_property
    def encoder(self) -> "Encoder":
        """Return the pretrained encoder that the resolver was trained on, loaded at first use."""
        # A text whose offers are cached never needs this import.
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

    @cached_property
    def _int8_encoder(self) -> "Encoder":
        """Return a faster copy of the pretrained encoder, quantised to int8 at first use."""
        encoder = self.encoder
        with one_torch_thread():  # The last bit of a sum could tip the rounding of a weight.
            return encoder.rounded_to_int8()

    def precision_for(self, document: Document, precision: EncoderPrecision) -> EncoderPrecision:
        """Return "int8" or "float32": the precision in which the document is to be read.

        "auto" is int8 for a long document, if the processor gains from it and the resolver is one
        that ships. What it costs any other resolver has not been measured. Raise UserError if int8
        is asked for and cannot be had.
        """
        is_worthwhile = self._is_shipped and len(document.words) >= _FEWEST_WORDS_FOR_INT8
        if precision == "float32" or (precision == "auto" and not is_worthwhile):
            return "float32"
        if self._device.type == "cpu" and has_fast_int8():
            return "int8"
        if precision == "int8":
            raise UserError(
                f"{option('precision', 'int8')} runs only on a CPU that has AVX2, and not on a "
                f"GPU. Give {option('precision', 'auto')}."
            )
        return "float32"

    def offers(self, document: Document, kept: Path | None = None) -> list[Offer]:
        """Return the network's probabilities for each candidate mention, one `Offer` per span.

        An offer says how likely the span is to be a mention, and to refer back to each of some
        earlier spans. They are computed in float32. If `kept` is a folder, the result is taken from
        it where possible, and is otherwise stored in it.
        """
        [offers] = self.offers_of_each([document], kept)
        return offers

    def offers_of_each(
        self,
        documents: Iterable[Document],
        kept: Path | None = None,
        precision: EncoderPrecision = "float32",
        bar: "tqdm[Any] | None" = None,
    ) -> Iterator[list[Offer]]:
        """Yield for each document its spans' mention and antecedent probabilities (its offers).

        The encoder runs in the given `precision`, and `kept` is a folder that caches the results.
        The progress `bar` counts only the words of documents that are not cached.
        """
        for batch in _batches(documents):
            keys = [self._cache_key(document, precision) for document in batch]
            offers_by_key: dict[str, list[Offer]] = {}
            unread: dict[str, Document] = {}
            for key, document in dict(zip(keys, batch, strict=True)).items():
                offers = _load_offers(kept / f"{key}.npz") if kept else None
                if offers is None:
                    unread[key] = document
                else:
                    offers_by_key[key] = offers
            offers_by_key |= self._read_together(unread, kept, precision, bar)
            yield from (offers_by_key[key] for key in keys)

    def words_to_read(
        self, documents: Iterable[Document], kept: Path | None, precision: EncoderPrecision
    ) -> int:
        """Return how many words must be encoded: those of documents not cached in `kept`."""
        if kept is None:
            return sum(len(document.words) for document in documents)
        word_counts = {
            self._cache_key(document, precision): len(document.words) for document in documents
        }
        with suppress(OSError):  # A cache that cannot be read spares nothing.
            for path in kept.glob("*.npz"):
                word_counts.pop(path.stem, None)
        return sum(word_counts.values())

    def links(self, document: Document, advance: Callable[[int], object] | None = None) -> Links:
        """Return each candidate mention's best and second best antecedent, as reranking needs them.

        They come from the network's probabilities, without the rules for speakers in book/, even if
        the resolver otherwise uses those. `advance` is a progress callback, which gets the number
        of the document's words once they have been read.
        """
        offers = self.offers(document)
        if advance:
            advance(len(document.words))
        return link(self.resolver.settings, document, offers)

    def _read_together(
        self,
        documents: dict[str, Document],
        kept: Path | None,
        precision: EncoderPrecision,
        bar: "tqdm[Any] | None",
    ) -> dict[str, list[Offer]]:
        """Return each document's mention and antecedent probabilities (offers), computed anew.

        The result has the same cache keys as `documents`. If `kept` is a folder, each document's
        offers are stored in it at once, so that a stopped run can go on.
        """
        word_count = sum(len(document.words) for document in documents.values())
        offers_by_key = {}
        with ExitStack() as stack:
            workers = 1
            if self._device.type == "cpu" and word_count >= _FEWEST_WORDS_FOR_WORKERS:
                workers = worker_count()
                stack.enter_context(one_torch_thread())
            states = self._states(list(documents.values()), precision, workers, bar)
            stack.enter_context(closing(states))
            for key, document in documents.items():
                offers_by_key[key] = self._read(document, states)
                if kept:
                    _store_offers(offers_by_key[key], kept / f"{key}.npz")
        return offers_by_key

    def _states(
        self,
        documents: Sequence[Document],
        precision: EncoderPrecision,
        workers: int,
        bar: "tqdm[Any] | None",
    ) -> Generator[Tensor, None, None]:
        """Yield the encoder's word vectors [words, width] for each document in turn.

        Each tensor covers one window, which is a run of words that the encoder reads at once.
        """
        tasks = []
        for document in documents:
            is_int8 = self.precision_for(document, precision) == "int8"
            encoder = self._int8_encoder if is_int8 else self.encoder
            tasks += [partial(encoder.read, window) for window in encoder.windows(document)]
        if bar is not None and not bar.n:
            # The encoder has just been loaded, and that time says nothing about the time to go.
            bar.unpause()
        with closing(results_in_order(tasks, workers)) as results:
            for states in results:
                if bar is not None:
                    bar.update(len(states))
                yield states

    def _read(self, document: Document, states: Iterator[Tensor]) -> list[Offer]:
        """Return the mention and antecedent probabilities (offers) of the document's spans.

        The encoder's vectors for its words are consumed from the start of `states`. Raise UserError
        if a resolver that ships is given a text that is not English.
        """
        if self._is_shipped and not is_english(document.words):
            raise UserError(
                f"The words of {quoted(document.name)} do not look like English, and {self.name} "
                "knows no other language. Give a resolver that is trained on a corpus in yours: "
                "`entitylm init FOLDER` makes a project, in which `entitylm add resolver && dvc "
                "repro resolve` trains one. Set its corpus.source and encoder.name first."
            )
        return read_offers(self.resolver, document, states)

    def _cache_key(self, document: Document, precision: EncoderPrecision) -> str:
        """Return a hash of all that decides the network's output for the document, to cache it."""
        # Calibration comes after the offers, so a change to it leaves them valid.
        settings = self.resolver.settings.model_dump(exclude={"calibration", "book_calibration"})
        reader = _code_digest(), settings, self._weights_digest, self._device.type
        used_precision = self.precision_for(document, precision)
        text = document.words, document.sentence_starts, document.spacing()
        facts = reader, used_precision, text, document.speakers, document.genre
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def _batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Yield the documents in order, in lists that end once they have `_WORDS_PER_BATCH` words."""
    batch, word_count = [], 0
    for document in documents:
        batch.append(document)
        word_count += len(document.words)
        if word_count >= _WORDS_PER_BATCH:
            yield batch
            batch, word_count = [], 0
    if batch:
        yield batch


def _resolver_folder(name: Path) -> Path:
    """Return the package's folder for a resolver's name such as "builtin", or else `name` itself.

    If the user has a resolver in a folder that is called "builtin", that one comes first.
    """
    if str(name) in CORPUS_OF_BUILTIN and not (name / "resolver.json").exists():
        return SHIPPED_FOLDER / CORPUS_OF_BUILTIN[str(name)]
    return name


# The cache of offers


@cache
def _code_digest() -> str:
    """Return a hash of the source files that compute the network's output, for cache keys.

    The rules in book/ come after the network, and are left out.
    """
    # Hashing these folders takes milliseconds, while following this file's imports takes a second.
    folders = ("coref", "backbones", "kernels", "text")
    files = [path for folder in folders for path in (PACKAGE / folder).glob("*.py")]
    return tree_digest(PACKAGE, files)


def offers_cache_folder() -> Path:
    """Return the user's folder of cached network outputs (offers), after trimming it to 200 MB.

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
    """Write a document's mention and antecedent probabilities to the .npz file `path`.

    A cache that cannot be written only costs time, and is no error.
    """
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
    """Return the mention and antecedent probabilities that `_store_offers` wrote to `path`.

    Return None if the file is missing or damaged.
    """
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
