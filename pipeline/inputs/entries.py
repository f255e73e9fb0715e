"""Reading the entries under `corpora`, `test_corpora` and `annotations` in params.yaml.

An *entry* has a `source`, which is either an annotated corpus or *prose*: plain text without
coreference. It may choose a `split` of the source, and for prose a range of `words`. A function's
argument `use` is the split that the texts will serve as, such as "test". A published collection
gives its split of that name, unless the entry names another.
"""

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

_WAY_OUT_FOR_PROSE = (
    "Give a corpus, or prose in .txt files, saved as UTF-8. Large texts need several."
)


def holds_prose(source: Path) -> bool:
    """Return whether `source` is or describes plain text, and not an annotated corpus."""
    if needs_fetching(source):
        return bool(_published_prose(source))
    return not holds_corpus(source)


def texts_of_entry(entry: SourcePart, use: str, style: WordStyle, params: Params) -> Iterator[Text]:
    """Return an iterator over the texts at `entry.source`, for a coreference resolver to annotate.

    `entry` is a setting in params.yaml that names plain text or an annotated corpus. `use` is the
    split to take of a published collection of prose, if the entry names none. Raise InputError if
    an annotated corpus is given as anything but whole local files.
    """
    source = Path(entry.source)
    if holds_prose(source):
        return _prose_texts(entry, use, style)
    if entry.words or entry.split not in (None, "all") or needs_fetching(source):
        cause = "this is an annotated corpus, which is labelled anew only as whole files"
        raise InputError(source, None, cause, "Name its files, without `split` or `words`.")
    return annotated_texts(source, params.mentions)


def read_entry(entry: SourcePart, style: WordStyle, params: Params) -> dict[int, Text]:
    """Return the texts of a test corpus, split into words and keyed by their document numbers.

    `entry` is its setting in params.yaml: the path of plain text or of an annotated corpus, and
    perhaps a split.
    """
    if holds_prose(Path(entry.source)):
        return dict(enumerate(_prose_texts(entry, "test", style)))
    return read_part(Path(entry.source), entry.split, params.corpus, params.mentions)


def write_tables(
    entry: SourcePart, use: str, style: WordStyle, params: Params, out: Path
) -> CorpusPart:
    """Write the documents that an entry of params.yaml names as Parquet corpus tables in `out`.

    They are stored as the split `use`. Return prose on their size, and the corpus's credit.
    """
    source = Path(entry.source)
    if not holds_prose(source):
        if entry.words:
            cause = "this is an annotated corpus, and `words` cuts only plain text"
            raise InputError(source, None, cause, "Take `words` out of its entry.")
        return write_part(source, entry.split, use, params.corpus, params.mentions, out)
    texts = _prose_texts(entry, use, style)
    part = write_plain((replace(text.document, name=str(text.name)) for text in texts), use, out)
    if collection := _published_prose(source):
        return part._replace(credit=collection.credit)
    return part


def _prose_texts(entry: SourcePart, use: str, style: WordStyle) -> Iterator[Text]:
    """Yield a text for each plain-text file with words that an entry of params.yaml names.

    Raise InputError if there is none.
    """
    source, names_read = Path(entry.source), set()
    for name, file in _prose_files(entry, use).items():
        try:
            content = read_prose(file, InputOptions(), limits.MAX_TEXT_CHARACTERS)
        except InputError as error:
            # The reader's own advice names input options, which an entry does not have.
            raise InputError(error.path, error.line, error.cause, _WAY_OUT_FOR_PROSE) from None
        if entry.words:
            content = paragraphs_in_word_range(content, *entry.words)
        text = plain_text(name, content, style, tokenized=False)
        if text.document.words:
            names_read.add(name)
            yield text
    if not names_read:
        where = "from word {:,} to {:,}".format(*entry.words) if entry.words else "here"
        raise InputError(source, None, f"no paragraph begins {where}", _WAY_OUT_FOR_PROSE)
    if not (entry.words or needs_fetching(source)):
        warn_of_other_files(source, names_read)


def _prose_files(entry: SourcePart, use: str) -> dict[str, Path]:
    """Return, by name, the paths of the plain-text files that an entry of params.yaml names.

    A published collection is fetched if need be, and gives the entry's split, or else `use`.
    """
    source = Path(entry.source)
    collection = _published_prose(source)
    if not collection:
        if entry.split not in (None, "all"):
            cause = f"this is plain text, which has no {entry.split} split"
            raise InputError(source, None, cause, "Take `split` out of its entry.")
        return prose_in(source)
    root, split = cached_corpus(collection), entry.split or use
    paths = (
        root / file.name for file in collection.split_files(root) if split in ("all", file.split)
    )
    return {path.stem: path for path in paths}


def _published_prose(source: Path) -> PublishedSource | None:
    """Return the published collection of prose that a YAML file describes, or else None."""
    described = load_source(source) if is_source_file(source) else None
    return described if isinstance(described, PublishedSource) and described.prose else None


def paragraphs_in_word_range(text: str, first: int, end: int) -> str:
    """Return, as one string, the paragraphs of `text` that begin in a range of its words.

    Words are divided by blanks and counted from 0. The range includes `first`, but not `end`.
    """
    kept, words_before = [], 0
    for start, stop in paragraphs(text):
        if words_before >= end:
            break
        if words_before >= first:
            kept.append(text[start:stop])
        words_before += len(text[start:stop].split())
    return "".join(kept)
