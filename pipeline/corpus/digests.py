"""Digests of all that training reads of a corpus. No change to the other documents moves them."""

import hashlib
import json
from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import write_text
from pipeline.corpus.stored import stored_texts

_LEARNED = ("train", "dev")


def write_digests(corpus: Path, folder: Path) -> None:
    words, mentions = hashlib.sha256(), hashlib.sha256()
    for split in _LEARNED:
        for _, text in stored_texts(corpus, split):
            document, kept = text.document, [(m.first, m.last, m.entity) for m in text.kept]
            read = split, document.words, document.sentence_starts, document.spacing()[:-1]
            words.update(json.dumps(read).encode())
            mentions.update(json.dumps(kept).encode())
    write_text(folder / layout.WORDS_DIGEST.name, words.hexdigest())
    write_text(folder / layout.MENTIONS_DIGEST.name, mentions.hexdigest())
