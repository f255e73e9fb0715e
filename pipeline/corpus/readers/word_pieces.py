"""Words from the pieces that resolvers' jsonlines have: WordPiece, SentencePiece or byte-level."""

import unicodedata
from itertools import pairwise
from typing import Any

from pipeline.corpus.readers.json_values import MalformedError, is_list_of
from pipeline.text.document import Document, Mention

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
