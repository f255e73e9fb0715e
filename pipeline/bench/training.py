"""Training speed against a stock model, a per-token loop, and the machine's limit."""

import time
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np
import torch

from pipeline.base.errors import UserError
from pipeline.bench import rivals
from pipeline.bench.measuring import Figures, in_fresh_process, peak_memory_mb
from pipeline.bench.workload import random_documents
from pipeline.config import Params, RunSettings
from pipeline.inference.runtime import own_models_device, tune_arithmetic
from pipeline.kernels.onednn import linear
from pipeline.models.core.kinds import build_model, model_class
from pipeline.stages._device import threads_for
from pipeline.tokens.encoding import EncodedDocument
from pipeline.training.batches import shuffled_order
from pipeline.training.configure import network_of, resolve_run
from pipeline.training.process_group import ProcessGroup
from pipeline.training.trainer import Trainer

_DOCUMENTS = 177  # an epoch of OntoGUM, with the idle lanes at its end
_PRODUCT_SIZE = 2048


def our_updates(
    run: RunSettings,
    documents: Sequence[EncodedDocument],
    vocabulary_size: int,
    device: torch.device,
) -> Iterator[int]:
    model = build_model(run.model, vocabulary_size).to(device)
    trainer = Trainer(model, run.train, ProcessGroup(0, 1, device))
    sizes, generator = [len(document) for document in documents], np.random.default_rng(0)
    while True:
        order = shuffled_order(sizes, run.train.batch_size, run.train.window, generator)
        yield from (tokens for tokens, _ in trainer.updates([documents[index] for index in order]))


def _products(through_linear: bool, device: torch.device) -> Iterator[int]:
    """Operations of a square float32 product, by torch.mm or by the word softmax's routine."""
    size = _PRODUCT_SIZE * (4 if device.type == "cuda" else 1)
    left, right, result = torch.randn(3, size, size, device=device)
    while True:
        # Freeing a large result would change how glibc serves the other contenders.
        if through_linear:
            for rows in left.chunk(4):
                linear(rows, right)
        else:
            torch.mm(left, right, out=result)
        yield 2 * size**3


def rate(work: Iterator[int], seconds: float, device: torch.device) -> float:
    """Units of `work` a second, over at least one item and at least `seconds`."""
    done, start = 0, time.perf_counter()
    while not done or time.perf_counter() - start < seconds:
        done += next(work)
    if device.type == "cuda":
        torch.cuda.synchronize()
    return done / (time.perf_counter() - start)


def measure_run(
    run: RunSettings, vocabulary_size: int, rounds: int, seconds: float
) -> dict[str, float]:
    """The contenders take turns, and each ratio is the median over rounds."""
    device = own_models_device(run.train.device, "train.device")
    # The train stage's threads, but not its allocator: the stock model would not be stock.
    tune_arithmetic(run.train.threads or threads_for(run.model, device))
    torch.manual_seed(0)
    documents = random_documents(_DOCUMENTS, vocabulary_size, run.model.max_mention_length)
    setting = (run, documents, vocabulary_size, device)
    ours = our_updates(*setting)
    rate(ours, 2 * seconds, device)
    memory = peak_memory_mb()  # before the rivals add theirs

    contenders = {
        "stock": rivals.stock_updates(*setting),
        "ours": ours,
        "torch_mm": _products(False, device),
        "linear": _products(True, device),
    }
    for work in contenders.values():
        rate(work, seconds / 2, device)
    timings = [
        {name: rate(work, seconds, device) for name, work in contenders.items()}
        for _ in range(rounds)
    ]
    per_token = rivals.per_token_updates(*setting)
    next(per_token)
    speed = median(timing["ours"] for timing in timings)

    hidden = run.model.hidden
    operations = 6 * (hidden * vocabulary_size + 8 * hidden**2)

    def ours_over(*names: str) -> float:
        return median(timing["ours"] / max(timing[name] for name in names) for timing in timings)

    return {
        "tokens_per_second": round(speed),
        "share_of_limit": round(operations * ours_over("torch_mm"), 3),
        "share_of_best_product": round(operations * ours_over("torch_mm", "linear"), 3),
        "vs_stock": round(ours_over("stock"), 2),
        "vs_per_token": round(speed / rate(per_token, seconds, device), 1),
        "peak_memory_mb": memory,
    }


def _why_untimed(run: RunSettings) -> str | None:
    if model_class(run.model.kind).is_counted:
        return "is counted, so it has no training steps to time"
    if network_of(run):
        return "trains on a corpus's stored states, so it cannot be timed on random words"
    return None


def measure(
    params: Params, names: Sequence[str], vocabulary_size: int, rounds: int, seconds: float
) -> Figures:
    """Of the runs with these `names` or, with none, of all that can be timed."""
    runs = [resolve_run(params, name) for name in names or params.runs]
    for run in runs:
        if names and (reason := _why_untimed(run)):
            raise UserError(f"{run.name} {reason}.")
    return {
        run.name: in_fresh_process(measure_run, run, vocabulary_size, rounds, seconds)
        for run in runs
        if not _why_untimed(run)
    }
