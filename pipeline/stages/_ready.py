"""Models and scores that `side-by-side` has made, kept until their own stages take them.

Each lies under a hash of what its stage depends on. Nothing here imports torch, so taking one is
quick.
"""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import atomic_file, file_digest, is_sealed, remove, seal, write_text
from pipeline.stages._guard import is_run_by_dvc

_LAST_TAKEN = layout.READY / "last-taken"
_SEAL = "checksum"


def ready_model(name: str, seed: int) -> Path:
    return _place(f"{name}-{seed}", layout.run_file(name))


def ready_scores(model: Path) -> Path:
    data = sorted([*model.glob("*"), *layout.CORPUS.glob("*.parquet")], key=lambda path: path.name)
    return _place(model.name, layout.CODE / "evaluate", layout.PARAMS, *data)


def _place(label: str, *inputs: Path) -> Path:
    facts = [label, *(file_digest(path) for path in inputs if path.is_file())]
    return layout.READY / hashlib.sha256(" ".join(facts).encode()).hexdigest()[:24] / label


def is_ready(folder: Path) -> bool:
    """Return whether `folder` holds a finished result that has not been damaged since."""
    return is_sealed(folder.with_name(_SEAL), folder.glob("*"))


def make_ready(folder: Path, write: Callable[[Path], None]) -> None:
    """Have `write` fill `folder`, unless the result is there already."""
    if not is_ready(folder):
        write(folder)
        seal(folder.with_name(_SEAL), folder.glob("*"))


def take(ready: Path, out: Path) -> bool:
    """Copy `ready` to `out`, and return whether there was one to copy."""
    # Only under DVC is it checked that the digests in the hash are those of the code as it stands.
    if not (is_run_by_dvc() and is_ready(ready)):
        return False
    # Until DVC has recorded a stage, a kill loses its output. So the last result stays for a while.
    last = _LAST_TAKEN.read_text("ascii", "replace") if _LAST_TAKEN.exists() else ""
    if last == ready.parent.name and _is_in_dvc_cache(ready):
        remove(ready.parent)  # DVC has this result and still runs the stage, so it was forced
        return False
    with atomic_file(out) as draft:
        shutil.copytree(ready, draft)
    for folder in layout.READY.iterdir():
        if folder.name == last and folder != ready.parent:
            remove(folder)
    write_text(_LAST_TAKEN, ready.parent.name)
    return True


def _is_in_dvc_cache(folder: Path) -> bool:
    from dvc.repo import Repo

    with Repo() as project:
        cache = project.cache.local
        return all(cache.exists(file_digest(path, "md5")) for path in folder.iterdir())
