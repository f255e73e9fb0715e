"""Bytes to text: gzip, encodings and line endings, streamed so that memory stays flat."""

import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import chardet

from pipeline.base.errors import InputError
from pipeline.corpus.readers import limits

log = logging.getLogger(__name__)

_HEAD_BYTES = 1 << 20
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254"),
    *("cp1255", "cp1256", "mac-roman", "iso8859-2", "koi8-r", "cp932", "gb18030", "big5", "cp949"),
]
# English reads alike in most of them, so only the bytes around other letters are evidence.
_BEYOND_ASCII = re.compile(rb"[\x80-\xff](?:[\0-\x7f]{0,16}+[\x80-\xff])*+")
_CLEARLY_LIKELIER = 1.5  # the ratio of two confidences
_BYTES_TO_BE_SURE = 8


class EncodingError(InputError):
    """A caller that lets the user name the encoding can say so."""


@contextmanager
def _unpacked(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    try:
        with path.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        cause = f"the gzip data is damaged ({error})"
        raise InputError(path, None, cause, "Copy or download it again.") from None
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise InputError(path, None, cause, "Check the file and its rights.") from None


def _head(path: Path) -> bytes:
    with _unpacked(path) as stream:
        return stream.read(_HEAD_BYTES)


@lru_cache(maxsize=1)  # a file is asked several times what it is
def _encoding(head: bytes) -> tuple[str, list[str]]:
    """The encoding to read in and, if that is UTF-8 for lack of a clear one, the likely ones."""
    around = (head[max(0, m.start() - 8) : m.end() + 8] for m in _BEYOND_ASCII.finditer(head))
    sample = head if b"\0" in head else b" ".join(around)
    found = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS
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
    head = _head(path)
    found = chardet.detect(head, include_encodings=_ENCODINGS)
    is_binary = found["mime_type"] != "application/octet-stream" or b"\0" in head
    return found["mime_type"] if is_binary and found["encoding"] is None else None


def read_head(path: Path) -> str:
    """The start of the file, decoded leniently: enough to tell its format."""
    head = _head(path)
    text = head.decode(_encoding(head)[0], errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def read_lines(path: Path, newline: str | None = None, given: str | None = None) -> Iterator[str]:
    """In the `given` encoding, or the file's own. A line over the limit comes in parts.

    `newline` is as for `open`.
    """
    encoding, likely = (given, []) if given else _encoding(_head(path))
    if not (given or encoding.lower().startswith("utf")):
        log.warning("%s is read as %s.", path, encoding)
    number = 1
    with _unpacked(path) as stream, io.TextIOWrapper(stream, encoding, newline=newline) as file:
        try:
            while line := file.readline(limits.MAX_LINE_CHARACTERS + 1):
                yield line
                number += 1
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            number += len(re.findall(r"\r\n?|\n", before.decode(encoding, errors="replace")))
            cause = f"the text is not valid {encoding.upper()}"
            cause += f", and its encoding may be {' or '.join(likely)}" if likely else ""
            raise EncodingError(path, number, cause, "Save the file as UTF-8.") from None
