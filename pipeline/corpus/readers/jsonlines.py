"""The jsonlines of coreference tools: one document a line, or a JSON array of them.

`sentences` is a list of lists of words, and `clusters` a list of lists of `[first, last]`
offsets into the document, both included. With a `subtoken_map`, the words are word pieces.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

from pipeline.corpus.document import Document, Mention
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.text import read_blocks, read_chunks, too_long
from pipeline.errors import InputError, quoted

_LINE_WITH_CONTENT = re.compile(r"^[ \t]*+[^\n]", re.MULTILINE)
_SEGMENT_MARKS = frozenset(("[CLS]", "[SEP]", "<s>", "</s>"))
_EXPECTED = 'Expected is one {"sentences": [[word]], "clusters": [[[first, last]]]} a line.'


class _MalformedError(Exception):
    """Raised with the cause alone; `_checked` adds the place."""


def documents(path: Path) -> Iterator[Callable[[], Document]]:
    for line, text in read_blocks(path, _LINE_WITH_CONTENT):
        if text.strip(" \t\n"):
            yield partial(_parse, path, line, text)


def whole_file(path: Path) -> Iterator[Callable[[], Document]]:
    """An array of documents, or one document over several lines."""
    text = ""
    for _, chunk in read_chunks(path):
        text += chunk
        if len(text) > limits.MAX_LINE_CHARACTERS:
            cause = f"the JSON is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
            raise InputError(path, None, cause, "Save it with a document a line.")
    value = _loaded(path, 1, text)
    for number, record in enumerate(value if isinstance(value, list) else [value], 1):
        yield partial(_checked, path, 1, record, f"in document {number}, ")


def _parse(path: Path, line: int, text: str) -> Document:
    return _checked(path, line, _loaded(path, line, text.rstrip("\n")))


def _loaded(path: Path, line: int, text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        cause = "the JSON is nested too deeply"
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        cause = f"the line is not valid JSON ({error.msg}, column {error.colno})"
    except ValueError as error:
        cause = f"the line is not valid JSON ({error})"
    raise InputError(path, line, cause, _EXPECTED)


def _checked(path: Path, line: int, record: Any, which: str = "") -> Document:
    try:
        if not isinstance(record, dict):
            raise _MalformedError("the record is not a JSON object")
        if "clusters" not in record:
            raise _MalformedError("there is no coreference: the record has no `clusters`")
        document = _document(record, line)
    except _MalformedError as error:
        raise InputError(path, line, f"{which}{error}", _EXPECTED) from None
    if max(len(document.words), len(document.mentions)) > limits.MAX_DOCUMENT_LINES:
        raise too_long(path, line)
    return document


def _is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {kind}


def _document(record: dict[str, Any], line: int) -> Document:
    sentences: Any = record.get("sentences")
    if not _is_list_of(sentences, list) or not all(_is_list_of(each, str) for each in sentences):
        raise _MalformedError("`sentences` is not a list of lists of strings")
    name = record.get("doc_key", record.get("doc_id"))
    document = Document(None if name in (None, "") else str(name), line)
    document.words = list(chain.from_iterable(sentences))
    try:
        "".join([*document.words, document.name or ""]).encode()
    except UnicodeEncodeError:
        raise _MalformedError("a word holds half of a surrogate pair") from None
    document.sentence_starts = [0, *accumulate(len(each) for each in sentences if each)][:-1]
    document.mentions = _mentions(record["clusters"], len(document.words))
    document.speakers = _speakers(record.get("speakers"), len(document.words))
    if record.get("subtoken_map") is not None:
        _join_word_pieces(document, record)
    tags = record.get("pos")
    if _is_list_of(tags, list):
        tags = list(chain.from_iterable(record["pos"]))
    usable = tags and _is_list_of(tags, str) and "".join(tags).isascii()
    document.tags = (
        tags if tags and usable and len(tags) == len(document.words) else [""] * len(document.words)
    )
    return document


def _speakers(speakers: Any, size: int) -> list[str | None] | None:
    if _is_list_of(speakers, list):
        speakers = list(chain.from_iterable(speakers))
    if not _is_list_of(speakers, str) or len(speakers) != size:
        return None
    names = {name: name.encode(errors="replace").decode() for name in set(speakers)}
    return [None if name in ("", "-", "_") else names[name] for name in speakers]


def _mentions(clusters: Any, size: int) -> list[Mention]:
    if not _is_list_of(clusters, list):
        raise _MalformedError("`clusters` is not a list of lists of spans")
    mentions = []
    for label, cluster in enumerate(clusters):
        for span in cluster:
            if not _is_list_of(span, int) or len(span) != 2:
                raise _MalformedError(f"{quoted(span)} is not a span of two whole numbers")
            if not 0 <= span[0] <= span[1] < size:
                raise _MalformedError(
                    f"the span {quoted(span)} is out of range: the document has {size} words, "
                    "counted from 0, and a span includes its last word"
                )
            mentions.append(Mention(span[0], span[1], str(label)))
    return mentions


def _piece_map(record: dict[str, Any], key: str, size: int) -> list[int]:
    values: Any = record.get(key)
    if not _is_list_of(values, int) or len(values) != size:
        raise _MalformedError(f"`{key}` does not hold one whole number per word piece")
    return list(values)


def _join_word_pieces(document: Document, record: dict[str, Any]) -> None:
    pieces = document.words
    word_of = _piece_map(record, "subtoken_map", len(pieces))
    sentence_of = _piece_map(record, "sentence_map", len(pieces))
    marks = {
        edge
        for start, end in pairwise([*document.sentence_starts, len(pieces)])
        for edge in (start, end - 1)
        if pieces[edge] in _SEGMENT_MARKS
    }
    words: list[list[str]] = []
    offsets, document.sentence_starts = [], []
    previous, first_pieces = None, []
    for index, piece in enumerate(pieces):
        if index not in marks:
            if previous is not None and word_of[index] == word_of[previous]:
                words[-1].append(piece.removeprefix("##"))
            else:
                if previous is None or sentence_of[index] != sentence_of[previous]:
                    document.sentence_starts.append(len(words))
                words.append([piece.lstrip("\u2581\u0120") or piece])  # word-start marks
                first_pieces.append(index)
            previous = index
        offsets.append(len(words) - 1)
    if any(mention.first in marks or mention.last in marks for mention in document.mentions):
        raise _MalformedError("a span starts or ends on a segment mark such as [CLS]")
    document.words = ["".join(parts) for parts in words]
    document.speakers = document.speakers and [document.speakers[i] for i in first_pieces]
    document.mentions = [
        Mention(offsets[first], offsets[last], label) for first, last, label, _ in document.mentions
    ]
