"""Reading one split's rows from the tables, a part at a time, so that memory stays flat."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.corpus import tables
from pipeline.text.spacing import usual_spacing


class Words(NamedTuple):
    """The words of whole documents. Each array has an entry per word."""

    spellings: list[str]  # each distinct word once
    spelling: np.ndarray  # its place in `spellings`
    document: np.ndarray
    sentence: np.ndarray
    space_before: np.ndarray  # True at a document's first word


def split_documents(corpus: Path, split: str) -> np.ndarray:
    """The numbers of a split's documents, ascending."""
    rows = tables.read_table(corpus / "documents.parquet").select(["document", "split"]).to_pylist()
    return np.array([row["document"] for row in rows if row["split"] == split], dtype=np.int32)


def token_batches(corpus: Path, documents: np.ndarray) -> Iterator[pa.RecordBatch]:
    """The token rows of `documents`, with `word` dictionary-encoded. No document spans two."""
    columns = ["document", "sentence", "word", "space_after"]
    for rows in tables.read_groups(corpus / "tokens.parquet", columns, read_dictionary=["word"]):
        for batch in rows.combine_chunks().to_batches():
            yield batch.filter(np.isin(batch["document"].to_numpy(), documents))


def split_words(corpus: Path, split: str) -> Iterator[Words]:
    for batch in token_batches(corpus, split_documents(corpus, split)):
        document, sentence = batch["document"].to_numpy(), batch["sentence"].to_numpy()
        starts_document = np.diff(document, prepend=-1) != 0
        if "space_after" in batch.schema.names:
            space_after = batch["space_after"].to_numpy(zero_copy_only=False)
        else:  # format version 1
            starts = np.flatnonzero(starts_document | (np.diff(sentence, prepend=-1) != 0))
            space_after = np.array(usual_spacing(batch["word"].to_pylist(), starts.tolist()), bool)
        yield Words(
            spellings=batch["word"].dictionary.to_pylist(),
            spelling=batch["word"].indices.to_numpy(),
            document=document,
            sentence=sentence,
            space_before=np.roll(space_after, 1) | starts_document,
        )


def kept_mentions(corpus: Path) -> np.ndarray:
    """[mention, (document, first, last, entity)], ordered by document and position."""
    columns = ["document", "first", "last", "entity"]
    parts = [np.empty((0, 4), dtype=np.int32)]
    for batch in tables.read_groups(corpus / "mentions.parquet", [*columns, "dropped"]):
        kept = batch.filter(batch["dropped"].is_null())
        parts.append(np.column_stack([kept[name].to_numpy() for name in columns]))
    return np.asfortranarray(np.concatenate(parts))
