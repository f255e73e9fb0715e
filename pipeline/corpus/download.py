"""Getting a published corpus into the user's cache: from a mirror, else from its origin."""

import logging
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from pipeline.base.errors import CorpusUnavailableError
from pipeline.base.files import atomic_folder, tree_digest
from pipeline.base.git import failure, run_git
from pipeline.corpus.sources import PublishedSource, Repository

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
