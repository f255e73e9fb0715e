"""Universal Anaphora's exploded CoNLL-U, with coreference in the IDENTITY column.

`(EntityID=1|MarkableID=m1|...` opens a mention, and a bare `)` closes the latest open one.
"""

import re
from collections.abc import Iterator

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import Block, DocumentError, split_on_blanks
from pipeline.corpus.readers.conllu import name_of
from pipeline.text.document import Document, Mention

COLUMNS = re.compile(r"(?m)^#[^\S\n]*+global\.columns[^\S\n]*+=(.*\bFORM\b.*\bIDENTITY\b.*)")
_BRACKET = re.compile(r"\(([^()]*)|\)")
_REPAIR = "Repair the IDENTITY column there."


def parse(block: Block) -> Iterator[Document]:
    document, columns = Document(name_of(block), block.line), block.declared.split()
    words, in_sentence = document.words, False
    opened: list[tuple[int, int, dict[str, str]]] = []  # first word, line, attributes
    markables: dict[object, Mention] = {}
    for number, line in block.lines():
        in_sentence = in_sentence and bool(line.strip())
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = line.strip(" ").split("\t") if "\t" in line else split_on_blanks(line)
        row = dict(zip(columns, fields, strict=False))
        if "IDENTITY" not in row:
            cause = f"{quoted(line)} lacks the columns that `# global.columns` names"
            raise DocumentError(number, cause, "Check that the line is whole.")
        first = len(words)
        if fields[0].isdigit():  # not a range or an empty node
            document.sentence_starts += [] if in_sentence else [first]
            words.append(row["FORM"])
            document.tags.append(row.get("UPOS", "").strip("_"))
            in_sentence = True
        for bracket in _BRACKET.finditer(row["IDENTITY"]):
            if bracket[1] is not None:
                attributes = dict(re.findall(r"(\w+)=([^|]*)", bracket[1]))
                if "EntityID" not in attributes:
                    raise DocumentError(number, "a mention has no EntityID", _REPAIR)
                opened.append((first, number, attributes))
            elif opened:
                begins, _, attributes = opened.pop()
                _add(markables, Mention(begins, len(words) - 1, attributes["EntityID"]), attributes)
            else:
                raise DocumentError(number, "a mention is closed but was never opened", _REPAIR)
    if opened:
        raise DocumentError(opened[0][1], "a mention is opened and never closed", _REPAIR)
    document.mentions = [each for each in markables.values() if not each.label.endswith("-Pseudo")]
    yield document


def _add(markables: dict[object, Mention], mention: Mention, attributes: dict[str, str]) -> None:
    """The parts of a discontinuous mention share a MarkableID."""
    key = mention.label, attributes.get("MarkableID", len(markables))
    if earlier := markables.get(key):
        mention = earlier._replace(last=mention.last, discontinuous=True)
    markables[key] = mention
