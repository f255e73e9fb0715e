"""CoNLL-2012, LitBank and their kin: one word a line, coreference last.

CoNLL-2012 and LitBank: document, part, word number, word, tag, ..., coreference.
GUM: word number, word, coreference. SemEval-2010: word number, word, ..., coreference.
A blank line ends a sentence.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import ROW, Block, DocumentError, split_on_blanks
from pipeline.corpus.readers.brackets import Brackets
from pipeline.corpus.readers.conllu import NODE
from pipeline.text.document import Document

BEGIN = re.compile(r"^[ \t]*+#[ \t]*+begin document(.*)", re.MULTILINE)
_END = re.compile(r"#[ \t]*end document")
_NAME_AND_PART = re.compile(r"\((.*)\)(?:;\s*part\s+(\d{1,9}))?")
_MENTIONS = re.compile(r"\([()|\d]+|[()|\d]+\)")
_JOINING_LINE = re.compile(r"(?<=\))_|_(?=\()")  # sacr2conll has it in place of a pipe
_ROWS_TO_JUDGE = 20
_NO_VALUE = frozenset(("", "-", "_"))


class WordLine(NamedTuple):
    number: str
    word: str
    tag: str
    coreference: str


def _wordless_row(line: str) -> WordLine:
    return WordLine("0", "_", "", line.split()[-1])


def _wide_row(line: str) -> WordLine | None:
    if "\t" not in line and line.isascii():  # the usual case, without splitting unused columns
        fields = line.split(None, 5)
        if len(fields) == 6 and fields[2].isdigit():
            return WordLine(fields[2], fields[3], fields[4], line.rsplit(None, 1)[1])
    fields = line.rstrip(" \t").split("\t")
    if len(fields) < 5 or not NODE.fullmatch(fields[2]):
        fields = split_on_blanks(line)
        if len(fields) < 5 or not NODE.fullmatch(fields[2]):
            return None
    elif " " in fields[-1]:  # the last columns are divided by spaces, or two mentions are
        parts = split_on_blanks(fields[-1])
        fields[-1:] = ["|".join(parts)] if all(map(_MENTIONS.fullmatch, parts)) else parts
    tag = fields[4].strip(" ") if len(fields) > 5 else ""
    return WordLine(fields[2], fields[3].strip(" "), tag, fields[-1])


def _narrow_row(line: str) -> WordLine | None:
    fields = line.split("\t")
    if len(fields) < 3:
        fields = line.strip(" \t").replace("\t", " ").split(" ")
        if len(fields) < 3:
            return None
        fields = [fields[0], " ".join(fields[1:-1]), fields[-1]]
    number, word, cell, *rest = (field.strip(" ") for field in fields)
    return WordLine(number, word, "", cell) if NODE.fullmatch(number) and not any(rest) else None


def _numbered_row(line: str) -> WordLine | None:
    fields = _fields(line)
    if len(fields) < 4 or not NODE.fullmatch(fields[0]):
        return None
    tag = fields[2] if len(fields) == 4 else fields[4] if len(fields) > 12 else ""
    return WordLine(fields[0], fields[1], tag, fields[-1])


def _fields(line: str) -> list[str]:
    if "\t" not in line:
        return split_on_blanks(line)
    return [field.strip(" ") for field in line.strip(" \t").split("\t")]


def first_rows(text: str) -> list[str]:
    return [match[0] for match in islice(ROW.finditer(text), _ROWS_TO_JUDGE)]


def row_reader(text: str) -> Callable[[str], WordLine | None]:
    """One row can mislead: a word's lemma may be a numeral, and a word may hold a space."""
    lines = first_rows(text)
    rows = list(map(_fields, lines))
    if not rows or not NODE.fullmatch(rows[0][0]):
        return _wide_row
    if all(map(_wide_row, lines)) and len({row[0] for row in rows}) == 1:
        return _wide_row  # its document's name is a number
    return _numbered_row if min(map(len, rows)) > 3 else _narrow_row


def _speaker(line: str) -> str | None:
    """CoNLL-2012 has it in the tenth of at least twelve columns."""
    fields = line.split("\t" if line.count("\t") >= 11 else None)
    name = fields[9].strip() if len(fields) >= 12 else ""
    return None if name in _NO_VALUE else name


def _name(header: str) -> str | None:
    """`(bc/cnn/00/x); part 001` is `bc/cnn/00/x_1`, as jsonlines files name it."""
    match = _NAME_AND_PART.fullmatch(header)
    if match is None:
        return header or None
    return (match[1] if match[2] is None else f"{match[1]}_{int(match[2])}") if match[1] else None


def parse(block: Block) -> Iterator[Document]:
    document, read_row = Document(None, block.line), row_reader(block.text)
    if header := BEGIN.match(block.text):
        document.name, document.header = _name(header[1].strip()), header[1].strip()
    # As for the reference scorer, a row that is only scored needs only its last column.
    if block.role in ("key", "response") and not any(map(read_row, first_rows(block.text))):
        read_row = _wordless_row
    words, tags, brackets = document.words, document.tags, Brackets()
    speakers: list[str | None] = []
    in_sentence, ended, speaker = False, False, None
    for number, line in block.lines():
        content = line.lstrip(" \t")
        if not content:
            in_sentence = False
            continue
        if content[0] == "#":
            ended = ended or bool(_END.match(content))
            continue
        if ended:
            cause = "this line follows `#end document`"
            raise DocumentError(number, cause, "Add the missing `#begin document` line.")
        row = read_row(line)
        if row is None:
            raise DocumentError(
                number,
                f"{quoted(line)} does not have the columns of a word",
                "Expected are `document part number word ... coreference` throughout, "
                "or `number word ... coreference`.",
            )
        first = len(words)
        if row.number.isdigit():  # not a multiword range or an empty node
            if not in_sentence:
                document.sentence_starts.append(first)
                in_sentence, speaker = True, _speaker(line) if read_row is _wide_row else None
            words.append(row.word)
            tags.append("" if row.tag in _NO_VALUE else row.tag)
            speakers.append(speaker)
        if row.coreference not in _NO_VALUE:
            brackets.read(_JOINING_LINE.sub("|", row.coreference), first, len(words) - 1, number)
    if all(word.count("#") >= 3 for word in words):  # Arabic: word#lemma#unvowelled#segments
        document.words = [word.partition("#")[0] or "#" for word in words]
    document.mentions, document.speakers = brackets.finish(), speakers
    yield document
