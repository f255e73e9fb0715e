"""WebAnno TSV 3, which INCEpTION exports too: a document a file, with coreference as a chain layer.

A row is `sentence-word`, character offsets, the word, and then each layer's columns. A chain's
column has `relation->chain-link` on every word of a mention.
"""

import csv
import re
from collections.abc import Iterator

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import Block, DocumentError
from pipeline.text.document import Document, Mention

FORMAT = re.compile(r"^#FORMAT=WebAnno TSV", re.MULTILINE)
_LAYER = re.compile(r"^#T_(SP|CH|RL)=([^|\n]*)(.*)", re.MULTILINE)
_ROW_ID = re.compile(r"(\d+)-\d+(\.\d+)?")
_LINK = re.compile(r"(?<!\\)->(\d+)-(\d+)")
_OPENING = re.compile(r'(")?[\d.-]+"? *([\t;,])')
_CHAIN_CELL = re.compile(r"^_?$|->\d|\[\d+\]|^\*$")
_ESCAPE = re.compile(r"\\([][|_;*\\]|->)")


def _chain_columns(block: Block) -> slice:
    """Of the layer that is named for coreference, else of the first chain layer."""
    chains, start = [], 3
    for kind, name, features in _LAYER.findall(block.text):
        width = max(1, len(list(filter(str.strip, features.split("|")))))
        if kind == "CH":
            chains.append(("coref" not in name.lower(), start, start + width))
        start += width
    if not chains:
        cause = "this WebAnno file has no chain layer (`#T_CH=`)"
        raise DocumentError(None, cause, "Export it with the coreference layer, or as CorefUD.")
    return slice(*min(chains)[1:])


def _cells(line: str) -> list[str]:
    """A spreadsheet may have quoted them or changed the separator. Else a quote is a word."""
    opening = _OPENING.match(line)
    if opening and (opening[1] or opening[2] != "\t"):
        cells = next(csv.reader([line], delimiter=opening[2]))
    else:
        cells = line.rstrip().split("\t") if "\t" in line else line.split()
    return [cell.strip(" ") for cell in cells]


def parse(block: Block) -> Iterator[Document]:
    document, columns, sentence = Document(None, block.line), _chain_columns(block), None
    words = document.words
    spans: dict[tuple[str, str], Mention] = {}
    for number, line in block.lines():
        if not line.strip() or line.startswith("#"):
            continue
        fields = _cells(line)
        if not any(fields):
            continue
        if len(fields) < 3 or not (place := _ROW_ID.fullmatch(fields[0])):
            cause = f"{quoted(line)} is not a WebAnno row"
            way_out = "The format has an id, offsets and a word first, in that order."
            raise DocumentError(number, cause, way_out)
        if not place[2] or not words:  # else it is part of the word before
            if len(fields) < columns.stop or not fields[2]:
                cause = f"{quoted(line)} lacks its word, or a column that the header names"
                raise DocumentError(number, cause, "Export the file again.")
            if place[1] != sentence:
                document.sentence_starts.append(len(words))
            words.append(_ESCAPE.sub(r"\1", fields[2]))
            sentence = place[1]
        if columns.start < len(fields) and not _CHAIN_CELL.search(fields[columns.start]):
            cause = f"{quoted(fields[columns.start])} stands where the chain layer's links belong"
            raise DocumentError(number, cause, "Check the row for a stray tab.")
        for link in _LINK.findall("|".join(fields[columns])):
            first = spans[link].first if link in spans else len(words) - 1
            spans[link] = Mention(first, len(words) - 1, link[0])
    document.tags, document.mentions = [""] * len(words), list(spans.values())
    yield document
