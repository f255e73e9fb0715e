"""The fetch stage: whatever `corpus.source` names becomes a manifest of files."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from pipeline.base import layout
from pipeline.base.errors import InputError, UserError
from pipeline.base.files import atomic_folder, read_json, tree_digest, write_json
from pipeline.base.git import refuse_if_git_would_take
from pipeline.corpus.discovery import Selection, SourceFile, select_files, visible_files
from pipeline.corpus.ldc_archive import is_ldc_archive, write_conll
from pipeline.corpus.sources import (
    PublishedSource,
    StorySource,
    cached_corpus,
    copy_files,
    is_source_file,
    load_source,
)
from pipeline.corpus.stories import write_stories

_MANIFEST = "manifest.json"
_ONTONOTES = "Weischedel et al. (2013), LDC2013T19, with the splits of Pradhan et al. (2012)."


def gather(source: Path, folder: Path) -> Selection:
    """The files of any source. A user's own stay where they are, and others go into `folder`."""
    if is_ldc_archive(source):
        refuse_if_git_would_take(source, "corpus.source")
        return Selection(folder, write_conll(source, folder), name="OntoNotes", credit=_ONTONOTES)
    if not is_source_file(source):
        own = select_files(source)
        credit = (origin := own.origin()) and f"It is {origin}."
        return replace(own, name=source.resolve().name, credit=credit)
    known = load_source(source)
    if isinstance(known, StorySource):
        files = write_stories(known.stories, folder)
        return Selection(folder, files, name=known.name, credit=known.credit, synthetic=True)
    if known.prose:
        way_out = "It serves under `annotations`, `test_corpora` or the role pretrain."
        raise InputError(source, None, "this is plain text, without coreference", way_out)
    cached = cached_corpus(known)
    copy_files(known.files_in(cached), cached, folder)
    return Selection(folder, known.split_files(folder), name=known.name, credit=known.credit)


def fetch_corpus(source: Path, out: Path) -> Selection:
    if not (copied := needs_fetching(source)):
        refuse_if_git_would_take(source, "corpus.source")
    with atomic_folder(out) as draft:
        selection = gather(source, draft)
        if not copied:
            _refuse_links(source, (Path(file.name) for file in selection.files))
        manifest = asdict(selection)
        del manifest["root"]  # no stage's output holds a path of this machine
        # The digest makes DVC parse again when a user's file changes.
        digest = tree_digest(selection.root, selection.paths())
        write_json(draft / _MANIFEST, manifest | {"copied": copied, "digest": digest})
    return fetched(source, out)


def fetched(source: Path, folder: Path) -> Selection:
    """What `fetch_corpus` made of `source` in `folder`."""
    manifest = read_json(folder / _MANIFEST)
    root = folder if manifest["copied"] else source.parent if source.is_file() else source
    about = {key: manifest[key] for key in ("notes", "name", "credit", "synthetic")}
    return Selection(root, [SourceFile(**file) for file in manifest["files"]], **about)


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
