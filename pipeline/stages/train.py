"""Train RUN with SEED, resuming if it was interrupted."""

import shutil
from pathlib import Path

from pipeline.base import layout
from pipeline.base.files import atomic_file, read_json, write_json
from pipeline.config import RunSettings
from pipeline.project.code_digest import code_digest, training_files
from pipeline.stages._ready import is_ready, ready_model, take


def run(name: str, seed: int) -> None:
    out = layout.model_folder(name, seed)
    if not (take(ready_model(name, seed), out) or _copy_twin(name, seed, out)):
        train_seed(name, seed, out)


def _copy_twin(name: str, seed: int, out: Path) -> bool:
    """Return whether another run has these settings, and its model was there to be copied."""
    run = RunSettings.load(layout.run_file(name))
    if not (twin := run.same_as):
        return False
    run = _with_present_code(run)
    wanted = run.model_copy(update={"name": twin, "same_as": None}).model_dump()
    folders = [layout.model_folder(twin, seed)]
    if is_ready(held := ready_model(twin, seed)):
        folders.append(held)
    for folder in folders:
        if folder.is_dir() and (about := read_json(folder / "model.json"))["run"] == wanted:
            with atomic_file(out) as draft:
                shutil.copytree(folder, draft)
                write_json(draft / "model.json", about | {"run": run.model_dump()})
            return True
    return False


def _with_present_code(run: RunSettings) -> RunSettings:
    """Return `run` with its code's digest, since without DVC nothing has checked the stored one."""
    return run.model_copy(update={"code_digest": code_digest(training_files(run))})


def train_seed(name: str, seed: int, out: Path) -> None:
    from pipeline.inference import runtime
    from pipeline.stages._device import threads_for
    from pipeline.training import process_group
    from pipeline.training.data import Inputs
    from pipeline.training.loop import train_run

    run = _with_present_code(RunSettings.load(layout.run_file(name)))
    device = runtime.own_models_device(run.train.device, "train.device")
    if process_group.under_torchrun():
        runtime.tune_process(run.train.threads)
    elif run.train.processes > 1:
        runtime.check_processes(run.train.processes, device)
        process_group.launch_group(run.train.processes, ["train", name, str(seed)])
        return
    else:
        runtime.tune_process(run.train.threads or threads_for(run.model, device))
    with process_group.join_group(device) as group:
        inputs = Inputs(layout.CORPUS, layout.VOCABULARY, layout.VECTORS)
        train_run(run, seed, inputs, out, layout.CHECKPOINTS, group)
