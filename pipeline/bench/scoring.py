"""What `score` costs for many short items and for one long text."""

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

_WORDS_PER_SENTENCE = 10


def sentences(model: Model, count: int) -> list[str]:
    """Of the model's own words, so that none is unknown."""
    spelled = [model.vocabulary.join([token]) for token in range(len(model.vocabulary))]
    known = np.array([word for word in spelled if word.isalpha()][:2000], dtype=object)
    drawn = np.random.default_rng(0).integers(len(known), size=(count, _WORDS_PER_SENTENCE - 1))
    return [" ".join(known[row]) + " ." for row in drawn]


def _items(name: str, count: int, rounds: int) -> dict[str, float]:
    tune_process(None)
    model = load_model(name)
    items = sentences(model, count)
    sources = {"apart": items, "joined": " ".join(items)}
    seconds = in_turns({key: partial(score, model, each) for key, each in sources.items()}, rounds)
    return {
        "words_per_second": round(median_ratio(count * _WORDS_PER_SENTENCE, seconds["apart"])),
        "time_vs_one_text": median_ratio(seconds["apart"], seconds["joined"]),
    }


def _text(name: str, words: int, rounds: int, against_torch: bool) -> dict[str, float]:
    tune_process(None)
    model = load_model(name)
    ours = partial(score, model, " ".join(sentences(model, words // _WORDS_PER_SENTENCE)))
    rivals = {"torch": patch.dict(os.environ, ENTITYLM_KERNELS="torch")(lambda: ours())}
    seconds = in_turns({"ours": ours} | (rivals if against_torch else {}), rounds)
    figures: dict[str, float] = {"words_per_second": round(median_ratio(words, seconds["ours"]))}
    if against_torch:
        figures["vs_torch"] = median_ratio(seconds["torch"], seconds["ours"])
    return figures | {"peak_memory_mb": peak_memory_mb()}


def measure_mentions(name: str, corpus: Path, rounds: int) -> BenchmarkFigures:
    """In CPU time, which other work on the machine disturbs least."""
    tune_process(None)
    model, rows = load_model(name, "cpu"), dict[str, float]()
    contenders = {
        "words": lambda: rows.update(words=len(score(model, corpus))),
        "mentions": lambda: rows.update(mentions=len(score_mentions(model, corpus))),
    }
    words, mentions = in_turns(contenders, rounds, time.process_time).values()
    figures = {"words_per_second": round(median_ratio(rows["words"], words + mentions))}
    return {"mentions": rows | figures | {"time_vs_score": median_ratio(words + mentions, words)}}


def measure(
    name: str, items: int, sizes: tuple[int, ...], rounds: int, against_torch: bool
) -> BenchmarkFigures:
    return {f"{items}_items": in_fresh_process(_items, name, items, rounds)} | {
        f"{size}_words": in_fresh_process(_text, name, size, rounds, against_torch)
        for size in sizes
    }


# MERGED: Annotating a text from start to end, against the forward pass of the encoder alone.
def measure_resolver(folder: Path, text: str, words: int, rounds: int) -> BenchmarkFigures:
    """On the first `words` of `text`. The encoder is handed its pieces, cut into windows."""
    tune_process(None)
    annotator = coref_api.load_resolver(folder)
    spans = plain_text("", text[: 50 * words], annotator, tokenized=False).spans
    if spans is None or not len(spans):
        raise UserError("The text has no words to time.")
    text = text[: spans[:words][-1, 1]]
    document = plain_text("", text, annotator, tokenized=False).document
    windows = list(annotator.encoder.windows(document))

    def annotate() -> object:
        """Return the rows of `annotate`, without its cache, which would skip the encoder."""
        return mention_rows(annotated(annotator, coref_api.input_for(annotator, text).texts))

    contenders: dict[str, Callable[[], object]] = {
        "encoder": lambda: [
            annotator.encoder.forward(window)[-1].sum().item() for window in windows
        ],
        "annotate": annotate,
    }
    seconds = in_turns(contenders, rounds)
    figures = {
        label: {
            "words_per_second": round(median_ratio(len(document.words), own)),
            "vs_encoder": median_ratio(seconds["encoder"], own),
        }
        for label, own in seconds.items()
    }
    figures["annotate"]["peak_memory_mb"] = peak_memory_mb()
    return figures
