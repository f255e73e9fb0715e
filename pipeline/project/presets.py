"""Runs and resolvers that the default pipeline leaves out, and adding them to params.yaml."""

import io
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from pipeline.base.errors import UserError, quoted
from pipeline.base.files import atomic_file
from pipeline.base.validation import read_yaml
from pipeline.config import load_params

Entries = dict[str, dict[str, Any]]


def more_runs() -> Entries:
    """Entries for `runs`, by name."""
    return read_yaml(Path(__file__).parents[1] / "more_runs.yaml")


def more_entries() -> dict[str, Entries]:
    """The same for the optional sections, by section."""
    return read_yaml(Path(__file__).parents[1] / "more_entries.yaml")


def networks_of(runs: Entries) -> list[str]:
    """The entries of `pretrained` that `runs` name."""
    return [name for entry in runs.values() if isinstance(name := entry.get("network"), str)]


def add_runs(params_file: Path, names: Sequence[str]) -> list[str]:
    """Return the runs and resolvers that were added. An entry that is there stays as it is."""
    known, present = {"runs": more_runs()} | more_entries(), load_params(params_file)
    valid = [*known["runs"], *known["resolvers"]]
    for name in names:
        if name not in valid:
            raise UserError(f"{quoted(name)} is not a run to add. Valid: {', '.join(valid)}.")

    def lacking(section: str, wanted: Sequence[str]) -> Entries:
        new = (name for name in wanted if name not in getattr(present, section))
        return {name: known[section][name] for name in new if name in known[section]}

    runs, resolvers = lacking("runs", names), lacking("resolvers", names)
    sections = {"runs": runs, "pretrained": lacking("pretrained", networks_of(runs))}
    sections = {key: each for key, each in (sections | {"resolvers": resolvers}).items() if each}
    if sections:
        _insert(params_file, sections)
    return [*runs, *resolvers]


def _insert(params_file: Path, sections: dict[str, Entries]) -> None:
    yaml, expected = YAML(typ="safe", pure=True), read_yaml(params_file)
    expected |= {key: expected.get(key, {}) | entries for key, entries in sections.items()}
    try:
        text = params_file.read_bytes().decode()
        for section, entries in sections.items():
            text = _with_entries(text, section, entries)
        is_right = yaml.load(text) == expected
    except (YAMLError, UnicodeDecodeError):
        is_right = False
    if not is_right:
        raise UserError(
            f"{params_file} is laid out in a way that `add` cannot extend, and is unchanged. "
            f"Put these entries into it:\n{_as_block(sections)}"
        )
    with atomic_file(params_file.resolve()) as draft:
        draft.write_bytes(text.encode())
        shutil.copymode(params_file, draft)


def _with_entries(text: str, section: str, entries: Entries) -> str:
    """Inserted as text, since writing the file anew would change its layout."""
    line_end = "\r\n" if "\r\n" in text else "\n"
    sections = YAML(typ="safe", pure=True).compose(text).value
    old = next((value for key, value in sections if key.value == section), None)
    if old is None:
        block = _as_block({section: entries}).replace("\n", line_end)
        return text + line_end * (2 - text.endswith("\n")) + block
    if old.flow_style:
        end = _end_of(old.value[-1][1]) if old.value else old.start_mark.index + 1
        return f"{text[:end]}{', ' * bool(old.value)}{json.dumps(entries)[1:-1]}{text[end:]}"
    end = _end_of(old.value[-1][1])
    end += len((text[end:].splitlines() or [""])[0])  # past a comment on that line
    line_start = line_end + " " * old.value[0][0].start_mark.column
    lines = "".join(line_start + line for line in _as_block(entries).splitlines())
    return text[:end] + lines + text[end:]


def _end_of(node: Node) -> int:
    """Where its last value ends. A block's own end lies past the comments that follow it."""
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return node.end_mark.index
    return _end_of(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _as_block(entries: dict[str, Any]) -> str:
    with io.StringIO() as stream:
        YAML().dump(entries, stream)
        return stream.getvalue()
