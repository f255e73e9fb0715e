"""Documents, as they are read back from the tables."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from pipeline.corpus import tables
from pipeline.text.document import Document, Mention


def stored_documents(corpus: Path, *splits: str) -> Iterator[tuple[int, Document]]:
    """Those of `splits` with their numbers, one at a time and without mentions."""
    about = tables.read_table(corpus / "documents.parquet").to_pylist()
    for rows in tables.read_groups(corpus / "tokens.parquet", tables.TOKENS.names):
        numbers = rows["document"].to_numpy()
        bounds = [*np.flatnonzero(np.diff(numbers, prepend=-1)), len(rows)]
        for start, stop in pairwise(bounds):
            if (entry := about[numbers[start]])["split"] in splits:
                own = rows.slice(start, stop - start).to_pydict()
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


def annotated_documents(corpus: Path, split: str) -> dict[int, Document]:
    """With all annotated mentions, and not only those that the language models keep."""
    documents = dict(stored_documents(corpus, split))
    columns = ["document", "first", "last", "label"]
    for rows in tables.read_groups(corpus / "mentions.parquet", columns):
        for number, *mention in zip(*(rows[name].to_pylist() for name in columns), strict=True):
            if number in documents:
                documents[number].mentions.append(Mention(*mention))
    return documents


def word_count(corpus: Path) -> int:
    rows = tables.read_table(corpus / "documents.parquet").to_pylist()
    return sum(row["words"] for row in rows if row["split"])
