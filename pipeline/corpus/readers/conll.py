"""The reader of CoNLL-2012 and similar formats: one word a line, with coreference last.

There are three layouts of a row, with tabs or spaces between the columns:

    wide      document, part, word number, word, tag, ..., coreference   CoNLL-2012, LitBank
    numbered  word number, word, ..., coreference                        SemEval-2010
    narrow    word number, word, coreference                             GUM

A document starts at `#begin document`, and a blank line ends a sentence. In the coreference
column, `(3` opens a mention of entity 3 and `3)` closes it. The mention includes both words.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from pipeline.base.errors import quoted
from pipeline.corpus.readers.blocks import ROW, Block, DocumentError, split_on_blanks
from pipeline.corpus.readers.brackets import Brackets
from pipeline.corpus.readers.conllu import NODE_ID
from pipeline.text.document import Document

BEGIN_DOCUMENT = re.compile(r"^[ \t]*+#[ \t]*+begin document(.*)", re.MULTILINE)
_END_DOCUMENT = re.compile(r"#[ \t]*end document")
_NAME_AND_PART = re.compile(r"\((.*)\)(?:;\s*part\s+(\d{1,9}))?")
_NUMERIC_BRACKETS = re.compile(r"\([()|\d]+|[()|\d]+\)")
# The tool sacr2conll joins brackets with an underscore in place of a pipe.
_UNDERSCORE_AT_BRACKET = re.compile(r"(?<=\))_|_(?=\()")
_ROWS_TO_JUDGE = 20  # A document's layout is judged from this many rows.
_NO_VALUE = frozenset(("", "-", "_"))


class WordLine(NamedTuple):
    """The columns of one row that the reader uses, as the file spells them."""

    number: str
    word: str
    tag: str  # This is the part of speech, or "" if the layout has none.
    coreference: str


def parse(block: Block) -> Iterator[Document]:
    """Yield the one document, with its words and mentions, in a piece of a CoNLL file (`block`).

    Raise DocumentError at its first fault.
    """
    document = Document(None, block.line)
    if opener := BEGIN_DOCUMENT.match(block.text):
        document.header = opener[1].strip()
        document.name = _document_name(document.header)
    read_row = choose_row_reader(block.text)
    # As for the reference scorer, a row that is only scored needs only its last column.
    if block.role in ("key", "response") and not any(map(read_row, first_rows(block.text))):
        read_row = _read_wordless_row

    words, brackets = document.words, Brackets()
    speakers: list[str | None] = []
    in_sentence, has_ended, speaker = False, False, None
    for line_number, line in block.numbered_lines():
        content = line.lstrip(" \t")
        if not content:
            in_sentence = False
            continue
        if content[0] == "#":
            if _END_DOCUMENT.match(content):
                has_ended = True
            continue
        if has_ended:
            cause = "this line follows `#end document`"
            raise DocumentError(line_number, cause, "Add the missing `#begin document` line.")
        row = read_row(line)
        if row is None:
            raise DocumentError(
                line_number,
                f"{quoted(line)} does not have the columns of a word",
                "Expected are `document part number word ... coreference` throughout, "
                "or `number word ... coreference`.",
            )
        position = len(words)
        if row.number.isdigit():  # A multiword range (1-2) or an empty node (1.1) is no word.
            if not in_sentence:
                document.sentence_starts.append(position)
                in_sentence = True
                speaker = _speaker(line) if read_row is _read_wide_row else None
            words.append(row.word)
            document.tags.append("" if row.tag in _NO_VALUE else row.tag)
            speakers.append(speaker)
        if row.coreference not in _NO_VALUE:
            cell = _UNDERSCORE_AT_BRACKET.sub("|", row.coreference)
            brackets.read(cell, position, len(words) - 1, line_number)

    # The Arabic part of CoNLL-2012 writes each word as word#lemma#unvowelled#segments.
    if all(word.count("#") >= 3 for word in words):
        document.words = [word.partition("#")[0] or "#" for word in words]
    document.mentions = brackets.finish()
    document.speakers = speakers
    yield document


def first_rows(text: str) -> list[str]:
    """Return the first twenty lines of the text that are neither blank nor comments."""
    return [match[0] for match in islice(ROW.finditer(text), _ROWS_TO_JUDGE)]


def choose_row_reader(text: str) -> Callable[[str], WordLine | None]:
    """Return a function that parses one line of this CoNLL text, chosen to suit its columns.

    That function returns the word's number, spelling, tag and coreference, or None for a row of
    another shape. Several rows are judged, because one can mislead: a word's lemma may be a
    numeral, and a word may hold a space.
    """
    lines = first_rows(text)
    rows = [_split_fields(line) for line in lines]
    if not rows or not rows[0] or not NODE_ID.fullmatch(rows[0][0]):
        return _read_wide_row
    # A number in the first column that never changes is the document's name.
    if all(map(_read_wide_row, lines)) and len({row[0] for row in rows}) == 1:
        return _read_wide_row
    return _read_numbered_row if min(map(len, rows)) > 3 else _read_narrow_row


def _read_wide_row(line: str) -> WordLine | None:
    """Return a row's word number, word, tag and coreference, or None if it has another layout.

    The layout is CoNLL-2012's: `document part number word tag ... coreference`.
    """
    # The usual row is read without splitting the many columns that are not used.
    if "\t" not in line and line.isascii():
        fields = line.split(None, 5)
        if len(fields) == 6 and fields[2].isdigit():
            return WordLine(fields[2], fields[3], fields[4], line.rsplit(None, 1)[1])
    fields = line.rstrip(" \t").split("\t")
    if len(fields) < 5 or not NODE_ID.fullmatch(fields[2]):
        fields = split_on_blanks(line)
        if len(fields) < 5 or not NODE_ID.fullmatch(fields[2]):
            return None
    elif " " in fields[-1]:
        # The spaces divide either the brackets of several mentions, or the last columns.
        pieces = split_on_blanks(fields[-1])
        if all(map(_NUMERIC_BRACKETS.fullmatch, pieces)):
            fields[-1] = "|".join(pieces)
        else:
            fields[-1:] = pieces
    tag = fields[4].strip(" ") if len(fields) > 5 else ""
    return WordLine(fields[2], fields[3].strip(" "), tag, fields[-1])


def _read_numbered_row(line: str) -> WordLine | None:
    """Return a row's word number, word, tag and coreference, or None if it has another layout.

    The layout is `number word ... coreference`. The tag is "" unless the row has four columns, or
    over twelve as in SemEval-2010.
    """
    fields = _split_fields(line)
    if len(fields) < 4 or not NODE_ID.fullmatch(fields[0]):
        return None
    if len(fields) == 4:  # The columns are the number, the word, its tag and the coreference.
        tag = fields[2]
    elif len(fields) > 12:  # SemEval-2010 has the tag in its fifth column.
        tag = fields[4]
    else:
        tag = ""
    return WordLine(fields[0], fields[1], tag, fields[-1])


def _read_narrow_row(line: str) -> WordLine | None:
    """Return the fields of a line `number word coreference`, with "" as the part-of-speech tag.

    Return None if the line has another layout.
    """
    fields = line.split("\t")
    if len(fields) < 3:
        # Without tabs, the word is all that stands between the first column and the last.
        fields = line.strip(" \t").replace("\t", " ").split(" ")
        if len(fields) < 3:
            return None
        fields = [fields[0], " ".join(fields[1:-1]), fields[-1]]
    number, word, coreference, *extra_fields = (field.strip(" ") for field in fields)
    if not NODE_ID.fullmatch(number) or any(extra_fields):
        return None
    return WordLine(number, word, "", coreference)


def _read_wordless_row(line: str) -> WordLine:
    """Return a row with the line's last column as its coreference, and `_` as its word."""
    return WordLine("0", "_", "", line.split()[-1])


def _split_fields(line: str) -> list[str]:
    """Return a row's fields, which are divided by tabs if it has any and otherwise by spaces."""
    if "\t" not in line:
        return split_on_blanks(line)
    return [field.strip(" ") for field in line.strip(" \t").split("\t")]


def _speaker(line: str) -> str | None:
    """Return the speaker in the tenth of a row's twelve or more columns, or None if it has none."""
    fields = line.split("\t" if line.count("\t") >= 11 else None)
    name = fields[9].strip() if len(fields) >= 12 else ""
    return None if name in _NO_VALUE else name


def _document_name(header: str) -> str | None:
    """Return the name in the text after `#begin document`, or None if there is no name.

    `(bc/cnn/00/x); part 001` gives `bc/cnn/00/x_1`, as jsonlines files name that document.
    """
    match = _NAME_AND_PART.fullmatch(header)
    if match is None:
        return header or None
    name, part = match.groups()
    if not name:
        return None
    return name if part is None else f"{name}_{int(part)}"
