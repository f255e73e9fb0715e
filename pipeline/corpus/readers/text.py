"""Bytes to text: gzip, encodings and line endings, streamed so that memory stays flat."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from pipeline.corpus.readers import limits
from pipeline.errors import InputError

_CHUNK_BYTES = 1 << 20
_BOMS = (  # UTF-32 first, since its little-endian mark begins like that of UTF-16
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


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


def _encoding(head: bytes) -> str:
    for mark, encoding in _BOMS:
        if head.startswith(mark):
            return encoding
    # Every format opens with ASCII, so zeros give away UTF-16 that lacks its mark.
    if head[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if head[0:4:2] == b"\0\0" else "utf-8"


def read_head(path: Path) -> str:
    """The start of the file, decoded leniently: enough to tell its format."""
    head = next(_byte_chunks(path), b"")
    text = head.decode(_encoding(head), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def _decoded_chunks(path: Path) -> Iterator[str]:
    chunks = _byte_chunks(path)
    chunk = next(chunks, b"")
    encoding = _encoding(chunk)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line = 1
    while True:
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(encoding, errors="replace")
            raise InputError(
                path,
                line + len(re.findall(r"\r\n?|\n", before)),
                f"byte 0x{error.object[error.start]:02x} is not valid {encoding.upper()}",
                "Convert the file to UTF-8, for example with `iconv -f latin1 -t utf-8`.",
            ) from None
        yield text
        if not chunk:
            return
        line += text.count("\n")
        chunk = next(chunks, b"")


def read_chunks(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (line number, whole lines that each end in a newline)."""
    line, unfinished_size = 1, 0
    unfinished: list[str] = []
    for text in _decoded_chunks(path):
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
