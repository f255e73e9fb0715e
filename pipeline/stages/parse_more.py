"""Read the entry NAME under `corpora` into tables of its own."""

from pipeline.base import layout
from pipeline.base.terminal import say
from pipeline.scoring.more_corpora import write_entry
from pipeline.stages._project import entry_of, project_params


def run(name: str) -> None:
    params = project_params()
    entry_of(params.corpora, name, "corpora")
    say(f"{name}: {write_entry(name, params, layout.CORPUS, layout.CORPORA / name)}")
