"""The fetch stage, which turns whatever `corpus.source` names into a list of corpus files.

A *source* is a YAML file that describes a known corpus, the LDC's OntoNotes archive, or the user's
own file or folder. The first two yield new files in the stage's folder, whereas a user's files
are read where they lie. The stage's *manifest* lists the files for the parse stage.
"""

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from pipeline.base import layout
from pipeline.base.errors import InputError, UserError
from pipeline.base.files import atomic_folder, read_json, tree_digest, write_json
from pipeline.base.git import refuse_if_git_would_take
from pipeline.corpus.discovery import Selection, SourceFile, select_files, visible_files
from pipeline.corpus.ldc_archive import is_ldc_archive, write_filled_skeletons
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
_ONTONOTES_CREDIT = (
    "Weischedel et al. (2013), LDC2013T19, with the splits of Pradhan et al. (2012)."
)


def fetch_corpus(source: Path, out: Path) -> Selection:
    """Fetch a corpus into `out` if need be, and return its files with their splits.

    A JSON manifest in `out` lists them. A user's own files are listed, but not copied.
    """
    is_copied = needs_fetching(source)
    if not is_copied:
        refuse_if_git_would_take(source, "corpus.source")
    with atomic_folder(out) as draft:
        selection = gather_files(source, draft)
        if not is_copied:
            _refuse_linked_folders(source, (Path(file.name) for file in selection.files))
        manifest = asdict(selection)
        del manifest["root"]  # No stage's output may hold a path of the machine that it ran on.
        # The digest makes DVC parse again when a user's file changes.
        digest = tree_digest(selection.root, selection.paths())
        write_json(draft / _MANIFEST, manifest | {"copied": is_copied, "digest": digest})
    return read_manifest(source, out)


def read_manifest(source: Path, folder: Path) -> Selection:
    """Return the list of a corpus's files and their splits that `fetch_corpus` saved in `folder`.

    The result also has the corpus's name and credit (who made it). `source` is the path that the
    corpus was fetched from.
    """
    manifest = read_json(folder / _MANIFEST)
    if manifest["copied"]:
        root = folder
    elif source.is_file():
        root = source.parent
    else:
        root = source
    about = {key: manifest[key] for key in ("notes", "name", "credit", "synthetic")}
    return Selection(root, [SourceFile(**file) for file in manifest["files"]], **about)


def gather_files(source: Path, folder: Path) -> Selection:
    """Return a corpus's files with their splits, and its name and credit (who made it).

    `source` is a user's own file or folder, the LDC's OntoNotes archive, or a YAML description of a
    corpus. A user's own files stay where they are. All others are copied or generated into
    `folder`.
    """
    if is_ldc_archive(source):
        refuse_if_git_would_take(source, "corpus.source")
        files = write_filled_skeletons(source, folder)
        return Selection(folder, files, name="OntoNotes", credit=_ONTONOTES_CREDIT)
    if not is_source_file(source):
        selection = select_files(source)
        origin = selection.origin()
        credit = f"It is {origin}." if origin else ""
        return replace(selection, name=source.resolve().name, credit=credit)

    corpus = load_source(source)
    if isinstance(corpus, StorySource):
        files = write_stories(corpus.stories, folder)
        return Selection(folder, files, name=corpus.name, credit=corpus.credit, synthetic=True)
    if corpus.prose:
        way_out = "It serves under `annotations`, `test_corpora` or the role pretrain."
        raise InputError(source, None, "this is plain text, without coreference", way_out)
    cached = cached_corpus(corpus)
    copy_files(corpus.files_in(cached), cached, folder)
    return Selection(folder, corpus.split_files(folder), name=corpus.name, credit=corpus.credit)


def fill_cache(source: Path) -> None:
    """Get a published corpus into the user's cache, and do nothing for any other source.

    This may need the network, and writes nothing in the project.
    """
    if is_source_file(source) and isinstance(corpus := load_source(source), PublishedSource):
        cached_corpus(corpus)


def needs_fetching(source: Path) -> bool:
    """Return whether a corpus's files must be downloaded or made before they can be read.

    That is so if `source` is a YAML description of a corpus, or the LDC's OntoNotes archive.
    """
    return is_source_file(source) or is_ldc_archive(source)


def check_source_location(source: Path, setting: str) -> None:
    """Raise UserError if a user's own files lie where the pipeline cannot use them safely.

    No stage may overwrite them, git must not commit them, and DVC must notice when they change.
    `setting` is the key in params.yaml that names them, for the message.
    """
    if needs_fetching(source):
        return
    if source.resolve().is_relative_to(layout.CORPORA.resolve()):
        raise UserError(f"{setting} is inside {layout.CORPORA}, which the stages write. Move it.")
    refuse_if_git_would_take(source, setting)
    _refuse_linked_folders(source, (file.relative_to(source) for file in visible_files(source)))


def _refuse_linked_folders(root: Path, files: Iterable[Path]) -> None:
    """Raise InputError if any of these paths below `root` leads through a link to a folder."""
    # The last of a relative path's parents is `root` itself, which may be a link.
    folders = {folder for file in files for folder in file.parents[:-1]}
    if links := sorted(folder for folder in folders if (root / folder).is_symlink()):
        cause = "this is a link to a folder, behind which DVC would not notice changes"
        way_out = "Copy the folder, or link its files (`cp -rs`)."
        raise InputError(root / links[0], None, cause, way_out)
