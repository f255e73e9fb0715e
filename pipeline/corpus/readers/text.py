"""Bytes to text: gzip, encodings and line endings, streamed so that memory stays flat."""

import codecs
import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import chardet

from pipeline.base.errors import InputError
from pipeline.corpus.readers import limits

log = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 20
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254"),
    *("cp1255", "cp1256", "mac-roman", "iso8859-2", "koi8-r", "cp932", "gb18030", "big5", "cp949"),
]
# English reads alike in most of them, so only the bytes around other letters are evidence.
_BEYOND_ASCII = re.compile(rb"[\x80-\xff](?:[\0-\x7f]{0,16}+[\x80-\xff])*+")
_CLEARLY_LIKELIER = 1.5  # the ratio of two confidences
_BYTES_TO_BE_SURE = 8
MOST_TITLE_LINES = 3
_ENDS_LIKE_A_ROW = re.compile(r"\s([-_]|\S*\(\d\S*|\S*\d\))\s*$", re.MULTILINE)


def _byte_chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            path, None, f"the gzip data is damaged ({error})", "Copy or download it again."
        ) from None
    except OSError as error:
        raise InputError(
            path, None, f"it cannot be read ({error.strerror})", "Check the file and its rights."
        ) from None


def _encoding(head: bytes) -> tuple[str, list[str]]:
    """The encoding to read in and, if that is UTF-8 for lack of a clear one, the likely ones."""
    around = (head[max(0, m.start() - 8) : m.end() + 8] for m in _BEYOND_ASCII.finditer(head))
    sample = head if b"\0" in head else b" ".join(around)
    found = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=_CHUNK_BYTES, include_encodings=_ENCODINGS
    )
    least = found[0]["confidence"] / _CLEARLY_LIKELIER
    likely = [each["encoding"] or "utf-8" for each in found if each["confidence"] >= least]
    if likely[0].lower().startswith("utf"):
        return likely[0], []
    beyond = len(sample) - len(sample.decode("ascii", "ignore"))
    if len(sample.decode("utf-8", "ignore").encode()) > len(sample) - beyond / 4:
        return "utf-8", []  # with a few damaged bytes, whose line is then named
    if "Windows-1252" in likely:  # the commonest by far
        return "Windows-1252", []
    agree = len({sample.decode(each, "replace") for each in likely}) == 1
    return (likely[0], []) if agree and beyond >= _BYTES_TO_BE_SURE else ("utf-8", likely[:3])


def binary_type(path: Path) -> str | None:
    """The MIME type of a file that is no text."""
    head = next(_byte_chunks(path), b"")
    found = chardet.detect(head, include_encodings=_ENCODINGS)
    is_binary = found["mime_type"] != "application/octet-stream" or b"\0" in head
    return found["mime_type"] if is_binary and found["encoding"] is None else None


def read_head(path: Path) -> str:
    """The start of the file, decoded leniently: enough to tell its format."""
    head = next(_byte_chunks(path), b"")
    text = head.decode(_encoding(head)[0], errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def decoded_chunks(path: Path, translate: bool = True, given: str | None = None) -> Iterator[str]:
    """In the `given` encoding, or the file's own. With `translate`, lines end in a newline."""
    chunks = _byte_chunks(path)
    chunk = next(chunks, b"")
    encoding, likely = (given, []) if given else _encoding(chunk)
    if not (given or encoding.lower().startswith("utf")):
        log.warning("%s is read as %s.", path, encoding)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate)
    line = 1
    while True:
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line += len(re.findall(r"\r\n?|\n", before.decode(encoding, errors="replace")))
            cause = f"the text is not valid {encoding.upper()}"
            cause += f", and its encoding may be {' or '.join(likely)}" if likely else ""
            way_out = "Save the file as UTF-8. For a text or a table, --encoding names another."
            raise InputError(path, line, cause, way_out) from None
        yield text
        if not chunk:
            break
        line += text.count("\n")
        chunk = next(chunks, b"")


def read_chunks(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (line number, whole lines that each end in a newline)."""
    line, unfinished_size = 1, 0
    unfinished: list[str] = []
    for text in decoded_chunks(path):
        end = text.rfind("\n") + 1
        unfinished_size += text.find("\n") if end else len(text)
        if unfinished_size > limits.MAX_LINE_CHARACTERS:
            raise InputError(
                path,
                line,
                f"the line is longer than the limit of {limits.MAX_LINE_CHARACTERS:,} characters",
                "Check that this is a corpus file, or split the document.",
            )
        if end:
            yield line, _without_marks("".join([*unfinished, text[:end]]))
            line += text.count("\n")
            unfinished, unfinished_size = [], len(text) - end
        unfinished.append(text[end:])
    if unfinished_size:
        yield line, _without_marks("".join([*unfinished, "\n"]))


def _without_marks(lines: str) -> str:
    # Concatenated files keep a byte order mark at the start of each part.
    return lines.lstrip("\ufeff").replace("\n\ufeff", "\n")


def read_blocks(path: Path, opener: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Cut the file before each match of `opener`. Yield (line number, text) of each piece."""
    start, lines, characters = 1, 0, 0
    pieces: list[str] = []
    for _, text in read_chunks(path):
        cuts = [match.start() for match in opener.finditer(text)]
        for index, (begin, end) in enumerate(zip([0, *cuts], [*cuts, len(text)], strict=True)):
            if index:
                yield start, "".join(pieces)
                start, lines, characters, pieces = start + lines, 0, 0, []
            pieces.append(text[begin:end])
            lines += pieces[-1].count("\n")
            characters += end - begin
            if lines > limits.MAX_DOCUMENT_LINES or characters > limits.MAX_DOCUMENT_CHARACTERS:
                raise too_long(path, start)
    yield start, "".join(pieces)


def titled_blocks(path: Path, opener: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """`read_blocks`, with a title above the first document turned into comments."""
    blocks = read_blocks(path, opener)
    first = list(islice(blocks, 2))
    above = first[0][1]
    lines = re.findall(r"(?m)^[ \t]*+[^#\n]", above)
    is_title = len(lines) <= MOST_TITLE_LINES and not re.search(r"\t\S", above)
    if len(first) == 2 and is_title and not _ENDS_LIKE_A_ROW.search(above):
        first[0] = first[0][0], re.sub(r"(?m)^(?![ \t]*+#)", "#", above)
    return chain(first, blocks)


def too_long(path: Path, line: int) -> InputError:
    return InputError(
        path,
        line,
        f"the document is over the limit of {limits.MAX_DOCUMENT_LINES:,} lines, words or "
        f"mentions, or {limits.MAX_DOCUMENT_CHARACTERS:,} characters",
        "Check that the file marks where its documents begin, or split the document.",
    )


_BLANKS = re.compile(r"[ \t]+")


def split_on_blanks(line: str) -> list[str]:
    """Split on spaces and tabs alone: a no-break space belongs to its word."""
    return line.split() if line.isascii() else _BLANKS.split(line.strip(" \t"))
