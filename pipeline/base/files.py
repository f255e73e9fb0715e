"""Writing outputs whole or not at all, and hashing inputs."""

import hashlib
import json
import os
import shlex
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from pipeline.base.errors import UserError

must_be_new: set[Path] = set()  # outputs that a running command has promised not to overwrite


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        try:
            shutil.rmtree(path)
        except PermissionError:  # Windows will not delete a read-only file, and git's are
            for file in (each for each in path.rglob("*") if not each.is_symlink()):
                file.chmod(file.stat().st_mode | stat.S_IWRITE)
            shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete the drafts in `folder` of processes that were killed before they could do so."""
    for draft in folder.glob(".*.*.partial"):
        process = draft.name.split(".")[-2]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with suppress(OSError):  # another process may be at it too
                remove(draft)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path beside `path` that takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if path.is_file():  # it may be private, and so must its draft be
            draft.touch(0o600)
        yield draft
        if path in must_be_new and path.exists():
            rescued = draft.replace(path.with_stem(f"{path.stem}-{os.getpid()}"))
            raise UserError(f"Another program has written {path} meanwhile. Ours is {rescued}.")
        if draft.is_dir():
            remove(path)
        elif path.is_file():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        remove(draft)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block succeeds."""
    with atomic_file(path) as draft:
        remove(draft)
        draft.mkdir()
        yield draft


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(require(path).read_bytes())
    except ValueError as error:
        raise damaged(path, error) from None


def damaged(path: Path, cause: object) -> UserError:
    # Without --force, DVC keeps a file that differs from its cache.
    return UserError(
        f"{path} is damaged ({' '.join(str(cause).split())}). Copy it again or, if a stage wrote "
        f"it, restore it with `dvc checkout --force {shlex.quote(str(path))}`."
    )


def made_by_other_code(folder: Path, sign: str) -> UserError:
    """Return the error for a model or resolver whose equations are not those that are running."""
    return UserError(
        f"{folder} was trained by other code than this: {sign.rstrip('.')}. Open it with "
        "`python -m pipeline` in the project that trained it, with the code as it was then, or "
        "train it again with `dvc repro`."
    )


def require(path: Path) -> Path:
    """`path`, which an earlier stage should have written."""
    if not path.exists():
        raise UserError(f"{path} is missing. `dvc repro` makes it, or `dvc checkout` restores it.")
    return path


def check_format(path: Path, found: object, supported: int) -> None:
    if not isinstance(found, int):
        raise UserError(f"{path} has no format version, so this pipeline did not write it.")
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, and this release reads up to {supported}. "
            "Upgrade entitylm to open it."
        )


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()


def tree_digest(root: Path, paths: Iterable[Path]) -> str:
    """SHA-256 of the files' contents and of their names below `root`."""
    names = sorted(path.relative_to(root).as_posix() for path in paths)
    listing = "".join(f"{file_digest(root / name)}  {name}\n" for name in names)
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def seal(checksum: Path, files: Iterable[Path]) -> None:
    """Write a digest of `files` to the file `checksum`, whose folder holds them."""
    write_text(checksum, tree_digest(checksum.parent, files))


def is_sealed(checksum: Path, files: Iterable[Path]) -> bool:
    """Return whether `files` are exactly those that `seal` was given, with the same bytes."""
    try:
        return checksum.read_bytes() == tree_digest(checksum.parent, files).encode()
    except FileNotFoundError:
        return False
