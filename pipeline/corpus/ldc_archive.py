"""The paper's corpus from a licensee's OntoNotes 5.0 archive, packed or unpacked."""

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

# MERGED: Filling the words of OntoNotes' parse trees into the public CoNLL-2012 skeleton files.
_MASK = "[WORD]"
_WAY_OUT = "Check that the archive is OntoNotes 5.0 (LDC2013T19), and that it is whole."
_NODE = re.compile(r"\(\s*([^\s()]*)(?:\s+([^\s()]+)\s*\))?|\)", re.ASCII)  # a leaf comes whole

Leaves = list[tuple[str, str]]  # tag and word


def tree_leaves(text: str) -> Iterator[Leaves]:
    """Of each bracketed tree, without traces and without what a speaker took back."""
    labels: list[str] = []
    leaves: Leaves = []
    for node in _NODE.finditer(text):
        label, word = node.groups()
        if word is not None:
            if label != "-NONE-" and "EDITED" not in labels:
                leaves.append((label, word))
        elif label is not None:
            labels.append(label)
        elif labels:
            labels.pop()
            if not labels:
                yield leaves
                leaves = []


def _is_row(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("#")


def has_mentions(skeleton: Path) -> bool:
    rows = filter(_is_row, skeleton.read_text(encoding="utf-8").split("\n"))
    return any(row.split()[-1] != "-" for row in rows)


def filled(skeleton: Path, trees: str) -> str:
    """The nth sentence takes the nth tree, whichever part of the file it is in."""
    lines, each_tree = skeleton.read_text(encoding="utf-8").split("\n"), tree_leaves(trees)
    for is_sentence, group in groupby(range(len(lines)), lambda place: _is_row(lines[place])):
        if not is_sentence:
            continue
        places, leaves = list(group), next(each_tree, None)
        if leaves is None or len(leaves) != len(places):
            found = "the archive has no tree for it"
            found = found if leaves is None else f"its tree in the archive has {len(leaves)}"
            cause = f"this sentence has {len(places)} word(s), but {found}"
            raise InputError(skeleton, places[0] + 1, cause, _WAY_OUT)
        for place, (tag, word) in zip(places, leaves, strict=True):
            if lines[place].split()[3:5] != [_MASK, tag]:
                cause = f"the archive's word for this line has another tag, {quoted(tag)}"
                raise InputError(skeleton, place + 1, cause, _WAY_OUT)
            lines[place] = lines[place].replace(_MASK, word, 1)
    return "\n".join(lines)


_RELEASE, _ANNOTATIONS = "ontonotes-release-5.0", "data/files/data/english/annotations"
_IN_SPLIT = "data/english/annotations"
_SPLITS = {"train": "train", "development": "dev", "conll-2012-test": "test"}
_PACKED = (".tar", ".tgz", ".tar.gz")
_WAY_OUT_LDC_ARCHIVE = "Give the whole of OntoNotes 5.0 (LDC2013T19), or unpack any other archive."
SKELETONS = Repository(
    folder="conll-formatted-ontonotes-5.0",
    origin="https://github.com/ontonotes/conll-formatted-ontonotes-5.0",
    commit="bbd380ddab8835ece89986d9288947e1fb97bee3",
    root="conll-formatted-ontonotes-5.0/data",
    include=[f"{folder}/{_IN_SPLIT}/*/*/*/*.gold_skel" for folder in _SPLITS],
    exclude=[],
)


def is_ldc_archive(source: Path) -> bool:
    """A folder that also holds filled files is read as those."""
    if source.is_file():
        return source.name.lower().endswith(_PACKED)
    return _unpacked(source) is not None and not any(source.rglob("*gold_conll"))


def _unpacked(source: Path) -> Path | None:
    places = source / _ANNOTATIONS, source / _RELEASE / _ANNOTATIONS
    return next(filter(Path.is_dir, places), None)


def _layers(source: Path) -> Iterator[tuple[str, bytes]]:
    """The English trees and coreference files, by their paths below annotations/."""
    wanted = (".parse", ".coref")
    if folder := _unpacked(source):
        paths = (path for path in folder.rglob("*") if path.suffix in wanted)
        yield from ((path.relative_to(folder).as_posix(), path.read_bytes()) for path in paths)
        return
    try:
        with tarfile.open(source) as archive:
            for member in archive:
                name = member.name.partition(f"{_ANNOTATIONS}/")[2]
                if member.isfile() and name.endswith(wanted):
                    file = archive.extractfile(member)
                    yield name, file.read() if file else b""
    except (tarfile.TarError, EOFError, zlib.error):
        raise InputError(
            source, None, "the archive is cut short or damaged", _WAY_OUT_LDC_ARCHIVE
        ) from None


def write_conll(source: Path, out: Path) -> list[SourceFile]:
    """The skeletons also cover files without a coreference layer, which CoNLL-2012 leaves out."""
    layers = {name: data if name.endswith(".parse") else b"" for name, data in _layers(source)}
    if not layers:
        raise InputError(
            source, None, f"it holds no {_RELEASE}/{_ANNOTATIONS}", _WAY_OUT_LDC_ARCHIVE
        )
    root, files = cached_files(SKELETONS, "The CoNLL-2012 skeletons"), []
    for skeleton in SKELETONS.files_in(root):
        place = skeleton.relative_to(root).with_suffix(".gold_conll")
        split, name = _SPLITS[place.parts[0]], "/".join(place.with_suffix("").parts[-4:])
        if split == "test" or f"{name}.coref" in layers or has_mentions(skeleton):
            write_text(out / place, filled(skeleton, _trees(source, layers, f"{name}.parse")))
            files.append(SourceFile(place.as_posix(), split))
    return files


def _trees(source: Path, layers: dict[str, bytes], name: str) -> str:
    try:
        return layers[name].decode()
    except KeyError:
        raise InputError(source, None, f"it lacks {name}", _WAY_OUT_LDC_ARCHIVE) from None
    except UnicodeDecodeError:
        raise InputError(source, None, f"its {name} is not UTF-8", _WAY_OUT_LDC_ARCHIVE) from None
