"""Conditions as DVC experiments. An experiment's name holds a hash of all that decides its scores,
so a condition is finished exactly when git has an experiment of that name."""

import hashlib
import json
import logging
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline import layout
from pipeline.errors import UserError
from pipeline.files import tree_digest
from pipeline.study.plan import Condition, Study

log = logging.getLogger(__name__)

_SCORING_CODE = ("config.py", "corpus", "evaluation", "metrics.py", "models", "training")
_PATH_SETTINGS = ("corpus.source", "vectors.file")
_LINES_OF_A_FAILURE = 15


@dataclass(frozen=True)
class Experiment:
    name: str
    revision: str  # the commit that holds its results
    commit: str  # the commit that it started from
    uncommitted_code: bool  # whether it also had changes to pipeline/ that `commit` lacks


def _git(*arguments: str) -> str:
    result = subprocess.run(["git", *arguments], capture_output=True, text=True)
    if result.returncode:
        raise UserError(f"A study needs a git repository with a commit: {result.stderr.strip()}")
    return result.stdout


def _files(place: Path) -> list[Path]:
    found = sorted(place.rglob("*")) if place.is_dir() else [place]
    return [path for path in found if path.is_file() and "__pycache__" not in path.parts]


def _input_stamp(setting: str) -> object:
    """A user's corpus or vectors may be large, so their sizes and times stand for their bytes."""
    path = Path(setting)
    if path.is_relative_to("pipeline"):
        return tree_digest(Path(), _files(path))
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in _files(path)]


def experiment_name(study: Study, condition: Condition) -> str:
    params = condition.params
    code = [file for name in _SCORING_CODE for file in _files(Path("pipeline", name))]
    facts = (
        params.model_dump(exclude={"report"}),
        tree_digest(Path(), code),
        [_input_stamp(setting) for setting in (params.corpus.source, params.vectors.file)],
    )
    key = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:10]
    return re.sub(r"[^\w-]", "_", f"{study.name}-{condition.name}-{key}", flags=re.ASCII)


def finished_experiment(name: str) -> Experiment | None:
    for line in _git("for-each-ref", "--format=%(objectname) %(refname)", "refs/exps").splitlines():
        revision, reference = line.split()
        *_, start, rest, found = reference.split("/")  # refs/exps/COMMIT[:2]/COMMIT[2:]/NAME
        if found == name:
            changes = _git("diff", "--name-only", start + rest, revision, "--", "pipeline")
            return Experiment(name, revision, start + rest, bool(changes))
    return None


def run_unfinished(study: Study, conditions: Sequence[Condition], jobs: int) -> None:
    """After a failure, experiments that are under way finish and no other starts."""
    _git("rev-parse", "HEAD")
    if untracked := _git("ls-files", "--others", "--exclude-standard", "pipeline/*.py").split():
        raise UserError(f"DVC experiments cannot see {untracked[0]}. `git add` it first.")
    names = {condition.name: experiment_name(study, condition) for condition in conditions}
    waiting = [each for each in conditions if not finished_experiment(names[each.name])]
    log.info("%s: %d of %d condition(s) to run", study.name, len(waiting), len(conditions))
    starting, stopped = threading.Lock(), threading.Event()

    def run(condition: Condition) -> None:
        try:
            if not stopped.is_set():
                _run(study, condition, names[condition.name], starting)
        except BaseException:
            stopped.set()
            raise

    with ThreadPoolExecutor(jobs) as pool:
        try:
            for future in as_completed([pool.submit(run, each) for each in waiting]):
                future.result()
        finally:
            stopped.set()


def _run(study: Study, condition: Condition, name: str, starting: threading.Lock) -> None:
    command = [sys.executable, "-m", "dvc", "exp", "run", "--temp", "--name", name, "tables"]
    for override in _overrides(study, condition):
        command += ["--set-param", f"{layout.PARAMS}:{override}"]
    output: list[str] = []
    # DVC stashes the workspace while it sets up the copy, so only one may do that at a time.
    with starting:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
        assert process.stdout
        for line in process.stdout:
            output.append(line)
            if line.startswith(("Stage '", "Running stage")):
                break
    with process:
        for line in process.stdout:
            output.append(line)
            if line.startswith(("Running stage 'train", "Running stage 'evaluate")):
                log.info("%s: %s", condition.name, line.split("'")[1])
    if process.returncode or not finished_experiment(name):
        raise UserError(
            f"Condition {condition.name} failed. The same command goes on from here. DVC said:\n"
            + "".join(output[-_LINES_OF_A_FAILURE:]).rstrip()
        )
    log.info("%s: finished", condition.name)


def _overrides(study: Study, condition: Condition) -> Iterator[str]:
    """In the grammar of `-S`, which is Hydra's."""
    params, kept = condition.params, condition.params.runs
    paths = dict(zip(_PATH_SETTINGS, (params.corpus.source, params.vectors.file), strict=True))
    for key, value in condition.overrides.items():
        of_dropped_run = key.startswith("runs.") and key.split(".")[1] not in kept
        if key != "runs" and key not in paths and not of_dropped_run:
            yield f"++{key}={_literal(value)}"
    for key, path in paths.items():  # the temporary copy holds only what git tracks
        inside = Path(path).is_relative_to("pipeline")
        yield f"{key}={_literal(path if inside else str(Path(path).resolve()))}"
    yield from (f"~runs.{run}" for run in study.project_params["runs"] if run not in kept)


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + (m[2] and "\\'"), value) + "'"
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_literal(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)
