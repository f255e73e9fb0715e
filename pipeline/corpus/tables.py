"""The Parquet tables of a parsed corpus: their schemas, and how they are written and read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.base.files import check_format, damaged, require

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
