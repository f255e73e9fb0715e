"""The stage that turns the entry NAME under `corpora` into tables, or into a vocabulary."""

from pathlib import Path

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import atomic_folder, write_json
from pipeline.base.terminal import say
from pipeline.config import Params, stored_split
from pipeline.corpus.fetch import check_source_location
from pipeline.corpus.overlap import StoredSplit, refuse_shared_passage
from pipeline.corpus.parse import CorpusPart
from pipeline.corpus.tables import FORMAT_VERSION, write_training_digests
from pipeline.inputs.entries import holds_prose, write_tables
from pipeline.stages._project import entry_of, project_params
from pipeline.tokens.loading import VOCABULARY_FILE, load_tokeniser
from pipeline.tokens.words import build_vocabulary


def run(name: str) -> None:
    """Convert the entry `name` of params.yaml's `corpora` into corpus tables or a vocabulary.

    Raise UserError if text to train or tune on shares a passage with a split it must be kept from.
    """
    params, main_corpus = project_params(), layout.CORPUS
    entry = entry_of(params.corpora, name, "corpora")
    source, use = Path(entry.source), stored_split(entry.role)
    check_source_location(source, f"corpora.{name}.source")
    if source == layout.ANNOTATED and params.annotations:
        _refuse_stale_annotations(params)
    has_vocabulary_name = source.name.lower().endswith(VOCABULARY_FILE)
    is_saved_vocabulary = entry.role == "vocabulary" and has_vocabulary_name
    with atomic_folder(layout.CORPORA / name) as draft:
        if is_saved_vocabulary:
            tokeniser = load_tokeniser(source)
            tokeniser.save(draft / VOCABULARY_FILE)
            part = CorpusPart(f"The vocabulary has {len(tokeniser):,} entries.")
        elif entry.role in ("train", "dev") and holds_prose(source):
            raise UserError(
                f"corpora.{name} is plain text, and the role {entry.role} needs coreference. Give "
                "it the role pretrain, or have a resolver label it under `annotations`."
            )
        else:
            vocabulary = build_vocabulary(main_corpus, params.vocab)
            part = write_tables(entry, use, vocabulary, params, draft)
        write_json(draft / "about.json", {"format_version": FORMAT_VERSION, **part._asdict()})
        if not is_saved_vocabulary:
            write_training_digests(draft, draft)
        added = StoredSplit(draft, use, f"corpora.{name}")
        if entry.role == "dev":
            refuse_shared_passage(StoredSplit(main_corpus, "train", "the train split"), added)
        if entry.role != "vocabulary":
            held_out_splits = ("test",) if use == "dev" else ("dev", "test")
            for split in held_out_splits:
                refuse_shared_passage(added, StoredSplit(main_corpus, split, f"the {split} split"))
    say(f"{name}: {part.description}")


def _refuse_stale_annotations(params: Params) -> None:
    """Raise UserError if a labelled file belongs to no entry under `annotations`.

    DVC leaves behind the file of an entry that was renamed or taken out.
    """
    files = sorted(layout.ANNOTATED.glob("*.conllu"))
    if stale := [file for file in files if file.stem not in params.annotations]:
        raise UserError(
            f"No entry under `annotations` makes {stale[0]}. Delete it, or move it away."
        )
