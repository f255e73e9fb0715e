"""Score every run on the entry NAME under `test_corpora`."""

from pipeline.base import layout
from pipeline.base.files import write_json
from pipeline.base.terminal import say
from pipeline.inference import runtime
from pipeline.scoring.comparison import compare_runs, flat_figures, for_terminal
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    params = project_params()
    entry_of(params.test_corpora, name, "test_corpora")
    runtime.tune_process(params.evaluate.threads)
    device = runtime.choose_device(params.evaluate.device, "evaluate.device")
    table = compare_runs(name, params, device)
    write_json(layout.report_on_corpus(name), flat_figures(table))
    say(for_terminal(table[table["genre"].isna()]))
