"""Every token that a document has had so far, as counts that can raise a word's logit."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

CONTEXTS = 2  # a word is also counted after the latest token, and after the latest two
_NOTHING = -1


@dataclass(frozen=True)
class WordMemory:
    words: Tensor  # [B, L] the latest last, and `_NOTHING` before the document

    def lanes(self, index: Tensor | slice) -> Self:
        return replace(self, words=self.words[index])

    def carried(self, starts_document: Tensor) -> Self:
        """Empty where `starts_document` [B], and no longer than the longest document so far."""
        words = self.words.masked_fill(starts_document[:, None], _NOTHING)
        return replace(self, words=words[:, int((words == _NOTHING).sum(1).min()) :])

    def extended(self, words: Tensor) -> Self:
        return replace(self, words=torch.cat([self.words, words.int()], dim=1))

    def raise_by_uses(self, logits: Tensor, weights: Tensor, forms: Tensor) -> Tensor:
        """Add to `logits` [B, T, V], at each of the last T tokens, for each word used so far.

        A word gains by having been used, and by the logarithm of its uses. Each of the two is
        weighted by the token's `weights` [B, T, 2 * K] times the word's `forms` [K, V].
        """
        lanes, steps, size = logits.shape
        old, new = self.words[:, :-steps].long() + 1, self.words[:, -steps:].long()
        uses = logits.new_zeros(lanes, size + 1).scatter_add_(1, old, logits.new_ones(old.shape))
        uses = uses[:, 1:]
        logits = logits.baddbmm(weights, (_amounts(uses)[:, :, None] * forms).flatten(1, 2))

        # The last T tokens each add a step, so no tally is needed for every token and word.
        upto = logits.new_ones(steps, steps).tril()
        now = uses.gather(1, new) + ((new[..., None] == new[:, None]) * upto).sum(2)
        own_forms = forms.index_select(1, new.flatten()).view(-1, lanes, steps).transpose(0, 1)
        rises = (_amounts(now) - _amounts(now - 1))[:, :, None] * own_forms[:, None]
        gains = weights @ rises.flatten(1, 2) * upto
        return logits.scatter_add_(2, new[:, None].expand_as(gains), gains)

    def followers(self, steps: int, size: int) -> tuple[Tensor, Tensor]:
        """The words that have followed the context of each of the last `steps` tokens.

        Returns places in a flattened [B, T, V], and at each the counts [place, CONTEXTS].
        """
        words = functional.pad(self.words, (CONTEXTS - 1, 0), value=_NOTHING)
        first = words.shape[1] - steps
        lane, step, place = _equal_pairs(words[:, first:], words)
        lane, step, place = torch.stack([lane, step, place])[:, place < first + step]
        cells = (lane * steps + step) * size + words[lane, place + 1]
        is_same = [torch.ones_like(cells, dtype=torch.bool)]
        for back in range(1, CONTEXTS):
            ours, theirs = words[lane, first + step - back], words[lane, place - back]
            is_same.append(is_same[-1] & (ours == theirs))
        cells, group = cells.unique(return_inverse=True)
        counts = cells.new_zeros(len(cells), CONTEXTS)
        return cells, counts.index_add_(0, group, torch.stack(is_same, dim=1).long())


def _amounts(uses: Tensor) -> Tensor:
    """[B, 2, N] for `uses` [B, N]."""
    return torch.stack([uses.clamp_max(1), uses.clamp_min(1).log()], dim=1)


def _equal_pairs(queries: Tensor, words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The lane, the query and the place of each match of `queries` [B, T] in `words` [B, L]."""
    ordered, places = words.sort(dim=1, stable=True)
    starts = torch.searchsorted(ordered, queries.contiguous()).flatten()
    sizes = torch.searchsorted(ordered, queries.contiguous(), right=True).flatten() - starts
    query = torch.repeat_interleave(sizes)
    rank = torch.arange(len(query), device=words.device) + (starts + sizes - sizes.cumsum(0))[query]
    lane = query // queries.shape[1]
    return lane, query % queries.shape[1], places[lane, rank]
