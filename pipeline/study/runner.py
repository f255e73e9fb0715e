"""Running conditions, each in a private copy of the project that shares its DVC cache.

`dvc exp run --temp` would not do: it stashes and edits the workspace while it starts, reads
whatever is there at that moment, and deletes its checkpoints when it is stopped.
"""

import logging
import os
import shutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from dvc.repo import Repo
from filelock import FileLock
from ruamel.yaml import YAML

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import remove
from pipeline.corpus.sources import mirror_folder
from pipeline.project.template import ensure_git_identity
from pipeline.study.experiments import (
    compares_resolvers,
    experiment_name,
    finished_experiment,
    git,
    is_made_inside,
    places_in,
    travels_with_the_code,
)
from pipeline.study.plan import Condition, Study

log = logging.getLogger(__name__)

_LINES_OF_A_FAILURE = 15
_LONG_STAGES = ("states", "encode", "label-text", "side-by-side", "train", "evaluate", "run-task")
_CODE = ("pipeline", "dvc.yaml")


class Runner:
    """Runs a study's experiments on the code as it is now, so that later edits do no harm.

    It keeps that code in the empty folder `snapshot`.
    """

    def __init__(self, study: Study, snapshot: Path) -> None:
        self._commit, self._snapshot = git("rev-parse", "HEAD"), snapshot
        _copy_code(Path(), snapshot)
        with Repo() as project:
            self._cache = project.cache.local_cache_dir
        self._study = study
        # One condition labels the text, and the others then find the labels in DVC's cache.
        self._labelling = threading.Lock()

    def experiment_name(self, part: Condition) -> str:
        """Return the name of the DVC experiment that runs `part`.

        It ends in a hash of the settings, the code and the inputs as they are now.
        """
        return experiment_name(f"{self._study.name}-{part.label}", part.params, self._snapshot)

    def run(
        self, parts: Sequence[Condition], jobs: int, when_done: Callable[[Condition], None]
    ) -> None:
        """Run each of `parts` as an experiment, `jobs` at a time, and call `when_done` after each.

        After a failure, the experiments that are under way finish, and no other starts.
        """
        stopped = threading.Event()
        # A single experiment spreads its seeds and runs over the cores by itself.
        one_at_a_time = len(parts) == 1 or self._study.file.seed_by_seed

        def run_one(part: Condition) -> None:
            """Run one part, unless another has failed."""
            try:
                if not stopped.is_set():
                    self._run(part, side_by_side=one_at_a_time)
                    when_done(part)
            except BaseException:
                stopped.set()
                raise

        with ThreadPoolExecutor(1 if one_at_a_time else jobs) as pool:
            try:
                for future in as_completed([pool.submit(run_one, part) for part in parts]):
                    future.result()
            finally:
                stopped.set()

    def _run(self, part: Condition, side_by_side: bool) -> None:
        """Run one experiment in a private copy of the project, and fetch it into the
        project's git.
        """
        name, targets = self.experiment_name(part), _targets(part)
        copy = (layout.STUDY_COPIES / name).resolve()
        copy.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{copy}.lock"):  # Another command may be at the same condition.
            if not finished_experiment(name):
                self._prepare(copy, part)
                project = copy / git("rev-parse", "--show-prefix")
                if part.params.annotations:
                    with self._labelling:
                        _dvc(project, part.label, "repro", "label-text")
                if side_by_side and "tables" in targets:
                    _dvc(project, part.label, "repro", "side-by-side")
                _dvc(project, part.label, "exp", "run", "--name", name, *targets)
                if self.experiment_name(part) != name:
                    raise UserError(f"The data of {part.label} changed while it ran.")
                git("fetch", "--quiet", "--no-write-fetch-head", copy, "refs/exps/*:refs/exps/*")
                if not finished_experiment(name):
                    raise UserError(f"DVC did not save {part.label}. Is the disk full?")
            remove(copy)
        log.info("%s: finished", part.label)

    def _prepare(self, copy: Path, condition: Condition) -> None:
        """Make `copy` a checkout with the code from the study's start and the condition's params.

        If an earlier attempt was stopped there, only its checkpoints stay.
        """
        project = copy / git("rev-parse", "--show-prefix")
        for path in (copy / ".git", *project.glob("*")):
            if path != project / layout.CHECKPOINTS:
                remove(path)
        git("init", "--quiet", copy)
        git(
            "-C",
            copy,
            "fetch",
            "--update-shallow",
            git("rev-parse", "--show-toplevel"),
            self._commit,
        )
        git("-C", copy, "checkout", "--force", "--detach", self._commit)
        ensure_git_identity(copy)
        _copy_code(self._snapshot, project)
        params, values = condition.params, condition.params.model_dump()
        for section, key in places_in(values):
            if not (travels_with_the_code(section[key]) or is_made_inside(section[key], params)):
                section[key] = str(Path(section[key]).resolve())
        YAML().dump(values, project / layout.PARAMS)
        forget_uncached_stages(project / "dvc.lock", Path(self._cache))
        git("-C", project, "add", *_CODE, layout.PARAMS)
        cache = [sys.executable, "-m", "dvc", "config", "--local", "cache.dir", self._cache]
        if subprocess.run(cache, cwd=project, capture_output=True).returncode:
            raise UserError("A study needs DVC to be set up. Commit .dvc/config first.")


def forget_uncached_stages(lock: Path, cache: Path) -> None:
    """Remove from the file `lock` each stage whose outputs are not all in DVC's `cache`.

    For a stage that is as in dvc.lock, DVC looks only for the outputs that the lock names. A new
    clone lacks those and trains other bytes, so each attempt would train them again.
    """
    if lock.exists():
        locked = YAML().load(lock)
        for name, stage in list(locked["stages"].items()):
            digests = (out["md5"] for out in stage.get("outs", ()))
            if not all((cache / "files/md5" / md5[:2] / md5[2:]).exists() for md5 in digests):
                del locked["stages"][name]
        YAML().dump(locked, lock)


def _copy_code(source: Path, target: Path) -> None:
    """Replace pipeline/ and dvc.yaml in the folder `target` by those in `source`."""
    remove(target / "pipeline")
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source / "pipeline", target / "pipeline", ignore=ignored)
    shutil.copyfile(source / "dvc.yaml", target / "dvc.yaml")


def _targets(condition: Condition) -> list[str]:
    """Return the names of the DVC stages whose outputs the study needs from this condition."""
    if compares_resolvers(condition.params):
        return ["resolve"]
    sections = {"test_corpora": "evaluate-on", "tasks": "run-task", "resolvers": "resolve"}
    return ["tables", *(stage for key, stage in sections.items() if getattr(condition.params, key))]


def _dvc(project: Path, label: str, *arguments: str) -> None:
    """Run DVC in `project` and log its long stages under `label`. Raise UserError if it fails."""
    last_lines: deque[str] = deque(maxlen=_LINES_OF_A_FAILURE)
    # Stages run `python`, which must be this one even if its environment is not activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    mirror = str(mirror_folder().resolve())
    with subprocess.Popen(
        [sys.executable, "-m", "dvc", *arguments],
        cwd=project,
        env=os.environ | {"PATH": path, "ENTITYLM_MIRROR": mirror, "PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            last_lines.append(line)
            if line.startswith(tuple(f"Running stage '{stage}" for stage in _LONG_STAGES)):
                log.info("%s: %s", label, line.split("'")[1])
    if process.returncode:
        raise UserError(
            f"Condition {label} failed. The same command goes on from here. DVC said:\n"
            + "".join(last_lines).rstrip()
        )
