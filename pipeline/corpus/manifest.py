"""What the fetch stage hands to parse: which files, in which split, with which content."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from pipeline.base.files import read_json, write_json
from pipeline.corpus.discovery import Selection, SourceFile


@dataclass(frozen=True)
class Manifest:
    name: str
    credit: str
    synthetic: bool
    copied: bool  # the files lie beside the manifest; a user's own files stay where they are
    digest: str  # makes DVC parse again when a user's file changes
    files: list[SourceFile]
    notes: list[str]

    def save(self, folder: Path) -> None:
        write_json(folder / "manifest.json", asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        values = read_json(folder / "manifest.json")
        return cls(**{**values, "files": [SourceFile(**file) for file in values["files"]]})

    def selection(self, folder: Path, source: Path) -> Selection:
        """The files, given the manifest's `folder` and the `corpus.source` it was made from."""
        own_root = source.parent if source.is_file() else source
        return Selection(folder if self.copied else own_root, self.files, self.notes)
