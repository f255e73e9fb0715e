"""Tuned runs that the default pipeline leaves out, and adding them to params.yaml."""

import io
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from pipeline.config import load_params, read_yaml
from pipeline.errors import UserError, quoted
from pipeline.files import atomic_file

Entries = dict[str, dict[str, Any]]


def more_runs() -> Entries:
    """Entries for `runs`, by name."""
    return read_yaml(Path(__file__).with_suffix(".yaml"))


def add_runs(params_file: Path, names: Sequence[str]) -> list[str]:
    """Return the names that were added. An entry that is already there stays as it is."""
    known, present = more_runs(), load_params(params_file).runs
    for name in names:
        if name not in known:
            raise UserError(f"{quoted(name)} is not a run to add. Valid: {', '.join(known)}.")
    entries = {name: known[name] for name in names if name not in present}
    if not entries:
        return []
    yaml, expected = YAML(typ="safe", pure=True), read_yaml(params_file)
    expected["runs"] = expected["runs"] | entries
    try:
        text = _with_entries(params_file.read_bytes().decode(), entries)
        is_right = yaml.load(text) == expected
    except (YAMLError, UnicodeDecodeError, StopIteration):
        is_right = False
    if not is_right:
        raise UserError(
            f"{params_file} is laid out in a way that `add` cannot extend, and is unchanged. "
            f"Put this under `runs`:\n{_as_block(entries)}"
        )
    with atomic_file(params_file.resolve()) as draft:
        draft.write_bytes(text.encode())
        shutil.copymode(params_file, draft)
    return list(entries)


def _with_entries(text: str, entries: Entries) -> str:
    """Inserted as text, since writing the file anew would change its layout."""
    sections = YAML(typ="safe", pure=True).compose(text).value
    runs = next(value for key, value in sections if key.value == "runs")
    end = _end_of(runs.value[-1][1])
    if runs.flow_style:
        return f"{text[:end]}, {json.dumps(entries)[1:-1]}{text[end:]}"
    end += len((text[end:].splitlines() or [""])[0])  # past a comment on that line
    line_start = ("\r\n" if "\r\n" in text else "\n") + " " * runs.value[0][0].start_mark.column
    lines = "".join(line_start + line for line in _as_block(entries).splitlines())
    return text[:end] + lines + text[end:]


def _end_of(node: Node) -> int:
    """Where its last value ends. A block's own end lies past the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return node.end_mark.index
    return _end_of(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _as_block(entries: Entries) -> str:
    with io.StringIO() as stream:
        YAML().dump(entries, stream)
        return stream.getvalue()
