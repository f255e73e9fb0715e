"""The YAML files in pipeline/sources, each of which describes a known corpus."""

import re
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from pipeline.base.errors import UserError
from pipeline.base.validation import read_yaml, validate
from pipeline.config import Section, Seed
from pipeline.corpus.discovery import SourceFile

KNOWN_SOURCES = Path(__file__).parents[1] / "sources"


def _inside(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("it should be a relative path without `..`")
    return path


InnerPath = Annotated[str, Field(min_length=1), AfterValidator(_inside)]


class Repository(Section):
    folder: InnerPath  # where its files go, in a mirror and in the fetched corpus
    origin: str
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
    root: InnerPath  # the folder of the repository that `folder` stands for
    include: list[InnerPath]
    exclude: list[str]

    def files_in(self, folder: Path) -> list[Path]:
        found = {path for pattern in self.include for path in folder.glob(pattern)}
        return sorted(
            path
            for path in found
            if path.is_file()
            and not any(fnmatchcase(path.relative_to(folder).as_posix(), p) for p in self.exclude)
        )


class PublishedSource(Section):
    name: str
    credit: str
    repositories: list[Repository]
    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    splits: dict[Literal["train", "dev", "test"], InnerPath]
    listed_suffix: str = ""  # what the lists add to each file's name
    prose: bool = False  # plain text, without annotation

    def files_in(self, root: Path) -> list[Path]:
        return [path for repo in self.repositories for path in repo.files_in(root / repo.folder)]

    def split_files(self, root: Path) -> list[SourceFile]:
        """A split is a folder, or a list that may also name files that are not fetched."""
        split_of: dict[str, str] = {}
        for split, place in self.splits.items():
            inside = (
                path.stem for path in self.files_in(root) if path.is_relative_to(root / place)
            )
            for name in inside if (root / place).is_dir() else _listed_names(root, place):
                if split_of.setdefault(name.removesuffix(self.listed_suffix), split) != split:
                    raise UserError(
                        f"{place}: {name} is in two splits, {split_of[name]} and {split}."
                    )
        lists = {root / place.partition("#")[0] for place in self.splits.values()}
        return [
            SourceFile(path.relative_to(root).as_posix(), split_of.get(path.stem))
            for path in self.files_in(root)
            if path not in lists
        ]


def _listed_names(root: Path, place: str) -> list[str]:
    file, _, heading = place.partition("#")
    names, inside = [], not heading
    for line in (root / file).read_text(encoding="utf-8").splitlines():
        if heading and line.startswith("#"):
            inside = line.strip("# ") == heading
        elif inside and line.strip():
            names.append(re.sub(r"\.\w+$", "", line.strip(" \t*")))
    return names


class StoryRecipe(Section):
    seed: Seed
    train: PositiveInt
    dev: PositiveInt
    test: PositiveInt
    names: Annotated[int, Field(gt=0, le=200)]
    characters: PositiveInt
    sentences: PositiveInt

    @model_validator(mode="after")
    def _enough_names(self) -> Self:
        if self.characters > self.names:
            raise ValueError("a story cannot have more characters than there are names")
        return self


class StorySource(Section):
    name: str
    credit: str
    stories: StoryRecipe


def is_source_file(path: Path) -> bool:
    return path.suffix in (".yaml", ".yml")


def load_source(path: Path) -> PublishedSource | StorySource:
    shipped = KNOWN_SOURCES / path.name
    if not path.exists() and path.parent == Path("pipeline/sources") and shipped.is_file():
        path = shipped  # outside a project
    if not path.is_file():
        known = ", ".join(
            f"pipeline/sources/{p.name}" for p in sorted(KNOWN_SOURCES.glob("*.yaml"))
        )
        raise UserError(f"The corpus {path} does not exist. Known corpora: {known}.")
    values = read_yaml(path)
    if isinstance(values, dict) and "stories" in values:
        return validate(StorySource, values, str(path))
    return validate(PublishedSource, values, str(path))
