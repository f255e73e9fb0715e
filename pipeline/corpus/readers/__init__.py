"""One file to documents, whatever its format. The content decides, not the name."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import InputError, quoted
from pipeline.corpus.readers import conll, conllu, inscript, jsonlines, universal_anaphora, webanno
from pipeline.corpus.readers.json_dialects import KNOWN_KEY
from pipeline.corpus.readers.other_files import looks_like
from pipeline.corpus.readers.text import MOST_TITLE_LINES, read_head, split_on_blanks
from pipeline.text.document import Document, Mention


class Format(NamedTuple):
    title: str
    documents: Callable[[Path], Iterator[Callable[[], Document | list[Document]]]]


FORMATS = {
    "conll": Format("CoNLL-2012 columns", conll.documents),
    "conllu": Format("CoNLL-U", conllu.documents),
    "inscript": Format("InScript", inscript.documents),
    "jsonlines": Format("jsonlines", jsonlines.documents),
    "json": Format("JSON", jsonlines.whole_file),
    "universal_anaphora": Format("Universal Anaphora", universal_anaphora.documents),
    "webanno": Format("WebAnno TSV", webanno.documents),
}
WAY_OUT = "Give CoNLL, CorefUD, Universal Anaphora, WebAnno TSV or jsonlines files"
_LINE = re.compile(r"^[ \t]*+([^\n]+)", re.MULTILINE)
_COREFERENCE_CELL = re.compile(r"[-_]?|(?=[^*]*\d)(\([^*]*|[^*]*\))")
_ONTONOTES_GENRE = re.compile(r"(bc|bn|mz|nw|pt|tc|wb)/")
_ROWS_TO_JUDGE = 3
_EMPTY_DOCUMENTS_IN_A_ROW = 10_000


def detect_format(path: Path) -> str | None:
    """A key of `FORMATS`; None if the file is no coreference corpus."""
    head, title_lines = read_head(path), 0
    if webanno.FORMAT.match(head.lstrip()):
        return "webanno"
    if "#text=" in head and inscript.OPENING.search(head):
        return "inscript"
    if "global.columns" in head and universal_anaphora.COLUMNS.search(head):
        return "universal_anaphora"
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
            if form := _format_of_rows(head[match.start() :]):
                return form
        if (title_lines := title_lines + 1) > MOST_TITLE_LINES:
            break
    return None


def _format_of_rows(text: str) -> str | None:
    """Without a header, one line proves little: the first few must be numbered words."""
    lines = [match[1] for match in islice(_LINE.finditer(text), _ROWS_TO_JUDGE)]
    lines = [line for line in lines if not line.startswith("#")]
    if all(re.match(r"\d+([-.]\d+)?[ \t]", line) and conllu.columns(line) for line in lines):
        is_table = "\t" in lines[0] or "_" in lines[0].split()
        return "conllu" if is_table else None
    for read_row, column in ((conll.wide_row, 2), (conll.narrow_row, 0)):
        rows = [row for line in lines if (row := read_row(line))]
        if len(rows) == len(lines) > 1 and split_on_blanks(lines[0])[column] in ("0", "1"):
            cells = [cell for _, _, cell in rows]
            are_words = sum(" " in word for word, _, _ in rows) <= len(rows) / 2  # not sentences
            if are_words and any(cells) and all(map(_COREFERENCE_CELL.fullmatch, cells)):
                return "conll"
    numbered = [row[2] for line in lines if (row := conll.numbered_row(line))]
    is_table = len({len(split_on_blanks(line)) for line in lines}) == 1
    if len(numbered) == len(lines) > 1 and is_table and lines[0].split()[0] in ("0", "1"):
        is_bare = any(not (cell[0] == "(" and cell[-1] == ")") for cell in numbered)  # no exercise
        return "conll" if is_bare and all(map(_COREFERENCE_CELL.fullmatch, numbered)) else None
    return None


def unknown_format(path: Path) -> InputError:
    head = read_head(path)
    if not head.strip():
        cause = "the file is empty, or opens with a megabyte of blank lines"
    elif kind := looks_like(path):
        cause = f"the file has no coreference in a known format: it looks like {kind}"
    else:
        cause = f"the file has no coreference in a known format: it starts {quoted(head.lstrip())}"
    return InputError(path, None, cause, f"{WAY_OUT}.")


def read_file(path: Path, form: str, allow_masked: bool = False) -> Iterator[Document | InputError]:
    """Yield each document, or the fault that breaks it. A fault of the whole file is raised."""
    empty = 0
    for document in _parsed(path, form):
        if isinstance(document, InputError):
            yield document
            continue
        if not document.words:
            empty += 1
            if empty > _EMPTY_DOCUMENTS_IN_A_ROW:
                cause = f"over {_EMPTY_DOCUMENTS_IN_A_ROW:,} documents in a row have no words"
                raise InputError(path, document.line, cause, "Check that this is a corpus file.")
            continue
        empty = 0
        document.mentions = _each_once(document.mentions)
        if genre := _ONTONOTES_GENRE.match(document.name or ""):
            document.genre = genre[1]
        yield document if allow_masked else _masking(path, document) or document


def _parsed(path: Path, form: str) -> Iterator[Document | InputError]:
    for parse in FORMATS[form].documents(path):
        try:
            found = parse()
        except InputError as error:
            yield error
        else:
            yield from found if isinstance(found, list) else [found]


def _each_once(mentions: list[Mention]) -> list[Mention]:
    """A span repeated in one entity counts once. Mentions without words have no span to repeat."""
    with_words = {mention[:3]: mention for mention in mentions if mention.first <= mention.last}
    return [*with_words.values(), *(each for each in mentions if each.first > each.last)]


def _masking(path: Path, document: Document) -> InputError | None:
    words, which = document.words, f"the document at line {document.line}"
    if all(word == "[WORD]" for word in words):
        return InputError(
            path,
            None,
            f"this is a skeleton: every word of {which} is masked as [WORD]",
            "The words come with OntoNotes 5.0 (LDC2013T19): fill them in with the CoNLL-2012 "
            "task's skeleton2conll.sh. `inspect --allow-masked` reads the annotation alone.",
        )
    if len(words) > 1 and any(words) and not any(word.strip("_") for word in words):
        return InputError(
            path,
            None,
            f"the text is redacted: every word of {which} is masked with underscores",
            "Restore the words as the corpus's makers describe, or leave the file out.",
        )
    return None
