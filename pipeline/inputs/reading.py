"""Whatever a user gives to `score` or `next`, as texts."""

import logging
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pipeline.base.errors import InputError, UserError, called, option, quoted
from pipeline.config import MentionParams
from pipeline.corpus.collect import annotated_texts
from pipeline.corpus.discovery import looks_like_corpus, visible_files
from pipeline.corpus.readers import limits
from pipeline.corpus.readers.formats import describe_markup, detect_format
from pipeline.corpus.readers.text import EncodingError, binary_type, read_head
from pipeline.inputs.file_kinds import (
    is_header,
    is_label,
    may_be_a_list,
    read_whole,
    too_large,
    without_labels,
)
from pipeline.inputs.items import (
    Items,
    read_items,
    refuse_chunk_marks,
    regions_of_lines,
    split_chunks,
    split_table,
)
from pipeline.inputs.options import InputOptions
from pipeline.inputs.tables import columns_if_table, listed, read_table
from pipeline.text.raw import looks_marked, marked_text, plain_text, without_blank
from pipeline.text.spacing import LINE_END
from pipeline.text.texts import Text, WordStyle, under_rules

# MERGED: The book inside a Project Gutenberg file, without the header and the licence around it.
log = logging.getLogger(__name__)

_START = re.compile(
    r"^[* \t]*(START OF (THE|THIS) PROJECT GUTENBERG[^*]{0,300}\*+|END\W*THE SMALL PRINT.*$)"
    # The volunteers' credit often follows, as a paragraph of its own.
    r"(\s*(Produced|Transcribed|E-?text prepared|This e-?(text|book) was) (.*\S.*\n)+)?",
    re.IGNORECASE | re.MULTILINE,
)
_END = re.compile(r"^[* \t]*END OF (THE |THIS )?PROJECT GUTENBERG", re.IGNORECASE | re.MULTILINE)


def book_bounds(text: str, what: str) -> tuple[int, int]:
    """Return where the book starts and stops in `text`, which a note calls `what`.

    Any other text is a book throughout.
    """
    if "gutenberg" not in text.casefold():
        return 0, len(text)
    start = found.end() if (found := _START.search(text)) else 0
    stop = found.start() if (found := _END.search(text, start)) else len(text)
    if stop - start < len(text):
        _note_once(what, start, stop)
    return start, stop


@cache  # one command may read its text twice
def _note_once(what: str, start: int, stop: int) -> None:
    message = "Left out Project Gutenberg's header and licence: %s is read from character %d to %d."
    log.warning(message, what, start, stop)


Source: TypeAlias = str | PathLike[str] | Iterable[str] | pd.DataFrame
Read = Callable[[str | int, str], Text]
_PROSE_SUFFIXES = (".txt", ".txt.gz")


@dataclass(frozen=True)
class Input:
    texts: list[Text]
    items: Items | None = None


def read_input(source: Source, style: WordStyle, rules: MentionParams, how: InputOptions) -> Input:
    """The texts, and their items if there are any. An ambiguous input is refused."""
    is_file = isinstance(source, PathLike)
    read = partial(_text, style=style, rules=rules, how=how, is_file=is_file)
    try:
        found = _read(Path(source) if isinstance(source, PathLike) else source, read, rules, how)
    except EncodingError as error:
        way_out = f"Name its encoding in {option('encoding')}, or save the file as UTF-8."
        raise InputError(error.path, error.line, error.cause, way_out) from None
    if not any(text.document.words for text in found.texts):
        raise UserError("The input has no words.")
    return found


def _text(
    name: str | int,
    written: str,
    style: WordStyle,
    rules: MentionParams,
    how: InputOptions,
    is_file: bool,
) -> Text:
    what = called(name)
    if how.is_prompt and not how.as_written:
        written = without_blank(written)
    if not (how.is_book or how.plain):
        if not how.marked and looks_marked(written):
            raise UserError(
                f"There are brackets such as [Mary]1 in {what}. Give {option('marked', True)} to "
                f"read them as mentions, or {option('plain', True)} to score them as words."
            )
        if (
            isinstance(name, str)
            and not (how.tokenized or how.as_written)
            and may_be_a_list(written)
        ):
            raise UserError(
                f"The lines of {what} may be a list of items. Give {option('lines', True)} to "
                f"score each by itself, or {option('plain', True)} to score them as one text."
            )
    if how.marked:
        text = marked_text(name, written, style, how.tokenized, what, as_written=how.as_written)
    else:
        start, stop = book_bounds(written, what) if how.is_book and not how.plain else (0, None)
        text = plain_text(
            name, written[start:stop], style, how.tokenized, as_written=how.as_written
        )
        if start and text.spans is not None:
            text = replace(text, spans=text.spans + start)
    # Which line end a file has is no part of its text.
    if how.as_written and is_file and text.blanks:
        text.blanks[:] = (re.sub(r"\r\n?", "\n", gap) for gap in text.blanks)
    return under_rules(text, rules) if how.marked else text


