"""Score the resolver NAME, and string matching, on evaluate.split."""

from pipeline.base import layout
from pipeline.base.files import write_json
from pipeline.base.terminal import say
from pipeline.coref.evaluation import evaluate_resolver
from pipeline.coref.resolver import Resolver
from pipeline.stages._device import training_device
from pipeline.stages._project import project_params


def run(name: str) -> None:
    params, resolver = project_params(), Resolver.load(layout.RESOLVERS / name, training_device())
    figures = evaluate_resolver(
        resolver, name, layout.CORPUS, layout.FEATURES / name, params.evaluate.split, params.report
    )
    write_json(layout.resolver_report(name), figures)
    for run, found in figures.items():
        say(f"{run} on {params.evaluate.split}: CoNLL F1 {100 * found['conll']:.1f}")
