"""The parse-more stage: an entry of `corpora` becomes tables of its own, or a vocabulary."""

from dataclasses import replace
from pathlib import Path

from pipeline.config import Params
from pipeline.corpus.digests import write_digests
from pipeline.corpus.fetch import check_place, needs_fetching
from pipeline.corpus.overlap import Split, refuse_shared_passage
from pipeline.corpus.part import Part, write_part, write_plain
from pipeline.corpus.tables import FORMAT_VERSION
from pipeline.errors import UserError
from pipeline.files import atomic_folder, write_json
from pipeline.tokens.loading import VOCABULARY_FILE, load_tokeniser
from pipeline.tokens.words import build_vocabulary
from pipeline.use.inputs import holds_corpus, texts_of_entry


def write_entry(name: str, params: Params, main: Path, out: Path) -> str:
    """Return what it holds. `main` has the tables of `corpus.source`."""
    entry = params.corpora[name]
    source, use = Path(entry.source), "dev" if entry.role == "dev" else "train"
    check_place(source, f"corpora.{name}.source")
    has_its_name = source.name.lower().endswith(VOCABULARY_FILE)
    is_saved_vocabulary = entry.role == "vocabulary" and has_its_name
    with atomic_folder(out) as draft:
        if is_saved_vocabulary:
            tokeniser = load_tokeniser(source)
            tokeniser.save(draft / VOCABULARY_FILE)
            part = Part(f"The vocabulary has {len(tokeniser):,} entries.")
        elif needs_fetching(source) or holds_corpus(source):
            part = write_part(source, entry.split, use, params.corpus, params.mentions, draft)
        else:
            part = _write_text(name, params, main, draft)
        write_json(draft / "about.json", {"format_version": FORMAT_VERSION, **part._asdict()})
        if not is_saved_vocabulary:
            write_digests(draft, draft)
        own = Split(draft, use, f"corpora.{name}")
        if entry.role == "dev":
            refuse_shared_passage(Split(main, "train", "the train split"), own)
        if entry.role != "vocabulary":
            for split in ("test",) if use == "dev" else ("dev", "test"):
                refuse_shared_passage(own, Split(main, split, f"the {split} split"))
    return part.description


def _write_text(name: str, params: Params, main: Path, out: Path) -> Part:
    entry = params.corpora[name]
    if entry.role in ("train", "dev"):
        raise UserError(
            f"corpora.{name} is plain text, and the role {entry.role} needs coreference. Give it "
            "the role pretrain, or have a resolver label it under `annotations`."
        )
    if entry.split not in (None, "all"):
        raise UserError(f"corpora.{name} is plain text, which has no {entry.split} split.")
    style = build_vocabulary(main, params.vocab)
    texts = texts_of_entry(Path(entry.source), style, params.mentions)
    return write_plain([replace(text.document, name=str(text.name)) for text in texts], out)
