"""InScript as Modi et al. (2017) give it: a story a file, with a referent on each head word.

A row is `sentence-word`, the word, its head, that head's word, its tag and its referent or `O`.
"""

import re
from collections.abc import Iterator

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import Block, DocumentError, split_on_blanks
from pipeline.text.document import Document, Mention

OPENING = re.compile(r"(?m)^#id=1\s*\n#text=")
FIRST_SENTENCE = re.compile(r"(?m)^#id=1[ \t]*$")
_ROW_ID = re.compile(r"(\d+)-\d+")
_AS_WRITTEN = {"-LRB-": "(", "-RRB-": ")", "``": '"', "''": '"'}


def parse(block: Block) -> Iterator[Document]:
    if not FIRST_SENTENCE.match(block.text):  # it stands above the first story
        return
    document, sentence = Document(None, block.line, keeps_singletons=True), None
    for number, line in block.lines():
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        fields = [each.strip(" ") for each in line.strip().split("\t")]
        fields = fields if len(fields) > 1 else split_on_blanks(line)
        if len(fields) != 6 or not (place := _ROW_ID.fullmatch(fields[0])):
            cause = f"{quoted(line)} is not an InScript row"
            raise DocumentError(number, cause, "It has six columns, from an id to a referent.")
        _, word, _, _, tag, referent = fields
        if place[1] != sentence:
            document.sentence_starts.append(len(document.words))
        if referent != "O":
            document.mentions.append(Mention(len(document.words), len(document.words), referent))
        document.words.append(_AS_WRITTEN.get(word, word))
        document.tags.append("" if tag == "O" else tag)
        sentence = place[1]
    yield document
