"""The stage `train`: making the model of one run and seed."""

import shutil
from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import atomic_file, read_json, write_json
from pipeline.config import RunSettings
from pipeline.project.code_digest import code_digest, training_files
from pipeline.stages._ready import is_ready, ready_model, take_ready_result


def run(name: str, seed: int) -> None:
    """Write the model of the run `name` with `seed` to data/models.

    It is trained only if neither `side-by-side` nor an identical run has made it already.
    """
    out = layout.model_folder(name, seed)
    if take_ready_result(ready_model(name, seed), out):
        return
    if not _copy_identical_run(name, seed, out):
        train_seed(name, seed, out)


def _copy_identical_run(name: str, seed: int, out: Path) -> bool:
    """Copy the model of an earlier run with the same settings to `out`, if there is one.

    Return whether a model was copied.
    """
    run = RunSettings.load(layout.run_file(name))
    original = run.same_as
    if not original:
        return False
    run = _with_present_code(run)
    # A folder may be left from other settings, so it must record exactly these.
    expected = run.model_copy(update={"name": original, "same_as": None}).model_dump()
    folders = [layout.model_folder(original, seed)]
    # DVC may run this stage before the original's, whose model then still waits to be taken.
    waiting = ready_model(original, seed)
    if is_ready(waiting):
        folders.append(waiting)
    for folder in folders:
        if not folder.is_dir():
            continue
        description = read_json(folder / "model.json")
        if description["run"] == expected:
            with atomic_file(out) as draft:
                shutil.copytree(folder, draft)
                write_json(draft / "model.json", description | {"run": run.model_dump()})
            return True
    return False


def _with_present_code(run: RunSettings) -> RunSettings:
    """Return `run` with the digest of its code as that is now.

    When a stage runs without DVC, nothing has checked the digest in the run's file.
    """
    return run.model_copy(update={"code_digest": code_digest(training_files(run))})


def train_seed(name: str, seed: int, out: Path) -> None:
    """Train the run `name` with `seed` into the folder `out`, resuming if it was interrupted."""
    # These load torch, which takes seconds that a stage which only copies a model can save.
    from pipeline.inference import runtime
    from pipeline.stages._device import threads_for
    from pipeline.training import process_group
    from pipeline.training.data import TrainingPaths
    from pipeline.training.loop import train_run

    run = _with_present_code(RunSettings.load(layout.run_file(name)))
    device = runtime.own_models_device(run.train.device, "train.device")
    if process_group.under_torchrun():
        runtime.tune_process(run.train.threads)
    elif run.train.processes > 1:
        # Each of the new processes runs this stage again, and takes the branch above.
        runtime.check_processes(run.train.processes, device)
        process_group.launch_group(run.train.processes, ["train", name, str(seed)])
        return
    else:
        runtime.tune_process(run.train.threads or threads_for(run.model, device))
    with process_group.join_group(device) as group:
        paths = TrainingPaths(layout.CORPUS, layout.VOCABULARY, layout.VECTORS)
        train_run(run, seed, paths, out, layout.CHECKPOINTS, group)
