"""The corpus formats, and which one a file is in. The content decides, not the name."""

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
from pipeline.corpus.readers.jsonlines import KNOWN_KEY
from pipeline.corpus.readers.text import binary_type, read_head
from pipeline.text.document import Document

# MERGED: What a file looks like, when it is neither a corpus nor prose.
# Brackets also mark mentions, as in [[Mary]1 and [John]2]3. So a value must follow them.
_JSON = r'\{\s*"|(\[\s*)+(\{\s*"|"[^"\n]*"\s*(,\s*["\[]|\]\s*([,\]]|$))|[-\d.]+\s*,|\]\s*[,\]])'
_MARKUP = {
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
_BOOKNLP = re.compile(r"COREF\tstart_token|paragraph_ID\tsentence_ID")
_BINARY_NAMES = {
    "wordprocessingml": "a Word document (.docx)",
    "opendocument.text": "an OpenDocument text (.odt)",
    "pdf": "a PDF",
}


def describe_binary(path: Path, mime_type: str) -> str:
    if "octet-stream" in mime_type:
        return "binary data, since it holds NUL characters"
    names = [name for part, name in _BINARY_NAMES.items() if part in mime_type]
    suffix = mimetypes.guess_extension(mime_type)
    return names[0] if names else f"a {quoted(suffix or path.suffix or 'binary')} file"


def markup_of(path: Path) -> str | None:
    head = read_head(path).lstrip()
    return next((name for name, start in _MARKUP.items() if re.match(start, head, re.I)), None)


def looks_like(path: Path) -> str | None:
    mime_type = binary_type(path)
    if mime_type:
        return describe_binary(path, mime_type)
    return "BookNLP's output" if _BOOKNLP.match(read_head(path)) else markup_of(path)


class Format(NamedTuple):
    title: str
    opener: re.Pattern[str] | None  # the first line of a document; None if a file is one block
    parse: Callable[[Block], Iterable[Document | DocumentError]]
    signature: re.Pattern[str] | None = None  # near a file's start, it settles the format
    declaration: re.Pattern[str] | None = None  # finds `Block.declared`


FORMATS = {
    "conll": Format("CoNLL-2012 columns", conll.BEGIN, conll.parse),
    "conllu": Format("CoNLL-U", conllu.NEWDOC, conllu.parse, declaration=conllu.ENTITY_FIELDS),
    "inscript": Format("InScript", inscript.FIRST_SENTENCE, inscript.parse, inscript.OPENING),
    "jsonlines": Format("jsonlines", jsonlines.LINE_WITH_CONTENT, jsonlines.parse),
    "json": Format("JSON", None, jsonlines.parse_array),
    "universal_anaphora": Format(
        "Universal Anaphora",
        conllu.NEWDOC,
        conllu.parse_universal_anaphora,
        signature=conllu.COLUMNS,
        declaration=conllu.COLUMNS,
    ),
    "webanno": Format("WebAnno TSV", webanno.FORMAT, webanno.parse, webanno.FORMAT),
}
WAY_OUT = "Give CoNLL, CorefUD, Universal Anaphora, WebAnno TSV or jsonlines files"
_SIGNATURE_WITHIN = 20_000  # characters
_LINE = re.compile(r"^[ \t]*+([^\n]+)", re.MULTILINE)
_COREFERENCE_CELL = re.compile(r"[-_]?|(?=[^*]*\d)(\([^*]*|[^*]*\))")
_ENDS_IN_A_BRACKET = re.compile(r"(?m)(\([^\s(]*+|\))[ \t]*+$")
_SENTENCE_CELL = re.compile(r"\t[^\W\d_]++ [^\t=|*()]*+(\t|$)")
_CORPUS_SUFFIX = re.compile(r"[._](conllu?|skel|jsonl|jsonlines)(\.gz)?$", re.IGNORECASE)


def detect_format(path: Path) -> str | None:
    """A key of `FORMATS`; None if the file is no coreference corpus."""
    head, title_lines = read_head(path), 0
    opening = head.lstrip()[:_SIGNATURE_WITHIN]
    for name, known in reversed(FORMATS.items()):
        if known.signature and known.signature.search(opening):
            return name
    for match in islice(_LINE.finditer(head), 10_000):
        line = match[1]
        if conll.BEGIN.match(line):
            return "conll"
        if conllu.NEWDOC.match(line):
            return "conllu"
        if line.startswith("#"):
            continue
        if not title_lines:
            if line[0] in "{[" and KNOWN_KEY.search(head):
                return "jsonlines" if line[0] == "{" and line.strip() != "{" else "json"
            if form := _format_of_rows(head[match.start() :], is_named_like_corpus(path)):
                return form
        if (title_lines := title_lines + 1) > MOST_TITLE_LINES:
            break
    return None


def is_named_like_corpus(path: Path) -> bool:
    return bool(_CORPUS_SUFFIX.search(path.name))


def _format_of_rows(text: str, is_named: bool) -> str | None:
    """Without a header, the rows must be numbered words, and not a list or table of items."""
    lines = conll.first_rows(text)
    if not is_named and sum(map(bool, map(_SENTENCE_CELL.search, lines))) > len(lines) / 2:
        return None
    nodes = [conllu.columns(line) for line in lines]
    if all(row and conllu.is_node(row) for row in nodes):
        words = [(row[0], row[1]) for row in nodes if row and row[0].strip().isdigit()]
        return "conllu" if _are_numbered_words(words) else None
    rows = [row for row in map(conll.row_reader(text), lines) if row]
    cells = [row.coreference for row in rows]
    if len(lines) < 2 or len(rows) < len(lines) or not all(map(_COREFERENCE_CELL.fullmatch, cells)):
        return None
    words = [(row.number, row.word) for row in rows if row.number.isdigit()]
    is_exercise = all(cell[:1] + cell[-1:] == "()" for cell in cells)  # each item has its marks
    sentence = conll.first_rows(text.partition("\n\n")[0])
    is_table = "\t" in lines[0] or len({len(split_on_blanks(line)) for line in sentence}) == 1
    is_annotated = is_named or (is_table and not is_exercise and _ENDS_IN_A_BRACKET.search(text))
    return "conll" if is_annotated and _are_numbered_words(words) else None


def _are_numbered_words(rows: list[tuple[str, str]]) -> bool:
    """Words are counted from 0 or 1, in each sentence or throughout, and few hold a space."""
    numbers = [float(number) for number, _ in rows]  # int() limits its digits
    are_counted = all(now in (0, 1, before + 1) for before, now in pairwise([0, *numbers]))
    return are_counted and sum(" " in word for _, word in rows) < len(rows) / 2


def format_of(path: Path) -> str:
    """As `detect_format`, but a file that is no corpus is refused with what it looks like."""
    if form := detect_format(path):
        return form
    head = read_head(path)
    if not head.strip():
        cause = "the file is empty, or opens with a megabyte of blank lines"
    elif kind := looks_like(path):
        cause = f"the file has no coreference in a known format: it looks like {kind}"
    else:
        cause = f"the file has no coreference in a known format: it starts {quoted(head.lstrip())}"
    raise InputError(path, None, cause, f"{WAY_OUT}.")
