"""How cost grows with the size of a corpus, and with the length of one document."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

from pipeline.bench.isolation import peak_memory_mb
from pipeline.bench.speed import our_updates, rate
from pipeline.bench.workload import random_document
from pipeline.config import RunSettings, VocabParams
from pipeline.inference.gold import score_gold
from pipeline.inference.marginal import FilterSettings, score_marginal
from pipeline.inference.runtime import choose_device, tune_process
from pipeline.models.core.kinds import build_model
from pipeline.tokens.texts import load_split
from pipeline.tokens.words import build_vocabulary
from pipeline.training.process_group import ProcessGroup
from pipeline.training.trainer import Trainer

_SMALL_CORPUS, _ROUNDS = 200, 7  # documents; turns of a second each
_NOVEL_VOCABULARY = 3618


def measure_corpus(run: RunSettings, corpus: Path, vocab: VocabParams) -> dict[str, float]:
    """Training from parsed tables, in turns with training on a few of their documents."""
    tune_process(run.train.threads)
    device = choose_device(run.train.device, "train.device")
    vocabulary = build_vocabulary(corpus, vocab)
    documents = load_split(corpus, "train", vocabulary)
    whole, small = (
        our_updates(run, each, len(vocabulary), device)
        for each in (documents, documents[:_SMALL_CORPUS])
    )
    rate(whole, 1, device)
    memory = peak_memory_mb()
    rate(small, 1, device)
    rates = [(rate(whole, 1, device), rate(small, 1, device)) for _ in range(_ROUNDS)]
    return {
        "tokens": sum(map(len, documents)),
        "tokens_per_second": round(median(ours for ours, _ in rates)),
        "vs_small_corpus": round(median(ours / other for ours, other in rates), 2),
        "peak_memory_mb": memory,
    }


def measure_novel(run: RunSettings, tokens: int, settings: FilterSettings) -> dict[str, float]:
    """One document: an epoch of training, then `gold` and `marginal` scoring."""
    tune_process(run.train.threads)
    device = choose_device(run.train.device, "train.device")
    longest = run.model.max_mention_length
    novel = [random_document(np.random.default_rng(0), 0, tokens, _NOVEL_VOCABULARY, longest)]
    model = build_model(run.model, _NOVEL_VOCABULARY).to(device)

    def microseconds(work: Callable[[], object]) -> int:
        start = time.perf_counter()
        work()
        return round(1e6 * (time.perf_counter() - start) / tokens)

    return {
        "tokens": tokens,
        "entities": len(np.unique(novel[0].mentions[:, 2])),
        "train_us_per_token": microseconds(
            lambda: list(Trainer(model, run.train, ProcessGroup(0, 1, device)).updates(novel))
        ),
        "gold_us_per_token": microseconds(lambda: score_gold(model, novel)),
        "marginal_us_per_token": microseconds(lambda: score_marginal(model, novel, settings)),
        "peak_memory_mb": peak_memory_mb(),
    }
