"""Pretrained word vectors, from a text file to a table of those that the vocabulary can use.

The text file has a word and its numbers on each line, as GloVe and word2vec write them. word2vec's
files begin with a header, which gives the number of words and the dimension.
"""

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

_SCHEMA = tables.schema(id=pa.int32(), vector=pa.list_(pa.float32()))
_FORMAT_ADVICE = "Give a UTF-8 text file, unpacked, with a word and its numbers on each line."
# A line with this many bytes is taken as a sign that the file is not text.
_LONGEST_LINE = 2**20


def extract_vectors(source: Path | None, vocabulary: Vocabulary, out: Path) -> int:
    """Write the vocabulary's vectors from the text file `source` to `out`, and return their number.

    `out` is a table of token ids and vectors. If `source` is None, the table is empty.
    """
    vectors = _vectors_by_id(source, vocabulary) if source else {}
    digest = file_digest(source) if source else ""
    schema = _SCHEMA.with_metadata({**_SCHEMA.metadata, "source_sha256": digest})
    with atomic_file(out) as draft:
        tables.write_table(draft, {"id": list(vectors), "vector": list(vectors.values())}, schema)
    return len(vectors)


def load_vectors(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the token ids [word] and the word vectors [word, dimension] stored at `path`.

    The file is a table that `extract_vectors` wrote, and must not be empty.
    """
    table = tables.read_table(path)
    return table["id"].to_numpy().astype(np.int64), np.stack(table["vector"].to_numpy())


def _vectors_by_id(source: Path, vocabulary: Vocabulary) -> dict[int, np.ndarray]:
    """Return a map from token id to vector, sorted by id, for the vocabulary's words in `source`.

    A word takes the first line that has its exact spelling, or else the first that has it in
    another case. Raise InputError if the file is missing or malformed, or has none of the words.
    """
    if not source.is_file():
        raise InputError(source, None, "there is no such file", "Check vectors.file.")
    refuse_if_git_would_take(source, "vectors.file")
    exact: dict[int, np.ndarray] = {}
    other_case: dict[int, np.ndarray] = {}
    for line, word, numbers in _entries(source):
        (token,) = vocabulary.encode([word]).tolist()
        if token < len(RESERVED):  # The word is unknown, or is a number.
            continue
        vectors = exact if word == vocabulary.tokens[token] else other_case
        if token not in vectors:
            vectors[token] = _parse_vector(source, line, numbers)
    if not exact and not other_case:
        raise InputError(source, None, "it has no word of the vocabulary", _FORMAT_ADVICE)
    return dict(sorted((other_case | exact).items()))


def _entries(source: Path) -> Iterator[tuple[int, str, list[bytes]]]:
    """Yield the line number, the word and the unparsed numbers of each vector in the file.

    The numbers are left unparsed because most words are not needed. Raise InputError if a line has
    the wrong count of numbers, or if the file has fewer words than its header promises.
    """
    lines = _split_lines(source)
    first = next(lines, None)
    if first is None:
        return
    first_line, first_fields = first
    has_header = len(first_fields) == 2 and all(field.isdigit() for field in first_fields)
    if has_header:
        promised, dimension = map(int, first_fields)
    else:
        promised, dimension = 0, len(first_fields) - 1
        lines = chain([first], lines)
    if not dimension:
        cause = "no numbers follow the word after a space"
        raise InputError(source, first_line, cause, _FORMAT_ADVICE)

    count = 0
    for line, fields in lines:
        count += 1
        if len(fields) == dimension and _is_decimal(fields[0]):
            continue  # The word is white space, so splitting the line has removed it.
        # GloVe's largest file has words with spaces, so extra fields are a fault only if numeric.
        has_too_many = len(fields) > dimension + 1 and _is_decimal(fields[-dimension - 1])
        if len(fields) <= dimension or has_too_many:
            cause = f"this line has {len(fields) - 1} numbers, and the file began with {dimension}"
            raise InputError(source, line, cause, _FORMAT_ADVICE)
        # word2vec may cut a word in the middle of a letter's bytes.
        word = b" ".join(fields[:-dimension]).decode(errors="replace")
        yield line, word, fields[-dimension:]
    if count < promised:
        cause = f"the header promises {promised:,} words, and the file has {count:,}"
        raise InputError(source, first_line, cause, "Copy it again, or remove the header.")


def _split_lines(source: Path) -> Iterator[tuple[int, list[bytes]]]:
    """Yield each line that is not blank, as its number from 1 and its space-separated fields.

    Raise InputError if the file is not text.
    """
    with source.open("rb") as file:
        texts = iter(lambda: file.readline(_LONGEST_LINE), b"")
        for line, text in enumerate(texts, 1):
            if b"\0" in text or len(text) == _LONGEST_LINE:
                raise InputError(source, line, "this is not a line of text", _FORMAT_ADVICE)
            if fields := text.removeprefix(codecs.BOM_UTF8).split():
                yield line, fields


def _is_decimal(field: bytes) -> bool:
    """Return whether the field is a number with a decimal point.

    A whole number does not count, since it may be part of a word with spaces, such as "at 800".
    """
    try:
        float(field)
    except ValueError:
        return False
    return b"." in field


def _parse_vector(source: Path, line: int, numbers: list[bytes]) -> np.ndarray:
    """Return the `numbers` as a float32 vector. Raise InputError if one is no finite number."""
    try:
        vector = np.array([float(number) for number in numbers])
    except ValueError:
        raise InputError(source, line, "a value is not a number", _FORMAT_ADVICE) from None
    # A NaN fails this comparison too.
    if not (np.abs(vector) <= np.finfo(np.float32).max).all():
        raise InputError(source, line, "a value is NaN or too large", "Mend or remove the line.")
    return vector.astype(np.float32)
