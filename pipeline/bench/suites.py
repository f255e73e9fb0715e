"""The benchmarks as a user runs them: each measurement in a process of its own."""

import tempfile
from pathlib import Path

from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.bench import growth, parsing, scoring, speed
from pipeline.bench.isolation import in_fresh_process
from pipeline.config import Params, RunSettings
from pipeline.inference.marginal import FilterSettings
from pipeline.models.core.kinds import model_class
from pipeline.training.configure import network_of, resolve_run

Figures = dict[str, dict[str, float]]


def _why_untimed(run: RunSettings) -> str | None:
    if model_class(run.model.kind).is_counted:
        return "is counted, so it has no training steps to time"
    if network_of(run):
        return "trains on a corpus's stored states, so it cannot be timed on random words"
    return None


def _trained_run(params: Params, name: str) -> RunSettings:
    if reason := _why_untimed(run := resolve_run(params, name)):
        raise UserError(f"{name} {reason}.")
    return run


def training_speed(
    params: Params, names: tuple[str, ...], vocabulary: int, rounds: int, seconds: float
) -> Figures:
    trained = (name for name in params.runs if not _why_untimed(resolve_run(params, name)))
    runs = [_trained_run(params, name) for name in names or trained]
    return {
        run.name: in_fresh_process(speed.measure_run, run, vocabulary, rounds, seconds)
        for run in runs
    }


def corpus_growth(params: Params, name: str, words: int) -> Figures:
    """Parse each format at `words`. Parse CoNLL-2012 at ten times that too, and train on both."""
    run, figures = _trained_run(params, name), {}
    for form, scale in (*((form, 1) for form in parsing.WRITERS), ("conll", 10)):
        with tempfile.TemporaryDirectory() as scratch:
            project, source = Path(scratch), Path(scratch, "corpus")
            parsing.write_corpus(source, form, words * scale)
            figures[f"parse_{form}_x{scale}"] = in_fresh_process(
                parsing.measure_parsing, source, project, params
            )
            if form == "conll":
                figures[f"train_x{scale}"] = in_fresh_process(
                    growth.measure_corpus, run, project / layout.CORPUS, params.vocab
                )
    return figures


def novel_growth(params: Params, name: str, tokens: int, particles: int) -> Figures:
    run, evaluate = _trained_run(params, name), params.evaluate
    settings = FilterSettings(particles, evaluate.resample_below, evaluate.filter_seeds[0])
    sizes = {"a_tenth": tokens // 10, "novel": tokens}
    return {
        label: in_fresh_process(growth.measure_novel, run, size, settings)
        for label, size in sizes.items()
    }


def scoring_cost(model: str, items: int, words: tuple[int, ...], rounds: int) -> Figures:
    figures = {f"{items}_items": in_fresh_process(scoring.measure_items, model, items, rounds)}
    for size in words:
        figures[f"{size}_words"] = in_fresh_process(scoring.measure_text, model, size)
    return figures
