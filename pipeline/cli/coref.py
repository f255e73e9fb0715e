"""Commands that find coreference."""

from pathlib import Path
from typing import Any

import click

from pipeline.base.terminal import say
from pipeline.cli import input_options, options
from pipeline.cli.options import PATH


@click.command()
@click.argument("resolver", type=PATH)
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, required=True, help="A .conllu, .conll, .jsonl or .html file.")
@input_options.for_text
@input_options.tokenized
@options.device
@options.force
def annotate(resolver: Path, source: Path, out: Path, device: Any, force: bool, **how: Any) -> None:
    """Find the coreference in INPUT with RESOLVER, a folder such as data/resolvers/resolver.

    INPUT is a text file, a folder of .txt files, or a file or folder in any corpus format.
    """
    from pipeline.api import coref
    from pipeline.corpus.writers import SUFFIXES
    from pipeline.inference.runtime import tune_process
    from pipeline.inputs.options import InputOptions
    from pipeline.inputs.reading import read_input
    from pipeline.project import defaults
    from pipeline.report.entity_page import write_annotated
    from pipeline.report.row_files import check_targets, require_outside

    check_targets([out], force, (*SUFFIXES, ".html"), source)
    if out.suffix.lower() in SUFFIXES:
        require_outside(out, source)
    tune_process(None)
    annotator = coref.load_resolver(resolver, device)
    texts = read_input(
        source, annotator, defaults.MENTIONS, InputOptions(**how, has_score_options=False)
    ).texts
    write_annotated(annotator, texts, out)
    say(f"Wrote {len(texts):,} model-labelled document(s) to {out}.")


@click.command(context_settings={"show_default": True})
@click.argument("resolver", type=PATH)
@click.argument("model")
@click.option("--candidates", type=int, default=100, help="Clusterings of each document.")
@options.device
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with fractions.")
def rerank(resolver: Path, model: str, candidates: int, device: Any, as_json: bool) -> None:
    """Rerank RESOLVER's best clusterings of the project's corpus with the entity model MODEL."""
    from pipeline.api import coref
    from pipeline.api.models import load_model
    from pipeline.inference.runtime import tune_process

    tune_process(None)
    both = coref.load_resolver(resolver, device), load_model(model, device)
    table = coref.rerank(*both, candidates=candidates)
    if as_json:
        click.echo(table.to_json(orient="index"))
        return
    weight = table.pop("weight")["reranked"]
    say((100 * table).to_string(float_format="{:.2f}".format, na_rep="", index_names=False))
    say(f"CoNLL F1 in percent. The development split gave the model a weight of {weight:g}.")


COMMANDS = (annotate, rerank)
