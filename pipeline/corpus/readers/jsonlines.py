"""The jsonlines of coreference tools: one document a line, or a JSON array of them.

`sentences` is a list of lists of words, and `clusters` a list of lists of `[first, last]`
offsets into the document, both included. With a `subtoken_map`, the words are word pieces.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, chain, groupby, pairwise
from pathlib import Path
from typing import Any

from pipeline.base.errors import InputError, quoted
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.blocks import Block, DocumentError, too_long
from pipeline.corpus.readers.text import read_lines
from pipeline.text.document import Document, Mention


# MERGED: Checking the values of a JSON record.
class MalformedError(DocumentError):
    def __init__(self, cause: str, line: int | None = None) -> None:
        expected = '{"sentences": [[word]], "clusters": [[[first, last]]]}'
        super().__init__(line, cause, f"Expected is one {expected} a line.")


def is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {kind}


def listed(record: dict[str, Any], key: str, kind: type, what: str) -> list[Any]:
    if not is_list_of(record.get(key), kind):
        raise MalformedError(f"`{key}` is not a list of {what}")
    return list(record[key])


def numbers(span: Any, count: int) -> list[int]:
    if not is_list_of(span, int) or len(span) != count:
        raise MalformedError(f"{quoted(span)} is not a span of {count} whole numbers")
    return list(span)


# MERGED: Words from the pieces that resolvers' jsonlines have: WordPiece, SentencePiece or byte-level.
_SEGMENT_MARKS = frozenset(("[CLS]", "[SEP]", "<s>", "</s>"))


def _is_byte_level(pieces: list[str]) -> bool:
    return any(piece.startswith("\u0120") for piece in pieces)


def _spelled(joined: str, is_byte_level: bool) -> str:
    if is_byte_level:
        from tokenizers.decoders import ByteLevel

        return ByteLevel().decode([joined]).strip(" ") or joined
    return joined.replace("\u2581", " ").strip(" ") or joined


def _piece_map(record: dict[str, Any], key: str, size: int) -> list[int]:
    values: Any = record.get(key)
    if not is_list_of(values, int) or len(values) != size:
        raise MalformedError(f"`{key}` does not hold one whole number per word piece")
    return list(values)


def join_word_pieces(document: Document, record: dict[str, Any]) -> None:
    pieces = document.words
    if _is_byte_level(composed := [unicodedata.normalize("NFC", piece) for piece in pieces]):
        pieces = composed  # each letter stands for a byte, and an editor may have decomposed it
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
                words.append([piece])
                first_pieces.append(index)
            previous = index
        offsets.append(len(words) - 1)
    if any(mention.first in marks or mention.last in marks for mention in document.mentions):
        raise MalformedError("a span starts or ends on a segment mark such as [CLS]")
    is_byte_level = _is_byte_level(pieces)
    document.words = [_spelled("".join(parts), is_byte_level) for parts in words]
    document.speakers = document.speakers and [document.speakers[i] for i in first_pieces]
    document.mentions = [
        Mention(offsets[first], offsets[last], label)
        for first, last, label, *_ in document.mentions
    ]


# MERGED: Other tools' JSON records, rewritten as the usual `sentences` and `clusters`.
Record = dict[str, Any]
KNOWN_KEY = re.compile(r'"(sentences|\w*clusters(_token_offsets)?|cased_words)"\s*:')

_PREDICTIONS = re.compile(r"(pred|sys|response)\w*_clusters|clusters_pred\w*")
_GOLD = ("mention_clusters", "span_clusters", "clusters_token_offsets")


def in_usual_form(record: Record, predicted: bool) -> list[Record]:
    """A record per document. With `predicted`, a tool's clusters go before its copy of the gold."""
    if predicted and (own := next(filter(_PREDICTIONS.fullmatch, record), None)):
        gold = next((name for name in _GOLD if name in record), "clusters")
        record = record | {gold: record[own]}
    sentences = record.get("sentences")
    if sentences and is_list_of(sentences, dict):
        return _hugging_face_ontonotes(record)
    if "mention_clusters" in record:
        return [_preco(record)]
    if "cased_words" in record:
        return [_wl_coref(record)]
    if "clusters_token_offsets" in record:  # maverick
        words = listed(record, "tokens", str, "words")
        return [record | {"sentences": [words], "clusters": record["clusters_token_offsets"]}]
    if sentences is None and "text" in record and "clusters" in record:
        raise MalformedError(
            "this looks like fastcoref's output, with character offsets into raw text and no words"
        )
    gold = record.get("clusters", [])
    if "predicted_clusters" in record and is_list_of(gold, list) and not any(gold):
        return [record | {"clusters": record["predicted_clusters"]}]
    if "clusters" not in record:
        raise MalformedError("there is no coreference: the record has no `clusters`")
    return [record]


