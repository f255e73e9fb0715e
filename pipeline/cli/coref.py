"""Commands on coreference files themselves."""

import json
from pathlib import Path

import click

from pipeline.cli.common import say

_path = click.Path(path_type=Path)


@click.command()
@click.argument("source", metavar="INPUT", type=_path)
@click.option("--out", type=_path, required=True, help="A .conllu, .conll or .jsonl file.")
@click.option("--force", is_flag=True, help="Overwrite a file that exists.")
def convert(source: Path, out: Path, force: bool) -> None:
    """Write INPUT, a file or folder in any corpus format, as one file in another."""
    from pipeline.corpus.collect import read_documents
    from pipeline.corpus.writers import SUFFIXES, write_corpus
    from pipeline.project import params_anywhere
    from pipeline.use.output import check_targets

    check_targets([out], force, SUFFIXES, source)
    count = write_corpus(read_documents(source, params_anywhere().mentions), out)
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
    from pipeline import api

    table = api.coref_score(key, response, singletons=singletons)
    if not as_json:
        say((100 * table).to_string(float_format="{:.2f}".format, na_rep="", index_names=False))
        say(f"In percent. Singletons are {'kept' if singletons else 'dropped'} on both sides.")
        return
    figures = table.iloc[:-1, :3].to_dict("index") | {"conll": table.loc["conll", "f1"]}
    intervals = table[["f1_low", "f1_high"]].dropna().T.to_dict("list")
    click.echo(json.dumps(figures | {"f1_intervals": intervals, "singletons": singletons}))


COMMANDS = (convert, coref_score)
