"""One document's particles under the compiled filter: their arrays, and the checks on a chunk.

Importing this imports numba. compiled/filter_state.py explains the terms and shapes.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline.kernels import SIZE_STEP, arrays, check_indices, check_shape
from pipeline.kernels.compiled.filter import read_chunk
from pipeline.kernels.compiled.filter_state import (
    KNOWN,
    Chunk,
    Equations,
    Factors,
    FilterOutputs,
    Particles,
    Pool,
)
from pipeline.kernels.compiled.products import PANEL

# The most numbers that the entities' `Factors` may take. If they would take more, every vector gets
# a softmax of its own.
_MOST_FACTORS = 1 << 25
# Factors are used only if no entity's logit reaches this, since a state's factor times an entity's
# must stay within float32's range.
_SAFE_LOGIT = 35


def padded(values: Tensor, step: int = SIZE_STEP) -> Tensor:
    """Return `values` with zeros appended to the last axis, to make it a multiple of `step`."""
    return functional.pad(values, (0, -values.shape[-1] % step))


class Filter:
    """The state of several runs of the particle filter, as they read one document in chunks."""

    def __init__(
        self,
        model: Equations,
        none_and_new: Tensor,
        particles: Sequence[int],
        too_few: Sequence[float],
        largest_entity_logit: float,
    ) -> None:
        """Set up the runs, of which each has an entry in `particles` and in `too_few`.

        A run has that many particles, and resamples when fewer than `too_few` are effective.
        `none_and_new` holds the pool's first two rows. `largest_entity_logit` bounds what an
        entity's vector can add to a word's logit.
        """
        words, size = model.output.shape
        check_shape(model.bias, words)
        if size % SIZE_STEP or min(particles) < 1 or len(too_few) != len(particles):
            raise ValueError(f"The filter takes no states of {size}, or no runs of {particles}.")
        self._model, self._own_rows = model, arrays(none_and_new)[0]
        self._sizes, self._too_few = np.array(particles), np.array(too_few, float)
        # A token needs two vectors for each particle and writes one, so one place is always free.
        kept = 4 * sum(particles)
        is_safe = largest_entity_logit < _SAFE_LOGIT and kept * words <= _MOST_FACTORS
        self._kept = kept if model.additive and is_safe else 0
        columns = torch.from_numpy(model.output).T[:, : words if self._kept else 0]
        self._columns = padded(columns, PANEL).contiguous()
        self._panels = torch.cat(self._columns.split(PANEL, dim=1))
        self._factors = torch.empty(self._kept, self._columns.shape[1])
        self.restart()

    def restart(self) -> None:
        """Empty every particle's memory and make the weights equal, to start another document."""
        sizes, count, rows = self._sizes, self._sizes.sum(), np.arange(2)
        counters = np.zeros((count, 4), np.int64)
        # Each particle starts with the two slots NONE and NEW.
        counters[:, KNOWN] = 2
        self._particles = Particles(
            slots=np.tile(rows.astype(np.int32), (count, 1)),
            counters=counters,
            log_weights=np.repeat(-np.log(sizes), sizes),
            firsts=np.cumsum([0, *sizes]),
            too_few=self._too_few,
        )
        self._pool = Pool(self._own_rows, rows * 0, rows, np.array([2]), np.full(2, -1))
        self._owners = np.full(self._kept, -1), np.full(self._kept, -1), np.zeros(1, np.int64)

    def read(self, chunk: Chunk, with_mixture: bool) -> FilterOutputs:
        """Run the particle filter over the tokens of `chunk`, and return its estimates.

        They are -log p(token | earlier tokens) in nats, p(mention) and the effective number of
        particles, each as [token, independent run]. Only if `with_mixture` is True is there also
        each token's whole distribution [token, word], averaged over the runs.
        """
        self._check(chunk)
        steps, words = len(chunk.words), len(self._model.output)
        self._make_room(steps)
        width = self._factors.shape[1] or words
        out = FilterOutputs(
            *(np.empty((steps, len(self._sizes)), np.float32) for _ in range(3)),
            np.zeros((steps if with_mixture else 0, width), np.float32),
        )  # type: ignore[call-arg]
        read_chunk(self._model, self._factors_for(chunk), chunk, self._pool, self._particles, out)
        return out._replace(mixture=out.mixture[:, :words])

    def _check(self, chunk: Chunk) -> None:
        """Raise ValueError or IndexError if the chunk would make the kernel read out of bounds."""
        (words, size), steps = self._model.output.shape, len(chunk.words)
        check_indices(chunk.words, words)
        check_indices(chunk.mid_word, 2)
        for array in chunk.mid_word, chunk.for_mention:
            check_shape(array, steps)
        for array in chunk.states, chunk.queries, chunk.for_word, chunk.gate_queries:
            check_shape(array, steps, size)
        longest = chunk.for_length.shape[1]
        # A row of the pool has 2 H + 1 + L numbers, padded to a multiple of `SIZE_STEP`.
        row_size = 2 * size + (longest // SIZE_STEP + 1) * SIZE_STEP
        check_shape(chunk.for_length, steps, longest)
        check_shape(chunk.written, steps, row_size)
        check_shape(self._own_rows, 2, row_size)
        check_shape(chunk.uniforms, steps, 4, self._sizes.sum())

    def _make_room(self, steps: int) -> None:
        """Grow the arrays of entities and their vectors, to hold what `steps` tokens can add.

        A token adds at most one entity to a particle (a sampled labelling of the text). It writes
        one vector, or with a gated update one per particle.
        """
        pool, (slots, counters, *_) = self._pool, self._particles
        if counters[:, KNOWN].max() + steps > slots.shape[1]:
            more_slots = steps + slots.shape[1] // 2
            self._particles = self._particles._replace(
                slots=np.pad(slots, ((0, 0), (0, more_slots)))
            )
        old_rows, written = len(pool.order), steps * (len(slots) if self._model.gated else 1)
        if pool.in_use[0] + written > old_rows:
            rows = old_rows + old_rows // 4 + written
            vectors = np.empty((rows, pool.vectors.shape[1]), np.float32)
            used = pool.order[: pool.in_use[0]]
            vectors[used] = pool.vectors[used]  # the others stay untouched, and so take no memory
            written_at, factors_at = (
                np.resize(array, rows) for array in (pool.written_at, pool.factors_at)
            )
            order = np.concatenate([pool.order, np.arange(old_rows, rows)])
            self._pool = Pool(vectors, written_at, order, pool.in_use, factors_at)

    def _factors_for(self, chunk: Chunk) -> Factors:
        """Return the cached factors that multiply into word probabilities for `chunk`'s tokens.

        Where the logits are a hidden state's term plus an entity's, p(word) is proportional to
        exp(the one) * exp(the other). The entities' factors are kept between chunks, and the
        states' are computed here. If this filter does not use factors, the arrays are empty.
        """
        of_states = written = torch.empty(0, 0)
        of_targets = torch.empty(0)
        if self._kept:
            size, bias = len(self._columns), torch.from_numpy(self._model.bias)
            logits = torch.from_numpy(chunk.for_word) @ self._columns
            log_probs = (logits[:, : len(bias)] + bias).log_softmax(1)
            of_targets = log_probs.gather(1, torch.from_numpy(chunk.words)[:, None])[:, 0]
            of_states = padded(log_probs.exp_(), PANEL)
            written = torch.from_numpy(chunk.written[:, size : 2 * size]) @ self._columns
        of_text = arrays(self._panels, of_states, of_targets, written)
        return Factors(self._factors.numpy(), *self._owners, *of_text)
