"""Conditions as DVC experiments.

An experiment's name holds a hash of all that decides its scores, so a condition is finished
exactly when git has an experiment of that name.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import tree_digest
from pipeline.base.git import git_error_text, run_git
from pipeline.config import Params
from pipeline.project.code_digest import (
    RESOLVER_STAGES,
    code_digest,
    imported_files,
    stage_files,
    training_files,
)
from pipeline.training.configure import settings_in_force

_SCORING_STAGES = ("fetch", "parse", "vocab", "configure", "train", "evaluate")
_STAGES_OF_SECTIONS = {
    "pretrained": ("states",),
    "resolvers": RESOLVER_STAGES,
    "annotations": ("label-text",),
    "corpora": ("parse-more",),
    "test_corpora": ("evaluate-on",),
    "tasks": ("run-task",),
}


@dataclass(frozen=True)
class Experiment:
    """A finished DVC experiment."""

    name: str
    revision: str  # the commit that holds its results
    commit: str  # the commit that it started from
    uncommitted_code: bool  # whether it also had changes to pipeline/ that `commit` lacks


def git(*arguments: str | Path) -> str:
    """Return what git prints when it is run with `arguments`, or raise UserError if it fails."""
    result = run_git(Path(), *arguments)
    if result.returncode:
        cause = git_error_text(result)
        raise UserError(f"A study needs git 2.29 or later, and a repository with a commit: {cause}")
    return result.stdout.strip()


def travels_with_the_code(setting: str) -> bool:
    """Return whether this path lies under pipeline/, and so is copied into each experiment.

    Any other is read where it lies.
    """
    return Path(setting).is_relative_to("pipeline")


def compares_resolvers(params: Params) -> bool:
    """Return whether these settings evaluate coreference resolvers, and not language models.

    That is so if they name resolvers, but no text to annotate and no tasks.
    """
    return bool(params.resolvers) and not (params.annotations or params.tasks)


def is_made_inside(setting: str, params: Params) -> bool:
    """Return whether the path `setting` is one that an experiment with `params` writes itself.

    That is so for a coreference resolver that it trains, and for text that it annotates.
    """
    outputs = [layout.RESOLVERS / name for name in params.resolvers]
    if params.annotations:
        outputs.append(layout.ANNOTATED)
    return any(map(Path(setting).is_relative_to, outputs))


def places_in(values: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """Return a (dict, key) pair for each setting that can name a path, so that it can be replaced.

    `values` is the content of params.yaml. One such pair is `(values["corpus"], "source")`.
    """
    entries = (values[section].values() for section in ("corpora", "test_corpora", "annotations"))
    return [
        (values["corpus"], "source"),
        (values["vectors"], "file"),
        *((entry, "source") for entry in chain(*entries)),
        *((entry, "resolver") for entry in values["annotations"].values()),
        *((entry, "resolver") for entry in values["tasks"].values() if entry["resolver"]),
    ]


def _files(place: Path) -> list[Path]:
    """Return the files in a folder in sorted order, or the file itself if `place` is one."""
    paths = sorted(place.rglob("*")) if place.is_dir() else [place]
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def _input_stamp(setting: str, code: Path) -> object:
    """Return a value that changes when the files at the path `setting` do.

    It is a digest for the package's own files. A user's corpus or vectors may be large, so their
    sizes and times stand for their bytes.
    """
    if travels_with_the_code(setting):
        return tree_digest(code, _files(code / setting))
    stats = ((str(file), file.stat()) for file in _files(Path(setting)))
    return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


def experiment_name(label: str, params: Params, code: Path) -> str:
    """Return `label` followed by a hash of the settings, code and inputs that decide the results.

    `code` is the folder that holds pipeline/.
    """
    package = code / "pipeline"
    of_resolvers = compares_resolvers(params)
    stages = ["fetch", "parse"] if of_resolvers else list(_SCORING_STAGES)
    for section, its_stages in _STAGES_OF_SECTIONS.items():
        if getattr(params, section):
            stages += its_stages
    runs = [] if of_resolvers else list(params.runs)
    named = (section[key] for section, key in places_in(params.model_dump()))
    inputs = [setting for setting in named if not is_made_inside(setting, params)]
    sources = set().union(
        imported_files([package / "report/results.py"], package),  # It makes the scorecard.
        *(stage_files(stage, package) for stage in stages),
        *(training_files(settings_in_force(params, run), package) for run in runs),
    )
    facts = (
        params.model_dump(exclude_defaults=True),
        code_digest(sources),
        [_input_stamp(setting, code) for setting in inputs],
    )
    key = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:10]
    return re.sub(r"[^\w-]", "_", f"{label}-{key}", flags=re.ASCII)


def finished_experiment(name: str) -> Experiment | None:
    """Return the git commits of the finished DVC experiment `name`, or None if git has none.

    They are the commit that holds its results, and the one that it started from.
    """
    for line in git("for-each-ref", "--format=%(objectname) %(refname)", "refs/exps").splitlines():
        revision, reference = line.split()
        *_, start, rest, its_name = reference.split("/")  # refs/exps/COMMIT[:2]/COMMIT[2:]/NAME
        if its_name == name:
            changes = git("diff", "--name-only", start + rest, revision, "--", "pipeline")
            return Experiment(name, revision, start + rest, bool(changes))
    return None
