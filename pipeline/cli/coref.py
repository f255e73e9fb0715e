"""Commands that find coreference."""

from pathlib import Path
from typing import Any

import click

from pipeline.base.terminal import say
from pipeline.cli import input_options

_path = click.Path(path_type=Path)


@click.command()
@click.argument("resolver", type=_path)
@click.argument("source", metavar="INPUT", type=_path)
@click.option("--out", type=_path, required=True, help="A .conllu, .conll, .jsonl or .html file.")
@input_options.for_text
@input_options.tokenized
@click.option("--force", is_flag=True, help="Overwrite a file that exists.")
def annotate(resolver: Path, source: Path, out: Path, force: bool, **how: Any) -> None:
    """Find the coreference in INPUT with RESOLVER, a folder such as data/resolvers/resolver.

    INPUT is a text file, a folder of .txt files, or a file or folder in any corpus format.
    """
    from pipeline.api import coref as coref_api
    from pipeline.corpus.writers import SUFFIXES
    from pipeline.inference.runtime import tune_process
    from pipeline.inputs.options import InputOptions
    from pipeline.inputs.reading import read_input
    from pipeline.project.template import params_anywhere
    from pipeline.report.row_files import check_targets, require_outside
    from pipeline.scoring.annotation import write_annotated

    check_targets([out], force, (*SUFFIXES, ".html"), source)
    if out.suffix.lower() in SUFFIXES:
        require_outside(out, source)
    tune_process(None)
    annotator = coref_api.load_resolver(resolver)
    texts = read_input(
        source, annotator, params_anywhere().mentions, InputOptions(**how, has_score_options=False)
    ).texts
    write_annotated(annotator, texts, out)
    say(f"Wrote {len(texts):,} model-labelled document(s) to {out}.")


@click.command(context_settings={"show_default": True})
@click.argument("resolver", type=_path)
@click.argument("model")
@click.option("--candidates", type=int, default=100, help="Clusterings of each document.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with fractions.")
def rerank(resolver: Path, model: str, candidates: int, as_json: bool) -> None:
    """Rerank RESOLVER's best clusterings of the project's corpus with the entity model MODEL."""
    from pipeline.api import coref as coref_api
    from pipeline.api import scoring as api
    from pipeline.inference.runtime import tune_process

    tune_process(None)
    both = coref_api.load_resolver(resolver), api.load_model(model)
    table = coref_api.rerank(*both, candidates=candidates)
    if as_json:
        click.echo(table.to_json(orient="index"))
        return
    weight = table.pop("weight")["reranked"]
    say((100 * table).to_string(float_format="{:.2f}".format, na_rep="", index_names=False))
    say(f"CoNLL F1 in percent. The development split gave the model a weight of {weight:g}.")


COMMANDS = (annotate, rerank)
