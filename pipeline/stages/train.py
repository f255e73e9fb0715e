"""Train RUN with SEED, resuming if it was interrupted."""

from pathlib import Path

from pipeline.base import layout
from pipeline.stages._ready import ready_model, take


def run(name: str, seed: int) -> None:
    if not take(ready_model(name, seed), out := layout.model_folder(name, seed)):
        train_seed(name, seed, out)


def train_seed(name: str, seed: int, out: Path) -> None:
    from pipeline.config import RunSettings
    from pipeline.inference import runtime
    from pipeline.stages._device import threads_for
    from pipeline.training import process_group
    from pipeline.training.data import Inputs
    from pipeline.training.loop import train_run

    run = RunSettings.load(layout.run_file(name))
    device = runtime.choose_device(run.train.device, "train.device")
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
