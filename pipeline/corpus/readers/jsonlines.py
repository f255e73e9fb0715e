"""The jsonlines of coreference tools: one document a line, or a JSON array of them.

`sentences` is a list of lists of words, and `clusters` a list of lists of `[first, last]`
offsets into the document, both included. With a `subtoken_map`, the words are word pieces.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from pipeline.base.errors import InputError, quoted
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.json_dialects import in_usual_form
from pipeline.corpus.readers.json_values import MalformedError, is_list_of
from pipeline.corpus.readers.text import read_blocks, read_chunks, too_long
from pipeline.corpus.readers.word_pieces import join_word_pieces
from pipeline.text.document import Document, Mention

_LINE_WITH_CONTENT = re.compile(r"^[ \t]*+[^\n]", re.MULTILINE)
_EXPECTED = 'Expected is one {"sentences": [[word]], "clusters": [[[first, last]]]} a line.'


def documents(path: Path, predicted: bool = False) -> Iterator[Callable[[], list[Document]]]:
    for line, text in read_blocks(path, _LINE_WITH_CONTENT):
        if text.strip(" \t\n"):
            yield partial(_parse, path, line, text, predicted)


def whole_file(path: Path, predicted: bool = False) -> Iterator[Callable[[], list[Document]]]:
    """An array of documents, or one document over several lines."""
    text = ""
    for _, chunk in read_chunks(path):
        text += chunk
        if len(text) > limits.MAX_LINE_CHARACTERS:
            cause = f"the JSON is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
            raise InputError(path, None, cause, "Save it with a document a line.")
    value = _loaded(path, 1, text)
    for number, record in enumerate(value if isinstance(value, list) else [value], 1):
        yield partial(_checked, path, 1, record, predicted, f"in document {number}, ")


def _parse(path: Path, line: int, text: str, predicted: bool) -> list[Document]:
    return _checked(path, line, _loaded(path, line, text.rstrip("\n")), predicted)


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


def _checked(
    path: Path, line: int, record: Any, predicted: bool, which: str = ""
) -> list[Document]:
    try:
        if not isinstance(record, dict):
            raise MalformedError("the record is not a JSON object")
        found = [_document(each, line) for each in in_usual_form(record, predicted)]
    except MalformedError as error:
        raise InputError(path, line, f"{which}{error}", _EXPECTED) from None
    if any(max(len(each.words), len(each.mentions)) > limits.MAX_DOCUMENT_LINES for each in found):
        raise too_long(path, line)
    return found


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
    document.mentions = _mentions(record["clusters"], len(document.words))
    document.speakers = _speakers(record.get("speakers"), len(document.words))
    if record.get("subtoken_map") is not None:
        join_word_pieces(document, record)
    tags = record.get("pos")
    if is_list_of(tags, list):
        tags = list(chain.from_iterable(record["pos"]))
    usable = tags and is_list_of(tags, str) and "".join(tags).isascii()
    document.tags = (
        tags if tags and usable and len(tags) == len(document.words) else [""] * len(document.words)
    )
    return document


def _speakers(speakers: Any, size: int) -> list[str | None] | None:
    if is_list_of(speakers, list):
        speakers = list(chain.from_iterable(speakers))
    if not is_list_of(speakers, str) or len(speakers) != size:
        return None
    names = {name: name.encode(errors="replace").decode() for name in set(speakers)}
    return [None if name in ("", "-", "_") else names[name] for name in speakers]


def _mentions(clusters: Any, size: int) -> list[Mention]:
    if not is_list_of(clusters, list):
        raise MalformedError("`clusters` is not a list of lists of spans")
    mentions = []
    for label, cluster in enumerate(clusters):
        for span in cluster:
            if not is_list_of(span, int) or len(span) != 2:
                raise MalformedError(f"{quoted(span)} is not a span of two whole numbers")
            if not 0 <= span[0] <= span[1] < size:
                raise MalformedError(
                    f"the span {quoted(span)} is out of range: the document has {size} words, "
                    "counted from 0, and a span includes its last word"
                )
            mentions.append(Mention(span[0], span[1], str(label)))
    return mentions
