"""Building the paper's corpus from a licensee's OntoNotes 5.0 archive, packed or unpacked.

The CoNLL-2012 annotation is public in *skeleton* files, in which every word is masked as `[WORD]`.
The words are in the parse trees of the archive that the Linguistic Data Consortium (LDC) licenses.
This module fills those words into the skeletons.
"""

import re
import tarfile
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from pipeline.base.errors import InputError, quoted
from pipeline.base.files import write_text
from pipeline.corpus.discovery import SourceFile
from pipeline.corpus.sources import Repository, cached_files

_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".tar.gz")
_RELEASE_FOLDER = "ontonotes-release-5.0"
_ANNOTATIONS_FOLDER = "data/files/data/english/annotations"  # This lies in the release's folder.

_SPLIT_OF_SKELETON_FOLDER = {"train": "train", "development": "dev", "conll-2012-test": "test"}
_SKELETONS = Repository(
    folder="conll-formatted-ontonotes-5.0",
    origin="https://github.com/ontonotes/conll-formatted-ontonotes-5.0",
    commit="bbd380ddab8835ece89986d9288947e1fb97bee3",
    root="conll-formatted-ontonotes-5.0/data",
    include=[
        f"{folder}/data/english/annotations/*/*/*/*.gold_skel"
        for folder in _SPLIT_OF_SKELETON_FOLDER
    ],
    exclude=[],
)
_MASK = "[WORD]"
# In a bracketed tree, this matches a whole leaf `(TAG word)`, a phrase's start `(LABEL`, or `)`.
_TREE_TOKEN = re.compile(r"\(\s*([^\s()]*)(?:\s+([^\s()]+)\s*\))?|\)", re.ASCII)

_BAD_ARCHIVE_ADVICE = "Give the whole of OntoNotes 5.0 (LDC2013T19), or unpack any other archive."
_MISMATCH_ADVICE = "Check that the archive is OntoNotes 5.0 (LDC2013T19), and that it is whole."


def is_ldc_archive(source: Path) -> bool:
    """Return whether `source` is a tar file by its name, or a folder with OntoNotes 5.0 unpacked.

    A folder that also holds filled CoNLL files does not count, because those are read instead.
    """
    if source.is_file():
        return source.name.lower().endswith(_ARCHIVE_SUFFIXES)
    return _unpacked_annotations(source) is not None and not any(source.rglob("*gold_conll"))


def write_filled_skeletons(source: Path, out: Path) -> list[SourceFile]:
    """Write the CoNLL-2012 files into `out`, and return their names and splits.

    They are the public skeletons (annotation with the words masked), filled with the words of the
    LDC's OntoNotes archive `source`.
    """
    # Of a coreference file, it only matters that it exists.
    contents = {
        name: data if name.endswith(".parse") else b"" for name, data in _annotation_files(source)
    }
    if not contents:
        cause = f"it holds no {_RELEASE_FOLDER}/{_ANNOTATIONS_FOLDER}"
        raise InputError(source, None, cause, _BAD_ARCHIVE_ADVICE)
    skeleton_root = cached_files(_SKELETONS, "The CoNLL-2012 skeletons")
    files = []
    for skeleton in _SKELETONS.files_in(skeleton_root):
        target = skeleton.relative_to(skeleton_root).with_suffix(".gold_conll")
        split = _SPLIT_OF_SKELETON_FOLDER[target.parts[0]]
        name = "/".join(target.with_suffix("").parts[-4:])  # It is like nw/wsj/00/wsj_0001.
        # Outside the test split, the skeletons also cover files without a coreference layer,
        # which CoNLL-2012 leaves out.
        if split == "test" or f"{name}.coref" in contents or _has_mentions(skeleton):
            trees = _decode_trees(source, contents, f"{name}.parse")
            write_text(out / target, _fill_skeleton(skeleton, trees))
            files.append(SourceFile(target.as_posix(), split))
    return files


def _unpacked_annotations(source: Path) -> Path | None:
    """Return the folder of English annotations in an unpacked archive, or None if there is none."""
    for folder in (source / _ANNOTATIONS_FOLDER, source / _RELEASE_FOLDER / _ANNOTATIONS_FOLDER):
        if folder.is_dir():
            return folder
    return None


