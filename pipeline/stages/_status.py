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
    due: list[str]  # stages that are out of date
    dependent: list[str]  # stages that run only if an output of those changes


def project_status() -> Status:
    """Return the state of the project in this folder. No file changes."""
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
    # Each stage, with the stages whose outputs it reads
    inputs = {stage.addressing: {each.addressing for each in graph[stage]} for stage in stages}

    files = code_digest_files()
    changed |= set(stages_behind(stages, files))
    if "configure" not in _downstream(inputs, changed - {"code", "configure"}):
        runs = planned_runs(params, layout.VECTORS)  # the data that they name is up to date
        run_files = {layout.run_file(run.name): run_text(run) for run in runs}
        if behind := set(stages_behind(stages, run_files)):
            changed |= behind | {"side-by-side"}
    # What these two will write is known, so they pass no doubt on.
    dependent = _downstream(inputs, changed - {"code", "configure"}) - changed
    return Status([n for n in inputs if n in changed], [n for n in inputs if n in dependent])


def code_digest_files() -> dict[Path, str]:
    """Return the text that the stage `code` would now write, by path."""
    return {layout.CODE / stage: digest for stage, digest in stage_digests().items()}


def stages_behind(stages: Collection[Any], files: Mapping[Path, str]) -> Iterator[str]:
    """Yield the name of each DVC stage that last ran on another text of one of `files`."""
    for stage in stages:
        for dependency in stage.deps:
            text = files.get(Path(dependency.def_path))
            if text and hashlib.md5(text.encode()).hexdigest() != dependency.hash_info.value:
                yield stage.addressing


def _downstream(inputs: Mapping[str, set[str]], stages: set[str]) -> set[str]:
    """Return the stages that read an output of `stages`, directly or through others."""
    found: set[str] = set()
    while stages := {name for name, read in inputs.items() if read & stages} - found:
        found |= stages
    return found
