"""Train RUN with SEED, resuming if it was interrupted."""

from pipeline.base import layout
from pipeline.config import RunSettings
from pipeline.inference import runtime
from pipeline.training import process_group
from pipeline.training.data import Inputs
from pipeline.training.loop import train_run


def run(name: str, seed: int) -> None:
    settings = RunSettings.load(layout.run_file(name))
    device = runtime.choose_device(settings.train.device, "train.device")
    if settings.train.processes > 1 and not process_group.under_torchrun():
        runtime.check_processes(settings.train.processes, device)
        process_group.launch_group(settings.train.processes, ["train", name, str(seed)])
        return
    runtime.tune_process(settings.train.threads)
    out = layout.model_folder(name, seed)
    with process_group.join_group(device) as members:
        inputs = Inputs(layout.CORPUS, layout.VOCABULARY, layout.VECTORS)
        train_run(settings, seed, inputs, out, layout.CHECKPOINTS, members)
