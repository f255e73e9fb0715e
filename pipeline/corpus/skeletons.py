"""Filling the words of OntoNotes' parse trees into the public CoNLL-2012 skeleton files."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from pipeline.base.errors import InputError, quoted

_MASK = "[WORD]"
_WAY_OUT = "Check that the archive is OntoNotes 5.0 (LDC2013T19), and that it is whole."
_NODE = re.compile(r"\(\s*([^\s()]*)(?:\s+([^\s()]+)\s*\))?|\)", re.ASCII)  # a leaf comes whole

Leaves = list[tuple[str, str]]  # tag and word


def tree_leaves(text: str) -> Iterator[Leaves]:
    """Of each bracketed tree, without traces and without what a speaker took back."""
    labels: list[str] = []
    leaves: Leaves = []
    for node in _NODE.finditer(text):
        label, word = node.groups()
        if word is not None:
            if label != "-NONE-" and "EDITED" not in labels:
                leaves.append((label, word))
        elif label is not None:
            labels.append(label)
        elif labels:
            labels.pop()
            if not labels:
                yield leaves
                leaves = []


def _is_row(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("#")


def has_mentions(skeleton: Path) -> bool:
    rows = filter(_is_row, skeleton.read_text(encoding="utf-8").split("\n"))
    return any(row.split()[-1] != "-" for row in rows)


def filled(skeleton: Path, trees: str) -> str:
    """The nth sentence takes the nth tree, whichever part of the file it is in."""
    lines, each_tree = skeleton.read_text(encoding="utf-8").split("\n"), tree_leaves(trees)
    for is_sentence, group in groupby(range(len(lines)), lambda place: _is_row(lines[place])):
        if not is_sentence:
            continue
        places, leaves = list(group), next(each_tree, None)
        if leaves is None or len(leaves) != len(places):
            found = "the archive has no tree for it"
            found = found if leaves is None else f"its tree in the archive has {len(leaves)}"
            cause = f"this sentence has {len(places)} word(s), but {found}"
            raise InputError(skeleton, places[0] + 1, cause, _WAY_OUT)
        for place, (tag, word) in zip(places, leaves, strict=True):
            if lines[place].split()[3:5] != [_MASK, tag]:
                cause = f"the archive's word for this line has another tag, {quoted(tag)}"
                raise InputError(skeleton, place + 1, cause, _WAY_OUT)
            lines[place] = lines[place].replace(_MASK, word, 1)
    return "\n".join(lines)
