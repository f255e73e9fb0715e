"""The Parquet tables of a parsed corpus: their schemas, and how they are written and read.

A parsed corpus is a folder with documents.parquet, tokens.parquet and mentions.parquet. Documents
are numbered from 0, and each table is sorted by that number. A document's rows never span two row
groups, so the large tables can be read one group at a time. Every table carries a format version.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.base import layout
from pipeline.base.files import check_format, damaged, require, write_text
from pipeline.text.document import Document, Mention
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text

FORMAT_VERSION = 2  # Version 1 lacks the tokens' columns `space_after` and `speaker`.
_VERSION_KEY = b"entitylm.format_version"
VERSION_METADATA = {_VERSION_KEY: str(FORMAT_VERSION).encode()}
_ROWS_PER_GROUP = 200_000  # A row group is written once it has at least this many rows.
_WRITE_OPTIONS: dict[str, Any] = {"compression": "zstd", "write_page_checksum": True}
_SPLITS_READ_IN_TRAINING = ("train", "dev")


def schema(**columns: pa.DataType) -> pa.Schema:
    """Return an Arrow schema of these columns, with the format version in its metadata."""
    return pa.schema(columns.items(), metadata=VERSION_METADATA)


DOCUMENTS = schema(
    document=pa.int32(),
    name=pa.string(),
    split=pa.string(),  # This is null if the document is not used.
    genre=pa.string(),
    file=pa.string(),
    words=pa.int32(),
    sentences=pa.int32(),
    dropped=pa.string(),  # This says why the document was left out, or is null.
)
TOKENS = schema(
    document=pa.int32(),
    sentence=pa.int32(),
    position=pa.int32(),  # This counts the document's words from 0.
    word=pa.string(),
    tag=pa.string(),
    space_after=pa.bool_(),
    speaker=pa.string(),
)
MENTIONS = schema(
    document=pa.int32(),
    entity=pa.int32(),  # This numbers the document's entities from 0, by their first mentions.
    label=pa.string(),  # This is the entity's id in the corpus's own file.
    first=pa.int32(),
    last=pa.int32(),  # The mention includes the word at this position.
    discontinuous=pa.bool_(),
    dropped=pa.string(),  # This names the rule that drops the mention, or is null.
)


# Any table is written and read through the following.


class TableWriter:
    """Writes a table with a `document` column in row groups, so that memory does not grow."""

    def __init__(self, path: Path, table_schema: pa.Schema) -> None:
        self._schema = table_schema
        self._writer = pq.ParquetWriter(path, table_schema, **_WRITE_OPTIONS)
        self._columns: dict[str, list[Any]] = {name: [] for name in table_schema.names}

    def extend(self, columns: Mapping[str, Any]) -> None:
        """Append rows, given as each column's values. They all go into the same row group."""
        for name, values in columns.items():
            self._columns[name].extend(values)
        if len(self._columns["document"]) >= _ROWS_PER_GROUP:
            self._flush()

    def close(self) -> None:
        """Write the remaining rows, and close the file."""
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        """Write the rows that are waiting, if there are any, as one row group."""
        if self._columns["document"]:
            rows = pa.table(self._columns, schema=self._schema)
            self._writer.write_table(rows, row_group_size=len(rows))
            self._columns = {name: [] for name in self._columns}


def write_table(path: Path, columns: Mapping[str, Any], table_schema: pa.Schema) -> None:
    """Write a whole table, given as each column's values, to a Parquet file."""
    pq.write_table(pa.table(dict(columns), schema=table_schema), path, **_WRITE_OPTIONS)


def read_table(path: Path) -> pa.Table:
    """Return a whole Parquet table, or raise UserError if it is missing, damaged or too new."""
    with _reporting_damage(path):
        return _open_table(path).read()


def _read_row_groups(path: Path, columns: list[str]) -> Iterator[pa.Table]:
    """Yield each row group of a table, with those of `columns` that the table has."""
    with _reporting_damage(path):
        file = _open_table(path)
        present = [column for column in columns if column in file.schema_arrow.names]
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, present)


