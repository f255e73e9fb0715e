"""Commands that use a trained model."""

import sys
from pathlib import Path

import click

from pipeline.cli.common import SEED, say, terminal_safe

_path = click.Path(path_type=Path)


@click.command()
@click.argument("model", type=_path)
@click.argument("source", metavar="INPUT", type=_path)
@click.option("--out", type=_path, help="Write a row per word to this .parquet or .csv file.")
@click.option(
    "--mentions", type=_path, help="Also write a row per mention; INPUT must be annotated."
)
@click.option(
    "--tokenized", is_flag=True, help="INPUT has a sentence a line and blanks between words."
)
@click.option("--particles", type=click.IntRange(1), help="Default: evaluate.particles.")
@click.option("--seed", type=SEED, help="Default: the first of evaluate.filter_seeds.")
@click.option("--force", is_flag=True, help="Overwrite files that exist.")
def score(
    model: Path,
    source: Path,
    out: Path | None,
    mentions: Path | None,
    tokenized: bool,
    particles: int | None,
    seed: int | None,
    force: bool,
) -> None:
    """Give each word of INPUT its surprisal under MODEL, a model folder.

    INPUT is a plain text file, a folder of .txt files, or a file or folder in any corpus
    format. Without --out, the text is printed in colours.
    """
    from pipeline import api
    from pipeline.inference.runtime import tune_process
    from pipeline.use import output

    output.check_targets([path for path in (out, mentions) if path], force)
    tune_process(None)
    trained = api.load_model(model)
    mention_rows = api.score_mentions(trained, source) if mentions else None
    words = api.score(trained, source, tokenized=tokenized, particles=particles, seed=seed)
    if mentions:
        output.write_frame(mention_rows, mentions)
    if out:
        output.write_frame(words, out)
        return
    click.echo("\n".join(output.coloured_lines(words, terminal_safe)))
    hint = "Colours show only on a terminal; --out FILE writes the numbers."
    click.echo(output.colour_key() if sys.stdout.isatty() else hint, err=True)


@click.command()
@click.argument("model", type=_path)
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
    model: Path, prompt: str, length: int | None, temperature: float | None, seed: int | None
) -> None:
    """Sample words and mentions from MODEL, a model folder."""
    from pipeline import api

    trained = api.load_model(model)
    say(
        api.to_text(
            api.generate(trained, prompt, length=length, temperature=temperature, seed=seed)
        )
    )


COMMANDS = (score, generate)
