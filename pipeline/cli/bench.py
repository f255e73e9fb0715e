"""The command `bench`, with a subcommand for each benchmark.

A benchmark times several *contenders*, which are ways to do the same work. They take turns, so
that other work on the machine slows them all alike. A *round* is one turn of each.
"""

import json
from pathlib import Path

import click

from pipeline.base.terminal import say
from pipeline.cli import options

_COMMAND_ROWS = ("score", "next", "annotate", "novel", "memory")

_rounds = click.option(
    "--rounds", type=click.IntRange(1), default=3, help="How often each way of doing it is timed."
)


class _Benchmarks(click.Group):
    """A group of commands that runs `training` if no other is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse `args` as click does, with `training` as the subcommand if they name none.

        Return the arguments that click leaves unparsed.
        """
        is_named = args and (not args[0].startswith("-") or args[0] == "--help")
        return super().parse_args(ctx, args if is_named else ["training", *args])


@click.group(cls=_Benchmarks, context_settings={"show_default": True})
def bench() -> None:
    """Time a part of the product, by default its training."""


def _show(figures: dict[str, dict[str, float]], as_json: bool) -> None:
    """Print a benchmark's results, as JSON or with a line for each thing that was timed.

    `figures` maps each such thing's name to its measurements by name.
    """
    lines = (
        f"{name:<28}" + "  ".join(f"{key} {value:,}" for key, value in values.items())
        for name, values in figures.items()
    )
    say(json.dumps(figures, indent=2) if as_json else "\n".join(lines))


@bench.command()
@click.option("--run", "runs", multiple=True, help="Only this run; may be repeated.")
@click.option(
    "--vocabulary", type=click.IntRange(8), default=3618, help="Its size. The paper's is 11539."
)
@click.option(
    "--rounds", type=click.IntRange(1), default=11, help="How often each way of doing it is timed."
)
@click.option("--seconds", type=click.FloatRange(0), default=0.4, help="The length of each timing.")
@options.as_json
def training(
    runs: tuple[str, ...], vocabulary: int, rounds: int, seconds: float, as_json: bool
) -> None:
    """Time training against stock PyTorch and the machine's limit."""
    from pipeline.bench.training import measure
    from pipeline.project.template import params_anywhere

    _show(measure(params_anywhere(), runs, vocabulary, rounds, seconds), as_json)


@bench.command()
@click.argument("model")
@click.option("--items", type=click.IntRange(1), default=1000, help="Items, of ten words each.")
@click.option("--words", type=click.IntRange(10), multiple=True, help="Also a text this long.")
@_rounds
@click.option("--against-torch", is_flag=True, help="Also score such a text without the kernels.")
@options.as_json
def score(
    model: str, items: int, words: tuple[int, ...], rounds: int, against_torch: bool, as_json: bool
) -> None:
    """Time `score` on short items against one long text."""
    from pipeline.bench.scoring import measure

    _show(measure(model, items, words, rounds, against_torch), as_json)


@bench.command()
@click.argument("model", default="hf:openai-community/gpt2")
@click.option("--text", type=options.PATH, help="A text file. Default: random words.")
@click.option(
    "--tokens", type=click.IntRange(8), default=1000, help="Tokens to score, up to one window."
)
@_rounds
@options.as_json
def pretrained(model: str, text: Path | None, tokens: int, rounds: int, as_json: bool) -> None:
    """Time `score hf:` against plain transformers.

    If minicons is installed, it is timed too.
    """
    from pipeline.bench.pretrained import measure
    from pipeline.inputs.file_kinds import read_whole

    _show(measure(model, read_whole(text) if text else None, tokens, rounds), as_json)


@bench.command()
@click.argument("model")
@click.argument("corpus", type=options.PATH)
@_rounds
@options.as_json
def mentions(model: str, corpus: Path, rounds: int, as_json: bool) -> None:
    """Time `score --mentions` against plain `score`."""
    from pipeline.bench.scoring import measure_mentions

    _show(measure_mentions(model, corpus, rounds), as_json)


@bench.command("long-texts")
@click.argument("model")
@click.argument("corpus", type=options.PATH)
@click.option(
    "--words",
    type=click.IntRange(1),
    multiple=True,
    default=(300, 3000),
    help="A length to try; may repeat.",
)
@_rounds
@options.as_json
def long_texts(
    model: str, corpus: Path, words: tuple[int, ...], rounds: int, as_json: bool
) -> None:
    """Time `score` and `score --mentions` on texts of several lengths."""
    from pipeline.bench.long_texts import measure_long_texts

    _show(measure_long_texts(model, corpus, words, rounds), as_json)


@bench.command()
@click.argument("model", default="hf:HuggingFaceTB/SmolLM2-135M")
@click.option("--samples", type=click.IntRange(1), default=60, help="Samples of one prompt.")
@click.option("--words", type=click.IntRange(1), default=12, help="Words in each sample.")
@_rounds
@options.as_json
def generate(model: str, samples: int, words: int, rounds: int, as_json: bool) -> None:
    """Time `generate` against one batch of plain transformers."""
    from pipeline.bench.pretrained import measure_sampling

    _show(measure_sampling(model, samples, words, rounds), as_json)


@bench.command()
@click.argument("resolver", type=options.PATH)
@click.argument("text", type=options.PATH)
@click.option("--words", type=click.IntRange(1), default=5000, help="Words from the start of TEXT.")
@_rounds
@options.as_json
def resolver(resolver: Path, text: Path, words: int, rounds: int, as_json: bool) -> None:
    """Time `annotate` against its encoder's forward pass."""
    from pipeline.bench.scoring import measure_resolver
    from pipeline.inputs.file_kinds import read_whole

    _show(measure_resolver(resolver, read_whole(text), words, rounds), as_json)


@bench.command()
@click.argument("checkout", type=options.PATH)
@click.argument("novel", type=options.PATH, required=False)
@click.option(
    "--row", "rows", type=click.Choice(_COMMAND_ROWS), multiple=True, help="Only this; may repeat."
)
@click.option("--model", default="hf:HuggingFaceTB/SmolLM2-135M", help="For `score` and `next`.")
@click.option("--large-model", default="hf:HuggingFaceTB/SmolLM2-360M", help="For `memory`.")
@_rounds
@options.as_json
def commands(
    checkout: Path,
    novel: Path | None,
    rows: tuple[str, ...],
    model: str,
    large_model: str,
    rounds: int,
    as_json: bool,
) -> None:
    """Time whole commands against those of another version.

    CHECKOUT is the folder of that version, and NOVEL a long text file. The rows `score`, `next`
    and `annotate` time one sentence, also against a bare transformers script. `novel` times
    `annotate` on one core and on two. `memory` is the peak of `score --precision bfloat16`.
    """
    from pipeline.bench.commands import measure

    all_figures: dict[str, dict[str, float]] = {}
    for figures in measure(checkout, novel, rows or _COMMAND_ROWS, rounds, model, large_model):
        all_figures |= figures
        if not as_json:  # A row can take many minutes, so each is printed when it is ready.
            _show(figures, as_json)
    if as_json:
        _show(all_figures, as_json)


COMMANDS = (bench,)
