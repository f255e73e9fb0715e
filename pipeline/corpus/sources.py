"""The known corpora: the YAML files that describe them, and getting their files into the cache.

A *source file*, such as those in pipeline/sources, describes either a published corpus or a recipe
for synthetic stories. A published corpus lies in git repositories at pinned commits. Its files are
sought in three places, in this order:

1. the user's *cache*, which is ENTITYLM_CACHE or the system's usual cache folder;
2. a *mirror*, which is a local folder of copies named by ENTITYLM_MIRROR;
3. each repository's *origin*, which is usually on the network.
"""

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
from pipeline.base.git import git_error_text, run_git
from pipeline.base.validation import read_yaml, validate
from pipeline.config import Section, Seed
from pipeline.corpus.discovery import SourceFile

log = logging.getLogger(__name__)

KNOWN_SOURCES = Path(__file__).parents[1] / "sources"
_ANSWER_SECONDS = 8  # An origin has this long to show that it can be reached.
_TRANSFER_SECONDS = 1800  # Every other git command has this long.


def _require_inner_path(path: str) -> str:
    """Return `path`, or raise ValueError if it could lead out of the folder that it starts in."""
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("it should be a relative path without `..`")
    return path


_InnerPath = Annotated[str, Field(min_length=1), AfterValidator(_require_inner_path)]


class Repository(Section):
    """Some files of a git repository at a pinned commit."""

    folder: _InnerPath  # The files go into this folder, in a mirror and in the fetched corpus.
    origin: str  # This is the repository's URL or local path.
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
    root: _InnerPath  # `folder` stands for this folder of the repository.
    include: list[_InnerPath]  # These glob patterns, relative to `root`, choose the files.
    exclude: list[str]  # These patterns leave some of the chosen files out.

    def files_in(self, folder: Path) -> list[Path]:
        """Return the sorted files below `folder` that `include` matches and `exclude` does not."""

        def is_excluded(path: Path) -> bool:
            name = path.relative_to(folder).as_posix()
            return any(fnmatchcase(name, pattern) for pattern in self.exclude)

        included = {path for pattern in self.include for path in folder.glob(pattern)}
        return sorted(path for path in included if path.is_file() and not is_excluded(path))


class PublishedSource(Section):
    """A published corpus, as its source file describes it."""

    name: str
    credit: str  # This says who made the corpus, and under which licence.
    repositories: list[Repository]
    digest: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]  # This is the files' `tree_digest`.
    # A split is a folder, a file that lists its documents, or a section of one: `file#heading`.
    splits: dict[Literal["train", "dev", "test"], _InnerPath]
    listed_suffix: str = ""  # The lists add this to each file's name.
    prose: bool = False  # This says whether the files are plain text, without annotation.

    def files_in(self, root: Path) -> list[Path]:
        """Return the corpus's files below `root`, which holds a folder for each repository."""
        return _files_of(self.repositories, root)

    def split_files(self, root: Path) -> list[SourceFile]:
        """Return the corpus's files below `root`, each with its split, or None if it is in none.

        Files that only list a split's members are left out. They may name files that are not
        fetched.
        """
        split_of_stem: dict[str, str] = {}
        for split, location in self.splits.items():
            for name in self._names_in_split(root, location):
                stem = name.removesuffix(self.listed_suffix)
                if split_of_stem.setdefault(stem, split) != split:
                    raise UserError(
                        f"{location}: {name} is in two splits, {split_of_stem[stem]} and {split}."
                    )
        list_files = {root / location.partition("#")[0] for location in self.splits.values()}
        return [
            SourceFile(path.relative_to(root).as_posix(), split_of_stem.get(path.stem))
            for path in self.files_in(root)
            if path not in list_files
        ]

    def _names_in_split(self, root: Path, location: str) -> list[str]:
        """Return the names, without extensions, of the corpus files that make up one split.

        `location`, below `root`, is the split's folder or a text file that lists its members.
        """
        folder = root / location
        if folder.is_dir():
            return [path.stem for path in self.files_in(root) if path.is_relative_to(folder)]
        return _listed_names(root, location)


