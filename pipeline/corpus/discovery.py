"""Finding the corpus files in a user's folder, and the split that each one's name puts it in."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.base.errors import InputError, UserError
from pipeline.corpus.readers import is_model_labelled
from pipeline.corpus.readers.formats import (
    FORMATS_ADVICE,
    describe_other_file,
    detect_format,
    is_named_like_corpus,
    require_format,
)
from pipeline.corpus.readers.text import read_head
from pipeline.text.document import MODEL_LABELLED_NOTE

# A word in the name of a file or folder maps to the split that it stands for.
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "minidev", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "minitest"), "test"),
}
# Hidden files, macOS's archive metadata, READMEs, licences and backups are never read.
_NEVER_CORPUS = re.compile(
    r"^\.|^__MACOSX$|^(readme|licen[cs]e)(\.\w+)?$|(~|\.bak|\.orig)$", re.IGNORECASE
)
# The files of the CoNLL-2012 release have names such as `wsj_0001.v4_gold_conll`.
_RELEASE_NAME = re.compile(r"\.(v\d+_)?(gold|auto)\w*_(conll|skel)(\.gz)?$")
_OTHER_RELEASE_LANGUAGES = {"chinese", "arabic"}
_MOST_FILES_DESCRIBED = 20  # This many files are examined to say why a folder holds no corpus.


@dataclass(frozen=True)
class SourceFile:
    """One file of a corpus, and the split that it belongs to."""

    name: str  # This is its path below the corpus's root, with forward slashes.
    split: str | None  # This is None if nothing puts the file in a split.


@dataclass
class Selection:
    """The files that make up a corpus, and what reports say about it."""

    root: Path
    files: list[SourceFile]
    notes: list[str] = field(default_factory=list)  # These tell the user which files were left out.
    name: str = ""
    credit: str = ""  # This says who made the corpus, and under which licence.
    synthetic: bool = False

    def paths(self) -> Iterator[Path]:
        """Return an iterator over the full paths of the files that exist.

        `files` may also list a broken link, so that reading it reports the fault.
        """
        return filter(Path.is_file, (self.root / file.name for file in self.files))

    def origin(self) -> str:
        """Return a phrase saying that a model annotated the corpus, or "" if no file says so.

        It is `MODEL_LABELLED_NOTE`, which heads the files that our coreference resolvers annotate.
        """
        for path in self.paths():
            with suppress(InputError):  # The file's reader will say what is wrong with it.
                if is_model_labelled(path):
                    return MODEL_LABELLED_NOTE
        return ""


def select_files(source: Path) -> Selection:
    """Return the corpus files at or below `source`, in a fixed order and with their splits.

    Raise InputError if there are none.
    """
    if source.is_file():
        require_format(source)
        file = SourceFile(source.name, _split_from_name(Path(source.name)))
        return Selection(source.parent, [file])

    all_names = [path.relative_to(source) for path in visible_files(source)]
    names, notes = _prefer_english_gold(all_names)
    corpus_names = [name for name in names if looks_like_corpus(source / name)]
    if not corpus_names:
        cause = "the folder holds no coreference corpus" + _describe_contents(source, names)
        raise InputError(source, None, cause, f"{FORMATS_ADVICE}, with archives unpacked.")
    if ignored := sorted(set(names) - set(corpus_names)):
        notes.append(f"Ignored {len(ignored):,} empty or non-corpus file(s), such as {ignored[0]}.")
    files = [SourceFile(name.as_posix(), _split_from_name(name)) for name in corpus_names]
    return Selection(source, files, notes)


def visible_files(source: Path) -> list[Path]:
    """Return `source` alone if it is a file, and otherwise all files below it, in sorted order.

    Hidden files, READMEs, licences and backups are left out.
    """
    if source.is_file():
        return [source]
    if not source.is_dir():
        hint = " `~` is not expanded here: give the full path." if str(source)[0] == "~" else ""
        raise UserError(f"{source}: there is no such file or folder.{hint}")
    return list(_walk(source, set()))


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield each visible file below `folder`. `visited` collects the folders already entered."""
    if folder.resolve() in visited:  # Links may form a loop.
        return
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir(), key=os.fsencode):
        if _NEVER_CORPUS.search(path.name):
            continue
        if path.is_dir():
            yield from _walk(path, visited)
        elif path.is_file() or is_named_like_corpus(path):  # The latter may be a broken link.
            yield path


