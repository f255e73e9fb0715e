"""The benchmarks of `score` on items and long texts, of `score_mentions`, and of `annotate`.

An *item* is a short text that is scored by itself, such as a row of an experiment's table.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from pipeline.api import coref as coref_api
from pipeline.api.models import load_model
from pipeline.api.scoring import score, score_mentions
from pipeline.base.errors import UserError
from pipeline.bench.measuring import (
    BenchmarkFigures,
    in_fresh_process,
    in_turns,
    median_ratio,
    peak_memory_mb,
)
from pipeline.inference.runtime import tune_process
from pipeline.scoring.annotation import annotated, mention_rows
from pipeline.scoring.model import Model
from pipeline.text.raw import plain_text

_WORDS_PER_SENTENCE = 10  # The full stop counts as one.
_DISTINCT_WORDS = 2000
# Only the start of a long text is split into words: this many characters for each that is wanted.
MOST_CHARACTERS_PER_WORD = 50


def sentences(model: Model, count: int) -> list[str]:
    """Return `count` sentences of nine random words and a full stop. The model knows each word."""
    spellings = [model.vocabulary.join([token]) for token in range(len(model.vocabulary))]
    words = [spelling for spelling in spellings if spelling.isalpha()][:_DISTINCT_WORDS]
    drawn = np.random.default_rng(0).integers(len(words), size=(count, _WORDS_PER_SENTENCE - 1))
    return [" ".join(words[index] for index in row) + " ." for row in drawn]


def measure(
    name: str, items: int, sizes: tuple[int, ...], rounds: int, against_torch: bool
) -> BenchmarkFigures:
    """Return the words per second at which the model `name` scores short items and long texts.

    The key "N_items" is for that many random sentences, each scored by itself. A key "N_words" is
    for one text of each of `sizes`, and also has the peak memory. With `against_torch`, it adds the
    speed as a multiple of that without the compiled kernels.
    """
    figures = {f"{items}_items": in_fresh_process(_measure_items, name, items, rounds)}
    for size in sizes:
        figures[f"{size}_words"] = in_fresh_process(
            _measure_text, name, size, rounds, against_torch
        )
    return figures


def _measure_items(name: str, count: int, rounds: int) -> dict[str, float]:
    """Return the words per second in scoring `count` random sentences, each as a text of its own.

    `time_vs_one_text` is that time as a multiple of the time for the same sentences as one text.
    """
    tune_process(None)
    model = load_model(name)
    items = sentences(model, count)
    contenders = {
        "apart": partial(score, model, items),
        "joined": partial(score, model, " ".join(items)),
    }
    seconds = in_turns(contenders, rounds)
    return {
        "words_per_second": round(median_ratio(count * _WORDS_PER_SENTENCE, seconds["apart"])),
        "time_vs_one_text": median_ratio(seconds["apart"], seconds["joined"]),
    }


def _measure_text(name: str, words: int, rounds: int, against_torch: bool) -> dict[str, float]:
    """Return the words per second and peak megabytes in scoring one random text of that many words.

    With `against_torch`, `vs_torch` is that speed as a multiple of the speed without our compiled
    kernels.
    """
    tune_process(None)
    model = load_model(name)
    text = " ".join(sentences(model, words // _WORDS_PER_SENTENCE))

    def without_kernels() -> None:
        with patch.dict(os.environ, ENTITYLM_KERNELS="torch"):
            score(model, text)

    contenders: dict[str, Callable[[], object]] = {"ours": partial(score, model, text)}
    if against_torch:
        contenders["torch"] = without_kernels
    seconds = in_turns(contenders, rounds)
    figures: dict[str, float] = {"words_per_second": round(median_ratio(words, seconds["ours"]))}
    if against_torch:
        figures["vs_torch"] = median_ratio(seconds["torch"], seconds["ours"])
    return figures | {"peak_memory_mb": peak_memory_mb()}


def measure_mentions(name: str, corpus: Path, rounds: int) -> BenchmarkFigures:
    """Return the speed of scoring both the words and the mentions of `corpus` with model `name`.

    The result is `{"mentions": figures}`. The figures are `words_per_second`, `time_vs_score` (the
    time for both over that for words alone), and the counts `words` and `mentions`. It counts CPU
    time, which other work disturbs least.
    """
    tune_process(None)
    model = load_model(name, "cpu")
    row_counts: dict[str, float] = {}
    contenders = {
        "words": lambda: row_counts.update(words=len(score(model, corpus))),
        "mentions": lambda: row_counts.update(mentions=len(score_mentions(model, corpus))),
    }
    seconds = in_turns(contenders, rounds, time.process_time)
    seconds_for_both = seconds["words"] + seconds["mentions"]
    speeds = {
        "words_per_second": round(median_ratio(row_counts["words"], seconds_for_both)),
        "time_vs_score": median_ratio(seconds_for_both, seconds["words"]),
    }
    return {"mentions": row_counts | speeds}


def measure_resolver(folder: Path, text: str, words: int, rounds: int) -> BenchmarkFigures:
    """Return the speed of the coreference resolver in `folder`, and that of its encoder alone.

    The keys are "annotate" and "encoder". Each has `words_per_second` on the first `words` of
    `text`, and that speed over the encoder's as `vs_encoder`. "annotate" also has `peak_memory_mb`.
    The encoder's time is only that of its forward passes: its inputs are prepared beforehand.
    """
    tune_process(None)
    annotator = coref_api.load_resolver(folder)
    opening = text[: MOST_CHARACTERS_PER_WORD * words]
    spans = plain_text("", opening, annotator, tokenized=False).spans
    if spans is None or not len(spans):
        raise UserError("The text has no words to time.")
    end_of_last_word = spans[:words][-1, 1]
    text = text[:end_of_last_word]
    document = plain_text("", text, annotator, tokenized=False).document
    windows = list(annotator.encoder.windows(document))

    def encode() -> None:
        """Run the encoder on each window. Fetching a number makes us wait for a GPU to finish."""
        for window in windows:
            annotator.encoder.forward(window)[-1].sum().item()

    def annotate() -> None:
        """Make the rows of `annotate`, without its cache, which would skip the encoder."""
        mention_rows(annotated(annotator, coref_api.input_for(annotator, text).texts))

    seconds = in_turns({"encoder": encode, "annotate": annotate}, rounds)
    figures = {
        contender: {
            "words_per_second": round(median_ratio(len(document.words), seconds[contender])),
            "vs_encoder": median_ratio(seconds["encoder"], seconds[contender]),
        }
        for contender in seconds
    }
    figures["annotate"]["peak_memory_mb"] = peak_memory_mb()
    return figures
