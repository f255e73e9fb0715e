"""Making sure that what DVC records of a stage is what the stage ran on.

DVC knows a stage's code only by the digests that `code` and `configure` wrote earlier, and it
reads params.yaml after the stage has ended. So a stage fails if either is not what it used.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import require
from pipeline.base.snapshot import PACKAGE, current_snapshot, ignoring_edits
from pipeline.base.validation import read_yaml
from pipeline.config import RunSettings
from pipeline.project.code_digest import code_digest, stage_files, training_files

# These two stages write the digests of code, and so depend on the whole package.
_DIGEST_WRITERS = ("code", "configure")
_REMEDY = "Run `dvc repro` again, without --single-item. It keeps what is finished."


def is_run_by_dvc() -> bool:
    """Return whether DVC started this process, and so will record its outputs."""
    return "DVC_STAGE" in os.environ


@contextmanager
def guarded(stage: str, name: str | None) -> Iterator[None]:
    """Run the block as `stage`, on a snapshot of the code that later edits cannot reach.

    Under DVC, raise UserError if the code is not what DVC last saw, or if the stage's settings or
    data files in the package change while it runs. `name` is the run or the entry that the stage is
    for, if any.
    """
    with ignoring_edits():
        if not is_run_by_dvc():
            yield
            return
        definition = read_yaml(layout.STAGES)["stages"].get(stage, {})
        definition = definition.get("do", definition)  # A `foreach` stage is defined under `do`.
        dependencies = definition.get("deps", [])
        files = _checked_files(stage, name, dependencies)
        # A stage may also depend on a folder of the package, such as the templates of pages.
        for dependency in dependencies:
            if dependency.startswith(f"{PACKAGE.name}/"):
                files.update(Path(dependency).rglob("*"))
        # Only Python files are in the snapshot. Others are read from disk, at any time.
        edit_times = {path: path.stat().st_mtime_ns for path in files if path.suffix != ".py"}
        settings = _settings_of(definition)

        yield

        edited = [path for path, time in edit_times.items() if path.stat().st_mtime_ns != time]
        if stage in _DIGEST_WRITERS:
            edited += [path for path, old in current_snapshot().items() if path.read_bytes() != old]
        if _settings_of(definition) != settings:
            edited.append(layout.PARAMS)
        if edited:
            raise UserError(f"{edited[0].name} was edited while `{stage}` ran. {_REMEDY}")


def _checked_files(stage: str, name: str | None, dependencies: list[str]) -> set[Path]:
    """Return the paths of the source files behind a DVC stage and the training runs it reads.

    Raise UserError if they have changed since the stages `code` and `configure` hashed them. `name`
    is the run that the stage is for, if any, and `dependencies` are its `deps` in dvc.yaml.
    """
    if stage in _DIGEST_WRITERS:
        return set()
    files: set[Path] = set()
    digest_file = layout.CODE / stage
    if digest_file.as_posix() in dependencies:
        files = stage_files(stage)
        _require_digest(files, require(digest_file).read_text("ascii"), f"the stage `{stage}`")
    run_paths = []
    if stage in ("train", "evaluate"):
        run_paths = [layout.run_file(str(name))]
    elif {layout.RUNS.as_posix(), layout.MODELS.as_posix()} & set(dependencies):
        run_paths = sorted(layout.RUNS.glob("*.json"))
    for run in map(RunSettings.load, run_paths):
        run_files = training_files(run)
        _require_digest(run_files, run.code_digest, f"the run {run.name}")
        files |= run_files
    return files


def _require_digest(files: set[Path], digest: str, owner: str) -> None:
    """Raise UserError unless `files` have the code digest `digest`. `owner` says whose they are."""
    if code_digest(files) != digest:
        raise UserError(
            f"The code of {owner} in {PACKAGE.name}/ has changed since DVC last looked, so its "
            f"result would be recorded under the old code. {_REMEDY}"
        )


def _settings_of(definition: dict[str, Any]) -> dict[str, Any]:
    """Return the present values of the sections of params.yaml that a stage depends on.

    `definition` is the stage's entry in dvc.yaml.
    """
    keys = definition.get("params", [])
    if not keys:
        return {}
    values = read_yaml(layout.PARAMS)
    if not all(isinstance(key, str) for key in keys):  # `{params.yaml: null}` names the whole file.
        return values
    sections = [key.split(".")[0] for key in keys]
    return {section: values.get(section) for section in sections}
