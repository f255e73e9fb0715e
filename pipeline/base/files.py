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


def _remove_abandoned_drafts(folder: Path) -> None:
    """A killed process cannot clear up after itself."""
    for draft in folder.glob(".*.*.partial"):
        process = draft.name.split(".")[-2]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with suppress(OSError):  # another process may be at it too
                remove(draft)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path beside `path` that takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if path.is_file():  # it may be private, and so must its draft be
            draft.touch(0o600)
        yield draft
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
