"""Conditions as DVC experiments.

An experiment's name holds a hash of all that decides its scores, so a condition is finished
exactly when git has an experiment of that name.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from pipeline.code_digest import RESOLVER_STAGES, code_digest, stage_files, training_files
from pipeline.config import Params
from pipeline.errors import UserError
from pipeline.files import tree_digest
from pipeline.git import failure, run_git
from pipeline.training.configure import resolve_run

_SCORING_STAGES = ("fetch", "parse", "vocab", "configure", "train", "evaluate")


@dataclass(frozen=True)
class Experiment:
    name: str
    revision: str  # the commit that holds its results
    commit: str  # the commit that it started from
    uncommitted_code: bool  # whether it also had changes to pipeline/ that `commit` lacks


def git(*arguments: str | Path) -> str:
    result = run_git(Path(), *arguments)
    if result.returncode:
        raise UserError(
            f"A study needs git 2.29 or later, and a repository with a commit: {failure(result)}"
        )
    return result.stdout.strip()


def travels_with_the_code(setting: str) -> bool:
    """Whether a path is copied into an experiment. Any other is read where it lies."""
    return Path(setting).is_relative_to("pipeline")


def _files(place: Path) -> list[Path]:
    found = sorted(place.rglob("*")) if place.is_dir() else [place]
    return [path for path in found if path.is_file() and "__pycache__" not in path.parts]


def _input_stamp(setting: str, code: Path) -> object:
    """A user's corpus or vectors may be large, so their sizes and times stand for their bytes."""
    if travels_with_the_code(setting):
        return tree_digest(code, _files(code / setting))
    stats = ((str(file), file.stat()) for file in _files(Path(setting)))
    return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


def experiment_name(label: str, params: Params, code: Path) -> str:
    """`code` is the folder that holds pipeline/."""
    package = code / "pipeline"
    if params.resolvers:
        stages, runs = ["fetch", "parse", *RESOLVER_STAGES], []
    else:
        stages, runs = [*_SCORING_STAGES, *["states"] * bool(params.pretrained)], list(params.runs)
    stages += ["parse-more"] * bool(params.corpora)
    inputs = [params.corpus.source, params.vectors.file]
    inputs += [entry.source for entry in params.corpora.values()]
    sources = set().union(
        *(stage_files(stage, package) for stage in stages),
        *(training_files(resolve_run(params, run), package) for run in runs),
    )
    facts = (
        # A resolver's intervals are drawn in its own stage.
        params.model_dump(exclude=None if params.resolvers else {"report"}, exclude_defaults=True),
        code_digest(sources),
        [_input_stamp(setting, code) for setting in inputs],
    )
    key = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:10]
    return re.sub(r"[^\w-]", "_", f"{label}-{key}", flags=re.ASCII)


def finished_experiment(name: str) -> Experiment | None:
    for line in git("for-each-ref", "--format=%(objectname) %(refname)", "refs/exps").splitlines():
        revision, reference = line.split()
        *_, start, rest, found = reference.split("/")  # refs/exps/COMMIT[:2]/COMMIT[2:]/NAME
        if found == name:
            changes = git("diff", "--name-only", start + rest, revision, "--", "pipeline")
            return Experiment(name, revision, start + rest, bool(changes))
    return None
