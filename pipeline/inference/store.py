"""Computing an array for each document of a corpus, once, so that runs can share it from disk."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pipeline.base.files import atomic_file, file_digest, remove, write_json
from pipeline.corpus.stored import stored_documents, word_count
from pipeline.text.document import SPLITS, Document

FORMAT_VERSION = 1


@contextmanager
def storing(
    corpus: Path,
    compute: Callable[[Document], np.ndarray],
    about: dict[str, Any],
    out: Path,
    checkpoint_root: Path,
) -> Iterator[Path]:
    """Yield the filled folder, which then becomes `out`. A kill loses one document.

    `about` holds all that decides the arrays besides the text, and goes into about.json.
    """
    texts = [file_digest(corpus / f"{name}.parquet") for name in ("documents", "tokens")]
    key = hashlib.sha256(json.dumps([about, texts]).encode()).hexdigest()[:24]
    folder = checkpoint_root / f"{out.parent.name}-{out.name}-{key}"
    with tqdm(desc=out.name, total=word_count(corpus), unit="word", disable=None) as bar:
        for number, document in stored_documents(corpus, *SPLITS):
            if not _is_whole(path := folder / f"{number}.npy"):
                with atomic_file(path) as draft, draft.open("wb") as file:
                    np.save(file, compute(document))
            bar.update(len(document.words))
    write_json(folder / "about.json", {"format_version": FORMAT_VERSION, **about})
    yield folder
    remove(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(folder, out)


def _is_whole(path: Path) -> bool:
    """Return whether the array is there, and was not cut short as by a power cut."""
    try:
        np.load(path, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):
        return False
    return True
