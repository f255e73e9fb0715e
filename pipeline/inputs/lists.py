"""Telling a list with an item a line from prose, and an item from its number."""

import re

from pipeline.text.spacing import LINE_END

_LINES_TO_JUDGE = 100
_LONGEST_ITEM = 120  # a longer line of several sentences is a paragraph
_NUMBER = r"\d{1,4}(?:[.-]\d{1,3})*(?:\.?[a-z])?"  # 12, 1.2, 1a
_LABEL = re.compile(
    rf"\s*(?:{_NUMBER} *\t|[(\[](?:{_NUMBER}|[a-z])[)\]]\.?\s*"
    rf"|(?:{_NUMBER}|[a-z])(?:\.?\)\s*|[.:]\s)"
    rf"|{_NUMBER}(?:\.(?=[A-Z])|\u3001| [-\u2013] )|[-*\u2022]\s)(?:\s*[a-z][.)]\s)?"
)
_BARE_NUMBER = re.compile(r"\s*(\d{1,4})\s")
_ENDED = re.compile(r"[.?!\u2026\u3002\uff01\uff1f][\"'\u2019\u201d\u300d)\]\d]*(?:\s|$)|\u3002")
_SPEECH = re.compile(r"[\"'\u2018\u201c\u201e\u00ab\u300c\u2013\u2014]|[A-Z][\w. ]{0,20}:\s")


def _labels(lines: list[str]) -> list[re.Match[str] | None]:
    """Each line's number, letter or bullet, if most lines have one."""
    labels = list(map(_LABEL.match, lines))
    is_list = sum(map(bool, labels)) > max(1, sum(bool(line.strip()) for line in lines) / 2)
    return labels if is_list else []


def without_labels(lines: list[str]) -> list[str]:
    """With blanks in place of a list's numbers, so that offsets hold for the lines."""
    bare = list(map(_BARE_NUMBER.match, lines))
    numbers = [int(each[1]) for each in bare if each]
    counts_up = len(numbers) > 1 and sorted(set(numbers)) == list(range(1, max(numbers) + 1))
    counts_up = counts_up and len(numbers) > sum(bool(line.strip()) for line in lines) / 2
    labels = _labels(lines) or (bare if counts_up else [None] * len(lines))
    pairs = zip(lines, labels, strict=True)
    return [line[label.end() :].rjust(len(line)) if label else line for line, label in pairs]


def is_label(cell: str) -> bool:
    return bool(_LABEL.fullmatch(f"{cell}\t"))


def may_be_a_list(text: str) -> bool:
    """False for wrapped prose, verse, dialogue and paragraphs, which are one text for certain."""
    written = [line.strip() for line in LINE_END.split(text.strip(), _LINES_TO_JUDGE)]
    written = written[:_LINES_TO_JUDGE]
    lines = list(filter(None, written))
    if _labels(lines) or _has_minimal_pairs(lines):
        return True
    if len(lines) < 3 or len(lines) < len(written):
        return False
    ends = [[end.end() for end in _ENDED.finditer(line)] for line in lines]
    is_ended = [len(line) in each for line, each in zip(lines, ends, strict=True)]
    runs_on = sum(
        line.endswith((",", ";", ":", "\u2014", "-"))
        or (not ended and any(ends) and (len(lines) == 3 or not following[0].isupper()))
        for line, following, ended in zip(lines, lines[1:], is_ended, strict=False)
    )
    has_paragraphs = any(
        len(line) > _LONGEST_ITEM and len(each) > 1 for line, each in zip(lines, ends, strict=True)
    )
    is_dialogue = sum(bool(_SPEECH.match(line)) for line in lines) >= len(lines) / 3
    return not (runs_on > len(lines) / 10 or has_paragraphs or is_dialogue)


def _has_minimal_pairs(lines: list[str]) -> bool:
    """Whether most lines start a sentence, and share most of their words with another line."""
    words = [set(line.split()) for line in set(lines) if not line[0].islower()]
    paired = sum(
        any(a is not b and len(a & b) > max(2, 0.55 * len(a | b)) for b in words) for a in words
    )
    return paired > len(set(lines)) / 2
