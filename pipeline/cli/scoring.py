"""Commands that use a trained model."""

import re
import sys
from pathlib import Path
from typing import Any

import click

from pipeline.base.errors import UserError
from pipeline.base.terminal import say, terminal_safe
from pipeline.cli import input_options, options
from pipeline.cli.options import PATH, SEED

_HUB_OPTIONS = ("context", "stride", "precision", "start_token")


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, help="Write the rows to .csv or .parquet, or a page to .html.")
@input_options.for_tables
@input_options.for_text
@click.option(
    "--unit",
    type=click.Choice(["word", "space", "region"]),
    default="word",
    help="A row per word (the default), per stretch between blanks, or per text cell.",
)
@click.option("--top", type=click.IntRange(0), default=0, help="Name this many likeliest words.")
@click.option("--against", metavar="MODEL", help="A second model, whose surprisal is subtracted.")
@input_options.marked
@click.option(
    "--mentions", type=PATH, help="Also write a row per mention of annotated or marked INPUT."
)
@click.option("--resolver", type=PATH, help="For --mentions: this resolver finds them in INPUT.")
@input_options.tokenized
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
@options.device
@options.force
def score(
    model: str,
    source: Path,
    out: Path | None,
    mentions: Path | None,
    resolver: Path | None,
    against: str | None,
    device: Any,
    force: bool,
    **given: Any,
) -> None:
    """Give each word of INPUT its surprisal under MODEL: a model folder, or hf:NAME.

    INPUT is a plain text file, a folder of .txt files, a table of items, or a file or folder in
    any corpus format. Without --out, the text is printed in colours.
    """
    from pipeline.api import scoring
    from pipeline.api.coref import load_resolver
    from pipeline.api.models import load_models
    from pipeline.inference.runtime import tune_process
    from pipeline.inputs.options import InputKeywords
    from pipeline.report import row_files, score_page

    row_files.check_targets([mentions] if mentions else [], force, source=source)
    targets = [path for path in (out, mentions) if path]
    row_files.check_targets(targets, force, (*row_files.TABLE_SUFFIXES, ".html"), source)
    if against and not out:
        raise UserError("--against needs --out: a page shows the difference, and a table has it.")
    if resolver and not mentions:
        raise UserError("--resolver needs --mentions FILE, for the mentions that it finds.")
    tune_process(None)
    given = {key: value for key, value in given.items() if value is not None}
    of_hub = {key: given.pop(key) for key in given.keys() & _HUB_OPTIONS}
    titles, models = zip(
        *load_models([model, against] if against else [model], device, **of_hub), strict=True
    )
    if mentions:
        finder = load_resolver(resolver, device) if resolver else None
        how = {key: given[key] for key in given.keys() & InputKeywords.__annotations__}
        mention_rows = scoring.score_mentions(models[0], source, resolver=finder, **how)
    words = scoring.score(models[0], source, against=models[1] if against else None, **given)
    if mentions:
        row_files.write_frame(mention_rows, mentions)
    if out and out.suffix.lower() == ".html":
        score_page.write_page(words, titles, out)
    elif out:
        row_files.write_frame(
            words, out, [each.scorer.about for each in models if each.scorer.about]
        )
    else:
        click.echo("\n".join(row_files.coloured_lines(words, terminal_safe)))
        hint = "Colours show only on a terminal; --out FILE writes the numbers."
        click.echo(row_files.colour_key() if sys.stdout.isatty() else hint, err=True)


@click.command("next")
@click.argument("model")
@click.argument("prefix")
@click.option("--out", type=PATH, help="Write the rows to this .csv or .parquet file.")
@input_options.for_tables
@input_options.for_text
@options.device
@options.force
def next_referent(
    model: str, prefix: str, out: Path | None, device: Any, force: bool, **given: Any
) -> None:
    """Say who or what MODEL expects to be mentioned after PREFIX.

    PREFIX marks its mentions: "[The man]1 called [the woman]2 because". With --text-column or
    --lines, it names a file of such prefixes.
    """
    import pipeline
    from pipeline.report import row_files

    is_file = given["text_column"] or given["lines"]
    if not is_file and re.fullmatch(r"[^\[\]]*\.(csv|tsv|txt|xlsx|parquet)", prefix, re.IGNORECASE):
        raise UserError(f"To read the file {prefix}, give --text-column NAME or --lines.")
    row_files.check_targets([out] if out else [], force, source=Path(prefix) if is_file else None)
    source = Path(prefix) if is_file else prefix.encode(errors="replace").decode()
    rows = pipeline.next_referent(pipeline.load_model(model, device), source, **given)
    if out:
        row_files.write_frame(rows, out)
    else:
        say(rows.to_string(index=False, float_format="{:.3f}".format))


@click.command()
@click.argument("model")
@click.option(
    "--prompt", default="", help='Text to continue; it may mark mentions: "[Mary]1 left."'
)
@click.option("--length", type=click.IntRange(1), help="Words to add. Default: 30.")
@click.option(
    "--temperature",
    type=click.FloatRange(0),
    help="0 takes the likeliest. Default: 1.",
)
@click.option("--seed", type=SEED, help="Default: 1.")
@options.device
def generate(model: str, prompt: str, device: Any, **given: Any) -> None:
    """Sample words and mentions from MODEL: a model folder, or hf:NAME."""
    from pipeline.api.models import load_model

    say(load_model(model, device).sample(prompt, **given))


COMMANDS = (score, next_referent, generate)