def looks_like_corpus(path: Path) -> bool:
    """Return whether a file is in a corpus format, or is named like a corpus file and not empty.

    A file with such a name counts even if it is broken, so that reading it reports the fault.
    """
    try:
        if is_named_like_corpus(path):
            return bool(read_head(path).strip())
        return detect_format(path) is not None
    except InputError:
        return is_named_like_corpus(path)


def _describe_contents(folder: Path, names: list[Path]) -> str:
    """Return clauses such as "; a.pdf looks like a PDF", one for each known kind of file."""
    examples: dict[str, Path] = {}
    for name in names[:_MOST_FILES_DESCRIBED]:
        with suppress(InputError):
            if description := describe_other_file(folder / name):
                examples.setdefault(description, name)
    return "".join(f"; {name} looks like {description}" for description, name in examples.items())


def _is_other_language(name: Path) -> bool:
    """Return whether a folder or a dotted part of the file's name is "chinese" or "arabic"."""
    return bool(_OTHER_RELEASE_LANGUAGES.intersection([*name.parts, *name.name.split(".")]))


# The CoNLL-2012 release holds each document several times. Each of these rules has a description
# for the user, and a test for the files that it leaves out.
_LANGUAGE_RULE = ("in other languages", _is_other_language)
_RELEASE_RULES: tuple[tuple[str, Callable[[Path], bool]], ...] = (
    _LANGUAGE_RULE,
    ("not named like corpus files", lambda name: not is_named_like_corpus(name)),
    ("skeletons", lambda name: "_skel" in name.name),
    ("automatically annotated", lambda name: bool(re.search(r"[._]auto\w*_conll", name.name))),
    ("of later versions", lambda name: bool(re.search(r"\.v(?!4_)\d+_", name.name))),
    ("of the larger release", lambda name: "v12" in name.parts),
)


def _prefer_english_gold(names: list[Path]) -> tuple[list[Path], list[str]]:
    """Return the names to read from a CoNLL-2012 folder, and a note on those left out.

    Of the release, the English gold files of version 4 are kept. Of files derived from it, such
    as `train.english.jsonlines`, the English ones are. Any other folder's names all come back,
    without a note.
    """
    is_release = any(_RELEASE_NAME.search(name.name) for name in names)
    if not is_release and not any(".english." in name.name for name in names):
        return names, []
    rules = _RELEASE_RULES if is_release else (_LANGUAGE_RULE,)
    left_out = []
    for reason, is_left_out in rules:
        remaining = [name for name in names if not is_left_out(name)]
        # A rule is passed over if it would leave no corpus file.
        if len(remaining) < len(names) and any(map(is_named_like_corpus, remaining)):
            left_out.append(f"{len(names) - len(remaining):,} {reason}")
            names = remaining
    picked = [name for name in names if is_named_like_corpus(name)] or names
    note = f"Picked {len(picked):,} file(s), such as {picked[0].as_posix()}."
    if left_out:
        note += f" Left out: {', '.join(left_out)}."
    return names, [note]


def _split_from_name(name: Path) -> str | None:
    """Return "train", "dev" or "test" as a file's relative path says, or None if it says nothing.

    A folder whose whole name is that of a split decides first. Otherwise the last such word in the
    file's name decides, and then one in a folder's name. Nearer folders go before outer ones.
    """
    folders = list(reversed(name.parts[:-1]))
    for folder in folders:
        if folder.lower() in _SPLIT_WORDS:
            return _SPLIT_WORDS[folder.lower()]
    for part in (name.name, *folders):
        for word in reversed(re.findall(r"[a-z]+", part.lower())):
            if word in _SPLIT_WORDS:
                return _SPLIT_WORDS[word]
    return None
