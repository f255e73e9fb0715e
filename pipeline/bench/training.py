"""Training speed against a stock model, a per-token loop, and the machine's limit.

Each *contender* is an endless iterator, which does a piece of work and yields its size: the tokens
of one update, or the operations of one matrix product. The documents are random, but shaped like
OntoGUM's, so that the benchmark needs no corpus.
"""

import time
from collections.abc import Iterator, Sequence
from itertools import cycle
from statistics import median

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.base.errors import UserError
from pipeline.bench.measuring import BenchmarkFigures, in_fresh_process, peak_memory_mb
from pipeline.config import Params, RunSettings
from pipeline.inference.runtime import own_models_device, tune_arithmetic
from pipeline.kernels.onednn import linear
from pipeline.models.core.kinds import build_model, model_class
from pipeline.stages._device import threads_for
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.words import END
from pipeline.training.configure import network_of, resolve_run
from pipeline.training.loop import shuffled_order
from pipeline.training.process_group import ProcessGroup
from pipeline.training.trainer import Trainer

# These four were measured on OntoGUM's training split.
_TOKENS_PER_DOCUMENT = 1060
_MENTIONS_PER_TOKEN = 0.11
_MEAN_MENTION_LENGTH = 2.03
_NEW_ENTITY_SHARE = 0.25

_DOCUMENTS = 177  # This is an epoch of OntoGUM, so the idle lanes at an epoch's end count too.
_TOKENS_PER_UPDATE = 470  # The authors update once per document, and OntoNotes' are this long.
_PRODUCT_SIZE = 2048  # The matrices that measure a CPU's limit have this many rows and columns.


def random_document(
    generator: np.random.Generator,
    number: int,
    size: int,
    vocabulary_size: int,
    longest: int,
    mentions_per_token: float = _MENTIONS_PER_TOKEN,
) -> EncodedDocument:
    """Return a document of `size` random tokens, which follow Zipf's law, with random mentions.

    A mention has at most `longest` tokens, and is likelier to refer to a recent entity.
    """
    weights = 1 / np.arange(1, vocabulary_size - END + 1)
    tokens = END + generator.choice(len(weights), size, p=weights / weights.sum())
    mean_gap = 1 / mentions_per_token - _MEAN_MENTION_LENGTH
    mentions: list[tuple[int, int, int]] = []
    last = -1
    while True:
        first = last + generator.geometric(1 / (mean_gap + 1))
        last = first + min(generator.geometric(1 / _MEAN_MENTION_LENGTH), longest) - 1
        if last >= size:
            break
        mentions_back = generator.geometric(0.3)
        is_new = mentions_back > len(mentions) or generator.random() < _NEW_ENTITY_SHARE
        entity = len(mentions) if is_new else mentions[-mentions_back][2]
        mentions.append((first, last, entity))
    spans = np.array(mentions, dtype=np.int32).reshape(-1, 3)
    return EncodedDocument(number, tokens.astype(np.int32), spans)


