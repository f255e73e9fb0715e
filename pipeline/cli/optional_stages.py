"""The stages that appear with an entry under `pretrained` or `resolvers` in params.yaml."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

import click

from pipeline import layout
from pipeline.cli.common import project_params, say
from pipeline.errors import UserError, quoted

if TYPE_CHECKING:
    import torch

EntryT = TypeVar("EntryT")


def _entry(entries: Mapping[str, EntryT], name: str, section: str) -> EntryT:
    if name not in entries:
        raise UserError(f"params.yaml has no entry {quoted(name)} under `{section}`.")
    return entries[name]


def _device() -> "torch.device":
    from pipeline.inference import runtime

    params = project_params().train
    runtime.tune_process(params.threads)
    return runtime.choose_device(params.device, "train.device")


@click.command()
@click.argument("name")
def states(name: str) -> None:
    """Have the pretrained model NAME read the corpus, for all runs on it."""
    from pipeline.inference.states import store_states

    entry = _entry(project_params().pretrained, name, "pretrained")
    store_states(entry, layout.CORPUS, layout.STATES / name, layout.CHECKPOINTS, _device())


@click.command()
@click.argument("name")
def encode(name: str) -> None:
    """Have the encoder of the resolver NAME read the corpus."""
    from pipeline.coref.features import store_features

    entry = _entry(project_params().resolvers, name, "resolvers").encoder
    store_features(entry, layout.CORPUS, layout.FEATURES / name, layout.CHECKPOINTS, _device())


@click.command()
@click.argument("name")
def train_resolver(name: str) -> None:
    """Train the resolver NAME, resuming if it was interrupted."""
    from pipeline.coref import training

    entry = _entry(project_params().resolvers, name, "resolvers")
    paths = layout.CORPUS, layout.FEATURES / name, layout.RESOLVERS / name, layout.CHECKPOINTS
    training.train_resolver(entry, *paths, _device())


@click.command()
@click.argument("name")
def resolve(name: str) -> None:
    """Score the resolver NAME, and string matching, on evaluate.split."""
    from pipeline.coref.evaluation import evaluate_resolver
    from pipeline.coref.resolver import Resolver
    from pipeline.files import write_json

    params, resolver = project_params(), Resolver.load(layout.RESOLVERS / name, _device())
    figures = evaluate_resolver(
        resolver, name, layout.CORPUS, layout.FEATURES / name, params.evaluate.split, params.report
    )
    write_json(layout.resolver_report(name), figures)
    for run, found in figures.items():
        say(f"{run} on {params.evaluate.split}: CoNLL F1 {100 * found['conll']:.1f}")


COMMANDS = (states, encode, train_resolver, resolve)
