"""Turning whatever a user gives to `score`, `next` or `annotate` into texts.

A *source* is a string, the path of a file or folder, a list of strings, or a DataFrame. It holds
prose, an annotated corpus, or *items*: short texts that are each scored by themselves. Where a
source could be read in two ways, it is refused, and the error names the option that settles it.
"""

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
from pipeline.inputs.tables import columns_if_table, listed, read_user_table
from pipeline.text.raw import looks_marked, marked_text, plain_text, without_blank
from pipeline.text.spacing import LINE_END
from pipeline.text.texts import Text, WordStyle, under_rules

log = logging.getLogger(__name__)

Source: TypeAlias = str | PathLike[str] | Iterable[str] | pd.DataFrame
_MakeText = Callable[[str | int, str], Text]  # It is called with a text's name and its string.

_PROSE_SUFFIXES = (".txt", ".txt.gz")
_GUTENBERG_HEADER_END = re.compile(
    r"^[* \t]*(START OF (THE|THIS) PROJECT GUTENBERG[^*]{0,300}\*+|END\W*THE SMALL PRINT.*$)"
    # The volunteers' credit often follows, as a paragraph of its own.
    r"(\s*(Produced|Transcribed|E-?text prepared|This e-?(text|book) was) (.*\S.*\n)+)?",
    re.IGNORECASE | re.MULTILINE,
)
_GUTENBERG_LICENCE_START = re.compile(
    r"^[* \t]*END OF (THE |THIS )?PROJECT GUTENBERG", re.IGNORECASE | re.MULTILINE
)


@dataclass(frozen=True)
class Input:
    """The texts of a source, with the layout of its items."""

    texts: list[Text]
    items: Items | None = None  # It is None for prose and for a corpus.


def read_input(
    source: Source, style: WordStyle, rules: MentionParams, options: InputOptions
) -> Input:
    """Return the texts in a user's string, strings, table, file or folder, split into words.

    For lines or a table, the result's `items` says which line or cell each word is from. `style`
    says how to split words, and `rules` which annotated mentions to keep. Raise UserError if the
    source is ambiguous or has no words.
    """
    is_file = isinstance(source, PathLike)
    make_text = partial(_make_text, style=style, rules=rules, options=options, is_file=is_file)
    if isinstance(source, PathLike):
        source = Path(source)
    try:
        parsed = _read_source(source, make_text, rules, options)
    except EncodingError as error:
        way_out = f"Name its encoding in {option('encoding')}, or save the file as UTF-8."
        raise InputError(error.path, error.line, error.cause, way_out) from None
    if not any(text.document.words for text in parsed.texts):
        raise UserError("The input has no words.")
    return parsed


def _read_source(
    source: Source, make_text: _MakeText, rules: MentionParams, options: InputOptions
) -> Input:
    """Return a source's texts and, for lines or a table, which line or cell each word is from."""
    if isinstance(source, Path) and options.text_columns:
        source = read_user_table(
            source,
            [*options.text_columns, *options.item_columns],
            sheet=options.sheet,
            encoding=options.encoding,
            texts=[] if options.plain else options.text_columns,
        )
    if isinstance(source, pd.DataFrame):
        if not options.text_columns:
            raise UserError(
                f"Name the {option('text_column')}. The table has {listed(source.columns)}."
            )
        cells, others = split_table(source, options)
        return _input_of_cells(cells, others, make_text, options)
    if options.text_columns:
        raise UserError(f"{option('text_column')} needs a DataFrame, or the Path of a table.")
    if options.chunk_mark and isinstance(source, str | Path) and not options.lines:
        raise UserError(
            f"{option('chunk_mark')} needs items: give {option('text_column')} or "
            f"{option('lines', True)}."
        )

    if isinstance(source, Path):
        if not options.lines:
            return Input(_read_files(source, make_text, rules, options))
        if source.is_dir():
            raise UserError(f"{source} is a folder, and {option('lines', True)} reads one file.")
        source = read_prose(visible_files(source)[0], options, limits.MAX_TEXT_CHARACTERS)
    if not isinstance(source, str):
        cells, others = regions_of_lines(_strings(source), skip_blank=False)
        return _input_of_cells(cells, others, make_text, options)

    _check_size([source])
    if not options.lines:
        return Input([make_text("text", source)])
    lines = LINE_END.split(source)
    if not (options.plain or options.as_written):
        lines = without_labels(lines)
    cells, others = regions_of_lines(lines, skip_blank=True)
    parsed = _input_of_cells(cells, others, make_text, options)
    # The words' offsets count a line's leading blanks, so those are stripped only now. Unless the
    # lines were cut into chunks, `cells` is the very frame that `parsed` holds.
    cells["text"] = cells["text"].str.strip()
    return parsed


