"""Which stages `dvc repro` would run.

`dvc status` cannot tell. It sees a stage's code through the digests that `code` and `configure`
last wrote, so after an edit it names only those two. Here the digests are worked out afresh.
"""

import hashlib
import logging
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dvc.exceptions import DvcException
from dvc.repo import Repo

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.snapshot import PACKAGE
from pipeline.project.code_digest import stage_digests
from pipeline.stages._project import project_params
from pipeline.training.configure import planned_runs, run_text


class Status(NamedTuple):
    """The names of the stages that `dvc repro` would or might run."""

    due: list[str]  # stages that are out of date
    dependent: list[str]  # stages that run only if a due stage's output changes


def project_status() -> Status:
    """Return the names of the DVC stages that are out of date (`due`), and of those downstream.

    The latter (`dependent`) rerun only if a due stage's output changes. The project is the one in
    the current folder, and no file changes.
    """
    params = project_params()
    if not PACKAGE.samefile(PACKAGE.name):
        raise UserError(
            "This project has its own copy of the code: run `python -m pipeline status`."
        )
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with Repo() as project:
            changed = set(project.status())
            stages, graph = project.index.stages, project.index.graph
    except DvcException as error:
        raise UserError(f"DVC cannot tell which stages are out of date: {error}") from None
    # This maps each stage to the stages whose outputs it reads.
    inputs = {stage.addressing: {source.addressing for source in graph[stage]} for stage in stages}

    changed |= set(stages_behind(stages, code_digest_files()))
    # The runs' files hold digests of data, so they can be foreseen only if that data is up to date.
    if "configure" not in _downstream(inputs, changed - {"code", "configure"}):
        runs = planned_runs(params, layout.VECTORS)
        run_files = {layout.run_file(run.name): run_text(run) for run in runs}
        if behind := set(stages_behind(stages, run_files)):
            changed |= behind | {"side-by-side"}
    # What `code` and `configure` will write was foreseen above, so it leaves no stage in doubt.
    dependent = _downstream(inputs, changed - {"code", "configure"}) - changed
    return Status(
        due=[name for name in inputs if name in changed],
        dependent=[name for name in inputs if name in dependent],
    )


def code_digest_files() -> dict[Path, str]:
    """Return a map from each stage's file in data/code to the present hash of that stage's code.

    That is what the stage `code` would now write there.
    """
    return {layout.CODE / stage: digest for stage, digest in stage_digests().items()}


def stages_behind(stages: Collection[Any], files: Mapping[Path, str]) -> Iterator[str]:
    """Yield the name of each DVC stage that last ran with other contents of one of `files`.

    `files` maps paths to the text that they would now hold.
    """
    for stage in stages:
        for dependency in stage.deps:
            text = files.get(Path(dependency.def_path))
            if text and hashlib.md5(text.encode()).hexdigest() != dependency.hash_info.value:
                yield stage.addressing


def _downstream(inputs: Mapping[str, set[str]], stages: set[str]) -> set[str]:
    """Return the names of the stages that read an output of `stages`, directly or through others.

    `inputs` maps each stage's name to those of the stages whose outputs it reads.
    """
    reached: set[str] = set()
    newly_reached = stages
    while newly_reached:
        readers = {name for name, sources in inputs.items() if sources & newly_reached}
        newly_reached = readers - reached
        reached |= newly_reached
    return reached
