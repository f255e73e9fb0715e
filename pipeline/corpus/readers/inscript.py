"""The reader of InScript as Modi et al. (2017) give it. A file holds one story.

A row has six columns: `sentence-word`, the word, its syntactic head, that head's word, its tag,
and its referent or `O`. Only the head word of a phrase has a referent, so each mention is one word.
"""

import re
from collections.abc import Iterator

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import Block, DocumentError, split_on_blanks
from pipeline.text.document import Document, Mention

SIGNATURE = re.compile(r"(?m)^#id=1\s*\n#text=")
FIRST_SENTENCE = re.compile(r"(?m)^#id=1[ \t]*$")
_ROW_ID = re.compile(r"(\d+)-\d+")  # Group 1 is the sentence.
# The files spell brackets and quotation marks as the Penn Treebank does.
_ORDINARY_SPELLINGS = {"-LRB-": "(", "-RRB-": ")", "``": '"', "''": '"'}


def parse(block: Block) -> Iterator[Document]:
    """Yield the one story in a piece of an InScript file, as a document with one-word mentions.

    Yield nothing if that piece (`block`) stands above the file's first story.
    """
    if not FIRST_SENTENCE.match(block.text):
        return
    document = Document(None, block.line, keeps_singletons=True)
    sentence = None
    for line_number, line in block.numbered_lines():
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = [field.strip(" ") for field in line.strip().split("\t")]
        if len(fields) == 1:
            fields = split_on_blanks(line)
        if len(fields) != 6 or not (row_id := _ROW_ID.fullmatch(fields[0])):
            cause = f"{quoted(line)} is not an InScript row"
            raise DocumentError(line_number, cause, "It has six columns, from an id to a referent.")
        _, word, _, _, tag, referent = fields
        position = len(document.words)
        if row_id[1] != sentence:
            document.sentence_starts.append(position)
            sentence = row_id[1]
        if referent != "O":
            document.mentions.append(Mention(position, position, referent))
        document.words.append(_ORDINARY_SPELLINGS.get(word, word))
        document.tags.append("" if tag == "O" else tag)
    yield document
