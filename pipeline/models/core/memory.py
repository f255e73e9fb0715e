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

# Each step adds vectors to the pool. After this many steps, the unused ones are dropped.
_STEPS_BETWEEN_SWEEPS = 8


def take_rows(vectors: Tensor, rows: Tensor) -> Tensor:
    """Return `vectors[b, rows[b]]` for each batch item b.

    `vectors` is [B, M, H], `rows` is [B, K], and the result is [B, K, H].
    """
    lanes, size, width = vectors.shape
    flat = rows + torch.arange(lanes, device=rows.device)[:, None] * size
    # Unlike indexing, index_select adds up its gradients in a fixed order on the CPU.
    return vectors.reshape(-1, width).index_select(0, flat.flatten()).view(*rows.shape, width)


def pick_entries(values: Tensor, index: Tensor) -> Tensor:
    """Return the entries of `values` [B, N, C] that `index` [B, N] picks along C, as [B, N]."""
    return values.gather(2, index[..., None])[..., 0]


def distinct_rows(rows: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the distinct values in each row of `rows` [B, K], and each entry's index in them.

    The values are [B, U], ascending and padded with 0. The indices are [B, K]. Every entry of
    `rows` must be below `size`.
    """
    used = rows.new_zeros(len(rows), size).scatter_(1, rows, 1)
    counts = used.cumsum(1)
    places = (counts - 1).gather(1, rows)
    return rows.new_zeros(len(rows), int(counts[:, -1].max())).scatter_(1, places, rows), places


@dataclass(frozen=True)
class Memory:
    """The vectors of the entities so far, in N versions for each of B documents."""

    vectors: Tensor  # [B, M, H] the pool; its rows NONE and NEW are `none_and_new_vectors`
    written_at: Tensor  # [B, M] the value of `now` when each vector was written
    now: Tensor  # [B, N] the time in tokens read, or [B, 1] when it is the same for all N
    slots: Tensor  # [B, N, C] for each referent, the row of `vectors` that holds its vector
    known: Tensor  # [B, N] how many slots are in use, NONE and NEW included
    last: Tensor  # [B, N] the referent mentioned last; NONE before the first mention
    remaining: Tensor  # [B, N] how many words a mention in progress has left after the latest

    @classmethod
    def empty(cls, none_and_new: Tensor, hypotheses: int) -> Self:
        """Return an entity memory with no entities yet, in `hypotheses` copies per document.

        `none_and_new` [document, 2, H] holds the vectors for "no entity" and "a new entity".
        """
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
        """Return an attention score for each referent: its vector times `queries`, plus a bias.

        `queries` is [document, N or 1, H] and the result [document, N, referent], for N tokens or
        hypotheses. `bias` takes the stored vectors' scores and the memory, and adds a feature, as
        `DistanceFeature` does. An entity that is yet to come scores -inf, and so does "no entity"
        unless `with_none` is True.
        """
        return self.candidates(bias(self.similarity(queries), self), NONE if with_none else NEW)

    def weighted_sum(self, weights: Tensor, through: nn.Linear) -> Tensor:
        """Return the layer `through` applied to a weighted sum of the referents' vectors.

        `weights` is [document, N, referent] and the result [document, N], for N tokens or
        hypotheses. `through` must have one output. It is linear, so it is applied to each vector
        first, which leaves a sum of scalars.
        """
        return (weights * self.per_slot(through(self.vectors).transpose(1, 2))).sum(2)

    def vector_of(self, referent: Tensor) -> Tensor:
        """Return the current embedding of each entity whose id is in `referent`.

        `referent` is [document, token or hypothesis], and the result adds an axis of hidden size.
        """
        return take_rows(self.vectors, pick_entries(self.slots, referent))

    # Reading the pool itself

    def similarity(self, queries: Tensor) -> Tensor:
        """Return the dot product of each query with each stored entity vector of its document.

        `queries` is [document, N or 1, H], and the result [document, N or 1, stored vector].
        """
        return torch.bmm(queries, self.vectors.transpose(1, 2))

    def distance(self) -> Tensor:
        """Return how many tokens ago each stored entity vector was written.

        The result is [document, N or 1, stored vector], for N tokens or hypotheses. It is 1 for a
        vector that the latest token wrote, 2 for the one before, and never below 1.
        """
        return (self.now[..., None] - self.written_at[:, None] + 1).clamp_min(1)

    def per_slot(self, values: Tensor) -> Tensor:
        """Return for each referent the entry of `values` that belongs to its current vector.

        `values` is [document, N or 1, stored vector] and the result [document, N, referent], for N
        tokens or hypotheses.
        """
        return values.expand(-1, self.slots.shape[1], -1).gather(2, self.slots)

    def candidates(self, scores: Tensor, first: int) -> Tensor:
        """Return each referent's score, with -inf for those that cannot be chosen.

        Those are the referents numbered below `first`, and entities that are yet to come. `scores`
        is [document, N or 1, stored vector] and the result [document, N, referent], for N tokens or
        hypotheses. A referent takes the score of its current vector.
        """
        slot = torch.arange(self.slots.shape[2], device=scores.device)
        closed = (slot >= self.known[..., None]) | (slot < first)
        return self.per_slot(scores).masked_fill(closed, -torch.inf)

    def current(self) -> Tensor:
        """Return the id of the latest token's entity, or NONE if that token was in no mention.

        It is [document, N], for N tokens or N hypotheses (candidate labellings of the text).
        """
        # The latest token was in a mention if it wrote the vector of the entity mentioned last.
        is_fresh = self.written_at.gather(1, pick_entries(self.slots, self.last)) == self.now
        return self.last.where(is_fresh, NONE)

    # Rearranging

    def lanes(self, index: Tensor | slice) -> Self:
        """Return the entity memory of only the documents (batch rows) that `index` picks."""
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def hypotheses(self, index: Tensor) -> Self:
        """Return the memories of the hypotheses that `index` [document, pick] selects.

        A hypothesis is one candidate labelling of the text so far. The stored vectors stay shared.
        """
        return replace(
            self,
            slots=take_rows(self.slots, index),
            known=self.known.gather(1, index),
            last=self.last.gather(1, index),
            remaining=self.remaining.gather(1, index),
        )

    # One step

    def step(self, referent: Tensor, length: Tensor, vectors: Tensor, places: Tensor) -> Self:
        """Return the memory after a token that refers to `referent` [document, hypothesis].

        In document b and hypothesis n, that entity's vector becomes `vectors[b, places[b, n]]`. NEW
        adds an entity, and NONE changes none. `length` is how many words the mention had to go, the
        token's own included.
        """
        is_new, is_mention = referent == NEW, referent != NONE
        slot = torch.where(is_new, self.known, referent)
        known, now = self.known + is_new, self.now + 1
        slots = functional.pad(self.slots, (0, int(known.max()) - self.slots.shape[2]))
        # A token outside mentions points slot NONE to row NONE, which changes nothing.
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
        """Return the memory without the old vectors that no hypothesis uses any more."""
        rows, places = distinct_rows(self.slots.flatten(1), self.vectors.shape[1])
        return replace(
            self,
            vectors=take_rows(self.vectors, rows),
            written_at=self.written_at.gather(1, rows),
            slots=places.view(self.slots.shape),
        )

    # A whole window. `self` is then what `carried` returned, with a vector per slot.

    def vectors_before(self, window: Window, none_and_new: Tensor) -> Tensor:
        """Return each entity's vector before a stretch of text, as [document, referent, hidden].

        The first two are those of "no entity" and "a new entity", from `none_and_new`. An entity
        that is yet to come, in `window` or later, has the vector of a new one.
        """
        missing = window.referents - self.vectors.shape[1]
        entities = functional.pad(self.vectors, (0, 0, 0, missing))[:, FIRST_ENTITY:]
        slot = torch.arange(FIRST_ENTITY, window.referents, device=entities.device)
        exists = (slot < self.known) & ~window.starts_document[:, None]
        entities = torch.where(exists[..., None], entities, none_and_new[:, NEW, None])
        return torch.cat([none_and_new, entities], dim=1)

    def replay(self, window: Window, before: Tensor, written: Tensor) -> Self:
        """Return the entity memory after each token of `window`, by its gold labels.

        The result holds one memory per token. `before` [document, referent, H] has the vectors as
        the window begins, and `written` [document, token, H] is the vector that each input token
        gives to its entity. The result stores the one followed by the other.
        """
        entity, width = window.input_entity, window.referents
        lanes, steps = entity.shape
        time = torch.arange(1, steps + 1, device=entity.device)
        # Time starts again in each document, and is 0 at its start token, as in the step view.
        now = self.now.masked_fill(window.starts_document[:, None], -1) + time
        same_document = ~window.starts_document[:, None]
        # The time of the latest token in a mention, or 0 before the window's first.
        last_mention_time = (time * (entity != NONE)).cummax(1).values

        # A slot points to its latest write: a running maximum, as later writes have later rows.
        slots = torch.arange(width, device=entity.device).repeat(lanes, steps, 1)
        rows = torch.where(entity != NONE, time + (width - 1), NONE)
        slots = slots.scatter_(2, entity[..., None], rows[..., None]).cummax(1).values

        written_before = functional.pad(self.written_at, (0, width - self.written_at.shape[1]))
        known_before = (self.known * same_document).clamp_min(FIRST_ENTITY)
        return type(self)(
            vectors=torch.cat([before, written], dim=1),
            written_at=torch.cat([written_before, now], dim=1),
            now=now,
            slots=slots,
            known=torch.maximum(known_before, entity.cummax(1).values + 1),
            last=torch.cat([self.last * same_document, entity], dim=1).gather(1, last_mention_time),
            remaining=window.length * window.continues,
        )

    def carried(self) -> Self:
        """Return the entities' vectors as of the last token, for the next stretch of text.

        The result has no gradients, and stores exactly one vector per referent.
        """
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
