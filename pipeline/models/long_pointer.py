"""`pointer.py` with a memory of all the document's words, however far beyond its span they lie.

The memory raises logits in the word softmax, so the state still chooses among what it holds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.base.errors import UserError
from pipeline.config import ModelSettings
from pipeline.models import pointer
from pipeline.models._copying import TextWithHistory, WordForecast
from pipeline.models.core.softmax import WordSoftmax
from pipeline.models.core.values import TextState

# MERGED: Every token that a document has had so far, as counts that can raise a word's logit.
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


_FORMS = 2  # a word's gain has a part that all words share, and a part of its own
_CONTROL_SCALE = 0.25  # damps the weights, which multiply large logarithms


@dataclass(frozen=True)
class LongText(TextWithHistory):
    word_memory: WordMemory

    def lanes(self, index: Tensor | slice) -> Self:
        return replace(super().lanes(index), word_memory=self.word_memory.lanes(index))

    def carried(self, starts_document: Tensor) -> Self:
        return replace(
            super().carried(starts_document), word_memory=self.word_memory.carried(starts_document)
        )


@dataclass(frozen=True)
class LongForecast(pointer.PointerForecast):
    text: LongText


class Model(pointer.Model):
    title = "Long pointer"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        if type(self.output) is not WordSoftmax:
            raise UserError(
                f"{settings.kind} adds to a plain word softmax, so it takes neither word_classes "
                "nor a pretrained backbone."
            )
        self.use_controls = nn.Linear(settings.hidden, 2 * _FORMS)
        self.follower_controls = nn.Linear(settings.hidden, 2 * CONTEXTS)
        self.own_form = nn.Parameter(torch.zeros(vocabulary_size))
        for controls in (self.use_controls, self.follower_controls):
            nn.init.zeros_(controls.weight)
            nn.init.ones_(controls.bias)

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        return super().unused_settings(values) | {"softmax_precision"}

    def _no_text(self, lanes: int) -> LongText:
        text = super()._no_text(lanes)
        return LongText(**vars(text), word_memory=WordMemory(text.history.words.int()))

    def read(self, text: TextState, words: Tensor) -> LongText:
        memory = cast(LongText, text).word_memory.extended(words)
        return LongText(**vars(super().read(text, words)), word_memory=memory)

    def forecast(self, text: TextState, hints: Sequence[pointer.Hint] = ()) -> LongForecast:
        return LongForecast(**vars(super().forecast(text, hints)), text=cast(LongText, text))

    def logits(self, text: LongText) -> Tensor:
        """[B, T, V]"""
        states, memory = text.states, text.word_memory
        forms = torch.stack([torch.ones_like(self.own_form), pointer.BIAS_SCALE * self.own_form])
        logits = functional.linear(states, self.output.weight, self.output.bias)
        logits = memory.raise_by_uses(logits, _CONTROL_SCALE * self.use_controls(states), forms)
        cells, counts = memory.followers(*logits.shape[1:])
        amounts = torch.cat([counts.clamp_max(1), counts.clamp_min(1).to(states.dtype).log()], 1)
        weights = _CONTROL_SCALE * self.follower_controls(states).flatten(0, 1)
        gains = (weights.index_select(0, cells // logits.shape[2]) * amounts).sum(1)
        return logits.flatten().index_add(0, cells, gains).view(logits.shape)

    def softmax_log_probs(self, forecast: WordForecast, words: Tensor | None) -> Tensor:
        logits = self.logits(cast(LongForecast, forecast).text).flatten(0, 1)
        if words is None:
            return logits.log_softmax(1)
        return -functional.cross_entropy(logits, words.flatten(), reduction="none")