def _strings(source: object) -> list[str]:
    """Return an iterable of strings as a list. Raise UserError if `source` is anything else."""
    if not isinstance(source, Iterable) or isinstance(source, bytes | dict):
        kind = type(source).__name__
        raise UserError(f"Give a text, a Path, a list of texts or a DataFrame, not a {kind}.")
    for number, item in enumerate(strings := list(source), 1):
        if not isinstance(item, str):
            raise UserError(f"Item {number} is {quoted(item)}, which is not a text.")
    return strings


def _check_size(texts: Iterable[str]) -> None:
    """Raise UserError if the texts together have more characters than an input may."""
    if sum(map(len, texts)) > limits.MAX_TEXT_CHARACTERS:
        raise UserError(too_large(Path("text")).args[0])


def _input_of_cells(
    cells: pd.DataFrame, others: pd.DataFrame, make_text: _MakeText, options: InputOptions
) -> Input:
    """Return the texts made of lines or table cells, and which of those each word is from.

    `cells` has a row per line or cell, which is cut into chunks if the options say so. `others` has
    the table's other columns.
    """
    _check_size(cells["text"])
    regions = split_chunks(cells, options.chunk_mark) if options.chunk_mark else cells
    if not (options.is_book or options.plain or options.as_written):
        refuse_chunk_marks(regions, options.chunk_mark)
    texts, region_of_word = read_items(regions, make_text)
    table_cells = cells if options.text_columns else None
    return Input(texts, Items(regions, region_of_word, others, table_cells))


# From one string to a text


def _make_text(
    name: str | int,
    written: str,
    style: WordStyle,
    rules: MentionParams,
    options: InputOptions,
    is_file: bool,
) -> Text:
    """Return the string `written` as a text, reading `[Mary]1` as a mention if `options.marked`."""
    description = called(name)
    if options.is_prompt and not options.as_written:
        written = without_blank(written)
    if not (options.is_book or options.plain):
        _refuse_ambiguous(name, written, options)
    if options.marked:
        text = marked_text(
            name, written, style, options.tokenized, description, as_written=options.as_written
        )
    else:
        start, stop = 0, len(written)
        if options.is_book and not options.plain:
            start, stop = _book_bounds(written, description)
        text = plain_text(
            name, written[start:stop], style, options.tokenized, as_written=options.as_written
        )
        if start and text.spans is not None:  # Offsets count from the start of the whole string.
            text = replace(text, spans=text.spans + start)
    # Which line end a file has is no part of its text.
    if options.as_written and is_file and text.blanks:
        text.blanks[:] = (re.sub(r"\r\n?", "\n", gap) for gap in text.blanks)
    return under_rules(text, rules) if options.marked else text


def _refuse_ambiguous(name: str | int, written: str, options: InputOptions) -> None:
    """Raise UserError if the string `written` might not be meant as one plain text.

    That is so if it has mention brackets such as `[Mary]1`, or if its lines look like a list of
    separate texts, and `options` do not settle how to read it.
    """
    if not options.marked and looks_marked(written):
        raise UserError(
            f"There are brackets such as [Mary]1 in {called(name)}. Give {option('marked', True)} "
            f"to read them as mentions, or {option('plain', True)} to score them as words."
        )
    is_item = not isinstance(name, str)  # An item has a number for its name.
    if not (is_item or options.tokenized or options.as_written) and may_be_a_list(written):
        raise UserError(
            f"The lines of {called(name)} may be a list of items. Give {option('lines', True)} to "
            f"score each by itself, or {option('plain', True)} to score them as one text."
        )


def _book_bounds(text: str, description: str) -> tuple[int, int]:
    """Return the offsets at which a book starts and stops, between Gutenberg's header and licence.

    Any other text is a book throughout. If something is left out, a warning says so, and calls the
    text by its `description`.
    """
    if "gutenberg" not in text.casefold():
        return 0, len(text)
    header = _GUTENBERG_HEADER_END.search(text)
    start = header.end() if header else 0
    licence = _GUTENBERG_LICENCE_START.search(text, start)
    stop = licence.start() if licence else len(text)
    if stop - start < len(text):
        _note_once(description, start, stop)
    return start, stop


