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

_DIGEST_WRITERS = ("code", "configure")
_REMEDY = "Run `dvc repro` again, without --single-item. It keeps what is finished."


def is_run_by_dvc() -> bool:
    """Return whether DVC started this process, and so will record its outputs."""
    return "DVC_STAGE" in os.environ


@contextmanager
def guarded(stage: str, name: str | None) -> Iterator[None]:
    """Run the block as `stage`. `name` is the run or the entry that the stage is for, if any."""
    with ignoring_edits():
        if not is_run_by_dvc():
            yield
            return
        definition = read_yaml(layout.STAGES)["stages"].get(stage, {})
        definition = definition.get("do", definition)
        files = _checked_files(stage, name, definition.get("deps", []))
        for folder in definition.get("deps", []):  # such as the templates of pages
            if folder.startswith(f"{PACKAGE.name}/"):
                files.update(Path(folder).rglob("*"))
        # Only Python files are in the snapshot. Others are read from disk, at any time.
        edit_times = {path: path.stat().st_mtime_ns for path in files if path.suffix != ".py"}
        settings = _settings_of(definition)
        yield
        edited = [path for path, time in edit_times.items() if path.stat().st_mtime_ns != time]
        if stage in _DIGEST_WRITERS:  # these two depend on the whole package
            edited += [path for path, old in current_snapshot().items() if path.read_bytes() != old]
        if _settings_of(definition) != settings:
            edited.append(layout.PARAMS)
        if edited:
            raise UserError(f"{edited[0].name} was edited while `{stage}` ran. {_REMEDY}")


def _checked_files(stage: str, name: str | None, dependencies: list[str]) -> set[Path]:
    """Return the files that the stage and its models consist of, if they have their digests."""
    if stage in _DIGEST_WRITERS:
        return set()
    files: set[Path] = set()
    if (path := layout.CODE / stage).as_posix() in dependencies:
        files = stage_files(stage)
        _require_digest(files, require(path).read_text("ascii"), f"the stage `{stage}`")
    runs = []
    if stage in ("train", "evaluate"):
        runs = [layout.run_file(str(name))]
    elif {layout.RUNS.as_posix(), layout.MODELS.as_posix()} & set(dependencies):
        runs = sorted(layout.RUNS.glob("*.json"))
    for run in map(RunSettings.load, runs):
        run_files = training_files(run)
        _require_digest(run_files, run.code_digest, f"the run {run.name}")
        files |= run_files
    return files


def _require_digest(files: set[Path], digest: str, owner: str) -> None:
    if code_digest(files) != digest:
        raise UserError(
            f"The code of {owner} in {PACKAGE.name}/ has changed since DVC last looked, so its "
            f"result would be recorded under the old code. {_REMEDY}"
        )


def _settings_of(definition: dict[str, Any]) -> dict[str, Any]:
    """Return the sections of params.yaml that a stage of dvc.yaml depends on."""
    keys = definition.get("params", [])
    if not keys:
        return {}
    values = read_yaml(layout.PARAMS)
    if not all(isinstance(key, str) for key in keys):  # it names the whole file
        return values
    return {section: values.get(section) for section in (key.split(".")[0] for key in keys)}
