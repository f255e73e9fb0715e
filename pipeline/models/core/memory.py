"""Entity memory, as a value that is passed in and returned.

One structure serves both views of a model. It holds N memories for each of B documents:
those at the N tokens of a window, or those of N hypotheses at one token. The N memories of
a document share one pool of M vectors, and differ in which of them their C slots point to.
There is a slot per referent: NONE, NEW, then the entities in order of appearance.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models.core.window import Window
from pipeline.tokens.encoding import FIRST_ENTITY, NEW, NONE

_STEPS_BETWEEN_SWEEPS = 8


def take_rows(vectors: Tensor, rows: Tensor) -> Tensor:
    """`vectors` [B, M, H] at `rows` [B, K], as [B, K, H]."""
    lanes, size, width = vectors.shape
    flat = rows + torch.arange(lanes, device=rows.device)[:, None] * size
    # Unlike indexing, index_select adds up its gradients in a fixed order on the CPU.
    return vectors.reshape(-1, width).index_select(0, flat.flatten()).view(*rows.shape, width)


def at(values: Tensor, index: Tensor) -> Tensor:
    """`values` [B, N, C] at `index` [B, N], as [B, N]."""
    return values.gather(2, index[..., None])[..., 0]


def distinct_rows(rows: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Each lane's distinct values among `rows` [B, K], which are below `size`.

    Returns them as [B, U], ascending and padded with 0, and each entry's place there as [B, K].
    """
    used = rows.new_zeros(len(rows), size).scatter_(1, rows, 1)
    counts = used.cumsum(1)
    places = (counts - 1).gather(1, rows)
    return rows.new_zeros(len(rows), int(counts[:, -1].max())).scatter_(1, places, rows), places


