"""Writing outputs whole or not at all, and checking the files that are read back.

An output is first written as a draft, `.NAME.PID.partial` in the same folder, and then renamed.
So a process that is killed never leaves half a file under the real name. The process id in the
draft's name tells later processes whether the draft is still being written.
"""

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

from pipeline.base.errors import UserError, option

TABLE_SUFFIXES = (".csv", ".parquet")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")

# The outputs that this process has reserved, and has promised not to overwrite.
_must_be_new: set[Path] = set()


# Writing


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the `with` block succeeds.

    The block may write a file or a folder there. If it fails, `path` stays as it was.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if path.is_file():
            draft.touch(0o600)  # The old file may be private, so its draft starts out private.
        yield draft
        if path in _must_be_new and path.exists():
            rescued = draft.replace(path.with_stem(f"{path.stem}-{os.getpid()}"))
            raise UserError(f"Another program has written {path} meanwhile. Ours is {rescued}.")
        if draft.is_dir():
            remove(path)  # A rename cannot replace a folder that has files in it.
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
    """Write `text` to `path` as UTF-8, whole or not at all, and with its line ends unchanged."""
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    """Write `value` to `path` as indented JSON. NaN and infinity raise ValueError."""
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def remove(path: Path) -> None:
    """Delete a file, a link or a whole folder. A path that does not exist is no error."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        # Windows will not delete a read-only file, and git's own files are read-only.
        for file in path.rglob("*"):
            if not file.is_symlink():
                file.chmod(file.stat().st_mode | stat.S_IWRITE)
        shutil.rmtree(path)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Delete the temporary `.NAME.PID.partial` files in `folder` whose processes have ended."""
    for draft in folder.glob(".*.*.partial"):
        process_id = draft.name.split(".")[-2]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            with suppress(OSError):  # Another process may be deleting it too.
                remove(draft)


# Checking the outputs that a user names, before any work is spent on them


def check_targets(
    paths: list[Path],
    overwrite: bool,
    suffixes: Collection[str] = TABLE_SUFFIXES,
    source: Path | None = None,
) -> None:
    """Raise UserError unless the output `paths` are distinct files that may be written.

    Each must end in one of `suffixes`, must not be the input `source`, and may exist already only
    if `overwrite` is true.
    """
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError("Two of the outputs are the same file.")
    for path in paths:
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise UserError(f"{path}: give a file whose name ends in {' or '.join(suffixes)}.")
        if source and source.exists() and path.exists() and path.samefile(source):
            raise UserError(f"{path} is the input. Write to another file.")
        if path.exists() and not overwrite:
            raise UserError(
                f"{path} exists. Give another name, or {option('force')} to overwrite it."
            )


def require_outside(out: Path, source: Path) -> None:
    """Raise UserError if the output `out` lies inside the input folder `source`."""
    if source.resolve() in out.resolve().parents:
        raise UserError(
            f"{out} is inside {source}, where it would count as input. Write elsewhere."
        )


@contextmanager
def reserved(path: Path, overwrite: bool) -> Iterator[None]:
    """Keep `path` for this process while the block works out what to write there.

    It raises UserError at once if the file cannot be written or, unless `overwrite` is true, if
    another command has reserved it. The reservation is an empty draft, so one that a killed
    process left is cleared away.
    """
    claim = path.with_name(f".{path.name}.claim.{os.getpid()}.partial")
    new_folders = [folder for folder in path.parents if not os.path.lexists(folder)]
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            claim.touch()
        except FileExistsError:
            raise UserError(f"{path} cannot be written: a folder on its way is a file.") from None
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error.strerror}.") from None
        if not overwrite:
            _remove_abandoned_drafts(path.parent)
            claims = path.parent.glob(f".{glob.escape(path.name)}.claim.*.partial")
            if any(other != claim for other in claims):
                raise UserError(f"Another command is about to write {path}. Give another name.")
            _must_be_new.add(path)
        yield
    finally:
        _must_be_new.discard(path)
        with suppress(OSError):  # A new folder that holds the output is not empty, and so stays.
            claim.unlink()
            for folder in new_folders:
                folder.rmdir()


# Reading what a stage wrote


def require(path: Path) -> Path:
    """Return `path`, which an earlier stage should have written. Raise UserError if it has not."""
    if not path.exists():
        raise UserError(f"{path} is missing. `dvc repro` makes it, or `dvc checkout` restores it.")
    return path


def read_json(path: Path) -> Any:
    """Return the value in a JSON file. Raise UserError if the file is missing or damaged."""
    try:
        return json.loads(require(path).read_bytes())
    except ValueError as error:
        raise damaged(path, error) from None


def check_format(path: Path, found: object, supported: int) -> None:
    """Raise UserError unless `found`, the format version in `path`, is at most `supported`."""
    if not isinstance(found, int):
        raise UserError(f"{path} has no format version, so this pipeline did not write it.")
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, and this release reads up to {supported}. "
            "Upgrade entitylm to open it."
        )


def damaged(path: Path, cause: object) -> UserError:
    """Return the error to raise for a damaged file. It says how to restore the file."""
    # Unless it is forced, DVC keeps a file that differs from its cache.
    return UserError(
        f"{path} is damaged ({' '.join(str(cause).split())}). Copy it again or, if a stage wrote "
        f"it, restore it with `dvc checkout --force {shlex.quote(str(path))}`."
    )


def made_by_other_code(folder: Path, sign: str) -> UserError:
    """Return the error to raise for a model or resolver that another version of the code trained.

    `sign` is the evidence, in words that become part of the message.
    """
    return UserError(
        f"{folder} was trained by other code than this: {sign.rstrip('.')}. Open it with "
        "`python -m pipeline` in the project that trained it, with the code as it was then, or "
        "train it again with `dvc repro`."
    )


# Digests


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """Return the hash of a file's bytes, in hexadecimal."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()


def tree_digest(root: Path, paths: Iterable[Path]) -> str:
    """Return one hexadecimal SHA-256 of the files' contents and of their names below `root`.

    The order of `paths` does not matter.
    """
    names = sorted(path.relative_to(root).as_posix() for path in paths)
    listing = "".join(f"{file_digest(root / name)}  {name}\n" for name in names)
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def seal(checksum: Path, files: Iterable[Path]) -> None:
    """Write a digest of `files` to the file `checksum`, whose folder holds them."""
    write_text(checksum, tree_digest(checksum.parent, files))


def is_sealed(checksum: Path, files: Iterable[Path]) -> bool:
    """Return whether `files` still have the names and bytes whose digest is in `checksum`.

    `seal` writes that file. If it or one of `files` is missing, the result is False.
    """
    try:
        return checksum.read_bytes() == tree_digest(checksum.parent, files).encode()
    except FileNotFoundError:
        return False
