"""Models and scores that `side-by-side` has made, kept until their own stages take them.

Each lies under a hash of what its stage depends on. Nothing here imports torch, so taking one is
quick.
"""

import hashlib
import os
import shutil
from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import atomic_file, file_digest, remove, write_text

_LAST_TAKEN = layout.READY / "last-taken"


def ready_model(name: str, seed: int) -> Path:
    return _place(f"{name}-{seed}", layout.run_file(name))


def ready_scores(model: Path) -> Path:
    data = sorted([*model.glob("*"), *layout.CORPUS.glob("*.parquet")], key=lambda path: path.name)
    return _place(model.name, layout.CODE / "evaluate", layout.PARAMS, *data)


def _place(label: str, *inputs: Path) -> Path:
    facts = [label, *(file_digest(path) for path in inputs if path.is_file())]
    return layout.READY / hashlib.sha256(" ".join(facts).encode()).hexdigest()[:24] / label


def take(ready: Path, out: Path) -> bool:
    """Copy `ready` to `out`, and return whether there was one to copy."""
    # Only DVC sees to it that the digests in the hash are those of the code as it stands.
    if "DVC_STAGE" not in os.environ or not ready.is_dir():
        return False
    with atomic_file(out) as draft:
        shutil.copytree(ready, draft)
    # Until DVC has recorded a stage, a kill loses its output. By now it has recorded the last one.
    if _LAST_TAKEN.exists() and (last := _LAST_TAKEN.read_text()) != ready.parent.name:
        remove(layout.READY / last)
    write_text(_LAST_TAKEN, ready.parent.name)
    return True
