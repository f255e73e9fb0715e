"""The reader of coreference tools' JSON: one record a line, or an array of records.

A *record* is a JSON object. In its *usual form* it holds one document, under these keys:

    sentences      a list of lists of words
    clusters       for each entity, a list of spans `[first, last]`
    doc_key        the document's name (optional; `doc_id` is read too)
    speakers, pos  a string for each word, in one list or in a list per sentence (optional)

A span counts words from 0 across the document, and includes its last word. If the record has a
`subtoken_map`, its "words" are word pieces, which are joined into words here.

The records of other tools are first rewritten in the usual form. Their spans differ:

    Hugging Face's OntoNotes  `[entity, first, last]` within a sentence; `last` is included
    PreCo                     `[sentence, first, end]` within that sentence; `end` is excluded
    wl-coref                  `[first, end]` within the document; `end` is excluded
    maverick                  `[first, last]` within the document; `last` is included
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
from pipeline.corpus.readers.blocks import Block, DocumentError, too_long_message
from pipeline.corpus.readers.text import read_lines
from pipeline.text.document import Document, Mention

_JsonRecord = dict[str, Any]

LINE_WITH_CONTENT = re.compile(r"[ \t]*+[^\n]")  # Every such line starts a record.
# JSON is taken for a corpus if it has one of these keys.
KNOWN_KEY = re.compile(r'"(sentences|\w*clusters(_token_offsets)?|cased_words)"\s*:')
_PREDICTED_CLUSTERS_KEY = re.compile(r"(pred|sys|response)\w*_clusters|clusters_pred\w*")
# PreCo, wl-coref and maverick have these keys in place of `clusters`.
_OTHER_CLUSTERS_KEYS = ("mention_clusters", "span_clusters", "clusters_token_offsets")
_SEGMENT_MARKS = frozenset(("[CLS]", "[SEP]", "<s>", "</s>"))
# Byte-level tokenizers and SentencePiece write the space before a word as these characters.
_BYTE_LEVEL_SPACE = "\u0120"
_SENTENCEPIECE_SPACE = "\u2581"


class _MalformedRecordError(DocumentError):
    """A record that does not have the expected form. The message shows the usual form."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        expected = '{"sentences": [[word]], "clusters": [[[first, last]]]}'
        super().__init__(line, cause, f"Expected is one {expected} a line.")


def parse(block: Block) -> list[Document]:
    """Return the documents in one line of a jsonlines file. There is usually one."""
    return _record_documents(_load_json(block), block)


def parse_array(block: Block) -> Iterator[Document | DocumentError]:
    """Yield each document of a whole JSON file, or in place of a record the error that breaks it.

    The file holds an array of records, or one record over several lines.
    """
    value = _load_json(block)
    records = value if isinstance(value, list) else [value]
    for number, record in enumerate(records, 1):
        try:
            yield from _record_documents(record, block)
        except DocumentError as error:
            yield DocumentError(None, f"in document {number}, {error.cause}", error.way_out)


def read_whole_file(path: Path) -> str:
    """Return all the text of a JSON file, or raise InputError if it is over the size limit."""
    lines, characters = [], 0
    for line in read_lines(path):
        lines.append(line.lstrip("\ufeff"))
        characters += len(line)
        if characters > limits.MAX_LINE_CHARACTERS:
            cause = f"the JSON is over the limit of {limits.MAX_LINE_CHARACTERS:,} characters"
            raise InputError(path, None, cause, "Save it with a document a line.")
    return "".join(lines)


