"""What an entry under `corpora`, `test_corpora` or `annotations` names, one text at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pipeline.base.errors import InputError
from pipeline.config import Params, SourcePart
from pipeline.corpus.collect import annotated_texts
from pipeline.corpus.fetch import needs_fetching
from pipeline.corpus.parse import CorpusPart, read_part, write_part, write_plain
from pipeline.corpus.readers import limits
from pipeline.corpus.sources import PublishedSource, cached_corpus, is_source_file, load_source
from pipeline.inputs.options import InputOptions
from pipeline.inputs.reading import holds_corpus, prose_in, read_prose, warn_of_other_files
from pipeline.text.raw import plain_text
from pipeline.text.splitting import paragraphs
from pipeline.text.texts import Text, WordStyle

_WHAT_FITS = "Give a corpus, or prose in .txt files, saved as UTF-8. Large texts need several."


def _published_prose(source: Path) -> PublishedSource | None:
    known = load_source(source) if is_source_file(source) else None
    return known if isinstance(known, PublishedSource) and known.prose else None


def holds_prose(source: Path) -> bool:
    return bool(_published_prose(source)) if needs_fetching(source) else not holds_corpus(source)


def texts_of_entry(entry: SourcePart, use: str, style: WordStyle, params: Params) -> Iterator[Text]:
    """`use` is the split that a published collection gives, unless the entry names another."""
    source = Path(entry.source)
    if holds_prose(source):
        return _prose(entry, use, style)
    if entry.words or entry.split not in (None, "all") or needs_fetching(source):
        cause = "this is an annotated corpus, which is labelled anew only as whole files"
        raise InputError(source, None, cause, "Name its files, without `split` or `words`.")
    return annotated_texts(source, params.mentions)


def read_entry(entry: SourcePart, style: WordStyle, params: Params) -> dict[int, Text]:
    """The texts to test on, by their numbers."""
    if holds_prose(Path(entry.source)):
        return dict(enumerate(_prose(entry, "test", style)))
    return read_part(Path(entry.source), entry.split, params.corpus, params.mentions)


def write_tables(
    entry: SourcePart, use: str, style: WordStyle, params: Params, out: Path
) -> CorpusPart:
    """Write the entry's documents as the split `use`."""
    source = Path(entry.source)
    if not holds_prose(source):
        if entry.words:
            cause = "this is an annotated corpus, and `words` cuts only plain text"
            raise InputError(source, None, cause, "Take `words` out of its entry.")
        return write_part(source, entry.split, use, params.corpus, params.mentions, out)
    texts = _prose(entry, use, style)
    part = write_plain((replace(each.document, name=str(each.name)) for each in texts), use, out)
    return part._replace(credit=known.credit) if (known := _published_prose(source)) else part


def _prose(entry: SourcePart, use: str, style: WordStyle) -> Iterator[Text]:
    source, found = Path(entry.source), set()
    for name, file in _files(entry, use).items():
        try:
            text = read_prose(file, InputOptions(), limits.MAX_TEXT_CHARACTERS)
        except InputError as error:
            raise InputError(error.path, error.line, error.cause, _WHAT_FITS) from None
        read = plain_text(name, stretch(text, *entry.words) if entry.words else text, style, False)
        if read.document.words:
            found.add(name)
            yield read
    if not found:
        where = " from word {:,} to {:,}".format(*entry.words) if entry.words else ""
        raise InputError(source, None, f"no paragraph begins{where or ' here'}", _WHAT_FITS)
    if not (entry.words or needs_fetching(source)):
        warn_of_other_files(source, found)


def _files(entry: SourcePart, use: str) -> dict[str, Path]:
    source = Path(entry.source)
    if not (known := _published_prose(source)):
        if entry.split not in (None, "all"):
            cause = f"this is plain text, which has no {entry.split} split"
            raise InputError(source, None, cause, "Take `split` out of its entry.")
        return prose_in(source)
    root, split = cached_corpus(known), entry.split or use
    files = (root / each.name for each in known.split_files(root) if split in ("all", each.split))
    return {file.stem: file for file in files}


def stretch(text: str, first: int, end: int) -> str:
    """The paragraphs that begin from the word `first` on and before `end`, counting by blanks."""
    kept, words = [], 0
    for start, stop in paragraphs(text):
        if words >= end:
            break
        if words >= first:
            kept.append(text[start:stop])
        words += len(text[start:stop].split())
    return "".join(kept)
