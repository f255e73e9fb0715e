"""Keeping a resolver's offers on disk, so that no text goes through the encoder twice.

A file holds places of words and probabilities, and none of the words themselves.
"""

import zlib
from contextlib import suppress
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from pipeline.base.files import atomic_file
from pipeline.coref.linking import Offer
from pipeline.corpus.download import cache_folder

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
