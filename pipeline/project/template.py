"""Writing a ready project: the code, its settings, and git and DVC set up."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentToken
from ruamel.yaml.error import CommentMark

from pipeline.base import layout
from pipeline.base.errors import UserError, quoted
from pipeline.base.files import atomic_file
from pipeline.base.git import failure, run_git
from pipeline.base.validation import read_yaml
from pipeline.config import Params, load_params


# MERGED: Runs and resolvers that the default pipeline leaves out, and adding them to params.yaml.
# MERGED: Changing params.yaml by ruamel's round trip, which keeps its comments.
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
    networks = lacking("pretrained", networks_of(runs))
    if runs or resolvers:
        with editing(params_file) as params:
            for section, new in ("runs", runs), ("pretrained", networks), ("resolvers", resolvers):
                if new:
                    extend(params, section, new)
    return [*runs, *resolvers]


_PACKAGE = Path(__file__).parents[1]
# pyproject.toml puts the same files into the wheel, under pipeline/template.
PROJECT_FILES = (
    ".dvc/.gitignore",
    ".dvc/config",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "dvc.yaml",
    "params.yaml",
)


def template_folder() -> Path:
    installed = _PACKAGE / "template"
    return installed if installed.is_dir() else _PACKAGE.parent


def params_anywhere() -> Params:
    """The project's params in its folder; elsewhere, those that a new project starts with."""
    in_project = layout.PARAMS.exists() and Path("pipeline/sources").is_dir()
    return load_params(layout.PARAMS if in_project else template_folder() / layout.PARAMS)


def init_project(folder: Path, source: str | None = None) -> None:
    """`source`, if given, becomes the project's `corpus.source`."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Give a new or an empty one.")
    if shutil.which("git") is None:
        raise UserError("git is not installed, and DVC needs it.")
    source = source and _as_setting(source)
    ignored = shutil.ignore_patterns("__pycache__", "template")
    shutil.copytree(_PACKAGE, folder / "pipeline", ignore=ignored)
    for name in PROJECT_FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(template_folder() / name, folder / name)
    if source:
        with editing(folder / layout.PARAMS) as params:
            params["corpus"]["source"] = source
    _commit_all(folder)


def _as_setting(source: str) -> str:
    """A known corpus by its name or its file; else a path that holds from any folder."""
    known = {path.stem: f"pipeline/sources/{path.name}" for path in _PACKAGE.glob("sources/*.yaml")}
    path = Path(source).expanduser()
    if source in known.values() or (source in known and not path.exists()):
        return known.get(source, source)
    if not path.exists():
        raise UserError(
            f"{source} does not exist. Give a path, or one of {', '.join(sorted(known))}."
        )
    return str(path.resolve())


def ensure_git_identity(folder: Path) -> None:
    """DVC commits each experiment, which fails on a machine where git has no identity."""
    for key, fallback in (("user.name", "entitylm"), ("user.email", "entitylm@localhost")):
        if not run_git(folder, "config", key).stdout.strip():
            run_git(folder, "config", key, fallback)


def _commit_all(folder: Path) -> None:
    """`dvc exp run` needs a commit to start from."""

    def git(*arguments: str) -> None:
        if (result := run_git(folder, *arguments)).returncode:
            raise UserError(f"The files are in {folder}, but git failed: {failure(result)}")

    git("init", "--quiet")
    ensure_git_identity(folder)
    git("add", "--all")
    git("commit", "--quiet", "-m", "Start an entitylm project")
