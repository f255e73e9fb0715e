"""Digests of all that training reads of a corpus. No change to the other documents moves them."""

import hashlib
from pathlib import Path

import numpy as np

from pipeline.base import layout
from pipeline.base.files import write_text
from pipeline.corpus.split_rows import kept_mentions, split_documents, split_words

_LEARNED = ("train", "dev")


def write_digests(corpus: Path, folder: Path) -> None:
    write_text(folder / layout.WORDS_DIGEST.name, _words_digest(corpus))
    write_text(folder / layout.MENTIONS_DIGEST.name, _mentions_digest(corpus))


def _words_digest(corpus: Path) -> str:
    # One hash per column, since the other documents decide where a row group ends.
    columns = []
    for split in _LEARNED:
        hashes = [hashlib.sha256() for _ in range(4)]
        for part in split_words(corpus, split):
            spellings = np.array([f"{word}\0".encode() for word in part.spellings], dtype=object)
            starts_document = np.diff(part.document, prepend=-1) != 0
            hashes[0].update(b"".join(spellings[part.spelling]))
            arrays = starts_document, part.sentence, part.space_before
            for each, values in zip(hashes[1:], arrays, strict=True):
                each.update(values.tobytes())
        columns += [each.digest() for each in hashes]
    return hashlib.sha256(b"".join(columns)).hexdigest()


def _mentions_digest(corpus: Path) -> str:
    rows = kept_mentions(corpus)
    documents = np.concatenate([split_documents(corpus, split) for split in _LEARNED])
    documents.sort()
    rows = rows[np.isin(rows[:, 0], documents)]
    rows[:, 0] = documents.searchsorted(rows[:, 0])
    return hashlib.sha256(rows.tobytes()).hexdigest()
