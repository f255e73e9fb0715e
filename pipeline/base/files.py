"""Writing outputs whole or not at all, and hashing inputs."""

import glob
import hashlib
import json
import os
import shlex
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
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


# MERGED: Checking where a command is to write.
TABLE_SUFFIXES = (".csv", ".parquet")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")


def check_targets(
    paths: list[Path],
    overwrite: bool,
    suffixes: Collection[str] = TABLE_SUFFIXES,
    source: Path | None = None,
) -> None:
    """Raise UserError if an output has the wrong kind of name, or would overwrite a file."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError("Two of the outputs are the same file.")
    for path in paths:
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise UserError(f"{path}: give a file whose name ends in {' or '.join(suffixes)}.")
        if source and source.exists() and path.exists() and path.samefile(source):
            raise UserError(f"{path} is the input. Write to another file.")
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Give another name, or --force to overwrite it.")


@contextmanager
def reserved(path: Path, overwrite: bool) -> Iterator[None]:
    """Keep `path` for this process while the block works out what to write there.

    It raises UserError at once if the file cannot be written, or if another command has reserved
    it. The reservation is an empty draft, so one that a killed process left is cleared away.
    """
    claim = path.with_name(f".{path.name}.claim.{os.getpid()}.partial")
    new_folders = [folder for folder in path.parents if not os.path.lexists(folder)]
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            claim.touch()
        except OSError as error:
            cause = "a folder on its way is a file" if isinstance(error, FileExistsError) else None
            raise UserError(f"{path} cannot be written: {cause or error.strerror}.") from None
        if not overwrite:
            remove_abandoned_drafts(path.parent)
            claims = path.parent.glob(f".{glob.escape(path.name)}.claim.*.partial")
            if any(other != claim for other in claims):
                raise UserError(f"Another command is about to write {path}. Give another name.")
            must_be_new.add(path)
        yield
    finally:
        must_be_new.discard(path)
        with suppress(OSError):  # a folder stays if the output is in it
            claim.unlink()
            for folder in new_folders:
                folder.rmdir()


def require_outside(out: Path, source: Path) -> None:
    if source.resolve() in out.resolve().parents:
        raise UserError(
            f"{out} is inside {source}, where it would count as input. Write elsewhere."
        )
