"""Set every run the task NAME under `tasks`."""

from pipeline.base import layout
from pipeline.base.files import write_json
from pipeline.inference import runtime
from pipeline.stages._project import entry_of, project_params
from pipeline.tasks._running import run_on_project


def run(name: str) -> None:
    params = project_params()
    entry_of(params.tasks, name, "tasks")
    runtime.tune_process(params.evaluate.threads)
    device = runtime.choose_device(params.evaluate.device, "evaluate.device")
    write_json(layout.task_report(name), run_on_project(name, params, device))