@cache  # One command may read its text twice.
def _note_once(description: str, start: int, stop: int) -> None:
    """Warn that only a part of a Project Gutenberg file is read, unless that was said already."""
    message = "Left out Project Gutenberg's header and licence: %s is read from character %d to %d."
    log.warning(message, description, start, stop)


# Files and folders


def _read_files(
    path: Path, make_text: _MakeText, rules: MentionParams, options: InputOptions
) -> list[Text]:
    """Return the texts at `path`: a corpus's documents, or else one per file that has words."""
    if not (options.tokenized or options.plain) and holds_corpus(path):
        corpus = (under_rules(text, rules) for text in annotated_texts(path, rules))
        return [replace(text, is_normalised=not options.as_written) for text in corpus]
    contents = {}
    room = limits.MAX_TEXT_CHARACTERS  # The limit is for all of the files together.
    for name, file in prose_in(path).items():
        contents[name] = read_prose(file, options, room)
        room -= len(contents[name])
    texts = [make_text(name, content) for name, content in contents.items()]
    texts = [text for text in texts if text.document.words]
    if not texts:
        raise InputError(path, None, "there are no words", "Give a text or a corpus.")
    warn_of_other_files(path, {str(text.name) for text in texts})
    return texts


def holds_corpus(path: Path) -> bool:
    """Return whether a file or folder holds an annotated corpus, and not plain text."""
    corpus_files = list(filter(looks_like_corpus, visible_files(path)))
    # Beside .txt files, one that is only named like a corpus is their metadata.
    is_alone = path.is_file() or not prose_in(path)
    return bool(corpus_files) and (is_alone or any(map(detect_format, corpus_files)))


def prose_in(path: Path) -> dict[str, Path]:
    """Return the paths to read as prose, by name: the file itself, or a folder's `.txt` files."""
    files = _files_in(path).items()
    return {
        name: file for name, file in files if file == path or name.lower().endswith(_PROSE_SUFFIXES)
    }


def _files_in(path: Path) -> dict[str, Path]:
    """Return a file, or the visible files below a folder, by relative name in natural order."""
    root = path if path.is_dir() else path.parent
    files = sorted(visible_files(path), key=_natural_sort_key)
    return {file.relative_to(root).as_posix(): file for file in files}


def _natural_sort_key(path: Path) -> list[str | float]:
    """Return a key that sorts the numbers in paths by value, so that 2.txt comes before 10.txt."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def warn_of_other_files(path: Path, names_read: Container[str]) -> None:
    """Log a warning if `path` has visible files that are not among `names_read`."""
    if passed_over := [name for name in _files_in(path) if name not in names_read]:
        message = "Passed over %d file(s) that are empty or not .txt, such as %r."
        log.warning(message, len(passed_over), passed_over[0])


def read_prose(path: Path, options: InputOptions, room: int) -> str:
    """Return the content of a file of prose, which may have up to `room` characters.

    Raise InputError if it looks like a table or like markup, unless the option `plain` is set.
    """
    if not options.plain:
        if options.lines and detect_format(path):
            raise InputError(path, None, "this is a corpus", f"Leave out {option('lines', True)}.")
        if markup := describe_markup(path):
            way_out = (
                f"Save it as plain text, or give {option('plain', True)} to take it as it stands."
            )
            raise InputError(path, None, f"this looks like {markup}", way_out)
        is_txt_file = path.suffix.lower() == ".txt"
        columns = None if options.tokenized and is_txt_file else columns_if_table(path)
        if columns is not None and not _is_numbered_list(path, columns):
            raise _table_error(path, columns, options)
    return read_whole(path, room, options.encoding)


def _table_error(path: Path, columns: list[str], options: InputOptions) -> InputError:
    """Return the error for a table that was given as prose. `columns` is its first row."""
    if is_header(columns):
        cause = f"this is a table with the columns {listed(columns)}"
        way_out = f"Name those with the text in {option('text_column')}"
    else:
        cause = f"this is a table without a header, whose first row is {listed(columns)}"
        way_out = f"Add a line of column names, and name the text's in {option('text_column')}"
    if options.lines:
        way_out += f" in place of {option('lines', True)}"
    if not binary_type(path):
        way_out += f", or give {option('plain', True)} if it is prose"
    return InputError(path, None, cause, f"{way_out}.")


def _is_numbered_list(path: Path, columns: list[str]) -> bool:
    """Return whether a file that looks like a table is just a list, with lines of "1.", tab, text.

    `columns` holds the cells of its first row.
    """
    return len(columns) == 2 and is_label(columns[0]) and "\t".join(columns)[:8] in read_head(path)
