"""Running git, whatever the user's hooks and defaults, and keeping their data out of it."""

import os
import re
import subprocess
import sys
from pathlib import Path

from pipeline.base.errors import UserError

_SETTINGS = ("core.autocrlf=false", "core.eol=lf", f"core.hooksPath={os.devnull}")
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # set when a git hook runs DVC
# Pinned commits and DVC both need SHA-1.
_FORCED = {"GIT_TERMINAL_PROMPT": "0", "GIT_DEFAULT_HASH": "sha1"}


def run_git(
    folder: Path, *arguments: str | Path, seconds: float | None = None
) -> "subprocess.CompletedProcess[str]":
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    return subprocess.run(
        ["git", *settings, *arguments],
        cwd=folder,
        env=environment | _FORCED,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        # Git writes paths as the file system spells them, and never in Windows' ANSI code page.
        encoding=sys.getfilesystemencoding(),
        errors="surrogateescape",
        timeout=seconds,
    )


def failure(result: "subprocess.CompletedProcess[str]") -> str:
    """All that git said, on one line: the cause may come before or after warnings."""
    lines = (line.strip() for line in result.stderr.splitlines())
    return " ".join(line for line in lines if line and not line.startswith(("warning:", "hint:")))


def refuse_if_git_would_take(path: Path, setting: str) -> None:
    """`dvc exp run` commits each dependency that git does not ignore, in silence."""
    try:
        top = run_git(Path(), "rev-parse", "--show-toplevel").stdout.strip()
    except FileNotFoundError:  # without git, nothing is committed
        return
    place = path.absolute().parent.resolve() / path.name
    if not top or not place.is_relative_to(top):
        return
    # Git does not look into a clone: it sees only the clone's own folder.
    inner = [each for each in place.parents if Path(top) in each.parents]
    place = next((each for each in reversed(inner) if (each / ".git").exists()), place)
    status = ("--literal-pathspecs", "status", "--porcelain", "--untracked-files=all")
    changes = run_git(Path(top), *status, "--", place).stdout.splitlines()
    if new := [change for change in changes if change.startswith(("??", "A"))]:
        line = re.sub(r"[][*?\\]", r"\\\g<0>", place.relative_to(top).as_posix())
        staged = any(change.startswith("A") for change in new)
        unstage = " and take it out of the index with `git rm -r --cached`" if staged else ""
        raise UserError(
            f"{setting}: {path} lies in the project and git does not ignore it, so `dvc exp run` "
            "would commit its text and `dvc exp push` would upload it. Move it out of the "
            f"project, or add the line /{line} to .gitignore{unstage}. If you may publish it, "
            "commit it yourself first."
        )
