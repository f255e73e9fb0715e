"""What `score` costs for many short items, and how its memory grows with a text."""

import time
from statistics import median

import numpy as np

from pipeline.api import scoring as api
from pipeline.bench.isolation import peak_memory_mb
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.runtime import tune_process
from pipeline.scoring.any_model import AnyModel

_WORDS_PER_SENTENCE = 10


def sentences(trained: AnyModel, count: int) -> list[str]:
    """Of the model's own words, so that none is unknown."""
    if isinstance(trained, TrainedModel):
        spelled = [trained.vocabulary.join([token]) for token in range(len(trained.vocabulary))]
    else:
        spelled = [each[1:] for each in trained.vocabulary.spellings if each[:1] == " "]
    known = np.array([word for word in spelled if word.isalpha()][:2000], dtype=object)
    drawn = np.random.default_rng(0).integers(len(known), size=(count, _WORDS_PER_SENTENCE - 1))
    return [" ".join(known[row]) + " ." for row in drawn]


def _seconds(trained: AnyModel, source: str | list[str]) -> float:
    start = time.perf_counter()
    api.score(trained, source)
    return time.perf_counter() - start


def measure_items(model: str, count: int, rounds: int) -> dict[str, float]:
    tune_process(None)
    trained = api.load_model(model)
    items = sentences(trained, count)
    _seconds(trained, items[:10])  # loads the splitter
    turns = [(_seconds(trained, items), _seconds(trained, " ".join(items))) for _ in range(rounds)]
    words = count * _WORDS_PER_SENTENCE
    return {
        "words_per_second": round(median(words / apart for apart, _ in turns)),
        "time_vs_one_text": round(median(apart / joined for apart, joined in turns), 2),
    }


def measure_text(model: str, words: int) -> dict[str, float]:
    tune_process(None)
    trained = api.load_model(model)
    seconds = _seconds(trained, " ".join(sentences(trained, words // _WORDS_PER_SENTENCE)))
    return {"words_per_second": round(words / seconds), "peak_memory_mb": peak_memory_mb()}
