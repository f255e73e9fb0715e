"""Cutting documents into windows. A lane takes the next document as soon as its own ends."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from pipeline.models.core.window import Window
from pipeline.tokens.encoding import FIRST_ENTITY, EncodedDocument


class WindowSpan(NamedTuple):
    """Tokens `start` up to `stop` of a document, which is given by its place in the list."""

    lane: int
    document: int
    start: int
    stop: int


def schedule(sizes: Sequence[int], lanes: int, window: int) -> Iterator[list[WindowSpan]]:
    """For each step, what each busy lane reads. Documents start in the order given."""
    waiting = iter(range(len(sizes)))
    positions = {lane: (index, 0) for lane, index in zip(range(lanes), waiting, strict=False)}
    while positions:
        pieces = [
            WindowSpan(lane, index, start, min(start + window, sizes[index]))
            for lane, (index, start) in positions.items()
        ]
        yield pieces
        for lane, index, _, stop in pieces:
            if stop < sizes[index]:
                positions[lane] = index, stop
            elif (following := next(waiting, None)) is not None:
                positions[lane] = following, 0
            else:
                del positions[lane]


def _token_table(document: EncodedDocument) -> np.ndarray:
    """[field, token], in the order that `WindowMaker.make` unpacks."""
    labels = document.labels()
    input_entity = np.concatenate([[0], labels.entity[:-1]])
    return np.stack(
        [
            np.concatenate([[document.roles.start], document.tokens[:-1]]),
            input_entity,
            document.tokens,
            labels.referent,
            labels.length,
            labels.offset,
            np.ones(len(document), dtype=np.int64),
            np.maximum.accumulate(np.maximum(input_entity + 1, FIRST_ENTITY)),
        ]
    )


class WindowMaker:
    """Turns the steps of a schedule, in order, into tensors."""

    def __init__(self, documents: Sequence[EncodedDocument], window: int, device: torch.device):
        self._documents, self._window, self._device = documents, window, device
        self._tables: dict[int, np.ndarray] = {}
        self._readings: dict[int, np.ndarray] = {}
        self._lanes: list[int] = []

    def make(self, pieces: list[WindowSpan]) -> Window:
        for piece in pieces:
            if piece.start == 0:
                self._tables[piece.lane] = _token_table(document := self._documents[piece.document])
                if document.readings:
                    self._readings[piece.lane] = document.readings()
        batch = np.zeros((8, len(pieces), self._window), dtype=np.int64)
        for row, (lane, _, start, stop) in enumerate(pieces):
            batch[:, row, : stop - start] = self._tables[lane][:, start:stop]
        before, self._lanes = self._lanes, [piece.lane for piece in pieces]
        previous_lane = None
        if len(before) > len(pieces):
            previous_lane = torch.tensor(list(map(before.index, self._lanes)), device=self._device)

        tensors = torch.from_numpy(batch[:-1]).to(self._device)
        inputs, input_entity, targets, referent, length, offset, mask = tensors
        return Window(
            inputs=inputs,
            input_entity=input_entity,
            targets=targets,
            referent=referent,
            length=length,
            continues=offset > 0,
            mask=mask > 0,
            starts_document=torch.tensor(
                [piece.start == 0 for piece in pieces], device=self._device
            ),
            previous_lane=previous_lane,
            referents=int(batch[-1].max()),
            readings=self._stored(pieces) if self._readings else None,
        )

    def _stored(self, pieces: list[WindowSpan]) -> torch.Tensor:
        parts = [self._readings[lane][start:stop] for lane, _, start, stop in pieces]
        batch = np.zeros((len(parts), self._window, parts[0].shape[1]), parts[0].dtype)
        for row, part in zip(batch, parts, strict=True):
            row[: len(part)] = part
        return torch.from_numpy(batch).to(self._device)
