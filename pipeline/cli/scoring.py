"""The commands that score or continue text with a language model."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline.base.errors import UserError
from pipeline.base.files import PLOT_SUFFIXES, TABLE_SUFFIXES, check_targets
from pipeline.base.terminal import say
from pipeline.cli import options
from pipeline.cli.options import PATH, SEED, deliver, given_paths

if TYPE_CHECKING:
    import pandas as pd

# These options of `score` go to `load_model`.
_HUB_OPTIONS = ("context", "stride", "precision", "start_token", "referent_weights", "masked")
# Prompts always mark their mentions, and are split into words by us.
_NOT_FOR_PROMPTS = ("marked", "tokenized")
_FILE_NAME = re.compile(r"[^\[\]]*\.(csv|tsv|txt|xlsx|parquet)", re.IGNORECASE)


def _print_table(rows: "pd.DataFrame") -> None:
    """Print `rows` as a table with three decimals, without the columns that are wholly empty."""
    filled = rows.dropna(axis=1, how="all")
    say(filled.to_string(index=False, float_format="{:.3f}".format))


def _print_colours(words: "pd.DataFrame") -> None:
    """Print the scored text with each word coloured by its surprisal, and a key on stderr."""
    from pipeline.report.score_page import colour_key, coloured_lines

    click.echo("\n".join(coloured_lines(words)))
    hint = "Colours show only on a terminal; --out FILE writes the numbers."
    click.echo(colour_key(words) if sys.stdout.isatty() else hint, err=True)


def _print_text(words: "pd.DataFrame") -> None:
    """Print what `generate` wrote, given as a table with a row per word, as running text."""
    from pipeline.api.scoring import to_text

    say(to_text(words))


def _encodable(argument: str) -> str:
    """Return a command-line argument with a ? for each byte that was not valid in its encoding."""
    return argument.encode(errors="replace").decode()


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=PATH)
@click.option("--out", type=PATH, help="Write the rows to .csv or .parquet, or a page to .html.")
@options.for_input()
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
@click.option(
    "--mentions", type=PATH, help="Also write a row per mention, with its referent's surprisal."
)
@click.option(
    "--resolver",
    type=PATH,
    help="The resolver that finds the --mentions. Default for plain text: builtin-gum.",
)
@click.option(
    "--particles",
    type=click.IntRange(1),
    help="For entity models: guesses at the mentions that the particle filter follows. "
    "Default: 64.",
)
@click.option("--seed", type=SEED, help="The seed of that filter. Default: 1.")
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
    **arguments: Any,
) -> None:
    """Give each word, and each referent, its surprisal.

    MODEL is a model folder, or hf:NAME for a model on Hugging Face. INPUT is a text file, a folder
    of .txt files, a table of items, or a corpus. Without --out, the text is printed in colours.
    """
    from pipeline.api import scoring
    from pipeline.api.coref import load_resolver
    from pipeline.api.models import load_models
    from pipeline.inference.runtime import tune_process
    from pipeline.report import score_page

    check_targets(given_paths(mentions), force, source=source)
    targets = given_paths(out, mentions)
    check_targets(targets, force, (*TABLE_SUFFIXES, ".html"), source)
    check_targets(given_paths(plot), force, PLOT_SUFFIXES, source)
    if (plot or condition_column) and not (plot and arguments["unit"] == "region"):
        raise UserError("--condition-column needs --plot FILE, and that needs --unit region.")
    if pair_column and not condition_column:
        raise UserError("--pair-column needs --condition-column.")
    if against and not (out or plot):
        raise UserError("--against needs --out: a page shows the difference, and a table has it.")
    if resolver and not mentions:
        raise UserError("--resolver needs --mentions FILE, for the mentions that it finds.")
    options.reserve(force, out, mentions, plot)
    tune_process(None)

    # An option that was left out takes the function's default.
    arguments = {name: value for name, value in arguments.items() if value is not None}
    hub_options = {name: arguments.pop(name) for name in _HUB_OPTIONS if name in arguments}
    input_keywords = options.input_keywords(arguments)
    if arguments["marked"]:
        scoring.check_marks(source, **input_keywords)
    names = [model, against] if against else [model]
    titles, models = zip(*load_models(names, device, **hub_options), strict=True)

    # Both tables are made before either is written, so that a refusal leaves no file behind.
    if mentions:
        annotator = load_resolver(resolver, device) if resolver else None
        mention_rows = scoring.score_mentions(
            models[0], source, resolver=annotator, **input_keywords
        )
    words = scoring.score(models[0], source, against=models[1] if against else None, **arguments)
    if mentions:
        deliver(mention_rows, mentions, provenance)
    if out and out.suffix.lower() == ".html":
        score_page.write_page(words, titles, out)
    else:
        deliver(words, out, provenance, None if plot else _print_colours)
    if plot:
        means = scoring.plot_regions(
            words, plot, condition_column=condition_column, pair_column=pair_column
        )
        _print_table(means)
    elif out:
        say(f"Wrote {' and '.join(map(str, targets))}.")


@click.command("next")
@click.argument("model")
@click.argument("prefix")
@click.option("--out", type=PATH, help="Write the rows to this .csv or .parquet file.")
@options.for_input(without=_NOT_FOR_PROMPTS)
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
    **arguments: Any,
) -> None:
    """Say who or what a model expects to be mentioned next.

    PREFIX marks its mentions: "[The man]1 called [the woman]2 because". If it ends in one such as
    "[she]?", the answer is whom that wording means. With --text-column or --lines, PREFIX names a
    file of such prefixes.
    """
    import pipeline
    from pipeline.api.scoring import check_marks

    is_file = arguments["text_column"] or arguments["lines"]
    if not is_file and _FILE_NAME.fullmatch(prefix):
        raise UserError(
            f"To read the file {prefix}, give --text-column NAME if it is a table, or --lines if "
            "it has a prefix a line."
        )
    check_targets(given_paths(out), force, source=Path(prefix) if is_file else None)
    options.reserve(force, out)
    source = Path(prefix) if is_file else _encodable(prefix)
    check_marks(source, as_prompts=True, **arguments)
    loaded = pipeline.load_model(model, device, referent_weights=referent_weights)
    rows = pipeline.next_referent(loaded, source, **arguments)
    deliver(rows, out, provenance, _print_table)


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
@click.option(
    "--resolver", type=PATH, help="The resolver that finds that mention. Default: builtin-gum."
)
@click.option(
    "--temperature",
    type=click.FloatRange(0),
    help="Lower values favour likelier words, and 0 takes the likeliest. Default: 1.",
)
@click.option("--seed", type=SEED, help="The same seed draws the same words. Default: 1.")
@click.option("--samples", type=click.IntRange(1), help="Continuations of each prompt. Default: 1.")
@click.option("--out", type=PATH, help="Write a row per sample to this .csv or .parquet file.")
@options.for_input(without=_NOT_FOR_PROMPTS)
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
    **arguments: Any,
) -> None:
    """Sample continuations of a prompt or a table of prompts.

    MODEL is a folder or hf:NAME. INPUT is a file of prompts, such as a table with --text-column.
    """
    import pipeline
    from pipeline.api.scoring import check_marks
    from pipeline.inference.runtime import tune_process

    if source and prompt:
        raise UserError("Give a file of prompts or --prompt, not both.")
    check_targets(given_paths(out), force, source=source)
    options.reserve(force, out)
    if out and not arguments["samples"]:
        arguments["samples"] = 1  # A file gets a row per sample, and never a row per word.
    text = source or _encodable(prompt)
    if source or prompt.strip():
        input_keywords = options.input_keywords(arguments)
        if not source:
            input_keywords["plain"] = True  # The lines of --prompt are one text, and no list.
        check_marks(text, as_prompts=True, **input_keywords)
    tune_process(None)
    annotator = pipeline.load_resolver(resolver, device) if resolver else None
    loaded = pipeline.load_model(model, device)
    rows = pipeline.generate(loaded, text, resolver=annotator, **arguments)
    has_samples = "samples" in rows.attrs["provenance"]["options"]
    deliver(rows, out, provenance, _print_table if has_samples else _print_text)


COMMANDS = (score, next_referent, generate)
