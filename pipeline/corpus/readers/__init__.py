"""Reading one corpus file into documents, whatever its format.

`text.py` decodes the file, `formats.py` tells its format, and `blocks.py` cuts it into the text of
each document. Every format then has a module that turns such a text into a `Document`. Whatever
the file's own convention, a `Mention` counts words from 0 across its document, and includes its
last word.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from pipeline.base.errors import InputError, option
from pipeline.corpus.readers import jsonlines
from pipeline.corpus.readers.blocks import Block, DocumentError, FileRole, read_blocks
from pipeline.corpus.readers.formats import FORMATS, Format
from pipeline.corpus.readers.text import read_head
from pipeline.text.document import MODEL_LABELLED_NOTE, Document, Mention

# An OntoNotes document's name starts with its genre, as in `nw/wsj/00/wsj_0001`.
_ONTONOTES_GENRE = re.compile(r"(bc|bn|mz|nw|pt|tc|wb)/")
_HEADER_CHARACTERS = (
    4096  # how much of a file's start is searched for the mark `MODEL_LABELLED_NOTE`
)
_MOST_EMPTY_DOCUMENTS_IN_A_ROW = 10_000


def read_file(
    path: Path, format_name: str, role: FileRole = "corpus"
) -> Iterator[Document | InputError]:
    """Yield each document of a file that has words, or in its place the error that breaks it.

    `format_name` is a key of `FORMATS`, such as "conllu". Errors of single documents are yielded so
    that the caller can skip them and read on. An error that makes the rest of the file unreadable
    is raised. Masked words are an error only if `role` is "corpus", and not in a file to be scored.
    """
    model_labelled = is_model_labelled(path)
    empty_in_a_row = 0
    for document in _parse_blocks(path, FORMATS[format_name], role):
        if isinstance(document, InputError):
            yield document
            continue
        if not document.words:
            empty_in_a_row += 1
            if empty_in_a_row > _MOST_EMPTY_DOCUMENTS_IN_A_ROW:
                cause = f"over {_MOST_EMPTY_DOCUMENTS_IN_A_ROW:,} documents in a row have no words"
                raise InputError(path, document.line, cause, "Check that this is a corpus file.")
            continue
        empty_in_a_row = 0
        document.model_labelled |= model_labelled
        document.mentions = _without_duplicates(document.mentions)
        if genre := _ONTONOTES_GENRE.match(document.name or ""):
            document.genre = genre[1]
        if role == "corpus" and (error := _masked_words_error(path, document)):
            yield error
        else:
            yield document


def is_model_labelled(path: Path) -> bool:
    """Return whether the file's header says that one of our coreference resolvers annotated it."""
    return MODEL_LABELLED_NOTE in read_head(path)[:_HEADER_CHARACTERS]


def _parse_blocks(
    path: Path, file_format: Format, role: FileRole
) -> Iterator[Document | InputError]:
    """Yield each document as its format's reader gives it, or an error with its file and line."""
    if file_format.opener:
        blocks = read_blocks(path, file_format.opener)
    else:
        blocks = iter([(1, jsonlines.read_whole_file(path))])
    declared = ""
    for first_line, text in blocks:
        # A declaration of columns holds for all later documents, until another replaces it.
        if file_format.declaration and (declaration := file_format.declaration.search(text)):
            declared = declaration[1]
        if not text.strip():
            continue
        try:
            results = list(file_format.parse(Block(first_line, text, role, declared)))
        except DocumentError as error:
            results = [error]
        for result in results:
            if isinstance(result, DocumentError):
                yield InputError(path, result.line or first_line, result.cause, result.way_out)
            else:
                yield result


def _without_duplicates(mentions: list[Mention]) -> list[Mention]:
    """Return the mentions, with a span that one entity has several times kept only once.

    Mentions without words have no span to compare, so they are all kept, and come last.
    """
    with_words = {
        (mention.first, mention.last, mention.label): mention
        for mention in mentions
        if mention.first <= mention.last
    }
    without_words = [mention for mention in mentions if mention.first > mention.last]
    return [*with_words.values(), *without_words]


def _masked_words_error(path: Path, document: Document) -> InputError | None:
    """Return an error if every word is masked by `[WORD]` or by underscores, and otherwise None."""
    words = document.words
    place = f"the document at line {document.line}"
    if all(word == "[WORD]" for word in words):
        return InputError(
            path,
            None,
            f"this is a skeleton: every word of {place} is masked as [WORD]",
            "The words come with OntoNotes 5.0 (LDC2013T19): fill them in with the CoNLL-2012 "
            "task's skeleton2conll.sh. The command `inspect` reads the annotation alone, with its "
            f"option {option('allow_masked')}.",
        )
    if len(words) > 1 and any(words) and not any(word.strip("_") for word in words):
        return InputError(
            path,
            None,
            f"the text is redacted: every word of {place} is masked with underscores",
            "Restore the words as the corpus's makers describe, or leave the file out.",
        )
    return None
