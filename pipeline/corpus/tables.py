"""The Parquet tables of a parsed corpus: their schemas, and how they are written and read."""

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

FORMAT_VERSION = 2  # 1 lacks the tokens' `space_after` and `speaker`
_VERSION_KEY = b"entitylm.format_version"
VERSION_METADATA = {_VERSION_KEY: str(FORMAT_VERSION).encode()}
_ROWS_PER_GROUP = 200_000
_WRITING: dict[str, Any] = {"compression": "zstd", "write_page_checksum": True}


def schema(**columns: pa.DataType) -> pa.Schema:
    """A schema that carries the format version."""
    return pa.schema(columns.items(), metadata=VERSION_METADATA)


DOCUMENTS = schema(
    document=pa.int32(),
    name=pa.string(),
    split=pa.string(),  # null if dropped
    genre=pa.string(),
    file=pa.string(),
    words=pa.int32(),
    sentences=pa.int32(),
    dropped=pa.string(),
)
TOKENS = schema(
    document=pa.int32(),
    sentence=pa.int32(),
    position=pa.int32(),  # of the word in its document
    word=pa.string(),
    tag=pa.string(),
    space_after=pa.bool_(),
    speaker=pa.string(),
)
MENTIONS = schema(
    document=pa.int32(),
    entity=pa.int32(),
    label=pa.string(),
    first=pa.int32(),
    last=pa.int32(),  # included
    discontinuous=pa.bool_(),
    dropped=pa.string(),
)


class TableWriter:
    """Appends rows and writes them group by group, so that memory stays flat."""

    def __init__(self, path: Path, table_schema: pa.Schema) -> None:
        self._schema = table_schema
        self._writer = pq.ParquetWriter(path, table_schema, **_WRITING)
        self._columns: dict[str, list[Any]] = {name: [] for name in table_schema.names}

    def extend(self, columns: Mapping[str, Any]) -> None:
        for name, values in columns.items():
            self._columns[name].extend(values)
        if len(self._columns["document"]) >= _ROWS_PER_GROUP:
            self._flush()

    def _flush(self) -> None:
        if self._columns["document"]:
            rows = pa.table(self._columns, schema=self._schema)
            self._writer.write_table(rows, row_group_size=len(rows))
            self._columns = {name: [] for name in self._columns}

    def close(self) -> None:
        self._flush()
        self._writer.close()


def write_table(path: Path, columns: Mapping[str, Any], table_schema: pa.Schema) -> None:
    pq.write_table(pa.table(dict(columns), schema=table_schema), path, **_WRITING)


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Wrap each read: damage inside a file shows only then, and Arrow's errors name no file."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError | PermissionError):
            raise
        raise damaged(path, error) from None


def open_table(path: Path, **options: Any) -> pq.ParquetFile:
    with naming_damage(path):
        file = pq.ParquetFile(require(path), page_checksum_verification=True, **options)
        version = (file.schema_arrow.metadata or {}).get(_VERSION_KEY, b"")
    check_format(path, int(version) if version.isdigit() else None, FORMAT_VERSION)
    return file


def read_table(path: Path) -> pa.Table:
    with naming_damage(path):
        return open_table(path).read()


def read_groups(path: Path, columns: list[str], **options: Any) -> Iterator[pa.Table]:
    """Those of `columns` that the table has, a row group at a time."""
    with naming_damage(path):
        file = open_table(path, **options)
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, [c for c in columns if c in file.schema_arrow.names])


# MERGED: Documents, as they are read back from the tables.
def stored_documents(corpus: Path, *splits: str) -> Iterator[tuple[int, Document]]:
    """Those of `splits` with their numbers, one at a time and without mentions."""
    about = read_table(corpus / "documents.parquet").to_pylist()
    wanted = [entry["document"] for entry in about if entry["split"] in splits]
    for rows in read_groups(corpus / "tokens.parquet", TOKENS.names):
        for own in _by_document(rows.filter(np.isin(rows["document"].to_numpy(), wanted))):
            entry = about[own["document"][0]]
            document = Document(
                name=entry["name"],
                line=1,
                words=own["word"],
                tags=own["tag"],
                sentence_starts=np.flatnonzero(np.diff(own["sentence"], prepend=-1)).tolist(),
                genre=entry["genre"],
                space_after=own.get("space_after"),  # format 1 has neither of these
                speakers=own.get("speaker"),
            )
            yield entry["document"], document


def stored_texts(corpus: Path, split: str) -> Iterator[tuple[int, Text]]:
    """As `stored_documents`, with every annotated mention and what the rules made of it."""
    groups = read_groups(corpus / "mentions.parquet", ["document", *RuledMention._fields])
    waiting = (own for rows in groups for own in _by_document(rows))
    own = next(waiting, None)
    for number, document in stored_documents(corpus, split):
        while own and own["document"][0] < number:
            own = next(waiting, None)
        has_any = own and own["document"][0] == number
        columns = [own[name] for name in RuledMention._fields] if own and has_any else []
        mentions = [RuledMention(*each) for each in zip(*columns, strict=True)]
        document.mentions = [Mention(each.first, each.last, each.label) for each in mentions]
        yield number, Text(str(document.name), document, mentions)


def annotated_documents(corpus: Path, split: str) -> dict[int, Document]:
    return {number: text.document for number, text in stored_texts(corpus, split)}


def word_count(corpus: Path) -> int:
    rows = read_table(corpus / "documents.parquet").to_pylist()
    return sum(row["words"] for row in rows if row["split"])


def stored_words(corpus: Path) -> Iterator[list[str]]:
    """The words of every document, from tokens.parquet alone."""
    for rows in read_groups(corpus / "tokens.parquet", ["document", "word"]):
        yield from (own["word"] for own in _by_document(rows))


def _by_document(rows: pa.Table) -> Iterator[dict[str, list[Any]]]:
    bounds = [*np.flatnonzero(np.diff(rows["document"].to_numpy(), prepend=-1)), len(rows)]
    return (rows.slice(start, stop - start).to_pydict() for start, stop in pairwise(bounds))


def split_documents(corpus: Path, split: str) -> np.ndarray:
    """The numbers of a split's documents, ascending."""
    rows = read_table(corpus / "documents.parquet").select(["document", "split"]).to_pylist()
    return np.array([row["document"] for row in rows if row["split"] == split], dtype=np.int32)


# MERGED: Digests of all that training reads of a corpus. No change to the other documents moves them.
_LEARNED = ("train", "dev")


def write_digests(corpus: Path, folder: Path) -> None:
    words, mentions = hashlib.sha256(), hashlib.sha256()
    for split in _LEARNED:
        for _, text in stored_texts(corpus, split):
            document, kept = text.document, [(m.first, m.last, m.entity) for m in text.kept]
            read = split, document.words, document.sentence_starts, document.spacing()[:-1]
            words.update(json.dumps(read).encode())
            mentions.update(json.dumps(kept).encode())
    write_text(folder / layout.WORDS_DIGEST.name, words.hexdigest())
    write_text(folder / layout.MENTIONS_DIGEST.name, mentions.hexdigest())
