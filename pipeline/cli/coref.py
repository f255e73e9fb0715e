"""Commands that find coreference."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline.base.files import TABLE_SUFFIXES, check_targets, require_outside
from pipeline.base.terminal import say
from pipeline.cli import options
from pipeline.cli.options import PATH
from pipeline.cli.scoring import deliver

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.api.coref import Annotation

_PRINTED = 20


@click.command()
@click.argument("paths", metavar="[RESOLVER] INPUT", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    type=PATH,
    help="A page (.html), a row per mention (.csv, .parquet), the text with names for its "
    "pronouns (.txt), or a corpus (.conllu, .conll, .jsonl).",
)
@click.option("--entities", type=PATH, help="Write a row per entity to .csv or .parquet.")
@click.option("--quotes", type=PATH, help="Write a row per quotation, with its speaker, likewise.")
@click.option(
    "--names",
    type=PATH,
    help="Your corrections: a table as --entities writes it, with a row for each character.",
)
@options.for_tables
@options.for_text
@options.tokenized
@options.device
@options.provenance
@options.force
def annotate(
    paths: tuple[Path, ...],
    out: Path | None,
    entities: Path | None,
    quotes: Path | None,
    names: Path | None,
    device: Any,
    provenance: bool,
    force: bool,
    **how: Any,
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
    resolver, source = (Path("builtin"), *paths)[-2:]
    targets = [path for path in (out, entities, quotes) if path]
    check_targets([path for path in (entities, quotes) if path], force, source=source)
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
    annotation = coref.Annotation(annotator, source, names, **how)
    rows = annotation.mentions()
    if out:
        _write(annotation, rows, source, out, provenance)
        say(f"Wrote {len(annotation.found):,} model-labelled document(s) to {out}.")
    if entities or not targets:
        deliver(table := coref.entities(rows), entities, provenance, _print_commonest)
    if entities:
        say(f"Wrote {len(table):,} model-labelled entities to {entities}.")
    if quotes:
        deliver(table := annotation.quotations(), quotes, provenance)
        say(f"Wrote {len(table):,} model-labelled quotation(s) to {quotes}.")


def _write(
    annotation: "Annotation", rows: "pd.DataFrame", source: Path, out: Path, provenance: bool
) -> None:
    from pipeline.api.coref import replace_pronouns
    from pipeline.base.files import atomic_file
    from pipeline.corpus.writers import SUFFIXES, write_corpus
    from pipeline.report.entity_page import write_entity_page
    from pipeline.text.document import ORIGIN

    if (suffix := out.suffix.lower()) in SUFFIXES:
        write_corpus((each.document() for each in annotation.found), out, ORIGIN)
    elif suffix == ".html":
        write_entity_page(annotation.found, out)
    elif suffix == ".txt":
        with atomic_file(out) as draft:
            draft.write_text(replace_pronouns(source, rows) + "\n", "utf-8", "replace")
    else:
        deliver(rows, out, provenance)


def _print_commonest(entities: "pd.DataFrame") -> None:
    shown = entities.groupby("document", sort=False).head(_PRINTED)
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
    both = coref.load_resolver(resolver, device), load_model(model, device)
    table = coref.rerank(*both, candidates=candidates)
    if as_json:
        click.echo(table.to_json(orient="index"))
        return
    weight = table.pop("weight")["reranked"]
    say((100 * table).to_string(float_format="{:.2f}".format, na_rep="", index_names=False))
    say(f"CoNLL F1 in percent. The development split gave the model a weight of {weight:g}.")


COMMANDS = (annotate, rerank)
