"""pointer.py with a memory of all the document's words, however far beyond its span they lie.

The memory raises logits in the word softmax, so the state still chooses among what it holds. A word
gains in two ways: by its uses, which are its occurrences so far, and as a follower, which is a word
that has come after the same latest one or two tokens before.

Shapes: B documents, T tokens just read, L tokens in the memory, V the vocabulary.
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

# The longest context, in tokens. A word is counted after the latest token and after the latest two.
_CONTEXTS = 2
# What the memory holds at a place before the document's start.
_NOTHING = -1
# A word's gain from its uses has two parts: one that all words share, and one of its own.
_FORMS = 2
# A factor that damps the weights of the features, which multiply large logarithms.
_CONTROL_SCALE = 0.25


@dataclass(frozen=True)
class WordMemory:
    """Every token that each document has had so far, from which the counts are taken."""

    words: Tensor  # [B, L] the tokens, with the latest last and `_NOTHING` before the document

    def lanes(self, index: Tensor | slice) -> Self:
        """Return the record of all tokens read so far, for only the batch rows in `index`."""
        return replace(self, words=self.words[index])

    def carried(self, starts_document: Tensor) -> Self:
        """Return the record of all tokens read so far, to start the next stretch of text from.

        It is emptied in batch rows where `starts_document` is True, and cut to the length of the
        longest document in progress.
        """
        words = self.words.masked_fill(starts_document[:, None], _NOTHING)
        unused_in_all_lanes = int((words == _NOTHING).sum(1).min())
        return replace(self, words=words[:, unused_in_all_lanes:])

    def extended(self, words: Tensor) -> Self:
        """Return the record of all tokens read so far, with `words` [document, token] appended."""
        return replace(self, words=torch.cat([self.words, words.int()], dim=1))

    def raise_by_uses(self, logits: Tensor, weights: Tensor, forms: Tensor) -> Tensor:
        """Return next-word `logits` plus a gain for each word that the document has used so far.

        `logits` is [document, token, vocabulary], for the latest tokens. A word has two features:
        whether it has occurred, and the logarithm of how often. It also has K coefficients in
        `forms` [K, vocabulary]. Its gain sums the 2K products of a feature and a coefficient,
        weighted by `weights` [document, token, 2K].
        """
        lanes, steps, vocabulary_size = logits.shape
        earlier_words, new_words = self.words[:, :-steps].long(), self.words[:, -steps:].long()

        # Count the uses before the last T tokens. Column 0 catches `_NOTHING`, and is dropped.
        uses = logits.new_zeros(lanes, vocabulary_size + 1)
        uses = uses.scatter_add_(1, earlier_words + 1, logits.new_ones(earlier_words.shape))[:, 1:]
        logits = logits.baddbmm(weights, (_use_features(uses)[:, :, None] * forms).flatten(1, 2))

        # Each of the last T tokens raises its own word's features from then on. Adding up those
        # rises spares a count for every token and word.
        is_read = logits.new_ones(steps, steps).tril()  # [T, T] whether a token is read by a step
        is_same_word = new_words[..., None] == new_words[:, None]
        uses_now = uses.gather(1, new_words) + (is_same_word * is_read).sum(2)
        new_forms = forms.index_select(1, new_words.flatten()).view(-1, lanes, steps)
        rises = _use_features(uses_now) - _use_features(uses_now - 1)
        rises = rises[:, :, None] * new_forms.transpose(0, 1)[:, None]
        gains = weights @ rises.flatten(1, 2) * is_read
        return logits.scatter_add_(2, new_words[:, None].expand_as(gains), gains)

    def followers(self, steps: int, size: int) -> tuple[Tensor, Tensor]:
        """Return the document's bigram and trigram counts for the words that might come next.

        They are sparse, and for each of the last `steps` tokens. The first part [F] holds indices
        into a flattened [document, `steps`, `size`], where `size` is the vocabulary's. The second
        [F, 2] counts how often that word has followed the latest token, and the latest two.
        """
        words = functional.pad(self.words, (_CONTEXTS - 1, 0), value=_NOTHING)
        first = words.shape[1] - steps
        # Find the earlier places that hold each step's token. The word after one is a follower.
        lane, step, place = _equal_pairs(words[:, first:], words)
        lane, step, place = torch.stack([lane, step, place])[:, place < first + step]
        cells = (lane * steps + step) * size + words[lane, place + 1]
        # A longer context matches where the shorter one does, and the token before it too.
        context_matches = [torch.ones_like(cells, dtype=torch.bool)]
        for back in range(1, _CONTEXTS):
            before_step, before_place = words[lane, first + step - back], words[lane, place - back]
            context_matches.append(context_matches[-1] & (before_step == before_place))
        cells, cell_of_match = cells.unique(return_inverse=True)
        counts = cells.new_zeros(len(cells), _CONTEXTS)
        counts.index_add_(0, cell_of_match, torch.stack(context_matches, dim=1).long())
        return cells, counts


def _use_features(uses: Tensor) -> Tensor:
    """Return two features of each word count: 1 if it is above 0, and its logarithm.

    `uses` is [document, word], and the result [document, 2, word]. Both are 0 for a count of 0.
    """
    return torch.stack([uses.clamp_max(1), uses.clamp_min(1).log()], dim=1)


def _equal_pairs(queries: Tensor, words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return every match of a token of `queries` [B, T] with one in that row of `words` [B, L].

    The three parts have an entry per match: its row, its index in T, and its index in L.
    """
    ordered, places = words.sort(dim=1, stable=True)
    starts = torch.searchsorted(ordered, queries.contiguous()).flatten()
    match_counts = torch.searchsorted(ordered, queries.contiguous(), right=True).flatten() - starts
    query = torch.repeat_interleave(match_counts)
    # A query's matches are a run in the sorted words, and also a run in the list of all matches.
    run_shifts = starts + match_counts - match_counts.cumsum(0)
    rank = torch.arange(len(query), device=words.device) + run_shifts[query]
    lane = query // queries.shape[1]
    return lane, query % queries.shape[1], places[lane, rank]


