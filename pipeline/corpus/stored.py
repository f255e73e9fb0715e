"""Documents, as they are read back from the tables."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.corpus import tables
from pipeline.text.document import Document, Mention
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text


def stored_documents(corpus: Path, *splits: str) -> Iterator[tuple[int, Document]]:
    """Those of `splits` with their numbers, one at a time and without mentions."""
    about = tables.read_table(corpus / "documents.parquet").to_pylist()
    wanted = [entry["document"] for entry in about if entry["split"] in splits]
    for rows in tables.read_groups(corpus / "tokens.parquet", tables.TOKENS.names):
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
    groups = tables.read_groups(corpus / "mentions.parquet", ["document", *RuledMention._fields])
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
    rows = tables.read_table(corpus / "documents.parquet").to_pylist()
    return sum(row["words"] for row in rows if row["split"])


def stored_words(corpus: Path) -> Iterator[list[str]]:
    """The words of every document, from tokens.parquet alone."""
    for rows in tables.read_groups(corpus / "tokens.parquet", ["document", "word"]):
        yield from (own["word"] for own in _by_document(rows))


def _by_document(rows: pa.Table) -> Iterator[dict[str, list[Any]]]:
    bounds = [*np.flatnonzero(np.diff(rows["document"].to_numpy(), prepend=-1)), len(rows)]
    return (rows.slice(start, stop - start).to_pydict() for start, stop in pairwise(bounds))


def split_documents(corpus: Path, split: str) -> np.ndarray:
    """The numbers of a split's documents, ascending."""
    rows = tables.read_table(corpus / "documents.parquet").select(["document", "split"]).to_pylist()
    return np.array([row["document"] for row in rows if row["split"] == split], dtype=np.int32)
