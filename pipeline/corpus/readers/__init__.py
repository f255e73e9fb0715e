"""One file to documents, whatever its format."""

import re
from collections.abc import Iterator
from pathlib import Path

from pipeline.base.errors import InputError
from pipeline.corpus.readers import jsonlines
from pipeline.corpus.readers.blocks import Block, DocumentError, FileRole, read_blocks
from pipeline.corpus.readers.formats import FORMATS, Format
from pipeline.corpus.readers.text import read_head
from pipeline.text.document import ORIGIN, Document, Mention

_ONTONOTES_GENRE = re.compile(r"(bc|bn|mz|nw|pt|tc|wb)/")
_HEADER_CHARACTERS = 4096
_EMPTY_DOCUMENTS_IN_A_ROW = 10_000


def is_model_labelled(path: Path) -> bool:
    """Whether the file opens with the mark that our writers give to a resolver's work."""
    return ORIGIN in read_head(path)[:_HEADER_CHARACTERS]


def read_file(path: Path, form: str, role: FileRole = "corpus") -> Iterator[Document | InputError]:
    """Yield each document, or the fault that breaks it. A fault of the whole file is raised."""
    empty, model_labelled = 0, is_model_labelled(path)
    for document in _parsed(path, FORMATS[form], role):
        if isinstance(document, InputError):
            yield document
            continue
        if not document.words:
            empty += 1
            if empty > _EMPTY_DOCUMENTS_IN_A_ROW:
                cause = f"over {_EMPTY_DOCUMENTS_IN_A_ROW:,} documents in a row have no words"
                raise InputError(path, document.line, cause, "Check that this is a corpus file.")
            continue
        empty = 0
        document.model_labelled |= model_labelled
        document.mentions = _each_once(document.mentions)
        if genre := _ONTONOTES_GENRE.match(document.name or ""):
            document.genre = genre[1]
        yield (role == "corpus" and _masking(path, document)) or document


def _parsed(path: Path, form: Format, role: FileRole) -> Iterator[Document | InputError]:
    blocks = read_blocks(path, form.opener) if form.opener else [(1, jsonlines.whole_file(path))]
    declared = ""
    for line, text in blocks:
        if form.declaration and (declaration := form.declaration.search(text)):
            declared = declaration[1]
        try:
            found = list(form.parse(Block(line, text, role, declared))) if text.strip() else []
        except DocumentError as error:
            found = [error]
        for each in found:
            if isinstance(each, DocumentError):
                yield InputError(path, each.line or line, each.cause, each.way_out)
            else:
                yield each


def _each_once(mentions: list[Mention]) -> list[Mention]:
    """A span repeated in one entity counts once. Mentions without words have no span to repeat."""
    with_words = {mention[:3]: mention for mention in mentions if mention.first <= mention.last}
    return [*with_words.values(), *(each for each in mentions if each.first > each.last)]


def _masking(path: Path, document: Document) -> InputError | None:
    words, which = document.words, f"the document at line {document.line}"
    if all(word == "[WORD]" for word in words):
        return InputError(
            path,
            None,
            f"this is a skeleton: every word of {which} is masked as [WORD]",
            "The words come with OntoNotes 5.0 (LDC2013T19): fill them in with the CoNLL-2012 "
            "task's skeleton2conll.sh. `inspect --allow-masked` reads the annotation alone.",
        )
    if len(words) > 1 and any(words) and not any(word.strip("_") for word in words):
        return InputError(
            path,
            None,
            f"the text is redacted: every word of {which} is masked with underscores",
            "Restore the words as the corpus's makers describe, or leave the file out.",
        )
    return None
