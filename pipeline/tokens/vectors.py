"""Pretrained word vectors, from a text file to a table of those that the vocabulary can use."""

import codecs
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.base.errors import InputError
from pipeline.base.files import atomic_file, file_digest
from pipeline.base.git import refuse_if_git_would_take
from pipeline.corpus import tables
from pipeline.tokens.words import RESERVED, Vocabulary

VECTORS = tables.schema(id=pa.int32(), vector=pa.list_(pa.float32()))
_FORMAT = "Give a UTF-8 text file, unpacked, with a word and its numbers on each line."
_LONGEST_LINE = 2**20  # bytes


def extract_vectors(source: Path | None, vocabulary: Vocabulary, out: Path) -> int:
    """Return how many words have a vector. Without a `source`, the table is empty."""
    vectors = _look_up(source, vocabulary) if source else {}
    digest = file_digest(source) if source else ""
    schema = VECTORS.with_metadata({**VECTORS.metadata, "source_sha256": digest})
    with atomic_file(out) as draft:
        tables.write_table(draft, {"id": list(vectors), "vector": list(vectors.values())}, schema)
    return len(vectors)


def _look_up(source: Path, vocabulary: Vocabulary) -> dict[int, np.ndarray]:
    if not source.is_file():
        raise InputError(source, None, "there is no such file", "Check vectors.file.")
    refuse_if_git_would_take(source, "vectors.file")
    exact: dict[int, np.ndarray] = {}
    other_case: dict[int, np.ndarray] = {}
    for line, word, numbers in _entries(source):
        (index,) = vocabulary.encode([word]).tolist()
        if index >= len(RESERVED):
            found = exact if word == vocabulary.tokens[index] else other_case
            if index not in found:
                found[index] = _vector(source, line, numbers)
    if not exact and not other_case:
        raise InputError(source, None, "it has no word of the vocabulary", _FORMAT)
    return dict(sorted((other_case | exact).items()))


def load_vectors(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Vocabulary ids [N] and their vectors [N, dimension], from a table that is not empty."""
    table = tables.read_table(path)
    return table["id"].to_numpy().astype(np.int64), np.stack(table["vector"].to_numpy())


def _entries(source: Path) -> Iterator[tuple[int, str, list[bytes]]]:
    """Each line's number, word and unparsed numbers. Most words are not needed."""
    lines = _fields(source)
    if (first := next(lines, None)) is None:
        return
    promised = count = 0
    if len(first[1]) == 2 and all(field.isdigit() for field in first[1]):
        promised, size = map(int, first[1])  # word2vec's header
    else:
        size, lines = len(first[1]) - 1, chain([first], lines)
    if not size:
        raise InputError(source, first[0], "no numbers follow the word after a space", _FORMAT)
    for line, fields in lines:
        count += 1
        if len(fields) == size and _is_number(fields[0]):
            continue  # the word is a blank
        if len(fields) <= size or (len(fields) > size + 1 and _is_number(fields[-size - 1])):
            cause = f"this line has {len(fields) - 1} numbers, and the file began with {size}"
            raise InputError(source, line, cause, _FORMAT)
        # GloVe's largest file has words with spaces, and word2vec cuts words inside a letter.
        yield line, b" ".join(fields[:-size]).decode(errors="replace"), fields[-size:]
    if count < promised:
        cause = f"the header promises {promised:,} words, and the file has {count:,}"
        raise InputError(source, first[0], cause, "Copy it again, or remove the header.")


def _fields(source: Path) -> Iterator[tuple[int, list[bytes]]]:
    with source.open("rb") as file:
        for line, text in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
            if b"\0" in text or len(text) == _LONGEST_LINE:
                raise InputError(source, line, "this is not a line of text", _FORMAT)
            if fields := text.removeprefix(codecs.BOM_UTF8).split():
                yield line, fields


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return b"." in field  # "at 800" may be a word


def _vector(source: Path, line: int, numbers: list[bytes]) -> np.ndarray:
    try:
        vector = np.array([float(number) for number in numbers])
    except ValueError:
        raise InputError(source, line, "a value is not a number", _FORMAT) from None
    if not (np.abs(vector) <= np.finfo(np.float32).max).all():
        raise InputError(source, line, "a value is NaN or too large", "Mend or remove the line.")
    return vector.astype(np.float32)
