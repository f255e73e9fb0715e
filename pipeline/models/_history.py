"""A document's latest tokens, which a model can attend to and copy from."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

_CLOSED = -1e4  # finite, so that a softmax over no open place is still a number
_RECENT = 32  # single tokens gather apart, so that a step does not copy all the keys


@dataclass(frozen=True)
class History:
    """The last L tokens read, the latest last.

    A prediction is made after each of the last T of them, and sees that token and those before.
    """

    words: Tensor  # [B, L]
    old_keys: Tensor  # [B, L - R, K], without gradients
    recent_keys: Tensor  # [B, R, K]
    empty: Tensor  # [B, L] places with nothing to copy: a document's start token, and all before
    starts_document: Tensor  # [B] whether the next token read is a start token
    span: int  # how many tokens a prediction sees

    @classmethod
    def of_nothing(cls, words: Tensor, keys: Tensor, span: int) -> Self:
        """`words` is [B, 0], and `keys` [B, 0, K]."""
        return cls(words, keys, keys, words.bool(), words.new_ones(len(words)).bool(), span)

    def lanes(self, index: Tensor | slice) -> Self:
        parts = self.words, self.old_keys, self.recent_keys, self.empty, self.starts_document
        words, old_keys, recent_keys, empty, starts_document = (part[index] for part in parts)
        return type(self)(words, old_keys, recent_keys, empty, starts_document, self.span)

    def carried(self, starts_document: Tensor) -> Self:
        """For the next window: cut off from the graph, and empty where `starts_document` [B]."""
        if starts_document.all():
            return self.of_nothing(self.words[:, :0], self.old_keys[:, :0].detach(), self.span)
        empty = self.empty | starts_document[:, None]
        return replace(
            self,
            recent_keys=self.recent_keys.detach(),
            empty=empty,
            starts_document=starts_document,
        )

    def extended(self, words: Tensor, keys: Tensor) -> Self:
        """With `words` [B, T] and their `keys` [B, T, K] at the end."""
        old, recent = self.old_keys, self.recent_keys
        if recent.shape[1] < _RECENT:
            recent = torch.cat([recent, keys], dim=1)
        else:
            old, recent = torch.cat([old, recent], dim=1)[:, -self.span :], keys
        size = old.shape[1] + recent.shape[1]
        empty = functional.pad(self.starts_document[:, None], (0, words.shape[1] - 1))
        return replace(
            self,
            words=torch.cat([self.words, words], dim=1)[:, -size:],
            old_keys=old,
            recent_keys=recent,
            empty=torch.cat([self.empty, empty], dim=1)[:, -size:],
            starts_document=torch.zeros_like(self.starts_document),
        )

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
        return scores.add_(self.empty[:, None] * _CLOSED)

    def holds(self, words: Tensor) -> Tensor:
        """[B, T, L]: whether each place holds the word in `words` [B, T]."""
        return self.words[:, None] == words[..., None]

    def by_word(self, weights: Tensor, vocabulary_size: int) -> Tensor:
        """`weights` [B, T, L], summed for each word: [B, T, V]."""
        totals = weights.new_zeros(*weights.shape[:2], vocabulary_size)
        return totals.scatter_add_(2, self.words[:, None].expand_as(weights), weights)