def _listed_names(root: Path, location: str) -> list[str]:
    """Return the names in a list with one name a line, without their bullets and extensions.

    `location` is a file below `root`, or `file#heading` for one section of a Markdown file.
    """
    file, _, heading = location.partition("#")
    names = []
    is_in_section = not heading
    for line in (root / file).read_text(encoding="utf-8").splitlines():
        if heading and line.startswith("#"):
            is_in_section = line.strip("# ") == heading
        elif is_in_section and line.strip():
            names.append(re.sub(r"\.\w+$", "", line.strip(" \t*")))
    return names


class StoryRecipe(Section):
    """The settings from which `stories.py` generates a synthetic corpus."""

    seed: Seed
    # These three are the numbers of stories in each split.
    train: PositiveInt
    dev: PositiveInt
    test: PositiveInt
    names: Annotated[int, Field(gt=0, le=200)]  # All stories draw on this many names.
    characters: PositiveInt  # Each story has this many characters.
    sentences: PositiveInt  # Each story has this many sentences.

    @model_validator(mode="after")
    def _enough_names(self) -> Self:
        """Return these settings for synthetic stories, or raise ValueError if names are too few.

        There must be at least as many names to draw from as a story has characters.
        """
        if self.characters > self.names:
            raise ValueError("a story cannot have more characters than there are names")
        return self


class StorySource(Section):
    """A synthetic corpus, as its source file describes it."""

    name: str
    credit: str
    stories: StoryRecipe


def is_source_file(path: Path) -> bool:
    """Return whether the path names a YAML file, which describes a corpus instead of being one."""
    return path.suffix in (".yaml", ".yml")


def load_source(path: Path) -> PublishedSource | StorySource:
    """Return a YAML file's description of a corpus: where to fetch it, or how to generate it.

    Raise UserError if the file is missing or invalid.
    """
    # Outside a project, pipeline/sources/NAME.yaml means the file that ships with the package.
    shipped = KNOWN_SOURCES / path.name
    if not path.exists() and path.parent == Path("pipeline/sources") and shipped.is_file():
        path = shipped
    if not path.is_file():
        known = ", ".join(
            f"pipeline/sources/{file.name}" for file in sorted(KNOWN_SOURCES.glob("*.yaml"))
        )
        raise UserError(f"The corpus {path} does not exist. Known corpora: {known}.")
    values = read_yaml(path)
    if isinstance(values, dict) and "stories" in values:
        return validate(StorySource, values, str(path))
    return validate(PublishedSource, values, str(path))


# The rest of this file gets a published corpus into the cache.


class _NotHereError(Exception):
    """The cache, the mirror or the origin does not have the files. The message says why not."""


def cache_folder() -> Path:
    """Return the folder in which downloads are kept for all of the user's projects."""
    return Path(os.environ.get("ENTITYLM_CACHE") or user_cache_path("entitylm")).expanduser()


def mirror_folder() -> Path:
    """Return the folder of local copies of corpora, which need not exist."""
    # Experiments run in a temporary copy, and DVC_ROOT names the project that they came from.
    project = Path(os.environ.get("DVC_ROOT", "."))
    return project / Path(os.environ.get("ENTITYLM_MIRROR") or "../shared/corpora").expanduser()


def cached_corpus(source: PublishedSource) -> Path:
    """Return the cache's folder with a corpus's checked files, fetching them first if need be."""
    return _ensure_cached(source.name, source.repositories, source.digest)


def cached_files(repository: Repository, name: str, digest: str | None = None) -> Path:
    """Return the cache's folder with one repository's files, fetching them first if need be.

    Messages call the files `name`. Without a `digest`, their content is not checked.
    """
    return _ensure_cached(name, [repository], digest) / repository.folder


