"""Commands that use a trained model."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline.base.errors import UserError
from pipeline.base.files import PLOT_SUFFIXES, TABLE_SUFFIXES, check_targets, require_outside
from pipeline.base.terminal import say
from pipeline.cli import options
from pipeline.cli.options import PATH, SEED

if TYPE_CHECKING:
    import pandas as pd

_HUB_OPTIONS = ("context", "stride", "precision", "start_token", "referent_weights", "masked")


def deliver(
    rows: "pd.DataFrame",
    out: Path | None,
    provenance: bool,
    show: Callable[["pd.DataFrame"], None] | None = None,
) -> None:
    """Write `rows` to `out`, or else `show` them."""
    from pipeline.report.row_files import write_frame
    from pipeline.scoring.provenance import as_columns

    if out:
        write_frame(as_columns(rows) if provenance else rows, out)
    elif show:
        show(rows)
        if provenance:
            say(json.dumps(rows.attrs))


def _print_table(rows: "pd.DataFrame") -> None:
    say(rows.dropna(axis=1, how="all").to_string(index=False, float_format="{:.3f}".format))


def _print_colours(words: "pd.DataFrame") -> None:
    from pipeline.report.score_page import colour_key, coloured_lines

    click.echo("\n".join(coloured_lines(words)))
    hint = "Colours show only on a terminal; --out FILE writes the numbers."
    click.echo(colour_key(words) if sys.stdout.isatty() else hint, err=True)


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, help="Write the rows to .csv or .parquet, or a page to .html.")
@options.for_tables
@options.for_text
@click.option(
    "--unit",
    type=click.Choice(["word", "space", "region"]),
    default="word",
    help="A row per word (the default), per stretch between blanks, or per text cell.",
)
@click.option("--top", type=click.IntRange(0), default=0, help="Name this many likeliest words.")
@click.option("--against", metavar="MODEL", help="A second model, whose surprisal is subtracted.")
@click.option("--plot", type=PATH, help="With --unit region: draw the means to .png, .pdf or .svg.")
@click.option(
    "--condition-column",
    multiple=True,
    metavar="NAME",
    help="For --plot: a line for each value of this column. May be repeated.",
)
@click.option(
    "--pair-column",
    metavar="NAME",
    help="For --plot: it names the item that conditions share. Default: a column such as `item`.",
)
@options.marked
@click.option(
    "--mentions", type=PATH, help="Also write a row per mention, with its referent's surprisal."
)
@click.option("--resolver", type=PATH, help="Finds --mentions. For plain text: builtin-gum.")
@options.tokenized
@click.option("--particles", type=click.IntRange(1), help="In each run of the filter. Default: 64.")
@click.option("--seed", type=SEED, help="Of the filter. Default: 1.")
@click.option(
    "--repeats",
    type=click.IntRange(1),
    help="Runs of the filter, which are pooled. Default: 4; 1 gives no standard error.",
)
@click.option(
    "--space-correction/--no-space-correction",
    default=True,
    help="For hf: models: a word pays for the space after it (the default), or the one before.",
)
@click.option(
    "--context", type=int, help="For hf: models: tokens in a window. Default: theirs, up to 2048."
)
@click.option("--stride", type=int, help="Tokens between windows. Default: half the context.")
@click.option(
    "--precision",
    type=click.Choice(["float32", "bfloat16"]),
    help="For hf: models: bfloat16 is less exact, and faster on hardware that has it.",
)
@click.option(
    "--start-token/--no-start-token",
    default=None,
    help="For hf: models: read the start token first (the default), or leave it out.",
)
@click.option(
    "--masked", is_flag=True, help="MODEL is a masked model such as BERT: give pseudo-surprisal."
)
@options.referent_weights
@options.device
@options.provenance
@options.force
def score(
    model: str,
    source: Path,
    out: Path | None,
    mentions: Path | None,
    resolver: Path | None,
    against: str | None,
    plot: Path | None,
    condition_column: tuple[str, ...],
    pair_column: str | None,
    device: Any,
    provenance: bool,
    force: bool,
    **given: Any,
) -> None:
    """Give each word, and each referent, its surprisal.

    MODEL is a model folder, or hf:NAME for a model on Hugging Face. INPUT is a text file, a folder
    of .txt files, a table of items, or a corpus. Without --out, the text is printed in colours.
    """
    from pipeline.api import scoring
    from pipeline.api.coref import load_resolver
    from pipeline.api.models import load_models
    from pipeline.inference.runtime import tune_process
    from pipeline.inputs.options import InputKeywords
    from pipeline.report import score_page

    check_targets([mentions] if mentions else [], force, source=source)
    targets = [path for path in (out, mentions) if path]
    check_targets(targets, force, (*TABLE_SUFFIXES, ".html"), source)
    check_targets([plot] if plot else [], force, PLOT_SUFFIXES, source)
    if (plot or condition_column) and not (plot and given["unit"] == "region"):
        raise UserError("--condition-column needs --plot FILE, and that needs --unit region.")
    if pair_column and not condition_column:
        raise UserError("--pair-column needs --condition-column.")
    if against and not (out or plot):
        raise UserError("--against needs --out: a page shows the difference, and a table has it.")
    if resolver and not mentions:
        raise UserError("--resolver needs --mentions FILE, for the mentions that it finds.")
    options.reserve(force, out, mentions, plot)
    tune_process(None)
    given = {key: value for key, value in given.items() if value is not None}
    of_hub = {key: given.pop(key) for key in given.keys() & _HUB_OPTIONS}
    how = {key: given[key] for key in given.keys() & InputKeywords.__annotations__}
    if given["marked"]:
        scoring.check_marks(source, **how)
    titles, models = zip(
        *load_models([model, against] if against else [model], device, **of_hub), strict=True
    )
    if mentions:
        finder = load_resolver(resolver, device) if resolver else None
        mention_rows = scoring.score_mentions(models[0], source, resolver=finder, **how)
    words = scoring.score(models[0], source, against=models[1] if against else None, **given)
    if mentions:
        deliver(mention_rows, mentions, provenance)
    if out and out.suffix.lower() == ".html":
        score_page.write_page(words, titles, out)
    else:
        deliver(words, out, provenance, None if plot else _print_colours)
    if plot:
        columns: Any = {"condition_column": condition_column, "pair_column": pair_column}
        _print_table(scoring.plot_regions(words, plot, **columns))
    elif out:
        say(f"Wrote {' and '.join(map(str, targets))}.")


@click.command("next")
@click.argument("model")
@click.argument("prefix")
@click.option("--out", type=PATH, help="Write the rows to this .csv or .parquet file.")
@options.for_tables
@options.for_text
@options.referent_weights
@options.device
@options.provenance
@options.force
def next_referent(
    model: str,
    prefix: str,
    out: Path | None,
    referent_weights: Path | None,
    device: Any,
    provenance: bool,
    force: bool,
    **given: Any,
) -> None:
    """Say who or what a model expects to be mentioned next.

    PREFIX marks its mentions: "[The man]1 called [the woman]2 because". If it ends in one such as
    "[she]?", the answer is whom that wording means. With --text-column or --lines, PREFIX names a
    file of such prefixes.
    """
    import pipeline
    from pipeline.api.scoring import check_marks

    is_file = given["text_column"] or given["lines"]
    if not is_file and re.fullmatch(r"[^\[\]]*\.(csv|tsv|txt|xlsx|parquet)", prefix, re.IGNORECASE):
        raise UserError(
            f"To read the file {prefix}, give --text-column NAME if it is a table, or --lines if "
            "it has a prefix a line."
        )
    check_targets([out] if out else [], force, source=Path(prefix) if is_file else None)
    options.reserve(force, out)
    source = Path(prefix) if is_file else prefix.encode(errors="replace").decode()
    check_marks(source, as_prompts=True, **given)
    loaded = pipeline.load_model(model, device, referent_weights=referent_weights)
    deliver(pipeline.next_referent(loaded, source, **given), out, provenance, _print_table)


@click.command()
@click.argument("model")
@click.argument("source", metavar="[INPUT]", type=PATH, required=False)
@click.option(
    "--prompt", default="", help='Text to continue; it may mark mentions: "[Mary]1 left."'
)
@click.option("--length", type=click.IntRange(1), help="Words to add. Default: 30.")
@click.option(
    "--stop",
    type=click.Choice(["sentence"]),
    help="End a sample with its sentence, or else after --length words, which is then 100.",
)
@click.option(
    "--top-p",
    type=click.FloatRange(0, 1, min_open=True),
    help="Draw from the likeliest tokens that together have this probability. Default: 1.",
)
@click.option(
    "--referents", is_flag=True, help="Say whom each continuation mentions first, and in what form."
)
@click.option("--resolver", type=PATH, help="Finds that first mention. Default: builtin-gum.")
@click.option(
    "--temperature",
    type=click.FloatRange(0),
    help="0 takes the likeliest. Default: 1.",
)
@click.option("--seed", type=SEED, help="Default: 1.")
@click.option("--samples", type=click.IntRange(1), help="Of each prompt. Default: 1.")
@click.option("--out", type=PATH, help="Write a row per sample to this .csv or .parquet file.")
@options.for_tables
@options.for_text
@options.device
@options.provenance
@options.force
def generate(
    model: str,
    source: Path | None,
    prompt: str,
    out: Path | None,
    resolver: Path | None,
    device: Any,
    provenance: bool,
    force: bool,
    **given: Any,
) -> None:
    """Sample continuations of a prompt or a table of prompts.

    MODEL is a folder or hf:NAME. INPUT is a file of prompts, such as a table with --text-column.
    """
    import pipeline
    from pipeline.api.scoring import check_marks
    from pipeline.inference.runtime import tune_process
    from pipeline.inputs.options import InputKeywords

    if source and prompt:
        raise UserError("Give a file of prompts or --prompt, not both.")
    check_targets([out] if out else [], force, source=source)
    options.reserve(force, out)
    given["samples"] = given["samples"] or (1 if out else None)
    text = source or prompt.encode(errors="replace").decode()
    if source or prompt.strip():
        how = {key: given[key] for key in given.keys() & InputKeywords.__annotations__}
        how["plain"] |= not source  # the lines of --prompt are one text
        check_marks(text, as_prompts=True, **how)
    tune_process(None)
    finder = pipeline.load_resolver(resolver, device) if resolver else None
    rows = pipeline.generate(pipeline.load_model(model, device), text, resolver=finder, **given)
    has_samples = "samples" in rows.attrs["provenance"]["options"]
    deliver(
        rows,
        out,
        provenance,
        _print_table if has_samples else lambda _: say(pipeline.to_text(rows)),
    )


@click.command("fit-referents")
@click.argument("model")
@click.option("--on", type=PATH, required=True, help="An annotated English corpus.")
@click.option("--out", type=PATH, required=True, help="A .json file, for --referent-weights.")
@click.option("--split", type=options.SPLIT, help="Default: a named training split, else all.")
@click.option("--limit", type=click.IntRange(1), help="Fit on this many evenly spaced documents.")
@click.option("--widen-heads", is_flag=True, help="The corpus marks only each phrase's head.")
@click.option("--new-bias", type=float, default=0.0, help="Add it to the log odds of a new entity.")
@options.device
@options.force
def fit_referents(model: str, out: Path, device: Any, force: bool, **given: Any) -> None:
    """Fit referent prediction to a corpus's way of annotating.

    MODEL is hf:NAME. The weights then serve any such model.
    """
    import pipeline
    from pipeline.inference.runtime import tune_process

    check_targets([out], force, [".json"], given["on"])
    require_outside(out, given["on"])
    options.reserve(force, out)
    tune_process(None)
    weights = pipeline.fit_referents(pipeline.load_model(model, device), out=out, **given)
    say(f"Wrote {len(weights)} weights to {out}.")


COMMANDS = (score, next_referent, generate, fit_referents)
