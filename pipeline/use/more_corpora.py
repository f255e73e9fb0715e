"""The corpus stage: an entry of `corpora` becomes tables of its own, or a vocabulary."""

from dataclasses import replace
from pathlib import Path

from pipeline.config import Params
from pipeline.corpus.fetch import needs_fetching
from pipeline.corpus.overlap import Split, refuse_shared_passage
from pipeline.corpus.part import write_part, write_plain
from pipeline.errors import UserError
from pipeline.files import atomic_folder
from pipeline.git import refuse_if_git_would_take
from pipeline.tokens.loading import VOCABULARY_FILE, load_tokeniser
from pipeline.tokens.words import build_vocabulary
from pipeline.use.inputs import Reading, holds_corpus, read_input


def write_entry(name: str, params: Params, main: Path, out: Path) -> str:
    """Return what it holds. `main` has the tables of `corpus.source`."""
    entry = params.corpora[name]
    source, use = Path(entry.source), "dev" if entry.role == "dev" else "train"
    with atomic_folder(out) as draft:
        if entry.role == "vocabulary" and source.name.lower().endswith(VOCABULARY_FILE):
            tokeniser = load_tokeniser(source)
            tokeniser.save(draft / VOCABULARY_FILE)
            return f"The vocabulary has {len(tokeniser):,} entries."
        if not needs_fetching(source):
            refuse_if_git_would_take(source, f"corpora.{name}.source")
        if needs_fetching(source) or holds_corpus(source):
            about = write_part(source, entry.split, use, params.corpus, params.mentions, draft)
        else:
            about = _write_text(name, params, main, draft)
        own = Split(draft, use, f"corpora.{name}")
        if entry.role == "dev":
            refuse_shared_passage(Split(main, "train", "the train split"), own)
        if entry.role != "vocabulary":
            for split in ("test",) if use == "dev" else ("dev", "test"):
                refuse_shared_passage(own, Split(main, split, f"the {split} split"))
    return about


def _write_text(name: str, params: Params, main: Path, out: Path) -> str:
    entry = params.corpora[name]
    if entry.role in ("train", "dev"):
        raise UserError(
            f"corpora.{name} is plain text, and the role {entry.role} needs coreference. Give it "
            "the role pretrain, or have a resolver label it under `annotations`."
        )
    if entry.split not in (None, "all"):
        raise UserError(f"corpora.{name} is plain text, which has no {entry.split} split.")
    style, how = build_vocabulary(main, params.vocab), Reading(has_score_options=False)
    texts = read_input(Path(entry.source), style, params.mentions, how).texts
    return write_plain([replace(text.document, name=str(text.name)) for text in texts], out)
