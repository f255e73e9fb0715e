"""Commands that find, convert and score coreference."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.cli.common import say
from pipeline.errors import UserError

_path = click.Path(path_type=Path)


def _require_outside(out: Path, source: Path) -> None:
    if source.resolve() in out.resolve().parents:
        raise UserError(
            f"{out} is inside {source}, where it would count as input. Write elsewhere."
        )


@click.command()
@click.argument("source", metavar="INPUT", type=_path)
@click.option("--out", type=_path, required=True, help="A .conllu, .conll or .jsonl file.")
@click.option("--force", is_flag=True, help="Overwrite a file that exists.")
def convert(source: Path, out: Path, force: bool) -> None:
    """Write INPUT, a file or folder in any corpus format, as one file in another."""
    from pipeline.corpus.collect import read_documents
    from pipeline.corpus.discovery import select_files
    from pipeline.corpus.writers import SUFFIXES, write_corpus
    from pipeline.project import params_anywhere
    from pipeline.use.output import check_targets

    check_targets([out], force, SUFFIXES, source)
    _require_outside(out, source)
    origin = select_files(source).origin()
    count = write_corpus(read_documents(source, params_anywhere().mentions), out, origin)
    say(f"Wrote {count:,} document(s) to {out}.")


@click.command()
@click.argument("key", type=_path)
@click.argument("response", type=_path)
@click.option(
    "--singletons/--no-singletons",
    default=True,
    help="Keep entities of one mention on both sides (the default), or drop them on both.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with fractions.")
def coref_score(key: Path, response: Path, singletons: bool, as_json: bool) -> None:
    """Score the coreference of RESPONSE against KEY, each a corpus file or folder."""
    from pipeline import coref_api

    table = coref_api.coref_score(key, response, singletons=singletons)
    if not as_json:
        say((100 * table).to_string(float_format="{:.2f}".format, na_rep="", index_names=False))
        say(f"In percent. Singletons are {'kept' if singletons else 'dropped'} on both sides.")
        return
    figures = table.iloc[:-1, :3].to_dict("index") | {"conll": table.loc["conll", "f1"]}
    intervals = table[["f1_low", "f1_high"]].dropna().T.to_dict("list")
    click.echo(json.dumps(figures | {"f1_intervals": intervals, "singletons": singletons}))


@click.command()
@click.argument("resolver", type=_path)
@click.argument("source", metavar="INPUT", type=_path)
@click.option("--out", type=_path, required=True, help="A .conllu, .conll, .jsonl or .html file.")
@click.option("--lines", is_flag=True, help="Each line of the file is a document.")
@click.option(
    "--tokenized", is_flag=True, help="INPUT has a sentence a line and blanks between words."
)
@click.option("--plain", is_flag=True, help="The file is prose, whatever it looks like.")
@click.option("--force", is_flag=True, help="Overwrite a file that exists.")
def annotate(resolver: Path, source: Path, out: Path, force: bool, **how: Any) -> None:
    """Find the coreference in INPUT with RESOLVER, a folder such as data/resolvers/resolver.

    INPUT is a text file, a folder of .txt files, or a file or folder in any corpus format.
    """
    from pipeline import coref_api
    from pipeline.corpus.writers import SUFFIXES
    from pipeline.inference.runtime import tune_process
    from pipeline.project import params_anywhere
    from pipeline.use.annotation import write_annotated
    from pipeline.use.inputs import Reading, read_input
    from pipeline.use.output import check_targets

    check_targets([out], force, (*SUFFIXES, ".html"), source)
    if out.suffix.lower() in SUFFIXES:
        _require_outside(out, source)
    tune_process(None)
    annotator = coref_api.load_resolver(resolver)
    texts = read_input(
        source, annotator, params_anywhere().mentions, Reading(**how, has_score_options=False)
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
    from pipeline import api, coref_api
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


COMMANDS = (annotate, rerank, convert, coref_score)
