"""Running git, whatever the user's hooks and defaults, and keeping their data out of it."""

import os
import re
import subprocess
import sys
from pathlib import Path

from pipeline.base.errors import UserError

# With these settings, git changes no line ends and runs none of the user's hooks.
_SETTINGS = ("core.autocrlf=false", "core.eol=lf", f"core.hooksPath={os.devnull}")
# These are set when a git hook runs DVC, and would point git at the hook's repository.
_DROPPED_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# Git must never wait for a password, and both pinned commits and DVC need SHA-1.
_FORCED_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_DEFAULT_HASH": "sha1"}


def run_git(
    folder: Path, *arguments: str | Path, seconds: float | None = None
) -> "subprocess.CompletedProcess[str]":
    """Run git in `folder`, and return the finished process with its output as text.

    A failure raises nothing, so check `returncode`. `seconds` is a time limit, after which
    subprocess.TimeoutExpired is raised.
    """
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    inherited = {key: value for key, value in os.environ.items() if key not in _DROPPED_VARIABLES}
    return subprocess.run(
        ["git", *settings, *arguments],
        cwd=folder,
        env=inherited | _FORCED_VARIABLES,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        # Git writes paths as the file system spells them, and never in Windows' ANSI code page.
        encoding=sys.getfilesystemencoding(),
        errors="surrogateescape",
        timeout=seconds,
    )


def git_error_text(result: "subprocess.CompletedProcess[str]") -> str:
    """Return git's error output on one line, without its warnings and hints."""
    # Every other line is kept, since the cause may come before or after the warnings.
    lines = (line.strip() for line in result.stderr.splitlines())
    return " ".join(line for line in lines if line and not line.startswith(("warning:", "hint:")))


def refuse_if_git_would_take(path: Path, setting: str) -> None:
    """Raise UserError if `path` holds files in the project that are neither ignored nor committed.

    `dvc exp run` silently commits each dependency that git does not ignore, and a user's corpus
    may not be theirs to publish. `setting` is the key in params.yaml that names the path.
    """
    try:
        repository = run_git(Path(), "rev-parse", "--show-toplevel").stdout.strip()
    except FileNotFoundError:  # Without git, nothing can be committed.
        return
    # The last part is not resolved, since git would commit a link, and not what it points to.
    target = path.absolute().parent.resolve() / path.name
    if not repository or not target.is_relative_to(repository):
        return

    # Git does not look into a clone inside the project: it sees only the clone's own folder.
    for folder in reversed(target.parents):
        if Path(repository) in folder.parents and (folder / ".git").exists():
            target = folder
            break

    status = ("--literal-pathspecs", "status", "--porcelain", "--untracked-files=all")
    changes = run_git(Path(repository), *status, "--", target).stdout.splitlines()
    is_untracked = any(change.startswith("??") for change in changes)
    is_staged = any(change.startswith("A") for change in changes)
    if is_untracked or is_staged:
        # Characters that are wildcards in .gitignore get a backslash.
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", target.relative_to(repository).as_posix())
        unstage = " and take it out of the index with `git rm -r --cached`" if is_staged else ""
        raise UserError(
            f"{setting}: {path} lies in the project and git does not ignore it, so `dvc exp run` "
            "would commit its text and `dvc exp push` would upload it. Move it out of the "
            f"project, or add the line /{pattern} to .gitignore{unstage}. If you may publish it, "
            "commit it yourself first."
        )