def _in_sentence(span: object, first: int, last: int, words: list[str], offset: int) -> list[int]:
    if not 0 <= first <= last < len(words):
        raise MalformedError(f"the span {quoted(span)} does not lie within its sentence")
    return [offset + first, offset + last]


def _hugging_face_ontonotes(record: Record) -> list[Record]:
    """A sentence has `coref_spans` of [entity, first, last]. Entities are local to a part."""
    documents = []
    for part, rows in groupby(record["sentences"], lambda row: row.get("part_id", 0)):
        sentences: list[list[str]] = []
        speakers, offset = [], 0
        clusters: dict[int, list[list[int]]] = {}
        for row in rows:
            sentences.append(words := listed(row, "words", str, "words"))
            speakers += [row.get("speaker") or ""] * len(words)
            for span in listed(row, "coref_spans", list, "spans"):
                entity, first, last = numbers(span, 3)
                found = _in_sentence(span, first, last, words, offset)
                clusters.setdefault(entity, []).append(found)
            offset += len(words)
        name = f"{record['document_id']}_{part}" if "document_id" in record else None
        own = {"doc_key": name, "sentences": sentences, "speakers": speakers}
        documents.append(own | {"clusters": list(clusters.values())})
    return documents


def _preco(record: Record) -> Record:
    """A span is [sentence, first, end). A sentence of one space marks a paragraph's end."""
    sentences: list[list[str]] = [
        [] if each == [" "] else each for each in listed(record, "sentences", list, "lists")
    ]
    offsets = [0, *accumulate(map(len, sentences))]

    def in_document(span: object) -> list[int]:
        sentence, first, end = numbers(span, 3)
        if not 0 <= sentence < len(sentences):
            raise MalformedError(f"the span {quoted(span)} names no sentence")
        return _in_sentence(span, first, end - 1, sentences[sentence], offsets[sentence])

    clusters = listed(record, "mention_clusters", list, "lists of spans")
    spans = [list(map(in_document, cluster)) for cluster in clusters]
    return {"doc_key": record.get("id"), "sentences": sentences, "clusters": spans}


def _wl_coref(record: Record) -> Record:
    """A span is [first, end). The tool's own input has them as `clusters`."""
    words = listed(record, "cased_words", str, "words")
    sentence_of = listed(record, "sent_id", int, "numbers")
    if len(words) != len(sentence_of):
        raise MalformedError("`sent_id` does not hold one number per word")
    runs = groupby(zip(sentence_of, words, strict=True), lambda pair: pair[0])
    key = "clusters" if "span_clusters" not in record and "clusters" in record else "span_clusters"
    clusters = [
        [[first, end - 1] for first, end in (numbers(span, 2) for span in cluster)]
        for cluster in listed(record, key, list, "lists of spans")
    ]
    name = record.get("document_id")
    return {
        "doc_key": f"{name}_{record['part_id']}" if "part_id" in record else name,
        "sentences": [[word for _, word in run] for _, run in runs],
        "speakers": record.get("speaker"),
        "pos": record.get("pos"),
        "clusters": clusters,
    }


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