def _read(source: Source, read: Read, rules: MentionParams, how: InputOptions) -> Input:
    if isinstance(source, Path) and how.text_columns:
        wanted = [*how.text_columns, *how.item_columns]
        texts = [] if how.plain else how.text_columns
        source = read_table(source, wanted, sheet=how.sheet, encoding=how.encoding, texts=texts)
    if isinstance(source, pd.DataFrame):
        if not how.text_columns:
            raise UserError(
                f"Name the {option('text_column')}. The table has {listed(source.columns)}."
            )
        return _items(*split_table(source, how), read, how)
    if how.text_columns:
        raise UserError(f"{option('text_column')} needs a DataFrame, or the Path of a table.")
    if how.chunk_mark and isinstance(source, str | Path) and not how.lines:
        raise UserError(
            f"{option('chunk_mark')} needs items: give {option('text_column')} or "
            f"{option('lines', True)}."
        )
    if isinstance(source, Path):
        if not how.lines:
            return Input(_read_files(source, read, rules, how))
        if source.is_dir():
            raise UserError(f"{source} is a folder, and {option('lines', True)} reads one file.")
        source = read_prose(visible_files(source)[0], how, limits.MAX_TEXT_CHARACTERS)
    if not isinstance(source, str):
        return _items(*regions_of_lines(_strings(source), skip_blank=False), read, how)
    _check_size([source])
    if not how.lines:
        return Input([read("text", source)])
    lines = LINE_END.split(source)
    lines = lines if how.plain or how.as_written else without_labels(lines)
    regions, others = regions_of_lines(lines, skip_blank=True)
    found = _items(regions, others, read, how)
    regions["text"] = regions["text"].str.strip()
    return found


def _strings(source: object) -> list[str]:
    if not isinstance(source, Iterable) or isinstance(source, bytes | dict):
        kind = type(source).__name__
        raise UserError(f"Give a text, a Path, a list of texts or a DataFrame, not a {kind}.")
    for number, each in enumerate(strings := list(source), 1):
        if not isinstance(each, str):
            raise UserError(f"Item {number} is {quoted(each)}, which is not a text.")
    return strings


def _check_size(texts: Iterable[str]) -> None:
    if sum(map(len, texts)) > limits.MAX_TEXT_CHARACTERS:
        raise UserError(too_large(Path("text")).args[0])


def _items(cells: pd.DataFrame, others: pd.DataFrame, read: Read, how: InputOptions) -> Input:
    _check_size(cells["text"])
    regions = split_chunks(cells, how.chunk_mark) if how.chunk_mark else cells
    if not (how.is_book or how.plain or how.as_written):
        refuse_chunk_marks(regions, how.chunk_mark)
    texts, region_of_word = read_items(regions, read)
    return Input(texts, Items(regions, region_of_word, others, cells if how.text_columns else None))


def _in_natural_order(path: Path) -> list[str | float]:
    """2.txt comes before 10.txt."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _files_in(path: Path) -> dict[str, Path]:
    """A file, or the visible files below a folder, by name."""
    root, files = path if path.is_dir() else path.parent, visible_files(path)
    return {f.relative_to(root).as_posix(): f for f in sorted(files, key=_in_natural_order)}


def prose_in(path: Path) -> dict[str, Path]:
    """A text file, or each `.txt` file in a folder, by name."""
    files = _files_in(path).items()
    return {name: f for name, f in files if f == path or name.lower().endswith(_PROSE_SUFFIXES)}


def holds_corpus(path: Path) -> bool:
    corpus = list(filter(looks_like_corpus, visible_files(path)))
    # Beside .txt files, one that is only named like a corpus is their metadata.
    is_alone = path.is_file() or not prose_in(path)
    return bool(corpus) and (is_alone or any(map(detect_format, corpus)))


def _read_files(path: Path, read: Read, rules: MentionParams, how: InputOptions) -> list[Text]:
    if not (how.tokenized or how.plain) and holds_corpus(path):
        corpus = (under_rules(text, rules) for text in annotated_texts(path, rules))
        return [replace(text, is_normalised=not how.as_written) for text in corpus]
    contents, room = {}, limits.MAX_TEXT_CHARACTERS
    for name, file in prose_in(path).items():
        contents[name] = read_prose(file, how, room)
        room -= len(contents[name])
    texts = [read(name, content) for name, content in contents.items()]
    if not (texts := [text for text in texts if text.document.words]):
        raise InputError(path, None, "there are no words", "Give a text or a corpus.")
    warn_of_other_files(path, {str(text.name) for text in texts})
    return texts


def warn_of_other_files(path: Path, read: Container[str]) -> None:
    if passed_over := [name for name in _files_in(path) if name not in read]:
        message = "Passed over %d file(s) that are empty or not .txt, such as %r."
        log.warning(message, len(passed_over), passed_over[0])


def read_prose(path: Path, how: InputOptions, room: int) -> str:
    """The file's text, which may take `room` characters. A table or the like is refused."""
    if not how.plain:
        if how.lines and detect_format(path):
            raise InputError(path, None, "this is a corpus", f"Leave out {option('lines', True)}.")
        if name := describe_markup(path):
            way_out = (
                f"Save it as plain text, or give {option('plain', True)} to take it as it stands."
            )
            raise InputError(path, None, f"this looks like {name}", way_out)
        is_text = path.suffix.lower() == ".txt"
        columns = None if how.tokenized and is_text else columns_if_table(path)
        if columns is not None and not _is_numbered_list(path, columns):
            raise _is_a_table(path, columns, how)
    return read_whole(path, room, how.encoding)


def _is_a_table(path: Path, columns: list[str], how: InputOptions) -> InputError:
    """Return the error for a table that was given as prose. `columns` is its first row."""
    if is_header(columns):
        cause = f"this is a table with the columns {listed(columns)}"
        way_out = f"Name those with the text in {option('text_column')}"
    else:
        cause = f"this is a table without a header, whose first row is {listed(columns)}"
        way_out = f"Add a line of column names, and name the text's in {option('text_column')}"
    if how.lines:
        way_out += f" in place of {option('lines', True)}"
    if not binary_type(path):
        way_out += f", or give {option('plain', True)} if it is prose"
    return InputError(path, None, cause, f"{way_out}.")


def _is_numbered_list(path: Path, columns: list[str]) -> bool:
    return len(columns) == 2 and is_label(columns[0]) and "\t".join(columns)[:8] in read_head(path)
