"""Turning a file's bytes into text: gzip, encodings and line endings.

Files are streamed, so that memory does not grow with their size. A file's *head* is its first
megabyte after unpacking. The encoding and the format are both judged from the head alone.
"""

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
_GZIP_SIGNATURE = b"\x1f\x8b"
# The detector chooses among these encodings.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254"),
    *("cp1255", "cp1256", "mac-roman", "iso8859-2", "koi8-r", "cp932", "gb18030", "big5", "cp949"),
]
# This matches a run of bytes outside ASCII, with at most 16 ASCII bytes between any two of them.
_NON_ASCII_RUN = re.compile(rb"[\x80-\xff](?:[\0-\x7f]{0,16}+[\x80-\xff])*+")
_CONTEXT_BYTES = 8  # The detector sees this many bytes on each side of such a run.
# An encoding is ruled out if the detector's confidence in another is over this many times as high.
_CLEARLY_LIKELIER = 1.5
# A guess other than Unicode or Windows-1252 is trusted only on this many bytes outside ASCII.
_BYTES_TO_BE_SURE = 8


class EncodingError(InputError):
    """The file is not valid in its encoding. Callers catch this to offer naming another one."""


def read_lines(
    path: Path, newline: str | None = None, encoding: str | None = None
) -> Iterator[str]:
    """Yield each line of a text file, which may be gzipped, with its line ending.

    `encoding` is the one to read in, or None to detect it. `newline` is as for `open`. A line
    of over `MAX_LINE_CHARACTERS` comes in several parts. Bytes that cannot be decoded raise
    EncodingError, which names their line.
    """
    candidates: list[str] = []
    if not encoding:
        encoding, candidates = _detect_encoding(_head_bytes(path))
        if not encoding.lower().startswith("utf"):
            log.warning("%s is read as %s.", path, encoding)
    line_number = 1
    with (
        _open_unpacked(path) as stream,
        io.TextIOWrapper(stream, encoding, newline=newline) as file,
    ):
        try:
            while line := file.readline(limits.MAX_LINE_CHARACTERS + 1):
                yield line
                line_number += 1
        except UnicodeError as error:
            # Python decodes a chunk ahead, so the bad byte may lie some lines further on.
            good_bytes = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            good_text = good_bytes.decode(encoding, errors="replace")
            line_number += len(re.findall(r"\r\n?|\n", good_text))
            cause = f"the text is not valid {encoding.upper()}"
            if candidates:
                cause += f", and its encoding may be {' or '.join(candidates)}"
            raise EncodingError(path, line_number, cause, "Save the file as UTF-8.") from None


def read_head(path: Path) -> str:
    """Return the file's first megabyte as text, which is enough to tell its format.

    Bytes that cannot be decoded are replaced, every line ends in a plain newline, and a byte
    order mark is removed.
    """
    head = _head_bytes(path)
    encoding, _ = _detect_encoding(head)
    text = head.decode(encoding, errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def binary_type(path: Path) -> str | None:
    """Return the MIME type of a binary file, or None if the file may be text."""
    head = _head_bytes(path)
    guess = chardet.detect(head, include_encodings=_ENCODINGS)
    # Data of no known type may be text in an unknown encoding, unless it holds NUL bytes.
    is_binary = guess["mime_type"] != "application/octet-stream" or b"\0" in head
    return guess["mime_type"] if is_binary and guess["encoding"] is None else None


@contextmanager
def _open_unpacked(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Yield a stream of the file's bytes, unpacked if they are gzip data.

    A failure to read inside the block becomes an InputError.
    """
    try:
        with path.open("rb") as raw:
            is_gzip = raw.peek(2)[:2] == _GZIP_SIGNATURE
            yield gzip.GzipFile(fileobj=raw) if is_gzip else raw
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        cause = f"the gzip data is damaged ({error})"
        raise InputError(path, None, cause, "Copy or download it again.") from None
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise InputError(path, None, cause, "Check the file and its rights.") from None


def _head_bytes(path: Path) -> bytes:
    """Return the first megabyte of the file's unpacked bytes."""
    with _open_unpacked(path) as stream:
        return stream.read(_HEAD_BYTES)


@lru_cache(maxsize=1)  # The same file's head is judged several times in a row.
def _detect_encoding(head: bytes) -> tuple[str, list[str]]:
    """Return the encoding in which to read a file that starts with `head`, and other candidates.

    The candidates are empty unless the evidence is unclear. The encoding is then UTF-8, and the
    candidates are up to three likely encodings for an error message to suggest.
    """
    sample = _encoding_evidence(head)
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS
    )
    threshold = guesses[0]["confidence"] / _CLEARLY_LIKELIER
    likely = [guess["encoding"] or "utf-8" for guess in guesses if guess["confidence"] >= threshold]
    if likely[0].lower().startswith("utf"):
        return likely[0], []

    # If over three quarters of the bytes outside ASCII are valid UTF-8, the file is UTF-8 with a
    # few damaged bytes. Reading it as such names the line of the damage.
    non_ascii_bytes = len(sample) - len(sample.decode("ascii", "ignore"))
    valid_utf8_bytes = len(sample.decode("utf-8", "ignore").encode())
    if valid_utf8_bytes > len(sample) - non_ascii_bytes / 4:
        return "utf-8", []
    if "Windows-1252" in likely:  # It is by far the commonest of the rest.
        return "Windows-1252", []
    all_decode_alike = len({sample.decode(encoding, "replace") for encoding in likely}) == 1
    if all_decode_alike and non_ascii_bytes >= _BYTES_TO_BE_SURE:
        return likely[0], []
    return "utf-8", likely[:3]


def _encoding_evidence(head: bytes) -> bytes:
    """Return the parts of `head` that tell encodings apart.

    English reads alike in most encodings, so only the bytes around other letters are evidence.
    NUL bytes hint at UTF-16 or UTF-32, in which every letter is evidence, so then all is returned.
    """
    if b"\0" in head:
        return head
    return b" ".join(
        head[max(0, run.start() - _CONTEXT_BYTES) : run.end() + _CONTEXT_BYTES]
        for run in _NON_ASCII_RUN.finditer(head)
    )
