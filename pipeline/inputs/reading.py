"""Whatever a user gives to `score` or `next`, as texts."""

import logging
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pipeline.base.errors import InputError, UserError, quoted
from pipeline.config import MentionParams
from pipeline.corpus.collect import annotated_texts
from pipeline.corpus.discovery import looks_like_corpus, visible_files
from pipeline.corpus.readers import detect_format, limits
from pipeline.inputs.file_kinds import (
    is_header,
    read_whole,
    require_no_markup,
    require_text,
    too_large,
)
from pipeline.inputs.items import Items, read_items, regions_of_lines, split_table
from pipeline.inputs.options import InputOptions
from pipeline.inputs.tables import columns_if_table, listed, read_table
from pipeline.text.marks import looks_marked
from pipeline.text.raw import marked_text, plain_text
from pipeline.text.texts import Text, WordStyle, under_rules

log = logging.getLogger(__name__)

Source: TypeAlias = str | PathLike[str] | Iterable[str] | pd.DataFrame
Read = Callable[[str | int, str], Text]
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Input:
    texts: list[Text]
    items: Items | None = None


def read_input(
    source: Source, vocabulary: WordStyle, rules: MentionParams, how: InputOptions
) -> Input:
    seems_marked: list[str | int] = []

    def read(name: str | int, text: str) -> Text:
        if how.marked:
            what = f"item {name}" if isinstance(name, int) else quoted(name)
            found = marked_text(
                name, text, vocabulary, how.tokenized, what, as_written=how.as_written
            )
            return under_rules(found, rules)
        if looks_marked(text):
            seems_marked.append(name)
        return plain_text(name, text, vocabulary, how.tokenized, as_written=how.as_written)

    if how.item_columns and not how.text_columns:
        raise UserError("--item-column needs --text-column.")
    if how.lines and how.text_columns:
        raise UserError("Give --lines for a text file or --text-column for a table, not both.")
    found = _read(Path(source) if isinstance(source, PathLike) else source, read, rules, how)
    if not any(text.document.words for text in found.texts):
        raise UserError("There are no words to score.")
    if isinstance(source, PathLike):  # how a file ends its lines is no part of its text
        for blanks in filter(None, (text.blanks for text in found.texts)):
            blanks[:] = (_LINE_END.sub("\n", gap) if "\r" in gap else gap for gap in blanks)
    if seems_marked and how.has_score_options:
        log.warning(
            "Brackets such as [Mary]1 are scored as words. --marked reads them as mentions."
        )
    return found


def _read(source: Source, read: Read, rules: MentionParams, how: InputOptions) -> Input:
    if isinstance(source, Path) and how.text_columns:
        source = read_table(source, [*how.text_columns, *how.item_columns])
    if isinstance(source, pd.DataFrame):
        if not how.text_columns:
            raise UserError(f"Name the text_column. The table has {listed(source.columns)}.")
        return _items(*split_table(source, how.text_columns, how.item_columns), read, True)
    if how.text_columns:
        raise UserError("text_column needs a DataFrame, or the Path of a table.")
    if isinstance(source, Path):
        if not how.lines:
            return Input(_read_files(source, read, rules, how))
        if source.is_dir():
            raise UserError(f"{source} is a folder, and --lines reads one file.")
        source = read_prose(visible_files(source)[0], how, limits.MAX_TEXT_CHARACTERS)
    if isinstance(source, str) and not how.lines:
        _check_size([source])
        return Input([read("text", source)])
    lines = _LINE_END.split(source) if isinstance(source, str) else _strings(source)
    regions = regions_of_lines(lines, skip_blank=isinstance(source, str))
    return _items(regions, pd.DataFrame(index=range(len(lines))), read, False)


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


def _items(regions: pd.DataFrame, others: pd.DataFrame, read: Read, has_columns: bool) -> Input:
    _check_size(regions["text"])
    texts, region_of_word = read_items(regions, read)
    return Input(texts, Items(regions, region_of_word, others, has_columns))


def _in_natural_order(path: Path) -> list[str | float]:
    """2.txt comes before 10.txt."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _prose_files(path: Path, files: list[Path]) -> list[Path]:
    return [f for f in files if f == path or f.name.lower().endswith((".txt", ".txt.gz"))]


def holds_corpus(path: Path) -> bool:
    files = visible_files(path)
    corpus = list(filter(looks_like_corpus, files))
    # Beside .txt files, one that is only named like a corpus is their metadata.
    is_alone = path.is_file() or not _prose_files(path, files)
    return bool(corpus) and (is_alone or any(map(detect_format, corpus)))


def prose_in(path: Path) -> dict[str, Path]:
    """A text file, or each `.txt` file in a folder, by name."""
    files = sorted(visible_files(path), key=_in_natural_order)
    root = path if path.is_dir() else path.parent
    return {file.relative_to(root).as_posix(): file for file in _prose_files(path, files)}


def _read_files(path: Path, read: Read, rules: MentionParams, how: InputOptions) -> list[Text]:
    if not (how.tokenized or how.plain) and holds_corpus(path):
        return [under_rules(text, rules) for text in annotated_texts(path, rules)]
    contents, room = {}, limits.MAX_TEXT_CHARACTERS
    for name, file in prose_in(path).items():
        contents[name] = read_prose(file, how, room)
        room -= len(contents[name])
    texts = [read(name, content) for name, content in contents.items()]
    if not (texts := [text for text in texts if text.document.words]):
        raise InputError(path, None, "there are no words to score", "Give a text or a corpus.")
    warn_of_other_files(path, {str(text.name) for text in texts})
    if path.is_file() and not how.tokenized and _is_an_item_a_line(contents[path.name]):
        log.warning("This is read as one text. --lines reads each line by itself.")
    return texts


def warn_of_other_files(path: Path, read: Container[str]) -> None:
    root, files = path if path.is_dir() else path.parent, visible_files(path)
    names = (file.relative_to(root).as_posix() for file in sorted(files, key=_in_natural_order))
    if passed_over := [name for name in names if name not in read]:
        message = "Passed over %d file(s) that are empty or not .txt, such as %r."
        log.warning(message, len(passed_over), passed_over[0])


def read_prose(path: Path, how: InputOptions, room: int) -> str:
    if not how.plain:
        require_no_markup(path)
        if how.lines and detect_format(path):
            raise InputError(path, None, "this is a corpus", "Score it without --lines.")
        columns = columns_if_table(path)
        if columns and not is_header(columns) and path.suffix.lower() == ".txt":
            log.warning(
                "%s looks like a table without a header. All its cells count as text.", path
            )
        elif columns is not None and not (how.tokenized and path.suffix.lower() == ".txt"):
            first_way = (
                "Name those with the text in --text-column"
                if how.has_score_options
                else "Save the text by itself, an item a line, and give --lines"
            )
            way_out = f"{first_way}, or give --plain if it is prose."
            raise InputError(
                path, None, f"this is a table with the columns {listed(columns)}", way_out
            )
    require_text(path)
    return read_whole(path, room)


def _is_an_item_a_line(text: str) -> bool:
    """Wrapped prose has lines that start in lower case, and paragraphs have blank lines between."""
    lines = [line.strip() for line in _LINE_END.split(text.strip(), maxsplit=200)]
    is_unended = not any(line.endswith((".", "?", "!")) for line in lines)
    starts_anew = sum(not line[:1].islower() for line in lines) >= 0.9 * len(lines)
    return len(lines) > 1 and all(lines) and (starts_anew or is_unended)
