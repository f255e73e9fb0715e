"""Computing an array for each document of a corpus, once, so that runs can share it from disk."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from pipeline.backbones._network import Network, PretrainedOptions
from pipeline.base.files import atomic_file, file_digest, remove, write_json
from pipeline.config import PretrainedParams, PretrainedSource
from pipeline.corpus.tables import stored_documents, word_count
from pipeline.project.code_digest import code_digest, imported_files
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
    """Yield a folder with `compute(document)` in NUMBER.npy for each document of `corpus`.

    After the block the folder becomes `out`. Until then it lies under `checkpoint_root`, so a
    killed run loses only one document. `about` holds all that decides the arrays besides the text,
    and goes into about.json.
    """
    table_digests = [file_digest(corpus / f"{name}.parquet") for name in ("documents", "tokens")]
    key = hashlib.sha256(json.dumps([about, table_digests]).encode()).hexdigest()[:24]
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


def store_states(
    params: PretrainedParams, corpus: Path, out: Path, checkpoint_root: Path, device: torch.device
) -> None:
    """Write a pretrained network's states for each document, and its vocabulary, into `out`.

    This is the states stage. The network reads the corpus once, for all runs and seeds on it.
    """
    options = PretrainedOptions(context=params.context, stride=params.stride, precision="float32")
    network = Network(params.name, device, options)
    network.require_fit_for_head(params.inner_layers)
    source = PretrainedSource(
        name=params.name.partition("@")[0] if network.revision else params.name,
        revision=network.revision,
        context=network.context,
        stride=network.stride,
        inner_layers=params.inner_layers,
        width=network.output_layer()["weight"].shape[1],
        output_digest=network.output_digest(),
        code_digest=code_digest(imported_files([Path(__file__)])),
    )

    def states(document: Document) -> np.ndarray:
        ids = network.vocabulary.split(document.words, document.gaps()).ids
        windows = network.windows(np.append(np.int32(network.vocabulary.roles.start), ids))
        return network.frozen_states(windows, params.inner_layers)

    with storing(corpus, states, {"source": source.model_dump()}, out, checkpoint_root) as folder:
        network.vocabulary.save(folder / "vocabulary.json")
