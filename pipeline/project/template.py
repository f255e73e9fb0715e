"""Starting a project from the package's template, and adding ready-made runs to its params.yaml.

A project is a git repository with its own copy of the code, params.yaml and dvc.yaml. The runs and
resolvers that the default pipeline leaves out are in more_runs.yaml and more_entries.yaml.
"""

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
from pipeline.base.git import git_error_text, run_git
from pipeline.base.validation import read_yaml
from pipeline.config import Params, load_params

_PACKAGE = Path(__file__).parents[1]
# A new project gets these files besides the code. pyproject.toml puts the same ones into the wheel,
# under pipeline/template.
PROJECT_FILES = (
    ".dvc/.gitignore",
    ".dvc/config",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "dvc.yaml",
    "params.yaml",
)
# ruamel.yaml keeps a key's comments in a list of four. These are the places in it of the comments
# above the key, and of the comment after its value.
_COMMENTS_ABOVE, _COMMENT_AFTER = 1, 2

Entries = dict[str, dict[str, Any]]  # the settings of each entry in a section, by the entry's name


# Starting a project


def init_project(folder: Path, source: str | None = None) -> None:
    """Write a new project into `folder`, which must be new or empty, and commit it to git.

    `source`, if given, is a known corpus's name or a path, and becomes `corpus.source`.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Give a new or an empty one.")
    if shutil.which("git") is None:
        raise UserError("git is not installed, and DVC needs it.")
    if source:
        source = _source_setting(source)  # A wrong source fails here, before anything is written.
    ignored = shutil.ignore_patterns("__pycache__", "template")
    shutil.copytree(_PACKAGE, folder / "pipeline", ignore=ignored)
    for name in PROJECT_FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(_template_folder() / name, folder / name)
    if source:
        with _editing(folder / layout.PARAMS) as params:
            params["corpus"]["source"] = source
    _commit_all(folder)


def params_anywhere() -> Params:
    """Return the settings in this folder's params.yaml or, outside a project, a new project's."""
    in_project = layout.PARAMS.exists() and Path("pipeline/sources").is_dir()
    return load_params(layout.PARAMS if in_project else _template_folder() / layout.PARAMS)


def _template_folder() -> Path:
    """Return the folder from which a new project's files, such as params.yaml, are copied.

    That is the installed package's `template` folder, or else the root of the source checkout.
    """
    installed = _PACKAGE / "template"
    return installed if installed.is_dir() else _PACKAGE.parent


def _source_setting(source: str) -> str:
    """Return the value of `corpus.source` for a corpus that the user has named.

    That is a known corpus's file in pipeline/sources, or else an absolute path. Raise UserError if
    `source` is neither known nor an existing path.
    """
    known = {file.stem: f"pipeline/sources/{file.name}" for file in _PACKAGE.glob("sources/*.yaml")}
    if source in known.values():
        return source
    path = Path(source).expanduser()
    if path.exists():
        return str(path.resolve())
    if source in known:
        return known[source]
    raise UserError(f"{source} does not exist. Give a path, or one of {', '.join(sorted(known))}.")


def _commit_all(folder: Path) -> None:
    """Make `folder` a git repository and commit its files, since `dvc exp run` needs a commit."""

    def git(*arguments: str) -> None:
        result = run_git(folder, *arguments)
        if result.returncode:
            raise UserError(f"The files are in {folder}, but git failed: {git_error_text(result)}")

    git("init", "--quiet")
    ensure_git_identity(folder)
    git("add", "--all")
    git("commit", "--quiet", "-m", "Start an entitylm project")


def ensure_git_identity(folder: Path) -> None:
    """Give the repository in `folder` a placeholder name and email address, if git knows none.

    DVC commits each experiment, which fails without them.
    """
    for key, fallback in (("user.name", "entitylm"), ("user.email", "entitylm@localhost")):
        if not run_git(folder, "config", key).stdout.strip():
            run_git(folder, "config", key, fallback)


# Adding runs and resolvers


def more_runs() -> Entries:
    """Return the ready-made model settings that can be added to `runs` in params.yaml, by name."""
    return read_yaml(_PACKAGE / "more_runs.yaml")


def more_entries() -> dict[str, Entries]:
    """Return the ready-made settings that can be added to params.yaml, by section and then name.

    The sections are `pretrained` and `resolvers`.
    """
    return read_yaml(_PACKAGE / "more_entries.yaml")


def networks_of(runs: Entries) -> list[str]:
    """Return the name of the pretrained network of each model configuration in `runs` with one.

    The names are keys of the section `pretrained` in params.yaml, and may repeat.
    """
    return [entry["network"] for entry in runs.values() if isinstance(entry.get("network"), str)]


def add_runs(params_file: Path, names: Sequence[str]) -> list[str]:
    """Copy the named ready-made model configurations (runs) and resolvers into `params_file`.

    Return the names that were new. An entry that is there already stays as it is. A run brings its
    pretrained network along.
    """
    ready_made = {"runs": more_runs()} | more_entries()
    present = load_params(params_file)
    valid = [*ready_made["runs"], *ready_made["resolvers"]]
    for name in names:
        if name not in valid:
            raise UserError(f"{quoted(name)} is not a run to add. Valid: {', '.join(valid)}.")

    def lacking(section: str, wanted: Sequence[str]) -> Entries:
        """Return the `wanted` ready-made entries of `section` that the file does not have yet."""
        return {
            name: ready_made[section][name]
            for name in wanted
            if name in ready_made[section] and name not in getattr(present, section)
        }

    runs = lacking("runs", names)
    resolvers = lacking("resolvers", names)
    networks = lacking("pretrained", networks_of(runs))
    if runs or resolvers:
        additions = {"runs": runs, "pretrained": networks, "resolvers": resolvers}
        with _editing(params_file) as params:
            for section, entries in additions.items():
                if entries:
                    _extend_section(params, section, entries)
    return [*runs, *resolvers]


# Editing params.yaml without losing its comments


@contextmanager
def _editing(params_file: Path) -> Iterator[CommentedMap]:
    """Yield the file's values to be changed in place, and write them back if the block succeeds.

    The file keeps its comments, quotes and line ends. A link stays a link.
    """
    yaml = YAML()
    yaml.width = sys.maxsize  # Long lines must not be folded.
    yaml.preserve_quotes = True
    # By default, ruamel.yaml writes None as nothing at all.
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    original = params_file.read_bytes()
    params = yaml.load(original.replace(b"\r\n", b"\n"))
    yield params
    line_end = "\r\n" if b"\r\n" in original else "\n"
    with (
        atomic_file(params_file.resolve()) as draft,
        draft.open("w", encoding="utf-8", newline=line_end) as file,
    ):
        yaml.dump(params, file)


def _extend_section(params: CommentedMap, section: str, entries: dict[str, Any]) -> None:
    """Add `entries` at the end of `section`, above the comments that lead to the next section."""
    if section not in params:
        params[section] = CommentedMap()
        params.yaml_set_comment_before_after_key(section, before="\n")
    sections = list(params)
    later_sections = sections[sections.index(section) + 1 :]
    if later_sections and (lines_below := _take_lines_below(params, section)):
        comments = params.ca.items.setdefault(later_sections[0], [None] * 4)
        comments[_COMMENTS_ABOVE] = [CommentToken(lines_below, CommentMark(0))]
    params[section].update(entries)


def _take_lines_below(mapping: CommentedMap, key: str) -> str:
    """Remove the blank lines and comments that follow the entry `key`, and return them as text."""
    # ruamel.yaml keeps them in the comment of the entry's last line, which may be nested deeply.
    value = mapping[key]
    if isinstance(value, CommentedMap) and value and not value.fa.flow_style():
        return _take_lines_below(value, list(value)[-1])
    comment = mapping.ca.items.get(key, [None] * 4)[_COMMENT_AFTER]
    if not comment:
        return ""
    same_line, _, lines_below = comment.value.partition("\n")
    comment.value = f"{same_line}\n"
    return lines_below