def random_documents(count: int, vocabulary_size: int, longest: int) -> list[EncodedDocument]:
    """Return `count` random documents of about OntoGUM's length, the same ones on every call."""
    generator = np.random.default_rng(0)
    sizes = generator.integers(_TOKENS_PER_DOCUMENT // 2, _TOKENS_PER_DOCUMENT * 3 // 2, count)
    return [
        random_document(generator, number, size, vocabulary_size, longest)
        for number, size in enumerate(sizes)
    ]


# The contenders


class StockModel(nn.Module):
    """An LSTM language model as a PyTorch tutorial would write it."""

    def __init__(self, run: RunSettings, vocabulary_size: int, device: torch.device) -> None:
        super().__init__()
        size, self.clip_norm = run.model.hidden, run.train.clip_norm
        self.embedding = nn.Embedding(vocabulary_size, size)
        self.lstm = nn.LSTM(size, size)
        self.dropout = nn.Dropout(run.model.dropout)
        self.output = nn.Linear(size, vocabulary_size)
        self.to(device)
        self.optimizer = torch.optim.Adam(self.parameters(), lr=run.train.learning_rate)
        self.state: tuple[Tensor, Tensor] | None = None

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return the mean loss per token, carrying the LSTM's state on from the last call.

        `inputs` and `targets` are both token ids, of shape [time step, sequence of the batch].
        """
        states, self.state = self.lstm(self.embedding(inputs), self.state)
        logits = self.output(self.dropout(states))
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def update(self, loss: Tensor) -> None:
        """Take one optimiser step on `loss`, and cut the carried state off from its gradients."""
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), self.clip_norm)
        self.optimizer.step()
        if self.state is not None:
            self.state = (self.state[0].detach(), self.state[1].detach())


def _windows(
    documents: Sequence[EncodedDocument], lanes: int, size: int, device: torch.device
) -> Iterator[Tensor]:
    """Return an endless iterator over batches of token ids: [size + 1 steps, `lanes` sequences].

    The documents are laid end to end, so there is no padding. The extra row is the last target.
    """
    tokens = np.concatenate([document.tokens for document in documents])
    stream = torch.from_numpy(tokens[: len(tokens) // lanes * lanes]).long().view(lanes, -1)
    stream = stream.T.contiguous().to(device)
    return cycle(stream[start : start + size + 1] for start in range(0, len(stream) - size, size))


def stock_updates(
    run: RunSettings,
    documents: Sequence[EncodedDocument],
    vocabulary_size: int,
    device: torch.device,
) -> Iterator[int]:
    """Train a textbook PyTorch LSTM without end, and yield the number of tokens in each update."""
    model = StockModel(run, vocabulary_size, device)
    for window in _windows(documents, run.train.batch_size, run.train.window, device):
        model.update(model(window[:-1], window[1:]))
        yield window[1:].numel()


def per_token_updates(
    run: RunSettings,
    documents: Sequence[EncodedDocument],
    vocabulary_size: int,
    device: torch.device,
) -> Iterator[int]:
    """Train a textbook LSTM a token at a time, and yield the number of tokens in each update.

    This is how the code of the paper's authors runs, though here without any work on entities.
    """
    model = StockModel(run, vocabulary_size, device)
    for window in _windows(documents, 1, _TOKENS_PER_UPDATE, device):
        losses = [model(window[t : t + 1], window[t + 1 : t + 2]) for t in range(len(window) - 1)]
        model.update(torch.stack(losses).mean())
        yield len(losses)


def our_updates(
    run: RunSettings,
    documents: Sequence[EncodedDocument],
    vocabulary_size: int,
    device: torch.device,
) -> Iterator[int]:
    """Train the run's model with our trainer, and yield the number of tokens in each update."""
    model = build_model(run.model, vocabulary_size).to(device)
    trainer = Trainer(model, run.train, ProcessGroup(0, 1, device))
    sizes, generator = [len(document) for document in documents], np.random.default_rng(0)
    while True:
        order = shuffled_order(sizes, run.train.batch_size, run.train.window, generator)
        yield from (tokens for tokens, _ in trainer.updates([documents[index] for index in order]))


def _products(through_linear: bool, device: torch.device) -> Iterator[int]:
    """Multiply square float32 matrices without end, and yield each product's count of operations.

    These are floating-point operations, 2 * size**3. With `through_linear` it uses `linear`, as our
    models' output layer does, and otherwise torch.mm.
    """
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
    """Return the units of work per second, where each step of `work` yields how many it did.

    It takes at least one step, and goes on for at least `seconds`.
    """
    done, start = 0, time.perf_counter()
    while not done or time.perf_counter() - start < seconds:
        done += next(work)
    if device.type == "cuda":
        torch.cuda.synchronize()
    return done / (time.perf_counter() - start)


def measure_run(
    run: RunSettings, vocabulary_size: int, rounds: int, seconds: float
) -> dict[str, float]:
    """Return a run's training speed in `tokens_per_second`, its `peak_memory_mb`, and four ratios.

    `vs_stock` and `vs_per_token` divide the speed by that of a textbook LSTM, trained in batches
    and a token at a time. `share_of_limit` divides our floating-point operations per second by
    those of torch.mm, and `share_of_best_product` by those of the faster of torch.mm and `linear`.
    All take turns of `seconds` each, and a figure is the median over `rounds`. Only the per-token
    loop is timed just once.
    """
    device = own_models_device(run.train.device, "train.device")
    # The train stage's threads, but not its allocator: the stock model would not be stock.
    tune_arithmetic(run.train.threads or threads_for(run.model, device))
    torch.manual_seed(0)
    documents = random_documents(_DOCUMENTS, vocabulary_size, run.model.max_mention_length)
    arguments = (run, documents, vocabulary_size, device)
    ours = our_updates(*arguments)
    rate(ours, 2 * seconds, device)  # This warms up.
    memory = peak_memory_mb()  # It is read before the other contenders add theirs.

    contenders = {
        "stock": stock_updates(*arguments),
        "ours": ours,
        "torch_mm": _products(through_linear=False, device=device),
        "linear": _products(through_linear=True, device=device),
    }
    for work in contenders.values():
        rate(work, seconds / 2, device)
    timings = [
        {name: rate(work, seconds, device) for name, work in contenders.items()}
        for _ in range(rounds)
    ]
    per_token = per_token_updates(*arguments)
    next(per_token)
    speed = median(timing["ours"] for timing in timings)

    hidden = run.model.hidden
    # A token costs 6 operations per weight: 2 forwards and 4 backwards. The word softmax has
    # hidden * vocabulary weights, and an LSTM layer has 8 * hidden^2.
    operations = 6 * (hidden * vocabulary_size + 8 * hidden**2)

    def ours_over(*names: str) -> float:
        """Return the median over rounds of our rate, divided by the fastest of `names`."""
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
    """Return why a run cannot be timed, as words to follow its name, or None if it can be."""
    if model_class(run.model.kind).is_counted:
        return "is counted, so it has no training steps to time"
    if network_of(run):
        return "trains on a corpus's stored states, so it cannot be timed on random words"
    return None


def measure(
    params: Params, names: Sequence[str], vocabulary_size: int, rounds: int, seconds: float
) -> BenchmarkFigures:
    """Return how fast each named run's model trains on random text, as `{run: {figure: number}}`.

    The figures are `tokens_per_second`, `peak_memory_mb`, the speed as a multiple of a textbook
    LSTM's (`vs_stock`, `vs_per_token`), and the operations per second as a share of a plain matrix
    product's (`share_of_limit`, `share_of_best_product`). `measure_run` measures each in a fresh
    process. With no `names`, every run that can be timed is. Raise UserError if a named one cannot
    be.
    """
    runs = [resolve_run(params, name) for name in names or params.runs]
    for run in runs:
        if names and (reason := _why_untimed(run)):
            raise UserError(f"{run.name} {reason}.")
    return {
        run.name: in_fresh_process(measure_run, run, vocabulary_size, rounds, seconds)
        for run in runs
        if not _why_untimed(run)
    }