def _load_json(block: Block) -> Any:
    """Return the JSON value in a block, or raise DocumentError if it is not valid JSON."""
    try:
        return json.loads(block.text.rstrip("\n"))
    except RecursionError:
        raise _MalformedRecordError("the JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        cause = f"the line is not valid JSON ({error.msg}, column {error.colno})"
        raise _MalformedRecordError(cause, block.line + error.lineno - 1) from None
    except ValueError as error:  # Python refuses a number with too many digits.
        raise _MalformedRecordError(f"the line is not valid JSON ({error})") from None


def _record_documents(record: Any, block: Block) -> list[Document]:
    """Return the documents in one JSON object of a corpus file, whichever tool's layout it has.

    `block` is the piece of the file that it came from. Predicted clusters are preferred to gold
    ones if the file is a system's response that is to be scored.
    """
    if not isinstance(record, dict):
        raise _MalformedRecordError("the record is not a JSON object")
    usual_records = _in_usual_form(record, prefer_predicted=block.role == "response")
    return [_build_document(usual_record, block.line) for usual_record in usual_records]


# A record in the usual form becomes a document.


def _build_document(record: _JsonRecord, line: int) -> Document:
    """Return the document in a JSON record that has `sentences` and `clusters`.

    The record starts at `line` of its file.
    """
    sentences: Any = record.get("sentences")
    if not _is_list_of(sentences, list) or not all(_is_list_of(words, str) for words in sentences):
        raise _MalformedRecordError("`sentences` is not a list of lists of strings")
    name = record.get("doc_key", record.get("doc_id"))
    document = Document(None if name in (None, "") else str(name), line)
    document.words = list(chain.from_iterable(sentences))
    # JSON can spell half of a surrogate pair, which the UTF-8 of our tables cannot hold.
    try:
        "".join([*document.words, document.name or ""]).encode()
    except UnicodeEncodeError:
        raise _MalformedRecordError("a word holds half of a surrogate pair") from None
    sentence_ends = accumulate(len(words) for words in sentences if words)
    document.sentence_starts = [0, *sentence_ends][:-1]
    document.mentions = _read_mentions(record, len(document.words))

    if speakers := _string_per_word(record.get("speakers"), len(document.words)):
        encodable = {name: name.encode(errors="replace").decode() for name in set(speakers)}
        document.speakers = [
            None if speaker in ("", "-", "_") else encodable[speaker] for speaker in speakers
        ]
    if record.get("subtoken_map") is not None:
        _join_word_pieces(document, record)
    tags = _string_per_word(record.get("pos"), len(document.words))
    document.tags = tags if tags and "".join(tags).isascii() else [""] * len(document.words)
    if max(len(document.words), len(document.mentions)) > limits.MAX_DOCUMENT_LINES:
        raise DocumentError(None, *too_long_message())
    return document


def _read_mentions(record: _JsonRecord, word_count: int) -> list[Mention]:
    """Return a mention for each span in `clusters`, labelled with its cluster's index."""
    mentions = []
    for index, cluster in enumerate(_require_list(record, "clusters", list, "lists of spans")):
        for span in cluster:
            first, last = _require_span(span, 2)
            if not 0 <= first <= last < word_count:
                raise _MalformedRecordError(
                    f"the span {quoted(span)} is out of range: the document has {word_count} "
                    "words, counted from 0, and a span includes its last word"
                )
            mentions.append(Mention(first, last, str(index)))
    return mentions


def _string_per_word(values: Any, word_count: int) -> list[str]:
    """Return `values` as a flat list with a string for each word, or [] if they are not that.

    They may be one list, or a list per sentence.
    """
    if _is_list_of(values, list):
        values = list(chain.from_iterable(values))
    return values if _is_list_of(values, str) and len(values) == word_count else []


# Word pieces become words. They may be WordPiece's, SentencePiece's or byte-level.


def _join_word_pieces(document: Document, record: _JsonRecord) -> None:
    """Turn a document of word pieces into one of words, in place.

    The record's `subtoken_map` gives each piece's word, and its `sentence_map` each piece's
    sentence. Until now the document's "sentences" are the segments that the tool's encoder read.
    """
    pieces = document.words
    # In byte-level pieces each letter stands for a byte, and an editor may have decomposed it.
    composed_pieces = [unicodedata.normalize("NFC", piece) for piece in pieces]
    if _are_byte_level(composed_pieces):
        pieces = composed_pieces
    word_of = _require_piece_map(record, "subtoken_map", len(pieces))
    sentence_of = _require_piece_map(record, "sentence_map", len(pieces))
    mark_indices = {
        edge
        for start, end in pairwise([*document.sentence_starts, len(pieces)])
        for edge in (start, end - 1)
        if pieces[edge] in _SEGMENT_MARKS
    }

    pieces_by_word: list[list[str]] = []
    first_piece_of_word, word_position_of_piece, sentence_starts = [], [], []
    previous = None  # This is the index of the latest piece that is not a segment mark.
    for index, piece in enumerate(pieces):
        if index not in mark_indices:
            if previous is not None and word_of[index] == word_of[previous]:
                pieces_by_word[-1].append(piece.removeprefix("##"))
            else:
                if previous is None or sentence_of[index] != sentence_of[previous]:
                    sentence_starts.append(len(pieces_by_word))
                pieces_by_word.append([piece])
                first_piece_of_word.append(index)
            previous = index
        word_position_of_piece.append(len(pieces_by_word) - 1)

    for mention in document.mentions:
        if mention.first in mark_indices or mention.last in mark_indices:
            raise _MalformedRecordError("a span starts or ends on a segment mark such as [CLS]")
    is_byte_level = _are_byte_level(pieces)
    document.words = [_decode_word("".join(parts), is_byte_level) for parts in pieces_by_word]
    document.sentence_starts = sentence_starts
    if document.speakers:
        document.speakers = [document.speakers[index] for index in first_piece_of_word]
    document.mentions = [
        Mention(word_position_of_piece[first], word_position_of_piece[last], label)
        for first, last, label, *_ in document.mentions
    ]


def _are_byte_level(pieces: list[str]) -> bool:
    """Return whether the pieces come from a byte-level tokenizer, such as RoBERTa's."""
    return any(piece.startswith(_BYTE_LEVEL_SPACE) for piece in pieces)


def _decode_word(joined_pieces: str, is_byte_level: bool) -> str:
    """Return the word that its joined pieces spell, or those unchanged if they spell a space."""
    if is_byte_level:
        from tokenizers.decoders import ByteLevel

        word = ByteLevel().decode([joined_pieces])
    else:
        word = joined_pieces.replace(_SENTENCEPIECE_SPACE, " ")
    return word.strip(" ") or joined_pieces


# The records of other tools are rewritten in the usual form.


def _in_usual_form(record: _JsonRecord, prefer_predicted: bool) -> list[_JsonRecord]:
    """Return a record with `sentences` and `clusters` for each document in a tool's record.

    A tool's output may hold both its predicted clusters and a copy of the gold ones. The gold
    ones are taken unless `prefer_predicted` is set or they are empty.
    """
    if prefer_predicted:
        predicted_key = next(filter(_PREDICTED_CLUSTERS_KEY.fullmatch, record), None)
        if predicted_key:
            gold_key = next((key for key in _OTHER_CLUSTERS_KEYS if key in record), "clusters")
            record = record | {gold_key: record[predicted_key]}

    sentences = record.get("sentences")
    if sentences and _is_list_of(sentences, dict):
        return _from_hugging_face_ontonotes(record)
    if "mention_clusters" in record:
        return [_from_preco(record)]
    if "cased_words" in record:
        return [_from_wl_coref(record)]
    if "clusters_token_offsets" in record:  # This is maverick's output, which has no sentences.
        words = _require_list(record, "tokens", str, "words")
        return [record | {"sentences": [words], "clusters": record["clusters_token_offsets"]}]
    if sentences is None and "text" in record and "clusters" in record:
        raise _MalformedRecordError(
            "this looks like fastcoref's output, with character offsets into raw text and no words"
        )
    gold_clusters = record.get("clusters", [])
    has_no_gold_mention = _is_list_of(gold_clusters, list) and not any(gold_clusters)
    if "predicted_clusters" in record and has_no_gold_mention:
        return [record | {"clusters": record["predicted_clusters"]}]
    if "clusters" not in record:
        raise _MalformedRecordError("there is no coreference: the record has no `clusters`")
    return [record]


def _from_hugging_face_ontonotes(record: _JsonRecord) -> list[_JsonRecord]:
    """Return a record with `sentences` and `clusters` per part of a Hugging Face OntoNotes record.

    There each sentence is an object with `words`, a `part_id`, and `coref_spans` of `[entity,
    first, last]`. Entities are numbered within a part, so each part is a document.
    """
    part_records = []
    for part, rows in groupby(record["sentences"], lambda row: row.get("part_id", 0)):
        sentences: list[list[str]] = []
        speakers, sentence_start = [], 0
        clusters: dict[int, list[list[int]]] = {}
        for row in rows:
            words = _require_list(row, "words", str, "words")
            sentences.append(words)
            speakers += [row.get("speaker") or ""] * len(words)
            for span in _require_list(row, "coref_spans", list, "spans"):
                entity, first, last = _require_span(span, 3)
                document_span = _span_in_document(span, first, last, len(words), sentence_start)
                clusters.setdefault(entity, []).append(document_span)
            sentence_start += len(words)
        part_records.append(
            {
                "doc_key": f"{record['document_id']}_{part}" if "document_id" in record else None,
                "sentences": sentences,
                "speakers": speakers,
                "clusters": list(clusters.values()),
            }
        )
    return part_records


def _from_preco(record: _JsonRecord) -> _JsonRecord:
    """Return a PreCo record as one with `sentences`, and `clusters` of `[first, last]` spans.

    These count words from the document's start. PreCo's `[sentence, first, end]` exclude `end`.
    """
    # A sentence of one space marks a paragraph's end, and is no word.
    sentences: list[list[str]] = [
        [] if words == [" "] else words
        for words in _require_list(record, "sentences", list, "lists")
    ]
    starts = [0, *accumulate(map(len, sentences))]

    def convert(span: object) -> list[int]:
        """Return a PreCo span as `[first, last]` in the document."""
        sentence, first, end = _require_span(span, 3)
        if not 0 <= sentence < len(sentences):
            raise _MalformedRecordError(f"the span {quoted(span)} names no sentence")
        return _span_in_document(span, first, end - 1, len(sentences[sentence]), starts[sentence])

    clusters = [
        [convert(span) for span in cluster]
        for cluster in _require_list(record, "mention_clusters", list, "lists of spans")
    ]
    return {"doc_key": record.get("id"), "sentences": sentences, "clusters": clusters}


def _from_wl_coref(record: _JsonRecord) -> _JsonRecord:
    """Return a wl-coref record as one with `sentences`, and `clusters` of `[first, last]` spans.

    These include `last`, whereas wl-coref's `[first, end]` exclude `end`.
    """
    words = _require_list(record, "cased_words", str, "words")
    sentence_ids = _require_list(record, "sent_id", int, "numbers")
    if len(words) != len(sentence_ids):
        raise _MalformedRecordError("`sent_id` does not hold one number per word")
    sentences = [
        [word for _, word in pairs]
        for _, pairs in groupby(zip(sentence_ids, words, strict=True), lambda pair: pair[0])
    ]
    # The tool's output has its spans under `span_clusters`, and its input under `clusters`.
    key = "clusters" if "span_clusters" not in record and "clusters" in record else "span_clusters"
    clusters = [
        [[first, end - 1] for first, end in (_require_span(span, 2) for span in cluster)]
        for cluster in _require_list(record, key, list, "lists of spans")
    ]
    name = record.get("document_id")
    return {
        "doc_key": f"{name}_{record['part_id']}" if "part_id" in record else name,
        "sentences": sentences,
        "speakers": record.get("speaker"),
        "pos": record.get("pos"),
        "clusters": clusters,
    }


def _span_in_document(
    span: object, first: int, last: int, sentence_length: int, sentence_start: int
) -> list[int]:
    """Return `[first, last]` counted from the document's start instead of the sentence's.

    Raise DocumentError if they lie outside the sentence. `span` is the file's value, to quote.
    """
    if not 0 <= first <= last < sentence_length:
        raise _MalformedRecordError(f"the span {quoted(span)} does not lie within its sentence")
    return [sentence_start + first, sentence_start + last]


# The values of a record are checked before they are used.


def _is_list_of(value: object, item_type: type) -> bool:
    """Return whether `value` is a list whose items are all of exactly this type, or is empty."""
    return isinstance(value, list) and set(map(type, value)) <= {item_type}


def _require_list(record: _JsonRecord, key: str, item_type: type, items_name: str) -> list[Any]:
    """Return `record[key]`, or raise DocumentError if it is not a list of `item_type`.

    `items_name` is what the message calls the items.
    """
    if not _is_list_of(record.get(key), item_type):
        raise _MalformedRecordError(f"`{key}` is not a list of {items_name}")
    return list(record[key])


def _require_span(span: Any, length: int) -> list[int]:
    """Return `span`, or raise DocumentError if it is not a list of `length` whole numbers."""
    if not _is_list_of(span, int) or len(span) != length:
        raise _MalformedRecordError(f"{quoted(span)} is not a span of {length} whole numbers")
    return list(span)


def _require_piece_map(record: _JsonRecord, key: str, piece_count: int) -> list[int]:
    """Return `record[key]`, a list with a number per subword piece, such as its word's index.

    Raise DocumentError unless it holds exactly `piece_count` whole numbers.
    """
    values: Any = record.get(key)
    if not _is_list_of(values, int) or len(values) != piece_count:
        raise _MalformedRecordError(f"`{key}` does not hold one whole number per word piece")
    return list(values)
