"""Models and scores that `side-by-side` has made, kept until their own stages take them.

Such a result is called ready. It lies in .checkpoints/ready/HASH/RUN-SEED, where the hash covers
what its stage depends on, so a result of other settings or code is never taken. Nothing here
imports torch, so taking a result is quick.
"""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import atomic_file, file_digest, is_sealed, remove, seal, write_text
from pipeline.stages._guard import is_run_by_dvc

_LAST_TAKEN = layout.READY / "last-taken"  # holds the hash of the result that was taken last
_SEAL = "checksum"  # the name of the file beside a result that holds its digest


def ready_model(name: str, seed: int) -> Path:
    """Return the folder for this run's model if it is trained ahead of its own DVC stage.

    The stage `side-by-side` does that, for several runs at once. The folder may not exist yet.
    """
    return _ready_folder(f"{name}-{seed}", layout.run_file(name))


def ready_scores(model: Path) -> Path:
    """Return the folder for the scores of `model` if they are made ahead of their own DVC stage.

    The stage `side-by-side` does that, for several models at once. The folder may not exist yet.
    """
    data = sorted([*model.glob("*"), *layout.CORPUS.glob("*.parquet")], key=lambda path: path.name)
    return _ready_folder(model.name, layout.CODE / "evaluate", layout.PARAMS, *data)


def _ready_folder(label: str, *inputs: Path) -> Path:
    """Return the path .checkpoints/ready/HASH/LABEL, with a hash of `label` and of these files."""
    facts = [label, *(file_digest(path) for path in inputs if path.is_file())]
    return layout.READY / hashlib.sha256(" ".join(facts).encode()).hexdigest()[:24] / label


def is_ready(folder: Path) -> bool:
    """Return whether `folder` holds a finished result that has not been damaged since."""
    return is_sealed(folder.with_name(_SEAL), folder.glob("*"))


def make_ready(folder: Path, write: Callable[[Path], None]) -> None:
    """Have `write` fill `folder`, and store its checksum, unless the result is there already."""
    if not is_ready(folder):
        write(folder)
        seal(folder.with_name(_SEAL), folder.glob("*"))


def take_ready_result(ready: Path, out: Path) -> bool:
    """Copy the folder `ready` to `out` if it holds a usable result, and return whether it did."""
    # Only under DVC is it checked that the digests in the hash are those of the code as it stands.
    if not (is_run_by_dvc() and is_ready(ready)):
        return False
    # Until DVC has recorded a stage, a kill loses its output. So a result is deleted only when
    # the next one is taken.
    last_taken = _LAST_TAKEN.read_text("ascii", "replace") if _LAST_TAKEN.exists() else ""
    if last_taken == ready.parent.name and _is_in_dvc_cache(ready):
        # DVC has this result and still runs the stage. So the user has forced it to do its work.
        remove(ready.parent)
        return False
    with atomic_file(out) as draft:
        shutil.copytree(ready, draft)
    for folder in layout.READY.iterdir():
        if folder.name == last_taken and folder != ready.parent:
            remove(folder)
    write_text(_LAST_TAKEN, ready.parent.name)
    return True


def _is_in_dvc_cache(folder: Path) -> bool:
    """Return whether DVC's cache holds every file in `folder`."""
    from dvc.repo import Repo

    with Repo() as project:
        cache = project.cache.local
        return all(cache.exists(file_digest(path, "md5")) for path in folder.iterdir())
