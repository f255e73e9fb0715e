"""The paper's corpus from a licensee's OntoNotes 5.0 archive, packed or unpacked."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from pipeline.base.errors import InputError
from pipeline.base.files import write_text
from pipeline.corpus.discovery import SourceFile
from pipeline.corpus.download import cached_files
from pipeline.corpus.skeletons import filled, has_mentions
from pipeline.corpus.sources import Repository

_RELEASE, _ANNOTATIONS = "ontonotes-release-5.0", "data/files/data/english/annotations"
_IN_SPLIT = "data/english/annotations"
_SPLITS = {"train": "train", "development": "dev", "conll-2012-test": "test"}
_PACKED = (".tar", ".tgz", ".tar.gz")
_WAY_OUT = "Give the whole of OntoNotes 5.0 (LDC2013T19), or unpack any other archive."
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
        raise InputError(source, None, "the archive is cut short or damaged", _WAY_OUT) from None


def write_conll(source: Path, out: Path) -> list[SourceFile]:
    """The skeletons also cover files without a coreference layer, which CoNLL-2012 leaves out."""
    layers = {name: data if name.endswith(".parse") else b"" for name, data in _layers(source)}
    if not layers:
        raise InputError(source, None, f"it holds no {_RELEASE}/{_ANNOTATIONS}", _WAY_OUT)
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
        raise InputError(source, None, f"it lacks {name}", _WAY_OUT) from None
    except UnicodeDecodeError:
        raise InputError(source, None, f"its {name} is not UTF-8", _WAY_OUT) from None
