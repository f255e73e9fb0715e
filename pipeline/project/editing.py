"""Changing params.yaml by ruamel's round trip, which keeps its comments."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentToken
from ruamel.yaml.error import CommentMark

from pipeline.base.files import atomic_file


@contextmanager
def editing(params_file: Path) -> Iterator[CommentedMap]:
    """Yield the file's values, and write them back if the block succeeds."""
    yaml, data = YAML(), params_file.read_bytes()
    yaml.width, yaml.preserve_quotes = sys.maxsize, True
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    params = yaml.load(data.replace(b"\r\n", b"\n"))
    yield params
    line_end = "\r\n" if b"\r\n" in data else "\n"
    with (
        atomic_file(params_file.resolve()) as draft,
        draft.open("w", encoding="utf-8", newline=line_end) as file,
    ):
        yaml.dump(params, file)


def extend(params: CommentedMap, section: str, entries: dict[str, Any]) -> None:
    """Add `entries` at the end of `section`, above whatever leads to the next one."""
    if section not in params:
        params[section] = CommentedMap()
        params.yaml_set_comment_before_after_key(section, before="\n")
    later = list(params)[list(params).index(section) + 1 :]
    if later and (below := _take_lines_below(params, section)):
        params.ca.items.setdefault(later[0], [None] * 4)[1] = [CommentToken(below, CommentMark(0))]
    params[section].update(entries)


def _take_lines_below(mapping: CommentedMap, key: str) -> str:
    """ruamel keeps the blank lines and comments below an entry in the comment of its last line."""
    value = mapping[key]
    if isinstance(value, CommentedMap) and value and not value.fa.flow_style():
        return _take_lines_below(value, list(value)[-1])
    if not (comment := mapping.ca.items.get(key, [None] * 4)[2]):
        return ""
    own, _, below = comment.value.partition("\n")
    comment.value = f"{own}\n"
    return below
