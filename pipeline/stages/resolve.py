"""The stage `resolve`: scoring a trained resolver, with string matching as its baseline."""

from pipeline.base import layout
from pipeline.base.files import write_json, write_text
from pipeline.base.terminal import say
from pipeline.coref.evaluation import evaluate_resolver
from pipeline.coref.resolver import Resolver
from pipeline.measures.frame import figures_by_run
from pipeline.stages._device import training_device
from pipeline.stages._project import project_params


def run(name: str) -> None:
    """Score the resolver `name` on `evaluate.split`, write its report, and print the CoNLL F1."""
    params = project_params()
    resolver = Resolver.load(layout.RESOLVERS / name, training_device())
    table = evaluate_resolver(
        resolver, name, layout.CORPUS, layout.FEATURES / name, params.evaluate.split, params.report
    )
    write_text(layout.resolver_table(name), table.to_csv(index=False))
    scores = figures_by_run(table)
    write_json(layout.resolver_report(name), scores)
    for system, measures in scores.items():
        say(f"{system} on {params.evaluate.split}: CoNLL F1 {100 * measures['conll']:.1f}")