def _open_table(path: Path) -> pq.ParquetFile:
    """Return an opened Parquet file, after checking that its format version can be read."""
    with _reporting_damage(path):
        file = pq.ParquetFile(require(path), page_checksum_verification=True)
        version = (file.schema_arrow.metadata or {}).get(_VERSION_KEY, b"")
    check_format(path, int(version) if version.isdigit() else None, FORMAT_VERSION)
    return file


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn a failure to read inside the block into a UserError that names the damaged file.

    Every read needs this: damage inside a file shows only then, and Arrow's errors name no file.
    """
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError | PermissionError):  # The file itself may be sound.
            raise
        raise damaged(path, error) from None


# Documents are read back from the tables in the folder `corpus`.


def stored_documents(corpus: Path, *splits: str) -> Iterator[tuple[int, Document]]:
    """Yield (index in the corpus, document without mentions) for each document in these splits.

    `corpus` is a folder of Parquet tables.
    """
    document_rows = read_table(corpus / "documents.parquet").to_pylist()
    wanted = [row["document"] for row in document_rows if row["split"] in splits]
    for group in _read_row_groups(corpus / "tokens.parquet", TOKENS.names):
        is_wanted = np.isin(group["document"].to_numpy(), wanted)
        for tokens in _columns_by_document(group.filter(is_wanted)):
            row = document_rows[tokens["document"][0]]
            document = Document(
                name=row["name"],
                line=1,
                words=tokens["word"],
                tags=tokens["tag"],
                sentence_starts=_run_starts(tokens["sentence"]),
                genre=row["genre"],
                # Tables of format version 1 have neither of these columns.
                space_after=tokens.get("space_after"),
                speakers=tokens.get("speaker"),
            )
            yield row["document"], document


def stored_texts(corpus: Path, split: str) -> Iterator[tuple[int, Text]]:
    """Yield (index in the corpus, `Text`) for each document in a split of the tables in `corpus`.

    A `Text` has the words and every annotated mention, and says of each mention whether a filter,
    such as that for singletons, dropped it.
    """
    groups = _read_row_groups(corpus / "mentions.parquet", ["document", *RuledMention._fields])
    mentions_by_document = (columns for group in groups for columns in _columns_by_document(group))
    upcoming = next(mentions_by_document, None)
    for number, document in stored_documents(corpus, split):
        # Both tables are sorted by document, so the mentions of other splits are passed over.
        while upcoming and upcoming["document"][0] < number:
            upcoming = next(mentions_by_document, None)
        mentions = []
        if upcoming and upcoming["document"][0] == number:
            columns = [upcoming[name] for name in RuledMention._fields]
            mentions = [RuledMention(*row) for row in zip(*columns, strict=True)]
        document.mentions = [
            Mention(mention.first, mention.last, mention.label) for mention in mentions
        ]
        yield number, Text(str(document.name), document, mentions)


def annotated_documents(corpus: Path, split: str) -> dict[int, Document]:
    """Return a split's documents by their numbers, each with all of its annotated mentions."""
    return {number: text.document for number, text in stored_texts(corpus, split)}


def stored_words(corpus: Path) -> Iterator[list[str]]:
    """Yield the words of every document, whatever its split. Only tokens.parquet is needed."""
    for group in _read_row_groups(corpus / "tokens.parquet", ["document", "word"]):
        for tokens in _columns_by_document(group):
            yield tokens["word"]


def document_numbers_in_split(corpus: Path, split: str) -> np.ndarray:
    """Return the numbers of a split's documents, in ascending order."""
    rows = read_table(corpus / "documents.parquet").select(["document", "split"]).to_pylist()
    return np.array([row["document"] for row in rows if row["split"] == split], dtype=np.int32)


def word_count(corpus: Path) -> int:
    """Return the number of words in all documents that belong to a split."""
    rows = read_table(corpus / "documents.parquet").to_pylist()
    return sum(row["words"] for row in rows if row["split"])


def write_training_digests(corpus: Path, folder: Path) -> None:
    """Write two SHA-256 digests into `folder`: of the words that training reads, and the mentions.

    They cover only the train and dev splits, so no change to other documents alters them.
    """
    words_digest, mentions_digest = hashlib.sha256(), hashlib.sha256()
    for split in _SPLITS_READ_IN_TRAINING:
        for _, text in stored_texts(corpus, split):
            document = text.document
            content = split, document.words, document.sentence_starts, document.spacing()[:-1]
            words_digest.update(json.dumps(content).encode())
            kept = [(mention.first, mention.last, mention.entity) for mention in text.kept]
            mentions_digest.update(json.dumps(kept).encode())
    write_text(folder / layout.WORDS_DIGEST.name, words_digest.hexdigest())
    write_text(folder / layout.MENTIONS_DIGEST.name, mentions_digest.hexdigest())


def _columns_by_document(rows: pa.Table) -> Iterator[dict[str, list[Any]]]:
    """Yield each document's rows as a dict from a column's name to its values."""
    bounds = [*_run_starts(rows["document"].to_numpy()), len(rows)]
    for start, stop in pairwise(bounds):
        yield rows.slice(start, stop - start).to_pydict()


def _run_starts(numbers: list[int] | np.ndarray) -> list[int]:
    """Return the index at which each run of equal numbers starts. No number may be negative."""
    return np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
