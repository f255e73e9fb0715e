"""A document's latest tokens, which a model can attend to and copy from."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pipeline.corpus.vocabulary import START

_CLOSED = -1e4  # finite, so that a softmax over no open place is still a number
_RECENT = 32  # single tokens gather apart, so that a step does not copy all the keys


@dataclass(frozen=True)
class History:
    """The last L tokens read, the latest last. START fills the places that hold no word.

    A prediction is made after each of the last T of them, and sees that token and those before.
    """

    words: Tensor  # [B, L]
    old_keys: Tensor  # [B, L - R, K], without gradients
    recent_keys: Tensor  # [B, R, K]
    span: int  # how many tokens a prediction sees

    def lanes(self, index: Tensor | slice) -> Self:
        parts = self.words[index], self.old_keys[index], self.recent_keys[index]
        return type(self)(*parts, self.span)

    def carried(self, fresh: Tensor) -> Self:
        """For the next window: cut off from the graph, and empty in the `fresh` [B] lanes."""
        words = self.words.masked_fill(fresh[:, None], START)
        return replace(self, words=words, recent_keys=self.recent_keys.detach())

    def extended(self, words: Tensor, keys: Tensor) -> Self:
        """With `words` [B, T] and their `keys` [B, T, K] at the end."""
        old, recent = self.old_keys, self.recent_keys
        if recent.shape[1] < _RECENT:
            recent = torch.cat([recent, keys], dim=1)
        else:
            old, recent = torch.cat([old, recent], dim=1)[:, -self.span :], keys
        size = old.shape[1] + recent.shape[1]
        return type(self)(torch.cat([self.words, words], dim=1)[:, -size:], old, recent, self.span)

    def distance(self, steps: int) -> Tensor:
        """[T, L]: 1 for the token just read, 2 for the one before; below 1 for later ones."""
        places = torch.arange(self.words.shape[1], device=self.words.device)
        return places[-steps:, None] - places + 1

    def scores(self, queries: Tensor, first_column: int = 0) -> Tensor:
        """[B, T, L]: `queries` [B, T, Q] times Q columns of the keys; very low where unseen."""
        columns = slice(first_column, first_column + queries.shape[2])
        parts = [queries @ keys[..., columns].mT for keys in (self.old_keys, self.recent_keys)]
        distance = self.distance(queries.shape[1])
        scores = torch.cat(parts, dim=2).add_(((distance < 1) | (distance > self.span)) * _CLOSED)
        return scores.add_((self.words == START)[:, None] * _CLOSED)

    def holds(self, words: Tensor) -> Tensor:
        """[B, T, L]: whether each place holds the word in `words` [B, T]."""
        return self.words[:, None] == words[..., None]

    def by_word(self, weights: Tensor, vocabulary_size: int) -> Tensor:
        """`weights` [B, T, L], summed for each word: [B, T, V]."""
        totals = weights.new_zeros(*weights.shape[:2], vocabulary_size)
        return totals.scatter_add_(2, self.words[:, None].expand_as(weights), weights)
