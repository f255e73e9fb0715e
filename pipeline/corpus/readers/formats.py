"""The corpus formats, and telling which of them a file is in.

A file's content decides its format. Its name only lets rows without a header pass more easily.
For a file that is no corpus, this module says what it looks like instead, for error messages.
"""

import mimetypes
import re
from collections.abc import Callable, Iterable
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import InputError, quoted
from pipeline.corpus.readers import conll, conllu, inscript, jsonlines, webanno
from pipeline.corpus.readers.blocks import (
    MOST_TITLE_LINES,
    Block,
    DocumentError,
    split_on_blanks,
)
from pipeline.corpus.readers.text import binary_type, read_head
from pipeline.text.document import Document


class Format(NamedTuple):
    """A corpus format: how to recognise its files, cut them into documents and read those."""

    title: str  # `inspect` calls the format by this name.
    # This matches a document's first line. If it is None, the whole file is one block.
    opener: re.Pattern[str] | None
    parse: Callable[[Block], Iterable[Document | DocumentError]]
    # If this is found near a file's start, the file is in this format.
    signature: re.Pattern[str] | None = None
    # This finds the line that declares the columns or fields. Group 1 becomes `Block.declared`.
    declaration: re.Pattern[str] | None = None


FORMATS = {
    "conll": Format("CoNLL-2012 columns", conll.BEGIN_DOCUMENT, conll.parse),
    "conllu": Format("CoNLL-U", conllu.NEWDOC, conllu.parse, declaration=conllu.ENTITY_FIELDS),
    "inscript": Format(
        "InScript", inscript.FIRST_SENTENCE, inscript.parse, signature=inscript.SIGNATURE
    ),
    "jsonlines": Format("jsonlines", jsonlines.LINE_WITH_CONTENT, jsonlines.parse),
    "json": Format("JSON", None, jsonlines.parse_array),
    "universal_anaphora": Format(
        "Universal Anaphora",
        conllu.NEWDOC,
        conllu.parse_universal_anaphora,
        signature=conllu.GLOBAL_COLUMNS,
        declaration=conllu.GLOBAL_COLUMNS,
    ),
    "webanno": Format("WebAnno TSV", webanno.HEADER, webanno.parse, signature=webanno.HEADER),
}
FORMATS_ADVICE = "Give CoNLL, CorefUD, Universal Anaphora, WebAnno TSV or jsonlines files"

_SIGNATURE_CHARACTERS = 20_000  # A signature must lie within this many characters of the start.
_MOST_LINES_JUDGED = 10_000
_CORPUS_SUFFIX = re.compile(r"[._](conllu?|skel|jsonl|jsonlines)(\.gz)?$", re.IGNORECASE)
_LINE_WITH_CONTENT = re.compile(r"^[ \t]*+([^\n]+)", re.MULTILINE)
# A coreference cell is empty, `-` or `_`, or it has a digit and opens or closes with a bracket.
_COREFERENCE_CELL = re.compile(r"[-_]?|(?=[^*]*\d)(\([^*]*|[^*]*\))")
_ENDS_IN_A_BRACKET = re.compile(r"(?m)(\([^\s(]*+|\))[ \t]*+$")
# This matches a tab-separated cell with several words, as a table of sentences has them.
_SENTENCE_CELL = re.compile(r"\t[^\W\d_]++ [^\t=|*()]*+(\t|$)")

# Square brackets also mark mentions, as in [[Mary]1 and [John]2]3. So in JSON, a value must follow.
_JSON = r'\{\s*"|(\[\s*)+(\{\s*"|"[^"\n]*"\s*(,\s*["\[]|\]\s*([,\]]|$))|[-\d.]+\s*,|\]\s*[,\]])'
# These are kinds of text that are neither a corpus nor prose, with the pattern that each starts in.
_MARKUP_STARTS = {
    "an RTF document": r"\{\\rtf",
    "HTML or XML": r"<(\?xml|!--|!doctype|(html|meta|p)[\s>]|(\w\w+)[\s>](?s:.*?)</\3>)",
    "JSON without `sentences` and `clusters`": _JSON,
    "LaTeX": r"(%.*\s*)*+\\(documentclass|begin|section|chapter)\b",
    "subtitles": r"WEBVTT|\d+\n\d\d:\d\d:\d\d[,.]\d+ -->",
    "a Praat TextGrid": r'File type = "ooTextFile',
    "a CHAT transcript": r"@(UTF8|Begin)\s",
    "a CoNLL-2003 named-entity file": r"-DOCSTART-",
    "a treebank in brackets": r"\(\s*(ROOT|TOP)?\s*\((S|NP)\b",
    "brat's standoff annotation": r"T\d+\t\S+ \d+ \d+",
    "a Git LFS pointer": r"version \S+git-lfs",
}
_BOOKNLP_HEADER = re.compile(r"COREF\tstart_token|paragraph_ID\tsentence_ID")
# A binary file whose MIME type contains one of these keys is described by its value.
_BINARY_DESCRIPTIONS = {
    "wordprocessingml": "a Word document (.docx)",
    "opendocument.text": "an OpenDocument text (.odt)",
    "pdf": "a PDF",
}


