"""Making sure that what DVC records of a stage is what the stage ran on.

DVC knows a stage's code only by the digests that `code` and `configure` wrote earlier, and it
reads params.yaml after the stage has ended. So a stage fails if either is not what it used.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.files import require, write_text
from pipeline.base.snapshot import PACKAGE, current_snapshot, ignoring_edits, read_source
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
    package = _package_digest()
    files: set[Path] = set()
    digest_file = layout.CODE / stage
    if digest_file.as_posix() in dependencies:
        digest = require(digest_file).read_text("ascii")
        files = _unchanged_files("stage", stage, partial(stage_files, stage), digest, package)
    run_paths = []
    if stage in ("train", "evaluate"):
        run_paths = [layout.run_file(str(name))]
    elif {layout.RUNS.as_posix(), layout.MODELS.as_posix()} & set(dependencies):
        run_paths = sorted(layout.RUNS.glob("*.json"))
    for run in map(RunSettings.load, run_paths):
        find_files = partial(training_files, run)
        files |= _unchanged_files("run", run.name, find_files, run.code_digest, package)
    return files


def _unchanged_files(
    kind: str, name: str, find_files: Callable[[], set[Path]], digest: str, package: str
) -> set[Path]:
    """Return the files that `find_files` finds, or raise UserError unless they have `digest`.

    They are the code of the stage or run `name`, and `kind` is "stage" or "run". `package` is the
    `_package_digest` of the code as it stands.
    """
    # Finding and hashing the files takes a second, which is longer than most stages take. So a
    # check that has passed is not made again until some byte of the package changes.
    record, key = layout.CHECKED_CODE / f"{kind}-{name}.txt", f"{package} {digest}"
    lines = record.read_text("utf-8", "replace").splitlines() if record.exists() else []
    if lines[:1] == [key]:
        return {PACKAGE / line for line in lines[1:]}
    files = find_files()
    if code_digest(files) != digest:
        raise UserError(
            f"The code of the {kind} {name} in {PACKAGE.name}/ has changed since DVC last looked, "
            f"so its result would be recorded under the old code. {_REMEDY}"
        )
    write_text(record, "\n".join([key, *sorted(str(file.relative_to(PACKAGE)) for file in files)]))
    return files


def _package_digest() -> str:
    """Return a hash of the names and bytes of all the package's files, as this process sees it."""
    on_disk = (path for path in PACKAGE.rglob("[!.]*") if path.parent.name != "__pycache__")
    paths = {*current_snapshot(), *filter(Path.is_file, on_disk)}
    listing = sorted(
        (path.relative_to(PACKAGE).as_posix(), hashlib.sha256(read_source(path)).hexdigest())
        for path in paths
    )
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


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
