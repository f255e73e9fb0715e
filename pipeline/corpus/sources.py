"""The YAML files in pipeline/sources, each of which describes a known corpus."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from platformdirs import user_cache_path
from pydantic import AfterValidator, Field, PositiveInt, model_validator

from pipeline.base.errors import CorpusUnavailableError, UserError
from pipeline.base.files import atomic_folder, tree_digest
from pipeline.base.git import failure, run_git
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


# MERGED: Getting a published corpus into the user's cache: from a mirror, else from its origin.
log = logging.getLogger(__name__)

_ANSWER_SECONDS = 8
_TRANSFER_SECONDS = 1800


class _NotHereError(Exception):
    """One place does not have the corpus; the next may."""


def cache_folder() -> Path:
    return Path(os.environ.get("ENTITYLM_CACHE") or user_cache_path("entitylm")).expanduser()


def mirror_folder() -> Path:
    # Experiments run in a temporary copy; DVC_ROOT names the project that they came from.
    project = Path(os.environ.get("DVC_ROOT", "."))
    return project / Path(os.environ.get("ENTITYLM_MIRROR") or "../shared/corpora").expanduser()


def cached_corpus(source: PublishedSource) -> Path:
    """The folder in the user's cache that holds the corpus, with its digest checked."""
    return _cached(source.name, source.repositories, source.digest)


def cached_files(repository: Repository, name: str, digest: str | None = None) -> Path:
    """The same for one repository. Without a digest, a mirror is trusted."""
    return _cached(name, [repository], digest) / repository.folder


def _cached(name: str, repositories: list[Repository], digest: str | None) -> Path:
    """`digest` is of the files and their names, which start with their repository's folder."""

    def check(root: Path) -> None:
        files = [path for each in repositories for path in each.files_in(root / each.folder)]
        if not files:
            raise _NotHereError("not there")
        if digest is None:
            for each in repositories:
                for pattern in each.include:
                    if not any((root / each.folder).glob(pattern)):
                        raise _NotHereError(f"no {pattern}")
        elif (found := tree_digest(root, files)) != digest:
            raise _NotHereError(f"its {len(files)} files have the digest {found}, not {digest}")

    cached = cache_folder() / (digest or repositories[0].commit)
    try:
        check(cached)
        return cached
    except _NotHereError as reason:
        reasons = [f"cache {cache_folder()}: {reason}"]
    for place, get in ((f"mirror {mirror_folder()}", _from_mirror), ("origin", _from_origin)):
        try:
            with atomic_folder(cached) as draft:
                for repository in repositories:
                    get(repository, draft / repository.folder)
                check(draft)
        except _NotHereError as reason:
            reasons.append(f"{place}: {reason}")
        else:
            log.info("Took %s from the %s.", name, place)
            return cached
    folders = " and ".join(f"{repository.folder}/" for repository in repositories)
    raise CorpusUnavailableError(
        "\n".join(
            [
                f"{name} cannot be had.",
                *(f"  {reason}" for reason in reasons),
                "Ways out:",
                "  connect to the network and try again;",
                f"  set ENTITYLM_MIRROR to a folder that holds {folders}.",
            ]
        )
    )


def copy_files(files: list[Path], root: Path, target: Path) -> None:
    for path in files:
        copy = target / path.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _from_mirror(repository: Repository, target: Path) -> None:
    folder = mirror_folder() / repository.folder
    copy_files(repository.files_in(folder), folder, target)


def _from_origin(repository: Repository, target: Path) -> None:
    """A sparse, shallow checkout: hosts refuse many single-file downloads."""
    origin = repository.origin
    origin = str(Path(origin).resolve()) if Path(origin).exists() else origin
    patterns = [f"/{PurePosixPath(repository.root, pattern)}" for pattern in repository.include]
    with tempfile.TemporaryDirectory() as scratch:
        git = partial(_git, Path(scratch), origin)
        git("init", "--quiet")
        git("remote", "add", "--", "origin", origin)
        # A dead network would keep `fetch` waiting for minutes.
        git("ls-remote", "origin", "HEAD", seconds=_ANSWER_SECONDS)
        log.info("Fetching %s", origin)
        git("sparse-checkout", "set", "--no-cone", *patterns)
        git("fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", repository.commit)
        git("checkout", "--quiet", repository.commit)
        root = Path(scratch, repository.root)
        copy_files(repository.files_in(root), root, target)


def _git(folder: Path, origin: str, *arguments: str, seconds: int = _TRANSFER_SECONDS) -> None:
    try:
        result = run_git(folder, *arguments, seconds=seconds)
    except FileNotFoundError:
        raise _NotHereError("git is not installed") from None
    except subprocess.TimeoutExpired:
        raise _NotHereError(f"{origin} gave no answer in {seconds} seconds") from None
    if result.returncode:
        raise _NotHereError(f"{origin}: {failure(result)}")
