"""The paper's three entity models as the compiled particle filter takes them.

The loop in kernels/compiled/filter.py repeats their equations. marginal.py therefore takes it only
for the code that it was written for.

A linear layer over the state h and an entity's vector e is a sum, W [h, e] = W_h h + W_e e. This
module computes each term once, so that the loop only has to add them for each particle.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline.kernels import arrays
from pipeline.kernels.compiled.filter_state import Chunk, Equations, FilterOutputs
from pipeline.kernels.filter import Filter, padded
from pipeline.models.core.language_model import PROBABILITIES_AT_ONCE
from pipeline.models.core.layers import GatedUpdate, LatestState, RawDistance
from pipeline.tokens.encoding import NONE

_MOST_TOKENS = 128  # of a chunk


class SumTerms(NamedTuple):
    """A model's linear layers, split into terms from the state and from the entity's vector."""

    # This maps states [T, H] to the queries that score the entities' vectors.
    query: Callable[[Tensor], Tensor]
    of_state: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]  # for the word, yes and the length
    of_entity: list[Tensor]  # the matrices for the same three


def _attending_terms(model: Any) -> SumTerms:
    """Return YangLM's or SetLM's linear layers, each split into a state's and an entity's part.

    For the hidden state h and an entity's vector e, W [h, e] = W_h h + W_e e. Their word layer is
    tanh(W [h, e] + b).
    """
    combine, has_yes_or_no = model.word_layer.combine, model.settings.kind == "yanglm"
    with_state, with_entity = combine.weight.chunk(2, dim=1)

    def of_state(states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the states' terms for the word [T, H], for yes [T] and for the length [T, 0]."""
        for_yes = model.mention_from_state(states) if has_yes_or_no else states
        return functional.linear(states, with_state, combine.bias), for_yes[:, 0], states[:, :0]

    # SetLM has no separate yes or no, so a row of zeros keeps that term's place.
    for_yes = model.mention_from_entities.weight if has_yes_or_no else with_entity[:1] * 0
    return SumTerms(model.attention, of_state, [with_entity, for_yes])


def _entitynlm_terms(model: Any) -> SumTerms:
    """Return EntityNLM's linear layers, each split into a state's and an entity's part.

    For the hidden state h and an entity's vector e, its word layer reads h + W e.
    """
    # A softmax over two choices depends only on the difference of their scores.
    yes, for_word = model.mention_query(model.r[1] - model.r[0]), model.entity_to_word.weight

    def of_state(states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the states' terms for the word [T, H], for yes [T] and for each length."""
        for_length = model.length_from_state(states) if model.has_lengths else states[:, :0]
        return states, states @ yes, for_length

    for_length = [model.length_from_entity.weight] if model.has_lengths else []
    return SumTerms(model.entity_query, of_state, [for_word, for_word[:1] * 0, *for_length])


class CompiledFilter:
    """The compiled particle filter, set up with one model's weights.

    `particles` has each run's number of particles, and `too_few` the effective sample size below
    which that run is resampled.
    """

    def __init__(self, model: Any, particles: list[int], too_few: list[float]) -> None:
        additive = model.settings.kind == "entitynlm"
        self._model = model
        self._terms = (_entitynlm_terms if additive else _attending_terms)(model)
        distance, slope = torch.empty(0), 0.0
        if isinstance(model.distance, RawDistance):
            slope = model.distance.slope.item()
        elif model.distance.weight is not None:
            distance = model.distance.weight
        output, bias, distance_weights = arrays(model.output.weight, model.output.bias, distance)
        self._equations = equations = Equations(
            output,
            bias,
            distance_weights,
            slope,
            one_softmax=model.settings.kind == "setlm",
            additive=additive,
            sees_last=additive and model.options.entity_outside_mentions,
            gated=isinstance(model.update, GatedUpdate),
        )
        none_and_new, logit_bound = model.none_and_new_vectors(1)[0].clone(), np.inf
        if additive:
            none_and_new[NONE] *= equations.sees_last
            # Every vector but the first has unit length, which bounds its logits.
            of_entities = model.output.weight @ self._terms.of_entity[0]
            logit_bound = max(
                of_entities.norm(dim=1).max(), (of_entities @ none_and_new[NONE]).abs().max()
            )
        self._filter = Filter(
            equations, self._rows(none_and_new), particles, too_few, float(logit_bound)
        )

    def _rows(self, vectors: Tensor) -> Tensor:
        """Return each entity's vector with its precomputed terms for the output layers appended.

        The terms are its products with the entity's share of the weights that predict the word,
        whether a mention comes, and any length. `vectors` is [vector, hidden unit], and the result
        has a row for each, padded for the compiled kernel.
        """
        return padded(torch.cat([vectors, vectors @ torch.cat(self._terms.of_entity).T], dim=1))

    def read(
        self, tokens: np.ndarray, uniforms: Callable[[int], np.ndarray], with_mixture: bool
    ) -> Iterator[FilterOutputs]:
        """Yield the particle filter's results for one document's `tokens`, a chunk at a time.

        For each token and each independent filter, they are the loss in nats, the probability of
        being in a mention, and the effective sample size. `uniforms(n)` gives the random numbers
        for n tokens. `with_mixture` adds each next-token distribution.
        """
        model, words = self._model, torch.from_numpy(tokens).long()
        self._filter.restart()
        text, _ = model.start(1, 1)
        steps = max(1, min(_MOST_TOKENS, PROBABILITIES_AT_ONCE // model.vocabulary_size))
        for first in range(0, len(words), steps):
            before, chunk_tokens = text, words[first : first + steps]
            text = model.read(text, chunk_tokens[None])
            # Each token is predicted from the state before it, so the states move on by one.
            states = torch.cat([before.states[0, -1:], text.states[0, :-1]])
            stored = text.to_store[0]
            mid_word = torch.zeros_like(chunk_tokens)
            if text.mid_word is not None:
                mid_word = torch.cat([before.mid_word[0, -1:], text.mid_word[0, :-1]]).long()
            if isinstance(model.update, LatestState):
                stored = functional.normalize(stored, dim=1)
            for_word, for_yes, for_length = self._terms.of_state(states)
            gate_queries = model.update.gate(stored) if self._equations.gated else stored
            parts = (
                chunk_tokens,
                mid_word,
                states,
                self._terms.query(states),
                for_yes,
                for_word,
                for_length,
            )
            chunk_arrays = arrays(*parts, self._rows(stored), gate_queries)
            yield self._filter.read(
                Chunk._make([first, *chunk_arrays, uniforms(len(chunk_tokens))]), with_mixture
            )
