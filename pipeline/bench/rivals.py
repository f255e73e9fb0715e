"""What the training loop is compared with. Each is an endless stream of updates' token counts."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import RunSettings
from pipeline.tokens.encoding import EncodedDocument

_TOKENS_PER_UPDATE = 470  # the authors update once per document, and OntoNotes' are this long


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
        states, self.state = self.lstm(self.embedding(inputs), self.state)
        logits = self.output(self.dropout(states))
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def update(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), self.clip_norm)
        self.optimizer.step()
        self.state = self.state and (self.state[0].detach(), self.state[1].detach())


def _windows(
    documents: Sequence[EncodedDocument], lanes: int, size: int, device: torch.device
) -> Iterator[Tensor]:
    """[size + 1, lanes] from the documents laid end to end, so without any padding."""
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
    """One token at a time, as the authors' code runs, though without any entity work."""
    model = StockModel(run, vocabulary_size, device)
    for window in _windows(documents, 1, _TOKENS_PER_UPDATE, device):
        losses = [model(window[t : t + 1], window[t + 1 : t + 2]) for t in range(len(window) - 1)]
        model.update(torch.stack(losses).mean())
        yield len(losses)
