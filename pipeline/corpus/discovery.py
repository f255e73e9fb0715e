"""Which files of a user's folder are the corpus, and which split their names put them in."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.base.errors import InputError, UserError
from pipeline.corpus.readers import is_model_labelled
from pipeline.corpus.readers.formats import (
    WAY_OUT,
    detect_format,
    format_of,
    is_named_like_corpus,
    looks_like,
)
from pipeline.corpus.readers.text import read_head
from pipeline.text.document import ORIGIN

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "minidev", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "minitest"), "test"),
}
_NEVER_CORPUS = re.compile(
    r"^\.|^__MACOSX$|^(readme|licen[cs]e)(\.\w+)?$|(~|\.bak|\.orig)$", re.IGNORECASE
)
_RELEASE_NAME = re.compile(r"\.(v\d+_)?(gold|auto)\w*_(conll|skel)(\.gz)?$")
_MOST_FILES_DESCRIBED = 20
_LANGUAGES = {"english", "chinese", "arabic"}


@dataclass(frozen=True)
class SourceFile:
    name: str  # relative to the corpus's root, with forward slashes
    split: str | None


@dataclass
class Selection:
    """The files of a corpus, and what reports say of it."""

    root: Path
    files: list[SourceFile]
    notes: list[str] = field(default_factory=list)
    name: str = ""
    credit: str = ""
    synthetic: bool = False

    def paths(self) -> Iterator[Path]:
        """Those that exist. A broken link is among `files`, so that its fault is told."""
        return filter(Path.is_file, (self.root / file.name for file in self.files))

    def origin(self) -> str:
        """`ORIGIN` if any file starts with it, as our writers' files do; else nothing."""
        for path in self.paths():
            with suppress(InputError):  # its reader will say what is wrong
                if is_model_labelled(path):
                    return ORIGIN
        return ""


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def _is_other_language(name: Path) -> bool:
    return bool(_LANGUAGES.intersection([*name.parts, *name.name.split(".")]) - {"english"})


# The CoNLL-2012 release holds each document several times. Each rule in turn leaves out
# the files that it matches, unless that would leave none.
_RELEASE_RULES: tuple[tuple[str, Callable[[Path], bool]], ...] = (
    ("in other languages", _is_other_language),
    ("not named like corpus files", lambda name: not is_named_like_corpus(name)),
    ("skeletons", lambda name: "_skel" in name.name),
    ("automatically annotated", lambda name: bool(re.search(r"[._]auto\w*_conll", name.name))),
    ("of later versions", lambda name: bool(re.search(r"\.v(?!4_)\d+_", name.name))),
    ("of the larger release", lambda name: "v12" in name.parts),
)


def select_files(source: Path) -> Selection:
    """The corpus files at or below `source`, in a fixed order."""
    if source.is_file():
        format_of(source)
        return Selection(source.parent, [SourceFile(source.name, split_of(Path(source.name)))])

    found = [path.relative_to(source) for path in visible_files(source)]
    names, notes = _prefer_english_gold(found)
    corpus_names = [name for name in names if looks_like_corpus(source / name)]
    if not corpus_names:
        cause = "the folder holds no coreference corpus" + _what_else(source, names)
        raise InputError(source, None, cause, f"{WAY_OUT}, with archives unpacked.")
    if strays := sorted(set(names) - set(corpus_names)):
        notes.append(f"Ignored {len(strays):,} empty or non-corpus file(s), such as {strays[0]}.")
    files = [SourceFile(name.as_posix(), split_of(name)) for name in corpus_names]
    return Selection(source, files, notes)


def _what_else(folder: Path, names: list[Path]) -> str:
    kinds: dict[str, Path] = {}
    for name in names[:_MOST_FILES_DESCRIBED]:
        with suppress(InputError):
            kinds.setdefault(looks_like(folder / name) or "", name)
    return "".join(f"; {name} looks like {kind}" for kind, name in kinds.items() if kind)


def visible_files(source: Path) -> list[Path]:
    """`source` if it is a file, else the files below it that could hold text."""
    if source.is_file():
        return [source]
    if not source.is_dir():
        hint = " `~` is not expanded here: give the full path." if str(source)[0] == "~" else ""
        raise UserError(f"{source}: there is no such file or folder.{hint}")
    return list(_walk(source, set()))


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # a loop of links
        return
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir(), key=os.fsencode):
        if _NEVER_CORPUS.search(path.name):
            continue
        if path.is_dir():
            yield from _walk(path, visited)
        elif path.is_file() or is_named_like_corpus(path):
            yield path


def looks_like_corpus(path: Path) -> bool:
    """A file named like a corpus file counts even if it is broken, so that its fault is told."""
    try:
        return bool(read_head(path).strip() if is_named_like_corpus(path) else detect_format(path))
    except InputError:
        return is_named_like_corpus(path)


def _prefer_english_gold(names: list[Path]) -> tuple[list[Path], list[str]]:
    is_release = any(_RELEASE_NAME.search(name.name) for name in names)
    if not is_release and not any(".english." in name.name for name in names):
        return names, []
    rules = _RELEASE_RULES if is_release else _RELEASE_RULES[:1]
    left_out = []
    for reason, matches in rules:
        rest = [name for name in names if not matches(name)]
        if len(rest) < len(names) and any(map(is_named_like_corpus, rest)):
            left_out.append(f"{len(names) - len(rest):,} {reason}")
            names = rest
    picked = [name for name in names if is_named_like_corpus(name)] or names
    note = f"Picked {len(picked):,} file(s), such as {picked[0].as_posix()}."
    return names, [f"{note} Left out: {', '.join(left_out)}." if left_out else note]


def split_of(name: Path) -> str | None:
    """A folder that is named for a split decides, then a word in the file's or a folder's name."""
    folders = name.parts[-2::-1]
    for folder in folders:
        if folder.lower() in _SPLIT_WORDS:
            return _SPLIT_WORDS[folder.lower()]
    for part in (name.name, *folders):
        if splits := [_SPLIT_WORDS[word] for word in _words(part) if word in _SPLIT_WORDS]:
            return splits[-1]
    return None
