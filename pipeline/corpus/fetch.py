"""The fetch stage: whatever `corpus.source` names becomes a manifest of files."""

from collections.abc import Iterable
from pathlib import Path

from pipeline.base import layout
from pipeline.base.errors import InputError, UserError
from pipeline.base.files import atomic_folder, tree_digest
from pipeline.base.git import refuse_if_git_would_take
from pipeline.corpus.discovery import select_files, visible_files
from pipeline.corpus.download import cached_corpus, copy_files
from pipeline.corpus.ldc_archive import is_ldc_archive, write_conll
from pipeline.corpus.manifest import Manifest
from pipeline.corpus.sources import PublishedSource, is_source_file, load_source
from pipeline.corpus.stories import write_stories


def fetch_corpus(source: Path, out: Path) -> Manifest:
    with atomic_folder(out) as draft:
        if is_source_file(source):
            manifest = _known_corpus(source, draft)
        else:
            refuse_if_git_would_take(source, "corpus.source")
            manifest = _ontonotes(source, draft) if is_ldc_archive(source) else _own_corpus(source)
        manifest.save(draft)
    return manifest


def needs_fetching(source: Path) -> bool:
    """Any other source is read where it lies."""
    return is_source_file(source) or is_ldc_archive(source)


def check_place(source: Path, setting: str) -> None:
    """Git must not take a user's text, DVC must see it change, and no stage may replace it."""
    if needs_fetching(source):
        return
    if source.resolve().is_relative_to(layout.CORPORA.resolve()):
        raise UserError(f"{setting} is inside {layout.CORPORA}, which the stages write. Move it.")
    refuse_if_git_would_take(source, setting)
    _refuse_links(source, (file.relative_to(source) for file in visible_files(source)))


def _refuse_links(root: Path, files: Iterable[Path]) -> None:
    folders = {folder for file in files for folder in file.parents[:-1]}
    if links := sorted(folder for folder in folders if (root / folder).is_symlink()):
        cause = "this is a link to a folder, behind which DVC would not notice changes"
        raise InputError(
            root / links[0], None, cause, "Copy the folder, or link its files (`cp -rs`)."
        )


def fill_cache(source: Path) -> None:
    """Do the part of fetching that may need a network, and write nothing in the project."""
    if is_source_file(source) and isinstance(known := load_source(source), PublishedSource):
        cached_corpus(known)


def _known_corpus(path: Path, folder: Path) -> Manifest:
    source = load_source(path)
    if isinstance(source, PublishedSource):
        if source.prose:
            way_out = "It serves under `annotations`, `test_corpora` or the role pretrain."
            raise InputError(path, None, "this is plain text, without coreference", way_out)
        cached = cached_corpus(source)
        copy_files(source.files_in(cached), cached, folder)
        files = source.split_files(folder)
    else:
        files = write_stories(source.stories, folder)
    return Manifest(
        name=source.name,
        credit=source.credit,
        synthetic=not isinstance(source, PublishedSource),
        copied=True,
        digest=tree_digest(folder, (folder / file.name for file in files)),
        files=files,
        notes=[],
    )


def _ontonotes(archive: Path, folder: Path) -> Manifest:
    files = write_conll(archive, folder)
    return Manifest(
        name="OntoNotes",
        credit="Weischedel et al. (2013), LDC2013T19, with the splits of Pradhan et al. (2012).",
        synthetic=False,
        copied=True,
        digest=tree_digest(folder, (folder / file.name for file in files)),
        files=files,
        notes=[],
    )


def _own_corpus(path: Path) -> Manifest:
    selection = select_files(path)
    _refuse_links(path, (Path(file.name) for file in selection.files))
    paths = (selection.root / file.name for file in selection.files)
    return Manifest(
        name=path.resolve().name,
        credit=(origin := selection.origin()) and f"Its coreference is {origin}.",
        synthetic=False,
        copied=False,
        digest=tree_digest(selection.root, (path for path in paths if path.is_file())),
        files=selection.files,
        notes=selection.notes,
    )