def _annotation_files(source: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the path below annotations/ and the bytes of each English .parse and .coref file."""
    suffixes = (".parse", ".coref")
    if folder := _unpacked_annotations(source):
        for path in folder.rglob("*"):
            if path.suffix in suffixes:
                yield path.relative_to(folder).as_posix(), path.read_bytes()
        return
    try:
        with tarfile.open(source) as archive:
            for member in archive:
                name = member.name.partition(f"{_ANNOTATIONS_FOLDER}/")[2]
                if member.isfile() and name.endswith(suffixes):
                    file = archive.extractfile(member)
                    yield name, file.read() if file else b""
    except (tarfile.TarError, EOFError, zlib.error):
        cause = "the archive is cut short or damaged"
        raise InputError(source, None, cause, _BAD_ARCHIVE_ADVICE) from None


def _decode_trees(source: Path, contents: dict[str, bytes], name: str) -> str:
    """Return the text of the archive's file `name`. Raise InputError if it is missing or bad."""
    try:
        return contents[name].decode()
    except KeyError:
        raise InputError(source, None, f"it lacks {name}", _BAD_ARCHIVE_ADVICE) from None
    except UnicodeDecodeError:
        raise InputError(source, None, f"its {name} is not UTF-8", _BAD_ARCHIVE_ADVICE) from None


def _has_mentions(skeleton: Path) -> bool:
    """Return whether a skeleton (a CoNLL-2012 file with masked words) marks any mention."""
    rows = filter(_is_row, skeleton.read_text(encoding="utf-8").split("\n"))
    return any(row.split()[-1] != "-" for row in rows)


def _is_row(line: str) -> bool:
    """Return whether a CoNLL-2012 line stands for a word, and is neither blank nor a comment."""
    return bool(line.strip()) and not line.startswith("#")


def _fill_skeleton(skeleton: Path, trees: str) -> str:
    """Return the text of a CoNLL-2012 file with masked words (a skeleton), with its words put back.

    They come from the bracketed parse `trees`. The nth sentence takes the nth tree, whichever part
    of the file it is in. InputError is raised if the two differ in their number of words or in a
    tag.
    """
    lines = skeleton.read_text(encoding="utf-8").split("\n")
    leaves_by_tree = tree_leaves(trees)
    for is_sentence, group in groupby(range(len(lines)), lambda index: _is_row(lines[index])):
        if not is_sentence:
            continue
        line_indices = list(group)
        leaves = next(leaves_by_tree, None)
        if leaves is None or len(leaves) != len(line_indices):
            if leaves is None:
                mismatch = "the archive has no tree for it"
            else:
                mismatch = f"its tree in the archive has {len(leaves)}"
            cause = f"this sentence has {len(line_indices)} word(s), but {mismatch}"
            raise InputError(skeleton, line_indices[0] + 1, cause, _MISMATCH_ADVICE)
        for index, (tag, word) in zip(line_indices, leaves, strict=True):
            # A row's fourth and fifth columns are the word and its tag.
            if lines[index].split()[3:5] != [_MASK, tag]:
                cause = f"the archive's word for this line has another tag, {quoted(tag)}"
                raise InputError(skeleton, index + 1, cause, _MISMATCH_ADVICE)
            lines[index] = lines[index].replace(_MASK, word, 1)
    return "\n".join(lines)


def tree_leaves(text: str) -> Iterator[list[tuple[str, str]]]:
    """Yield a list of (tag, word) pairs for each bracketed parse tree in the text.

    As in CoNLL-2012, traces (`-NONE-`) and words that a speaker took back (`EDITED`) are left out.
    """
    open_labels: list[str] = []
    leaves: list[tuple[str, str]] = []
    for token in _TREE_TOKEN.finditer(text):
        label, word = token.groups()
        if word is not None:
            if label != "-NONE-" and "EDITED" not in open_labels:
                leaves.append((label, word))
        elif label is not None:
            open_labels.append(label)
        elif open_labels:
            open_labels.pop()
            if not open_labels:
                yield leaves
                leaves = []