def _ensure_cached(name: str, repositories: list[Repository], digest: str | None) -> Path:
    """Return the cache's folder that holds a subfolder for each of these repositories.

    If the cache lacks the files or they are damaged, they are taken from the mirror or else from
    their origins. CorpusUnavailableError is raised if no place has them.
    """
    cached = cache_folder() / (digest or repositories[0].commit)
    try:
        _check_files(cached, repositories, digest)
        return cached
    except _NotHereError as reason:
        reasons = [f"cache {cache_folder()}: {reason}"]

    places = ((f"mirror {mirror_folder()}", _copy_from_mirror), ("origin", _copy_from_origin))
    for place, copy_repository in places:
        try:
            with atomic_folder(cached) as draft:
                for repository in repositories:
                    copy_repository(repository, draft / repository.folder)
                _check_files(draft, repositories, digest)
        except _NotHereError as reason:
            reasons.append(f"{place}: {reason}")
        else:
            log.info("Took %s from the %s.", name, place)
            return cached

    folders = " and ".join(f"{repository.folder}/" for repository in repositories)
    lines = [
        f"{name} cannot be had.",
        *(f"  {reason}" for reason in reasons),
        "Ways out:",
        "  connect to the network and try again;",
        f"  set ENTITYLM_MIRROR to a folder that holds {folders}.",
    ]
    raise CorpusUnavailableError("\n".join(lines))


def _check_files(root: Path, repositories: list[Repository], digest: str | None) -> None:
    """Raise _NotHereError unless `root` holds the repositories' files.

    `digest` covers the files' contents and their names, which start with their repository's
    folder. If it is None, each `include` pattern only has to match something.
    """
    files = _files_of(repositories, root)
    if not files:
        raise _NotHereError("not there")
    if digest is None:
        for repository in repositories:
            for pattern in repository.include:
                if not any((root / repository.folder).glob(pattern)):
                    raise _NotHereError(f"no {pattern}")
    elif (actual_digest := tree_digest(root, files)) != digest:
        raise _NotHereError(f"its {len(files)} files have the digest {actual_digest}, not {digest}")


def _files_of(repositories: list[Repository], root: Path) -> list[Path]:
    """Return the files of all these repositories below `root`, which has a folder for each."""
    return [
        path
        for repository in repositories
        for path in repository.files_in(root / repository.folder)
    ]


def copy_files(files: list[Path], root: Path, target: Path) -> None:
    """Copy files that lie below `root` to the same places below `target`."""
    for path in files:
        copy = target / path.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _copy_from_mirror(repository: Repository, target: Path) -> None:
    """Copy a repository's files from the folder of local copies (the mirror) into `target`.

    Files that the mirror lacks are passed over.
    """
    folder = mirror_folder() / repository.folder
    copy_files(repository.files_in(folder), folder, target)


def _copy_from_origin(repository: Repository, target: Path) -> None:
    """Fetch a repository's files with git, and copy them into the folder `target`.

    This makes a sparse, shallow checkout, because hosts refuse many downloads of single files.
    """
    origin = repository.origin
    if Path(origin).exists():  # Git runs in another folder, so a local path must be absolute.
        origin = str(Path(origin).resolve())
    patterns = [f"/{PurePosixPath(repository.root, pattern)}" for pattern in repository.include]
    with tempfile.TemporaryDirectory() as scratch:
        git = partial(_run_git_or_give_up, Path(scratch), origin)
        git("init", "--quiet")
        git("remote", "add", "--", "origin", origin)
        # A dead network would keep `fetch` waiting for minutes, so a quick request goes first.
        git("ls-remote", "origin", "HEAD", seconds=_ANSWER_SECONDS)
        log.info("Fetching %s", origin)
        git("sparse-checkout", "set", "--no-cone", *patterns)
        git("fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", repository.commit)
        git("checkout", "--quiet", repository.commit)
        root = Path(scratch, repository.root)
        copy_files(repository.files_in(root), root, target)


def _run_git_or_give_up(
    folder: Path, origin: str, *arguments: str, seconds: int = _TRANSFER_SECONDS
) -> None:
    """Run git in `folder`, and raise _NotHereError if it is missing, fails or takes too long."""
    try:
        result = run_git(folder, *arguments, seconds=seconds)
    except FileNotFoundError:
        raise _NotHereError("git is not installed") from None
    except subprocess.TimeoutExpired:
        raise _NotHereError(f"{origin} gave no answer in {seconds} seconds") from None
    if result.returncode:
        raise _NotHereError(f"{origin}: {git_error_text(result)}")