@dataclass(frozen=True)
class Memory:
    vectors: Tensor  # [B, M, H]; rows NONE and NEW are the model's own
    written_at: Tensor  # [B, M] the time at which each vector was written
    now: Tensor  # [B, N], or [B, 1] when it is the same for all N
    slots: Tensor  # [B, N, C] rows of `vectors`
    known: Tensor  # [B, N] slots in use
    last: Tensor  # [B, N] the referent mentioned last; NONE before the first mention
    remaining: Tensor  # [B, N] words that a mention in progress has to run after the latest

    @classmethod
    def empty(cls, none_and_new: Tensor, hypotheses: int) -> Self:
        """No entities yet. `none_and_new` is [B, 2, H]."""
        lanes, device = len(none_and_new), none_and_new.device
        zeros = torch.zeros(lanes, hypotheses, dtype=torch.long, device=device)
        return cls(
            vectors=none_and_new,
            written_at=zeros.new_zeros(lanes, FIRST_ENTITY),
            now=zeros[:, :1],
            slots=torch.arange(FIRST_ENTITY, device=device).expand(lanes, hypotheses, -1),
            known=zeros + FIRST_ENTITY,
            last=zeros,
            remaining=zeros,
        )

    # What a model's file reads

    def attend(
        self, queries: Tensor, bias: Callable[[Tensor, Self], Tensor], with_none: bool = False
    ) -> Tensor:
        """[B, N, C]: each referent's vector times `queries` [B, N or 1, H], plus a feature.

        A slot that is not in use has -inf, and so has NONE unless it is asked for.
        """
        return self.candidates(bias(self.similarity(queries), self), NONE if with_none else NEW)

    def weighted_sum(self, weights: Tensor, through: nn.Linear) -> Tensor:
        """[B, N]: `through`(the sum of `weights` [B, N, C] times the referents' vectors).

        The map is linear and has one output, so applying it first leaves a sum of scalars.
        """
        return (weights * self.per_slot(through(self.vectors).transpose(1, 2))).sum(2)

    def vector_of(self, referent: Tensor) -> Tensor:
        """[B, N] referents to [B, N, H]."""
        return take_rows(self.vectors, at(self.slots, referent))

    # Reading the pool itself

    def similarity(self, queries: Tensor) -> Tensor:
        """Dot products of `queries` [B, N or 1, H] with the pool, as [B, N or 1, M]."""
        return torch.bmm(queries, self.vectors.transpose(1, 2))

    def distance(self) -> Tensor:
        """[B, N or 1, M]: 1 for a vector that the previous token wrote, 2 for the one before."""
        return (self.now[..., None] - self.written_at[:, None] + 1).clamp_min(1)

    def per_slot(self, values: Tensor) -> Tensor:
        """`values` [B, N or 1, M] of the pool, as each memory's slots see them: [B, N, C]."""
        return values.expand(-1, self.slots.shape[1], -1).gather(2, self.slots)

    def candidates(self, scores: Tensor, first: int) -> Tensor:
        """`per_slot(scores)`, with -inf in the slots before `first` and those not in use."""
        slot = torch.arange(self.slots.shape[2], device=scores.device)
        closed = (slot >= self.known[..., None]) | (slot < first)
        return self.per_slot(scores).masked_fill(closed, -torch.inf)

    def current(self) -> Tensor:
        """[B, N]: the referent of the latest token, which may be NONE."""
        is_fresh = self.written_at.gather(1, at(self.slots, self.last)) == self.now
        return self.last.where(is_fresh, NONE)

    # Rearranging

    def lanes(self, index: Tensor | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def hypotheses(self, index: Tensor) -> Self:
        """The memories that `index` [B, N'] picks. They keep sharing the pool."""
        return replace(
            self,
            slots=take_rows(self.slots, index),
            known=self.known.gather(1, index),
            last=self.last.gather(1, index),
            remaining=self.remaining.gather(1, index),
        )

    # One step

    def step(self, referent: Tensor, length: Tensor, vectors: Tensor, places: Tensor) -> Self:
        """After a token: each `referent` [B, N] now has the vector `vectors[b, places[b, n]]`."""
        is_new, is_mention = referent == NEW, referent != NONE
        slot = torch.where(is_new, self.known, referent)
        known, now = self.known + is_new, self.now + 1
        slots = functional.pad(self.slots, (0, int(known.max()) - self.slots.shape[2]))
        rows = torch.where(is_mention, places + self.vectors.shape[1], NONE)
        memory = type(self)(
            vectors=torch.cat([self.vectors, vectors], dim=1),
            written_at=torch.cat([self.written_at, now.expand(-1, vectors.shape[1])], dim=1),
            now=now,
            slots=slots.scatter(2, slot[..., None], rows[..., None]),
            known=known,
            last=torch.where(is_mention, slot, self.last),
            remaining=torch.where(is_mention, length - 1, 0),
        )
        return memory._swept() if int(now[0, 0]) % _STEPS_BETWEEN_SWEEPS == 0 else memory

    def _swept(self) -> Self:
        """Without the vectors that no slot points to, so that cost follows the entities."""
        rows, places = distinct_rows(self.slots.flatten(1), self.vectors.shape[1])
        return replace(
            self,
            vectors=take_rows(self.vectors, rows),
            written_at=self.written_at.gather(1, rows),
            slots=places.view(self.slots.shape),
        )

    # A whole window. `self` is then what `carried` returned, with a vector per slot.

    def vectors_before(self, window: Window, none_and_new: Tensor) -> Tensor:
        """[B, C, H]: each slot's vector as the window begins. An entity yet to come has NEW's."""
        missing = window.referents - self.vectors.shape[1]
        entities = functional.pad(self.vectors, (0, 0, 0, missing))[:, FIRST_ENTITY:]
        slot = torch.arange(FIRST_ENTITY, window.referents, device=entities.device)
        exists = (slot < self.known) & ~window.starts_document[:, None]
        entities = torch.where(exists[..., None], entities, none_and_new[:, NEW, None])
        return torch.cat([none_and_new, entities], dim=1)

    def replay(self, window: Window, before: Tensor, written: Tensor) -> Self:
        """The memory at each token, given the vector `written` [B, T, H] after each input."""
        entity, width = window.input_entity, window.referents
        lanes, steps = entity.shape
        time = torch.arange(1, steps + 1, device=entity.device)
        now, old = self.now + time, ~window.starts_document[:, None]
        latest = (time * (entity != NONE)).cummax(1).values

        # A slot points to its latest write: a running maximum, as later writes have later rows.
        slots = torch.arange(width, device=entity.device).repeat(lanes, steps, 1)
        rows = torch.where(entity != NONE, time + (width - 1), NONE)
        slots = slots.scatter_(2, entity[..., None], rows[..., None]).cummax(1).values

        written_before = functional.pad(self.written_at, (0, width - self.written_at.shape[1]))
        known_before = (self.known * old).clamp_min(FIRST_ENTITY)
        return type(self)(
            vectors=torch.cat([before, written], dim=1),
            written_at=torch.cat([written_before, now], dim=1),
            now=now,
            slots=slots,
            known=torch.maximum(known_before, entity.cummax(1).values + 1),
            last=torch.cat([self.last * old, entity], dim=1).gather(1, latest),
            remaining=window.length * window.continues,
        )

    def carried(self) -> Self:
        """The memory at the window's last token, cut off from the graph, for the next window."""
        rows = self.slots[:, -1]
        return type(self)(
            vectors=take_rows(self.vectors.detach(), rows),
            written_at=self.written_at.gather(1, rows),
            now=self.now[:, -1:],
            slots=torch.arange(rows.shape[1], device=rows.device).expand(len(rows), 1, -1),
            known=self.known[:, -1:],
            last=self.last[:, -1:],
            remaining=self.remaining[:, -1:],
        )
