"""A command for each module of pipeline/stages. They run with or without DVC."""

from importlib import import_module
from typing import Any

import click

from pipeline.cli.options import SEED

# A stage takes the name of an entry in params.yaml, or a run and a seed, or nothing.
_NAME = [click.Argument(["name"])]
_RUN = [click.Argument(["name"], metavar="RUN"), click.Argument(["seed"], type=SEED)]
_CACHE_ONLY = click.Option(
    ["--cache-only"], is_flag=True, help="Only fill the cache; exit 69 if that fails."
)


def _stage(name: str, params: list[Any], about: str) -> click.Command:
    """Return a hidden click command that runs the pipeline stage `name`, such as "train".

    It calls `run` in pipeline/stages/<name>.py. `params` are its click arguments and options, and
    `about` is its help text.
    """

    def run(**arguments: Any) -> None:
        from pipeline.stages._guard import guarded

        with guarded(name, arguments.get("name")):
            import_module(f"pipeline.stages.{name.replace('-', '_')}").run(**arguments)

    return click.Command(name, callback=run, params=params, help=about, hidden=True)


COMMANDS = (
    _stage("code", [], "Write a digest of the code that each stage imports."),
    _stage("fetch", [_CACHE_ONLY], "Find or fetch the corpus that corpus.source names."),
    _stage("parse", [], "Read the corpus into Parquet tables."),
    _stage("vocab", [], "Build the vocabulary, and look up its word vectors."),
    _stage("configure", [], "Check all settings and print those in force for each run."),
    _stage("side-by-side", [], "Train and score on all cores what DVC is about to ask for."),
    _stage("train", _RUN, "Train RUN with SEED, resuming if it was interrupted."),
    _stage("evaluate", _RUN, "Score RUN with SEED under the four protocols."),
    _stage("continuations", [], "Continue development passages with each entity model."),
    _stage("tables", [], "Write the tables and reports/metrics.json."),
    _stage("plots", [], "Draw the figures, and write the curves for `dvc plots`."),
    _stage("page", [], "Gather tables and figures into reports/index.html."),
    _stage("viewer", [], "Write a page that shows the scored documents token by token."),
    _stage("states", _NAME, "Have the pretrained model NAME read the corpus."),
    _stage("encode", _NAME, "Have the encoder of the resolver NAME read the corpus."),
    _stage("train-resolver", _NAME, "Train the resolver NAME, resuming if it was interrupted."),
    _stage("resolve", _NAME, "Score the resolver NAME, and string matching."),
    _stage("label-text", _NAME, "Have a resolver label the entry NAME under `annotations`."),
    _stage("parse-more", _NAME, "Read the entry NAME under `corpora` into tables of its own."),
    _stage("evaluate-on", _NAME, "Score every run on the entry NAME under `test_corpora`."),
    _stage("run-task", _NAME, "Set every run the task NAME under `tasks`."),
)