def require_format(path: Path) -> str:
    """Return the name of a corpus file's format, such as "conll", "conllu" or "jsonlines".

    For any other file, raise an InputError that says what it looks like.
    """
    if format_name := detect_format(path):
        return format_name
    head = read_head(path)
    if not head.strip():
        cause = "the file is empty, or opens with a megabyte of blank lines"
    elif description := describe_other_file(path):
        cause = f"the file has no coreference in a known format: it looks like {description}"
    else:
        cause = f"the file has no coreference in a known format: it starts {quoted(head.lstrip())}"
    raise InputError(path, None, cause, f"{FORMATS_ADVICE}.")


def detect_format(path: Path) -> str | None:
    """Return the name of a file's corpus format, such as "conllu", or None if it is in none."""
    head = read_head(path)
    opening = head.lstrip()[:_SIGNATURE_CHARACTERS]
    for format_name, file_format in reversed(FORMATS.items()):
        if file_format.signature and file_format.signature.search(opening):
            return format_name

    # Without a signature, a document's header decides, or else the first line that is no comment.
    # If that line fits no format, it may be a title, so a header is sought a few lines further.
    title_lines = 0
    for match in islice(_LINE_WITH_CONTENT.finditer(head), _MOST_LINES_JUDGED):
        line = match[1]
        if conll.BEGIN_DOCUMENT.match(line):
            return "conll"
        if conllu.NEWDOC.match(line):
            return "conllu"
        if line.startswith("#"):
            continue
        if title_lines == 0:
            if line[0] in "{[" and jsonlines.KNOWN_KEY.search(head):
                is_record_on_one_line = line[0] == "{" and line.strip() != "{"
                return "jsonlines" if is_record_on_one_line else "json"
            if row_format := _format_of_rows(head[match.start() :], is_named_like_corpus(path)):
                return row_format
        title_lines += 1
        if title_lines > MOST_TITLE_LINES:
            break
    return None


def is_named_like_corpus(path: Path) -> bool:
    """Return whether the name ends as a corpus file's does, as in `.conllu` or `_conll.gz`."""
    return bool(_CORPUS_SUFFIX.search(path.name))


def _format_of_rows(text: str, has_corpus_name: bool) -> str | None:
    """Return "conllu" or "conll" for text that has rows but no header, or None if it is neither.

    The rows must be numbered words, and not a list or table of an experiment's items. Less
    evidence is asked of a file that is named like a corpus file.
    """
    lines = conll.first_rows(text)
    lines_with_sentences = sum(1 for line in lines if _SENTENCE_CELL.search(line))
    if not has_corpus_name and lines_with_sentences > len(lines) / 2:
        return None

    conllu_rows = [conllu.split_columns(line) for line in lines]
    if all(row and conllu.is_node_row(row) for row in conllu_rows):
        words = [(row[0], row[1]) for row in conllu_rows if row and row[0].strip().isdigit()]
        return "conllu" if _are_numbered_words(words) else None

    rows = [row for row in map(conll.choose_row_reader(text), lines) if row]
    cells = [row.coreference for row in rows]
    if len(lines) < 2 or len(rows) < len(lines) or not all(map(_COREFERENCE_CELL.fullmatch, cells)):
        return None
    if not has_corpus_name and not _looks_annotated(text, lines[0], cells):
        return None
    words = [(row.number, row.word) for row in rows if row.number.isdigit()]
    return "conll" if _are_numbered_words(words) else None


def _looks_annotated(text: str, first_row: str, last_cells: list[str]) -> bool:
    """Return whether text is a table in which some rows, but not all, end in a mention's bracket.

    `last_cells` holds the last column of the text's first rows.
    """
    # In an exercise, every item ends in its marks, such as "(2)".
    is_exercise = all(cell.startswith("(") and cell.endswith(")") for cell in last_cells)
    first_sentence = conll.first_rows(text.partition("\n\n")[0])
    widths = {len(split_on_blanks(line)) for line in first_sentence}
    is_table = "\t" in first_row or len(widths) == 1
    return is_table and not is_exercise and bool(_ENDS_IN_A_BRACKET.search(text))


def _are_numbered_words(rows: list[tuple[str, str]]) -> bool:
    """Return whether pairs of a number and a word look like the words of running text.

    The numbers must count up from 0 or 1, in each sentence or throughout, and fewer than half of
    the words may hold a space.
    """
    numbers = [float(number) for number, _ in rows]  # int() refuses very long numerals.
    count_up = all(number in (0, 1, previous + 1) for previous, number in pairwise([0, *numbers]))
    return count_up and sum(" " in word for _, word in rows) < len(rows) / 2


def describe_other_file(path: Path) -> str | None:
    """Return a phrase such as "a PDF" for a file that is no corpus, or None if it is unknown."""
    if mime_type := binary_type(path):
        return describe_binary(path, mime_type)
    if _BOOKNLP_HEADER.match(read_head(path)):
        return "BookNLP's output"
    return describe_markup(path)


def describe_binary(path: Path, mime_type: str) -> str:
    """Return a phrase for a binary file of this MIME type, such as "a PDF" or "a '.zip' file"."""
    if "octet-stream" in mime_type:
        return "binary data, since it holds NUL characters"
    for type_part, description in _BINARY_DESCRIPTIONS.items():
        if type_part in mime_type:
            return description
    suffix = mimetypes.guess_extension(mime_type) or path.suffix or "binary"
    return f"a {quoted(suffix)} file"


def describe_markup(path: Path) -> str | None:
    """Return a phrase for the markup that a text file starts in, such as "LaTeX", or None."""
    head = read_head(path).lstrip()
    for description, start in _MARKUP_STARTS.items():
        if re.match(start, head, re.IGNORECASE):
            return description
    return None
