"""Any corpus as tables whose test split holds the documents that a user wants scored."""

from pathlib import Path

from pipeline.config import CorpusParams, MentionParams
from pipeline.corpus import splits
from pipeline.corpus.collect import Collector
from pipeline.corpus.discovery import select_files
from pipeline.corpus.fetch import fetch_corpus
from pipeline.corpus.ldc_archive import is_ldc_archive
from pipeline.corpus.parse import write_documents, write_tokens_and_mentions
from pipeline.corpus.sources import is_source_file
from pipeline.errors import InputError


def write_scored_part(
    source: Path, split: str | None, params: CorpusParams, rules: MentionParams, out: Path
) -> str:
    """Return what it holds. Without `split`, that is a named test split, else all documents."""
    out.mkdir(parents=True)
    if is_source_file(source) or is_ldc_archive(source):
        selection = fetch_corpus(source, out / "source").selection(out / "source", source)
    else:
        selection = select_files(source)
    collector = Collector(selection, rules, params.on_error == "skip", allow_masked=False)
    write_tokens_and_mentions(collector, out)
    entries, split = collector.entries, split or ("test" if collector.named_splits else "all")
    notes = splits.drop_unannotated_files(entries) if params.drop_unannotated_files else []
    if split != "all":
        notes += splits.settle_splits(entries, collector.named_splits, params)
    for entry in entries:
        entry.split = "test" if split in ("all", entry.split) and not entry.dropped else None
    counts, part = splits.totals(entries, "test"), "corpus" if split == "all" else f"{split} split"
    if not counts["mentions_kept"]:
        cause = f"the {part} has no mention that the rules keep"
        raise InputError(source, None, cause, "`score` takes text without annotation.")
    write_documents(entries, out)
    size = f"{counts['documents']:,} document(s) and {counts['words']:,} words"
    skipped = [f"Skipped {fault}." for fault in collector.skipped]
    return " ".join([f"The {part} has {size}.", *notes, *skipped])
