"""The commands that run a resolver, which finds mentions and says which belong together."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline.base.files import TABLE_SUFFIXES, check_targets, require_outside
from pipeline.base.terminal import say
from pipeline.cli import options
from pipeline.cli.options import PATH, deliver, given_paths

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.api.coref import Annotation

_ENTITIES_PRINTED = 20  # This many are printed for each document.


@click.command()
@click.argument("paths", metavar="[RESOLVER] INPUT", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    type=PATH,
    help="A page (.html), a row per mention (.csv, .parquet), the text with names for its "
    "pronouns (.txt), or a corpus (.conllu, .conll, .jsonl).",
)
@click.option("--entities", type=PATH, help="Write a row per entity to .csv or .parquet.")
@click.option(
    "--quotes", type=PATH, help="Write a row per quotation, with its speaker, to .csv or .parquet."
)
@click.option(
    "--names",
    type=PATH,
    help="Your corrections: a table as --entities writes it, with a row for each character.",
)
@click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "int8"]),
    default="auto",
    help="The default, auto, lets a builtin resolver read long texts in int8 where that is faster. "
    "It changes a few decisions, and float32 turns it off.",
)
@options.for_input(without=("marked",))
@options.device
@options.provenance
@options.force
def annotate(
    paths: tuple[Path, ...],
    out: Path | None,
    entities: Path | None,
    quotes: Path | None,
    names: Path | None,
    precision: Any,
    device: Any,
    provenance: bool,
    force: bool,
    **input_keywords: Any,
) -> None:
    """List a text's characters, their mentions, and who says what.

    INPUT is a text file, a folder of .txt files, a table or a corpus. RESOLVER is builtin for the
    people and places of fiction, which is the default, builtin-gum for everything, or a resolver's
    folder. If no file is to be written, the commonest entities are printed.
    """
    from pipeline.api import coref
    from pipeline.corpus.writers import SUFFIXES
    from pipeline.inference.runtime import tune_process

    if len(paths) > 2:
        raise click.UsageError("Give one INPUT. Several texts go into one folder.")
    resolver = paths[0] if len(paths) == 2 else Path("builtin")
    source = paths[-1]
    targets = given_paths(out, entities, quotes)
    check_targets(given_paths(entities, quotes), force, source=source)
    suffixes = (".html", *TABLE_SUFFIXES, ".txt", *SUFFIXES)
    check_targets(targets, force, suffixes, source)
    if names and names.resolve() in (path.resolve() for path in targets):
        raise click.UsageError(f"{names} holds your corrections. Write to another file.")
    if out and out.suffix.lower() in (".txt", *SUFFIXES):
        require_outside(out, source)
    options.reserve(force, *targets)
    tune_process(None)

    annotator = coref.lazy_resolver(resolver, device)
    if quotes:
        coref.require_book_reader(annotator)
    annotation = coref.Annotation(annotator, source, names, precision, **input_keywords)
    rows = annotation.mentions()
    if out:
        _write_out(annotation, rows, source, out, provenance)
        say(f"Wrote {len(annotation.found):,} model-labelled document(s) to {out}.")
    if entities or not targets:
        table = coref.entities(rows)
        deliver(table, entities, provenance, _print_commonest)
    if entities:
        say(f"Wrote {len(table):,} model-labelled entities to {entities}.")
    if quotes:
        table = annotation.quotations()
        deliver(table, quotes, provenance)
        say(f"Wrote {len(table):,} model-labelled quotation(s) to {quotes}.")


def _write_out(
    annotation: "Annotation", rows: "pd.DataFrame", source: Path, out: Path, provenance: bool
) -> None:
    """Write the coreference found in the input `source` to `out`, in the format of its suffix.

    That is an annotated corpus, an .html page, a .txt file with names in place of pronouns, or else
    the table `rows`, which has a row per mention. With `provenance`, that table gets columns that
    record the resolver and the options.
    """
    from pipeline.api.coref import replace_pronouns
    from pipeline.base.files import atomic_file
    from pipeline.corpus.writers import SUFFIXES, write_corpus
    from pipeline.report.entity_page import write_entity_page
    from pipeline.text.document import MODEL_LABELLED_NOTE

    if (suffix := out.suffix.lower()) in SUFFIXES:
        write_corpus((found.document() for found in annotation.found), out, MODEL_LABELLED_NOTE)
    elif suffix == ".html":
        write_entity_page(annotation.found, out)
    elif suffix == ".txt":
        with atomic_file(out) as draft:
            draft.write_text(replace_pronouns(source, rows) + "\n", "utf-8", "replace")
    else:
        deliver(rows, out, provenance)


def _print_commonest(entities: "pd.DataFrame") -> None:
    """Print each document's top rows of the table `entities`, and which flags give the rest.

    A line has an entity's number of mentions, its type if known, and its names.
    """
    shown = entities.groupby("document", sort=False).head(_ENTITIES_PRINTED)
    columns = ["mentions", "name", "other_names"]
    if shown["type"].notna().any():
        columns.insert(1, "type")
    if shown["document"].nunique() > 1:
        columns.insert(0, "document")
    say(shown[columns].to_string(index=False, max_colwidth=45) if len(shown) else "No entities.")
    say("These are model-labelled. --entities FILE.csv has all, and --out FILE.html shows them.")


@click.command(context_settings={"show_default": True})
@click.argument("resolver", type=PATH)
@click.argument("model")
@click.option("--candidates", type=int, default=100, help="Clusterings of each document.")
@options.device
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with fractions.")
def rerank(resolver: Path, model: str, candidates: int, device: Any, as_json: bool) -> None:
    """Test whether an entity model improves on a resolver.

    MODEL reranks RESOLVER's best clusterings of the project's corpus.
    """
    from pipeline.api import coref
    from pipeline.api.models import load_model
    from pipeline.inference.runtime import tune_process

    tune_process(None)
    annotator = coref.load_resolver(resolver, device)
    table = coref.rerank(annotator, load_model(model, device), candidates=candidates)
    if as_json:
        click.echo(table.to_json(orient="index"))
        return
    weight = table.pop("weight")["reranked"]
    say((100 * table).to_string(float_format="{:.2f}".format, na_rep="", index_names=False))
    say(f"CoNLL F1 in percent. The development split gave the model a weight of {weight:g}.")


COMMANDS = (annotate, rerank)
