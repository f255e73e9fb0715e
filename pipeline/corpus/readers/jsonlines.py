"""The jsonlines of coreference tools: one document a line, or a JSON array of them.

`sentences` is a list of lists of words, and `clusters` a list of lists of `[first, last]`
offsets into the document, both included. With a `subtoken_map`, the words are word pieces.
"""

import json
import re
from collections.abc import Iterator
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from pipeline.base.errors import InputError, quoted
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.blocks import Block, DocumentError, too_long
from pipeline.corpus.readers.json_dialects import in_usual_form
from pipeline.corpus.readers.json_values import MalformedError, is_list_of, listed, numbers
from pipeline.corpus.readers.text import read_lines
from pipeline.corpus.readers.word_pieces import join_word_pieces
from pipeline.text.document import Document, Mention

LINE_WITH_CONTENT = re.compile(r"[ \t]*+[^\n]")


def parse(block: Block) -> list[Document]:
    return _documents(_loaded(block), block)


def whole_file(path: Path) -> str:
    lines, characters = [], 0
    for line in read_lines(path):
        lines.append(line.lstrip("\ufeff"))
        if (characters := characters + len(line)) > limits.MAX_LINE_CHARACTERS:
            cause = f"the JSON is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
            raise InputError(path, None, cause, "Save it with a document a line.")
    return "".join(lines)


def parse_array(block: Block) -> Iterator[Document | DocumentError]:
    """An array of documents, or one document over several lines."""
    value = _loaded(block)
    for number, record in enumerate(value if isinstance(value, list) else [value], 1):
        try:
            yield from _documents(record, block)
        except DocumentError as error:
            yield DocumentError(None, f"in document {number}, {error.cause}", error.way_out)


def _loaded(block: Block) -> Any:
    try:
        return json.loads(block.text.rstrip("\n"))
    except RecursionError:
        raise MalformedError("the JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        cause = f"the line is not valid JSON ({error.msg}, column {error.colno})"
        raise MalformedError(cause, block.line + error.lineno - 1) from None
    except ValueError as error:
        raise MalformedError(f"the line is not valid JSON ({error})") from None


def _documents(record: Any, block: Block) -> list[Document]:
    if not isinstance(record, dict):
        raise MalformedError("the record is not a JSON object")
    return [_document(each, block.line) for each in in_usual_form(record, block.role == "response")]


def _document(record: dict[str, Any], line: int) -> Document:
    sentences: Any = record.get("sentences")
    if not is_list_of(sentences, list) or not all(is_list_of(each, str) for each in sentences):
        raise MalformedError("`sentences` is not a list of lists of strings")
    name = record.get("doc_key", record.get("doc_id"))
    document = Document(None if name in (None, "") else str(name), line)
    document.words = list(chain.from_iterable(sentences))
    try:
        "".join([*document.words, document.name or ""]).encode()
    except UnicodeEncodeError:
        raise MalformedError("a word holds half of a surrogate pair") from None
    document.sentence_starts = [0, *accumulate(len(each) for each in sentences if each)][:-1]
    document.mentions = _mentions(record, len(document.words))
    if speakers := _per_word(record.get("speakers"), document):
        names = {name: name.encode(errors="replace").decode() for name in set(speakers)}
        document.speakers = [None if name in ("", "-", "_") else names[name] for name in speakers]
    if record.get("subtoken_map") is not None:
        join_word_pieces(document, record)
    tags = _per_word(record.get("pos"), document)
    document.tags = tags if tags and "".join(tags).isascii() else [""] * len(document.words)
    if max(len(document.words), len(document.mentions)) > limits.MAX_DOCUMENT_LINES:
        raise DocumentError(None, *too_long())
    return document


def _per_word(values: Any, document: Document) -> list[str]:
    """A string for each word, from one list or a list per sentence; else nothing."""
    if is_list_of(values, list):
        values = list(chain.from_iterable(values))
    return values if is_list_of(values, str) and len(values) == len(document.words) else []


def _mentions(record: dict[str, Any], size: int) -> list[Mention]:
    mentions = []
    for label, cluster in enumerate(listed(record, "clusters", list, "lists of spans")):
        for span in cluster:
            first, last = numbers(span, 2)
            if not 0 <= first <= last < size:
                raise MalformedError(
                    f"the span {quoted(span)} is out of range: the document has {size} words, "
                    "counted from 0, and a span includes its last word"
                )
            mentions.append(Mention(first, last, str(label)))
    return mentions
