"""The reader of WebAnno TSV 3, which INCEpTION exports too. A file holds one document.

A row has the columns `sentence-word`, character offsets and the word, and then the columns of each
annotation layer that the header declares. Coreference is a *chain layer*: each chain is an entity,
and each of its links is a mention. Every word of a mention, its last included, has
`relation->chain-link` in that layer, as in `*->3-1` for the first mention of entity 3.
"""

import csv
import re
from collections.abc import Iterator

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import Block, DocumentError
from pipeline.text.document import Document, Mention

HEADER = re.compile(r"^#FORMAT=WebAnno TSV", re.MULTILINE)
# A layer is declared with its kind (span, chain or relation), its name and its features.
_LAYER = re.compile(r"^#T_(SP|CH|RL)=([^|\n]*)(.*)", re.MULTILINE)
# Group 1 is the sentence. Group 2 is there if the row is only a part of a word, as in `1-4.1`.
_ROW_ID = re.compile(r"(\d+)-\d+(\.\d+)?")
_CHAIN_AND_LINK = re.compile(r"(?<!\\)->(\d+)-(\d+)")
# At a row's start, this finds the quote around the id, if any, and the separator after it.
_QUOTE_AND_SEPARATOR = re.compile(r'(")?[\d.-]+"? *([\t;,])')
_CHAIN_CELL = re.compile(r"^_?$|->\d|\[\d+\]|^\*$")
_ESCAPED = re.compile(r"\\([][|_;*\\]|->)")
_COLUMNS_BEFORE_LAYERS = 3


def parse(block: Block) -> Iterator[Document]:
    """Yield the one document, with its words and mentions, in the WebAnno TSV text of `block`.

    Raise DocumentError at its first fault.
    """
    document = Document(None, block.line)
    chain_columns = _chain_columns(block)
    words, sentence = document.words, None
    mentions: dict[tuple[str, str], Mention] = {}  # The key is the chain and the link.
    for line_number, line in block.numbered_lines():
        if not line.strip() or line.startswith("#"):
            continue
        cells = _split_cells(line)
        if not any(cells):
            continue
        if len(cells) < _COLUMNS_BEFORE_LAYERS or not (row_id := _ROW_ID.fullmatch(cells[0])):
            cause = f"{quoted(line)} is not a WebAnno row"
            way_out = "The format has an id, offsets and a word first, in that order."
            raise DocumentError(line_number, cause, way_out)

        # A row for a part of a word adds its links to the word before.
        is_part_of_word = bool(row_id[2] and words)
        if not is_part_of_word:
            if len(cells) < chain_columns.stop or not cells[2]:
                cause = f"{quoted(line)} lacks its word, or a column that the header names"
                raise DocumentError(line_number, cause, "Export the file again.")
            if row_id[1] != sentence:
                document.sentence_starts.append(len(words))
            words.append(_ESCAPED.sub(r"\1", cells[2]))
            sentence = row_id[1]

        chain_cells = cells[chain_columns]
        if chain_cells and not _CHAIN_CELL.search(chain_cells[0]):
            cause = f"{quoted(chain_cells[0])} stands where the chain layer's links belong"
            raise DocumentError(line_number, cause, "Check the row for a stray tab.")
        position = len(words) - 1
        for chain, link in _CHAIN_AND_LINK.findall("|".join(chain_cells)):
            first = mentions[chain, link].first if (chain, link) in mentions else position
            mentions[chain, link] = Mention(first, position, chain)
    document.tags = [""] * len(words)
    document.mentions = list(mentions.values())
    yield document


def _chain_columns(block: Block) -> slice:
    """Return the slice of a WebAnno row's columns that holds the coreference chains.

    They are those of the chain layer with "coref" in its name, or else of the first chain layer.
    """
    chain_layers, coreference_layers = [], []
    start = _COLUMNS_BEFORE_LAYERS
    for kind, name, features in _LAYER.findall(block.text):
        # A layer has a column for each feature, and one column if it has no features.
        width = max(1, sum(1 for feature in features.split("|") if feature.strip()))
        if kind == "CH":
            chain_layers.append(slice(start, start + width))
            if "coref" in name.lower():
                coreference_layers.append(chain_layers[-1])
        start += width
    if not chain_layers:
        cause = "this WebAnno file has no chain layer (`#T_CH=`)"
        raise DocumentError(None, cause, "Export it with the coreference layer, or as CorefUD.")
    return coreference_layers[0] if coreference_layers else chain_layers[0]


def _split_cells(line: str) -> list[str]:
    """Return a row's cells, without the spaces around them.

    A spreadsheet may have quoted the cells or changed the separator, and the row is then read as
    CSV. In any other row, a quotation mark is a word.
    """
    start = _QUOTE_AND_SEPARATOR.match(line)
    if start and (start[1] or start[2] != "\t"):
        cells = next(csv.reader([line], delimiter=start[2]))
    elif "\t" in line:
        cells = line.rstrip().split("\t")
    else:
        cells = line.split()
    return [cell.strip(" ") for cell in cells]
