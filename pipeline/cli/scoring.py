"""Commands that use a trained model."""

import re
import sys
from pathlib import Path
from typing import Any

import click

from pipeline.base.errors import UserError
from pipeline.base.terminal import say, terminal_safe
from pipeline.cli import input_options
from pipeline.cli.options import SEED

_path = click.Path(path_type=Path)
_force = click.option("--force", is_flag=True, help="Overwrite files that exist.")


def _load(names: list[str], options: dict[str, Any]) -> list[Any]:
    """Takes the options of pretrained models out of `options`."""
    from pipeline.api import scoring as api

    own = {key: options.pop(key) for key in ("context", "stride", "precision", "start_token")}
    own = {key: value for key, value in own.items() if value is not None}
    takers = [name for name in names if name.startswith(api.HUB_PREFIX)] or names
    return [api.load_model(name, **(own if name in takers else {})) for name in names]


def _about(models: list[Any]) -> list[dict[str, Any]]:
    keys = ("name", "revision", "context", "stride", "precision")
    return [{key: getattr(m, key) for key in keys} for m in models if hasattr(m, "revision")]


def _title(model: str) -> str:
    from pipeline.api.scoring import HUB_PREFIX

    return model if model.startswith(HUB_PREFIX) else Path(model).resolve().name


@click.command()
@click.argument("model")
@click.argument("source", metavar="INPUT", type=_path)
@click.option("--out", type=_path, help="Write the rows to .csv or .parquet, or a page to .html.")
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
    "--mentions", type=_path, help="Also write a row per mention of annotated or marked INPUT."
)
@click.option("--resolver", type=_path, help="For --mentions: this resolver finds them in INPUT.")
@input_options.tokenized
@click.option("--particles", type=click.IntRange(1), help="Default: evaluate.particles.")
@click.option("--seed", type=SEED, help="Default: the first of evaluate.filter_seeds.")
@click.option(
    "--repeats",
    type=click.IntRange(1),
    help="Runs of the filter behind the standard error. Default: 4; 1 is faster and gives none.",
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
@_force
def score(
    model: str,
    source: Path,
    out: Path | None,
    mentions: Path | None,
    resolver: Path | None,
    against: str | None,
    force: bool,
    **options: Any,
) -> None:
    """Give each word of INPUT its surprisal under MODEL: a model folder, or hf:NAME.

    INPUT is a plain text file, a folder of .txt files, a table of items, or a file or folder in
    any corpus format. Without --out, the text is printed in colours.
    """
    from pipeline.api import coref as coref_api
    from pipeline.api import scoring as api
    from pipeline.inference.runtime import tune_process
    from pipeline.inputs.options import InputKeywords
    from pipeline.report import row_files as output
    from pipeline.report import score_page as page

    output.check_targets([mentions] if mentions else [], force, source=source)
    targets = [path for path in (out, mentions) if path]
    output.check_targets(targets, force, (*output.TABLE_SUFFIXES, ".html"), source)
    is_table = out is not None and out.suffix.lower() != ".html"
    if against and not out:
        raise UserError("--against needs --out: a page shows the difference, and a table has it.")
    if resolver and not mentions:
        raise UserError("--resolver needs --mentions FILE, for the mentions that it finds.")
    if not is_table:
        options["repeats"] = 1  # only a table shows the standard error
    tune_process(None)
    models = _load([model, against] if against else [model], options)
    trained, other = models[0], models[1] if against else None
    reading = options.keys() & InputKeywords.__annotations__
    if mentions:
        finder = coref_api.load_resolver(resolver) if resolver else None
        how = {key: options[key] for key in reading}
        mention_rows = api.score_mentions(trained, source, resolver=finder, **how)
    given = {key: value for key, value in options.items() if value is not None}
    words = api.score(trained, source, against=other, **given)
    if mentions:
        output.write_frame(mention_rows, mentions)
    if out and is_table:
        output.write_frame(words, out, about=_about(models))
    elif out:
        page.write_page(words, [_title(each) for each in (model, against) if each], out)
    else:
        click.echo("\n".join(output.coloured_lines(words, terminal_safe)))
        hint = "Colours show only on a terminal; --out FILE writes the numbers."
        click.echo(output.colour_key() if sys.stdout.isatty() else hint, err=True)


@click.command("next")
@click.argument("model")
@click.argument("prefix")
@click.option("--out", type=_path, help="Write the rows to this .csv or .parquet file.")
@input_options.for_tables
@input_options.for_text
@_force
def next_referent(model: str, prefix: str, out: Path | None, force: bool, **options: Any) -> None:
    """Say who or what MODEL expects to be mentioned after PREFIX.

    PREFIX marks its mentions: "[Mary]1 frightened [John]2 because". With --text-column or
    --lines, it names a file of such prefixes.
    """
    from pipeline.api import scoring as api
    from pipeline.report import row_files as output

    is_file = options["text_column"] or options["lines"]
    if not is_file and re.fullmatch(r"[^\[\]]*\.(csv|tsv|txt|xlsx|parquet)", prefix, re.IGNORECASE):
        raise UserError(f"To read the file {prefix}, give --text-column NAME or --lines.")
    output.check_targets([out] if out else [], force, source=Path(prefix) if is_file else None)
    source = Path(prefix) if is_file else prefix.encode(errors="replace").decode()
    rows = api.next_referent(api.load_model(model), source, **options)
    if out:
        output.write_frame(rows, out)
    else:
        say(rows.to_string(index=False, float_format="{:.3f}".format))


@click.command()
@click.argument("model")
@click.option(
    "--prompt", default="", help='Text to continue; it may mark mentions: "[Mary]1 left."'
)
@click.option("--length", type=click.IntRange(1), help="Words to add. Default: generation.length.")
@click.option(
    "--temperature",
    type=click.FloatRange(0),
    help="0 takes the likeliest. Default: generation.temperature.",
)
@click.option("--seed", type=SEED, help="Default: generation.seed.")
def generate(
    model: str, prompt: str, length: int | None, temperature: float | None, seed: int | None
) -> None:
    """Sample words and mentions from MODEL: a model folder, or hf:NAME."""
    from pipeline.api import scoring as api

    trained = api.load_model(model)
    say(
        api.to_text(
            api.generate(trained, prompt, length=length, temperature=temperature, seed=seed)
        )
    )


COMMANDS = (score, next_referent, generate)
