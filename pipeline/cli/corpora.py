"""The commands that inspect, convert and score annotated corpora."""

import json
from pathlib import Path
from typing import Any

import click

from pipeline.base.files import check_targets, require_outside
from pipeline.base.terminal import say
from pipeline.cli.options import PATH, reserve


@click.command()
@click.argument("path", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the documents as JSON.")
@click.option("--stats", is_flag=True, help="Print the counts alone; with --json, the totals.")
@click.option("--allow-masked", is_flag=True, help="Read skeleton files, whose words are masked.")
def inspect(path: Path, as_json: bool, stats: bool, allow_masked: bool) -> None:
    """Show what is read from a corpus file or folder."""
    from pipeline.corpus.inspection import Inspection
    from pipeline.project.template import params_anywhere

    inspection = Inspection(path, params_anywhere(), allow_masked)
    if as_json:
        facts = inspection.totals() if stats else {"documents": inspection.documents()}
        click.echo(json.dumps(facts))
    else:
        say("\n".join(inspection.description(with_sample=not stats)))
    for fault in inspection.collector.skipped:
        say(f"Skipped {fault}", err=True)


@click.command()
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, required=True, help="A .conllu, .conll or .jsonl file.")
@click.option("--force", is_flag=True, help="Overwrite a file that exists.")
def convert(source: Path, out: Path, force: bool) -> None:
    """Write a corpus file or folder in another format."""
    from pipeline.corpus.collect import read_documents
    from pipeline.corpus.discovery import select_files
    from pipeline.corpus.writers import SUFFIXES, write_corpus
    from pipeline.project.template import params_anywhere

    check_targets([out], force, SUFFIXES, source)
    require_outside(out, source)
    reserve(force, out)
    origin = select_files(source).origin()
    count = write_corpus(read_documents(source, params_anywhere().mentions), out, origin)
    say(f"Wrote {count:,} document(s) to {out}.")


@click.command()
@click.argument("key", type=PATH)
@click.argument("response", type=PATH)
@click.option(
    "--singletons/--no-singletons",
    default=True,
    help="Keep entities of one mention on both sides (the default), or drop them on both.",
)
@click.option(
    "--match",
    type=click.Choice(["exact", "head"]),
    default="exact",
    help="Pair mentions that have the same words (the default), or the same head.",
)
@click.option("--ignore-words", is_flag=True, help="Let the two spell their words differently.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with fractions.")
def coref_score(
    key: Path, response: Path, singletons: bool, as_json: bool, **arguments: Any
) -> None:
    """Score one annotation of coreference against another.

    KEY has the right answers. Both it and RESPONSE are a corpus file or folder.
    """
    from pipeline.api import corpora

    table = corpora.coref_score(key, response, singletons=singletons, **arguments)
    if not as_json:
        say((100 * table).to_string(float_format="{:.2f}".format, na_rep="", index_names=False))
        say(f"In percent. Singletons are {'kept' if singletons else 'dropped'} on both sides.")
        return
    # The last row, `conll`, has only an F1. The first three columns are precision, recall and F1.
    figures = table.iloc[:-1, :3].to_dict("index") | {"conll": table.loc["conll", "f1"]}
    intervals = table[["f1_low", "f1_high"]].dropna().T.to_dict("list")
    click.echo(json.dumps(figures | {"f1_intervals": intervals, "singletons": singletons}))


COMMANDS = (inspect, convert, coref_score)
