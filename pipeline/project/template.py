"""Writing a ready project: the code, its settings, and git and DVC set up."""

import shutil
from pathlib import Path

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.git import failure, run_git
from pipeline.config import Params, load_params
from pipeline.project.editing import editing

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
