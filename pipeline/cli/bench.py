"""The benchmark commands."""

import json
from pathlib import Path

import click

from pipeline.base.terminal import say

_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_one_run = click.option("--run", default="entitynlm", show_default=True, help="The run to train.")


def _show(figures: dict[str, dict[str, float]], as_json: bool) -> None:
    lines = (
        f"{name:<28}" + "  ".join(f"{key} {value:,}" for key, value in values.items())
        for name, values in figures.items()
    )
    say(json.dumps(figures, indent=2) if as_json else "\n".join(lines))


@click.command(context_settings={"show_default": True})
@click.option("--run", "runs", multiple=True, help="Only this run; may be repeated.")
@click.option("--vocabulary", type=click.IntRange(8), default=3618, help="The paper's is 11539.")
@click.option("--rounds", type=click.IntRange(1), default=11, help="Turns of each contender.")
@click.option("--seconds", type=click.FloatRange(0), default=0.4, help="Length of a turn.")
@_as_json
def bench(
    runs: tuple[str, ...], vocabulary: int, rounds: int, seconds: float, as_json: bool
) -> None:
    """Time training against stock PyTorch and against the machine's limit."""
    from pipeline.bench.suites import training_speed
    from pipeline.project.template import params_anywhere

    _show(training_speed(params_anywhere(), runs, vocabulary, rounds, seconds), as_json)


@click.command(context_settings={"show_default": True})
@click.option("--words", type=click.IntRange(10_000), default=1_600_000, help="The smaller size.")
@_one_run
@_as_json
def bench_corpus(words: int, run: str, as_json: bool) -> None:
    """Time parsing and training at the size of OntoNotes and at ten times that."""
    from pipeline.bench.suites import corpus_growth
    from pipeline.project.template import params_anywhere

    _show(corpus_growth(params_anywhere(), run, words), as_json)


@click.command(context_settings={"show_default": True})
@click.option("--tokens", type=click.IntRange(100), default=210_000, help="The novel's length.")
@click.option("--particles", type=click.IntRange(1), default=4, help="For `marginal`.")
@_one_run
@_as_json
def bench_novel(tokens: int, particles: int, run: str, as_json: bool) -> None:
    """Time training and scoring on one document with thousands of entities."""
    from pipeline.bench.suites import novel_growth
    from pipeline.project.template import params_anywhere

    _show(novel_growth(params_anywhere(), run, tokens, particles), as_json)


@click.command(context_settings={"show_default": True})
@click.argument("model")
@click.option("--items", type=click.IntRange(1), default=1000, help="Of ten words each.")
@click.option("--words", type=click.IntRange(10), multiple=True, help="Also a text this long.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Turns of each contender.")
@_as_json
def bench_score(model: str, items: int, words: tuple[int, ...], rounds: int, as_json: bool) -> None:
    """Time `score` on short items against the same words as one text."""
    from pipeline.bench.suites import scoring_cost

    _show(scoring_cost(model, items, words, rounds), as_json)


@click.command(context_settings={"show_default": True})
@click.argument("model", default="hf:openai-community/gpt2")
@click.option("--text", type=click.Path(path_type=Path), help="A text file; else random words.")
@click.option("--tokens", type=click.IntRange(8), default=1000, help="At most one window.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Turns of each contender.")
@_as_json
def bench_pretrained(
    model: str, text: Path | None, tokens: int, rounds: int, as_json: bool
) -> None:
    """Time `score hf:` against plain transformers, and against minicons if that is installed."""
    from pipeline.bench.pretrained import measure
    from pipeline.inputs.file_kinds import read_whole

    _show(measure(model, read_whole(text) if text else None, tokens, rounds), as_json)


@click.command(context_settings={"show_default": True})
@click.argument("resolver", type=click.Path(path_type=Path))
@click.argument("text", type=click.Path(path_type=Path))
@click.option("--words", type=click.IntRange(1), default=5000, help="From the start of TEXT.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Turns of each contender.")
@_as_json
def bench_resolver(resolver: Path, text: Path, words: int, rounds: int, as_json: bool) -> None:
    """Time `annotate` on the file TEXT against the forward pass of its encoder alone."""
    from pipeline.bench.resolver import measure
    from pipeline.inputs.file_kinds import read_whole

    _show(measure(resolver, read_whole(text), words, rounds), as_json)


@click.command(context_settings={"show_default": True})
@click.argument("commit", default="e386e7e")
@click.option(
    "--only",
    type=click.Choice(["start-up", "training", "default"]),
    multiple=True,
    help="Run just this part; may be repeated.",
)
@_as_json
def bench_release(commit: str, only: tuple[str, ...], as_json: bool) -> None:
    """Time the pipeline side by side with that of COMMIT, by default the first release."""
    from pipeline.bench.release import SUITES

    parts = [SUITES[name](commit) for name in only or SUITES]
    _show({name: figures for part in parts for name, figures in part.items()}, as_json)


COMMANDS = (
    bench,
    bench_release,
    bench_corpus,
    bench_novel,
    bench_score,
    bench_pretrained,
    bench_resolver,
)