@dataclass(frozen=True)
class LongText(TextWithHistory):
    """A text's state and history, with the memory of all its words."""

    word_memory: WordMemory

    def lanes(self, index: Tensor | slice) -> Self:
        """Return the network's state and the tokens read so far, for the batch rows in `index`."""
        return replace(super().lanes(index), word_memory=self.word_memory.lanes(index))

    def carried(self, starts_document: Tensor) -> Self:
        """Return the network's state and all tokens read so far, for the next stretch of text.

        They have no gradients. Batch rows where `starts_document` is True forget their past.
        """
        return replace(
            super().carried(starts_document), word_memory=self.word_memory.carried(starts_document)
        )


@dataclass(frozen=True)
class LongForecast(pointer.PointerForecast):
    """The pointers' forecast, with the text from whose memory the softmax's logits are raised."""

    text: LongText


class Model(pointer.Model):
    """The pointer model, with a softmax that favours the words of the whole document so far."""

    title = "Long pointer"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        if type(self.output) is not WordSoftmax:
            raise UserError(
                f"{settings.kind} adds to a plain word softmax, so it takes neither word_classes "
                "nor a pretrained backbone."
            )
        # From the state come the weights of a word's uses, and of its counts after each context.
        self.use_controls = nn.Linear(settings.hidden, 2 * _FORMS)
        self.follower_controls = nn.Linear(settings.hidden, 2 * _CONTEXTS)
        # A number per word, for how much more or less than others it gains from its uses.
        self.own_form = nn.Parameter(torch.zeros(vocabulary_size))
        for controls in (self.use_controls, self.follower_controls):
            nn.init.zeros_(controls.weight)
            nn.init.ones_(controls.bias)

    @classmethod
    def unused_settings(cls, values: Mapping[str, Any]) -> set[str]:
        """Return the names of the settings that have no effect on a run with these `values`.

        For this model they always include "softmax_precision".
        """
        return super().unused_settings(values) | {"softmax_precision"}

    def _no_text(self, lanes: int) -> LongText:
        """Return the initial state of `lanes` documents, with no tokens to copy or count yet."""
        text = super()._no_text(lanes)
        return LongText(**vars(text), word_memory=WordMemory(text.history.words.int()))

    def read(self, text: TextState, words: Tensor) -> LongText:
        """Return the network's state after reading the token ids `words` [document, token].

        They also join its record of all the document's tokens, from which words are counted.
        """
        memory = cast(LongText, text).word_memory.extended(words)
        return LongText(**vars(super().read(text, words)), word_memory=memory)

    def forecast(self, text: TextState, hints: Sequence[pointer.Hint] = ()) -> LongForecast:
        """Return how likely the next word is a copy of an earlier one, and from which positions.

        It has both for each of two attention heads, the copy pointer and the antecedent pointer, to
        whose scores `hints` are added. It also holds `text`, whose word counts raise the logits.
        """
        return LongForecast(**vars(super().forecast(text, hints)), text=cast(LongText, text))

    def logits(self, text: LongText) -> Tensor:
        """Return next-word logits [document, token, vocabulary] that favour the words used so far.

        A word gains by how often it has occurred, and by how often it has followed the latest token
        or the latest two.
        """
        states, memory = text.states, text.word_memory
        forms = torch.stack([torch.ones_like(self.own_form), pointer.BIAS_SCALE * self.own_form])
        logits = functional.linear(states, self.output.weight, self.output.bias)
        logits = memory.raise_by_uses(logits, _CONTROL_SCALE * self.use_controls(states), forms)
        # Few words have followed a given context, so only their cells are computed.
        cells, counts = memory.followers(*logits.shape[1:])
        features = torch.cat([counts.clamp_max(1), counts.clamp_min(1).to(states.dtype).log()], 1)
        weights = _CONTROL_SCALE * self.follower_controls(states).flatten(0, 1)
        gains = (weights.index_select(0, cells // logits.shape[2]) * features).sum(1)
        return logits.flatten().index_add(0, cells, gains).view(logits.shape)

    def softmax_log_probs(self, forecast: WordForecast, words: Tensor | None) -> Tensor:
        """Return the log-probability of each of `words` by the vocabulary softmax, without copying.

        Its logits favour the document's earlier words. `words` is [document, token], and the result
        is flat, [document * token]. If `words` is None, a further axis covers the whole vocabulary.
        """
        logits = self.logits(cast(LongForecast, forecast).text).flatten(0, 1)
        if words is None:
            return logits.log_softmax(1)
        return -functional.cross_entropy(logits, words.flatten(), reduction="none")
