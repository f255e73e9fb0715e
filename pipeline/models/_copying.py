"""The base class of a model that mixes its word softmax with copies of earlier words.

    p(word) = (1 - g) p(word | no copy) + g * (the attention on the places that hold the word)

The history is a document's latest tokens, and a place is one position in it. Each place has a key,
which is a vector that the model's query is matched against. The span is how many places a
prediction sees, and g is the probability of a copy.

Shapes: L places of the history, K the size of a key, W wanted words (one target, or the whole
vocabulary). core/values.py explains the others.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self, cast

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.config import ModelSettings
from pipeline.models.core.language_model import LanguageModel, TextState, WindowEnd, WindowScores
from pipeline.models.core.memory import Memory
from pipeline.models.core.window import Window

# What is added to the score of a place that may not be copied. It is finite, so that a softmax
# over no open place is still a number.
_CLOSED = -1e4
# The keys of single tokens gather apart until there are this many, so that a step does not have to
# copy all the keys.
_RECENT = 32

# The grid that `calibrate` searches: sharpnesses from 1/16 to 4, and offsets from -12 to 12.
_SHARPNESSES = [2 ** (step / 4) for step in range(-16, 9)]
_OFFSETS = [step / 4 for step in range(-48, 49)]


@dataclass(frozen=True)
class History:
    """The last L tokens read, with the latest last, and their keys.

    A prediction is made after each of the last T of them, and sees that token and those before.
    """

    words: Tensor  # [B, L] the token at each place
    old_keys: Tensor  # [B, L - R, K] the keys of all but the R most recent places; no gradients
    recent_keys: Tensor  # [B, R, K] the keys of the R most recent places
    empty: Tensor  # [B, L] places with nothing to copy: a document's start token, and all before
    starts_document: Tensor  # [B] whether the next token read is a start token
    span: int  # how many of the latest tokens a prediction sees

    @classmethod
    def of_nothing(cls, words: Tensor, keys: Tensor, span: int) -> Self:
        """Return an empty record of the recent tokens that a model can copy from.

        `words` [document, 0] and their attention `keys` [document, 0, key size] give its shapes.
        `span` is how many of the latest tokens a prediction will see.
        """
        return cls(
            words=words,
            old_keys=keys,
            recent_keys=keys,
            empty=words.bool(),
            starts_document=words.new_ones(len(words)).bool(),
            span=span,
        )

    def lanes(self, index: Tensor | slice) -> Self:
        """Return the recent tokens and their attention keys for the batch rows in `index`."""
        return replace(
            self,
            words=self.words[index],
            old_keys=self.old_keys[index],
            recent_keys=self.recent_keys[index],
            empty=self.empty[index],
            starts_document=self.starts_document[index],
        )

    def carried(self, starts_document: Tensor) -> Self:
        """Return the recent tokens and their keys for the next window, without gradients.

        Batch rows where `starts_document` [B] is True have nothing left to copy.
        """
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
        """Return this record of recent tokens with `words` and their attention `keys` appended.

        They are [document, token] and [document, token, key size]. Old tokens that are too far back
        to be copied may be dropped.
        """
        old, recent = self.old_keys, self.recent_keys
        if recent.shape[1] < _RECENT:
            recent = torch.cat([recent, keys], dim=1)
        else:
            # The recent keys join the old ones, of which those beyond the span are dropped.
            old = torch.cat([old, recent], dim=1)[:, -self.span :]
            recent = keys
        size = old.shape[1] + recent.shape[1]
        # Of the new tokens, only the first can be a start token.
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
        """Return how far each remembered position lies behind each of the last `steps` tokens.

        The result is [step, position]. It is 1 for the token just read, 2 for the one before, and
        below 1 for later ones.
        """
        places = torch.arange(self.words.shape[1], device=self.words.device)
        return places[-steps:, None] - places + 1

    def scores(self, queries: Tensor, first_column: int = 0) -> Tensor:
        """Return attention scores for copying: each query times each remembered token's key.

        `queries` is [document, token, Q], and the result [document, token, position]. Only Q
        columns of the keys are used, from `first_column` on. A position that is empty, in the
        future or over `span` tokens back scores so low that a softmax ignores it.
        """
        columns = slice(first_column, first_column + queries.shape[2])
        parts = [queries @ keys[..., columns].mT for keys in (self.old_keys, self.recent_keys)]
        distance = self.distance(queries.shape[1])
        out_of_sight = (distance < 1) | (distance > self.span)
        scores = torch.cat(parts, dim=2).add_(out_of_sight * _CLOSED)
        return scores.add_(self.empty[:, None] * _CLOSED)

    def holds(self, words: Tensor) -> Tensor:
        """Return whether each remembered position holds each of `words` [document, token].

        The result is [document, token, position].
        """
        return self.words[:, None] == words[..., None]

    def by_word(self, weights: Tensor, vocabulary_size: int) -> Tensor:
        """Return the total attention on each vocabulary word, as [document, token, word].

        It sums `weights` [document, token, position] over the positions that hold the word.
        """
        totals = weights.new_zeros(*weights.shape[:2], vocabulary_size)
        return totals.scatter_add_(2, self.words[:, None].expand_as(weights), weights)


@dataclass(frozen=True)
class TextWithHistory(TextState):
    """A text's state, with the history that a model copies from."""

    history: History

    def lanes(self, index: Tensor | slice) -> Self:
        """Return the hidden states and the copyable recent tokens of the batch rows in `index`."""
        return replace(super().lanes(index), history=self.history.lanes(index))

    def carried(self, starts_document: Tensor) -> Self:
        """Return the network's state and the copyable recent tokens for the next stretch of text.

        They have no gradients. Batch rows where `starts_document` is True forget their past.
        """
        return replace(
            super().carried(starts_document), history=self.history.carried(starts_document)
        )


class Attention(NamedTuple):
    """A distribution over the places of the history, and how high their scores were overall."""

    weights: Tensor  # [B, T, L] the softmax of the scores
    strength: Tensor  # [B, T, 1] their log-sum-exp

    @classmethod
    def of(cls, scores: Tensor) -> Self:
        """Return the attention over earlier positions, and the log-sum-exp of its `scores`.

        The attention is the softmax of `scores` [document, token, position] over the last axis.
        """
        weights = scores.softmax(2)
        best = scores.detach().max(2, keepdim=True).indices
        # Any one weight gives the log-sum-exp, without a second pass of exponentials.
        return cls(weights, scores.gather(2, best) - weights.gather(2, best).log())


@dataclass(frozen=True)
class WordForecast:
    """What the words so far say about the next one, at each of T tokens."""

    states: Tensor  # [B, T, H] the backbone's states
    history: History
    scores: Tensor  # [B, T, L] the scores of the places to copy from, before calibration
    gate: Tensor  # [B, T, 1] the state's term in the log-odds of a copy, before calibration
    weights: Tensor  # [B, T, L] the probability of each place, given a copy
    log_odds: Tensor  # [B, T, 1] the log-odds that the next word is a copy
    features: Tensor = field(kw_only=True)  # [B, T, ...] what the word softmax reads

    @property
    def share(self) -> Tensor:
        """Return the probability [B, T, 1] that the next word is a copy."""
        return self.log_odds.sigmoid()


@dataclass(frozen=True)
class CopyScores(WindowScores):
    """A window's scores, with the forecast from which its word probabilities are computed."""

    forecast: WordForecast


class WantedWords:
    """The W words whose probabilities are wanted at each token.

    W is 1 if `words` [B, T] is given. If it is None, the whole vocabulary is wanted.
    """

    def __init__(self, model: "CopyingModel", forecast: WordForecast, words: Tensor | None) -> None:
        self._history, dtype = forecast.history, forecast.states.dtype
        # [B, T, L] 1 at the places that hold the wanted word, or None if all words are wanted.
        self.places = None if words is None else self._history.holds(words).to(dtype)
        log_probs = model.softmax_log_probs(forecast, words)
        # [B, T, W] the probability of each wanted word under the softmax alone.
        self.from_vocabulary = log_probs.view(*forecast.states.shape[:2], -1).exp()

    def copied(self, weights: Tensor) -> Tensor:
        """Return the total attention on each word being scored, as [document, token, word].

        It sums `weights` [document, token, position] over the earlier positions that hold the word.
        The last axis has just the target, or the whole vocabulary.
        """
        if self.places is None:
            return self._history.by_word(weights, self.from_vocabulary.shape[2])
        return (weights * self.places).sum(2, keepdim=True)


def safe_log(probs: Tensor) -> Tensor:
    """Return the logarithm of `probs`, with a floor so that a zero does not make a sum infinite."""
    return probs.clamp_min(torch.finfo(probs.dtype).tiny).log()


def mix_in_copy(uncopied: Tensor, copied: Tensor, log_odds: Tensor) -> Tensor:
    """Return (1 - g) `uncopied` + g `copied`, where g = sigmoid(`log_odds`)."""
    # `1 - g` would round to 0 under a confident gate, and rule out every new word.
    return (uncopied * (-log_odds).sigmoid()).addcmul(copied, log_odds.sigmoid())


class CopyingModel(LanguageModel, ABC):
    """A model that can copy earlier words. Its file defines `span`, `keys` and `copy_scores`."""

    gate_sees_strength: ClassVar[bool]  # whether high scores make a copy likelier
    sharpness: Tensor  # the factor on the scores of the places, which `calibrate` fits
    offset: Tensor  # the term added to the log-odds of a copy, which `calibrate` fits

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("offset", torch.zeros(()))

    @abstractmethod
    def span(self) -> int:
        """Return how many of the latest tokens a prediction sees, which may differ in training."""

    @abstractmethod
    def keys(self, before: Tensor, words: Tensor, after: Tensor) -> Tensor:
        """Return an attention key for each token of `words`, by which it can later be copied.

        The result is [document, token, key size]. `before` and `after` [document, token, hidden]
        are the network's states before and after each token.
        """

    @abstractmethod
    def copy_scores(self, states: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """Return a score for copying from each earlier position, and the logit of copying.

        They are [document, token, position] and [document, token, 1].
        """

    def softmax_log_probs(self, forecast: WordForecast, words: Tensor | None) -> Tensor:
        """Return the log-probability of each of `words` by the vocabulary softmax, without copying.

        `words` is [document, token], and the result is flat, [document * token]. If `words` is
        None, a further axis covers the whole vocabulary.
        """
        features = forecast.features.flatten(0, 1)
        if words is None:
            return self.output.log_probs(features, None)
        return self.output.target_log_probs(features, words.flatten())

    def uncopied(self, forecast: WordForecast, wanted: WantedWords) -> Tensor:
        """Return p(word | it is not copied), which here is the vocabulary softmax's.

        It is [document, token, word], for the `wanted` words: the target, or the whole vocabulary.
        """
        return wanted.from_vocabulary

    def forecast(self, text: TextState) -> WordForecast:
        """Return how likely the word after each new token is a copy, and from which positions."""
        history = cast(TextWithHistory, text).history
        return self.forecast_from(text, *self.copy_scores(text.states, history))

    def forecast_from(self, text: TextState, scores: Tensor, gate: Tensor) -> WordForecast:
        """Return how likely each next word is a copy, and from where, after calibration.

        `scores` [document, token, position] rate the earlier positions, and are scaled by
        `sharpness` except in training. `gate` [document, token, 1] is the state's term in the
        log-odds of a copy, and gets `offset` added.
        """
        history = cast(TextWithHistory, text).history
        features = text.for_output(text.states)
        # Training comes before calibration, so it can skip a pass over the scores.
        sharpened = scores if self.training else scores * self.sharpness
        weights, log_odds = self._copying(sharpened, gate + self.offset)
        return WordForecast(
            text.states, history, scores, gate, weights, log_odds, features=features
        )

    def _copying(self, scores: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distribution over which position is copied, and the log-odds of a copy.

        The first is the softmax of `scores` [document, token, position]. The second is `gate`, plus
        the scores' log-sum-exp if `gate_sees_strength`.
        """
        weights, strength = Attention.of(scores)
        log_odds = gate + strength if self.gate_sees_strength else gate
        return weights, log_odds

    def word_probs(self, forecast: WordForecast, wanted: WantedWords) -> Tensor:
        """Return p(word | earlier words), mixing copies with the vocabulary softmax.

        It is [document, token, word], for the `wanted` words: the target, or the whole vocabulary.
        """
        copied = wanted.copied(forecast.weights)
        return mix_in_copy(self.uncopied(forecast, wanted), copied, forecast.log_odds)

    def calibrate(self, held_out: Iterable[tuple[WindowScores, Window]]) -> None:
        """Tune copying to the `held_out` windows, by a grid search for the highest likelihood.

        It sets `sharpness`, a factor on the attention scores, and `offset`, a term in the log-odds
        of a copy. The softmax fits the training text too well for that text to show what copies
        gain.
        """
        offsets = self.offset.new_tensor(_OFFSETS)
        log_likelihoods = offsets.new_zeros(len(_SHARPNESSES), len(offsets), dtype=torch.float64)
        for scores, window in held_out:
            forecast = cast(CopyScores, scores).forecast
            wanted = WantedWords(self, forecast, window.targets)
            uncopied = self.uncopied(forecast, wanted)
            for row, sharpness in zip(log_likelihoods, _SHARPNESSES, strict=True):
                # All offsets are tried at once, along the last axis.
                weights, log_odds = self._copying(
                    forecast.scores * sharpness, forecast.gate + offsets
                )
                probs = mix_in_copy(uncopied, wanted.copied(weights), log_odds)
                row += safe_log(probs)[window.mask].sum(0)
        best_row, best_column = divmod(int(log_likelihoods.argmax()), len(offsets))
        self.sharpness.fill_(_SHARPNESSES[best_row])
        self.offset.fill_(_OFFSETS[best_column])

    def _no_text(self, lanes: int) -> TextWithHistory:
        """Return the initial state of a batch of `lanes` documents, with no tokens to copy yet."""
        text = super()._no_text(lanes)
        states = text.states[:, :0]
        words = states.new_zeros(lanes, 0, dtype=torch.long)
        history = History.of_nothing(words, self.keys(states, words, states).detach(), self.span())
        return TextWithHistory(**vars(text), history=history)

    def read(self, text: TextState, words: Tensor) -> TextWithHistory:
        """Return the network's state after reading the token ids `words` [document, token].

        The tokens and their attention keys join its `history`, from which later words are copied.
        """
        after = super().read(text, words)
        before = torch.cat([text.states[:, -1:], after.states[:, :-1]], dim=1)
        keys = self.keys(before, words, after.states)
        history = cast(TextWithHistory, text).history.extended(words, keys)
        return TextWithHistory(**vars(after), history=history)

    # Whole windows

    def _score_window(self, text: TextState, memory: Memory | None, window: Window) -> CopyScores:
        """Return how likely each of a window's targets is a copy, and from which positions.

        The result also has the softmax's inputs and the next window's state, but no entity losses.
        """
        forecast = self.forecast(text)
        return CopyScores(forecast.features, None, WindowEnd(text, None), forecast)

    def marginal_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """Return -log p(target | earlier words) in nats, as [document, token], copies included.

        It is not conditioned on any coreference label.
        """
        forecast = cast(CopyScores, scores).forecast
        probs = self.word_probs(forecast, WantedWords(self, forecast, window.targets))
        return -safe_log(probs)[..., 0]

    def next_token_probs(self, scores: WindowScores) -> Tensor:
        """Return next-token probabilities [document, token, vocabulary], copies included."""
        forecast = cast(CopyScores, scores).forecast
        return self.word_probs(forecast, WantedWords(self, forecast, None))

    def word_loss(self, scores: WindowScores, window: Window) -> Tensor:
        """Return the training loss: -log p(target | earlier words), summed without padding."""
        return self.marginal_nll(scores, window).where(window.mask, 0).sum()

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """Return -log p(target | earlier words) in nats, as [document, token]."""
        return self.marginal_nll(scores, window)

    # One step

    def marginal_log_probs(self, text: TextState, words: Tensor | None) -> Tensor:
        """Return log p(next token | earlier words) for each document, copies included.

        It is [document, 1] for the ids `words` [document], or [document, vocabulary] for None.
        """
        forecast = self.forecast(text)
        wanted = WantedWords(self, forecast, None if words is None else words[:, None])
        return safe_log(self.word_probs(forecast, wanted))[:, 0]

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        """Return the log-probability of each document's next token, whose id is in `words`.

        It is repeated to the shape of `referents`, [document, hypothesis, referent], whose values
        are ignored. If `words` is None, a further axis covers the whole vocabulary.
        """
        log_probs = self.marginal_log_probs(text, words)[:, None, None].expand(*referents.shape, -1)
        return log_probs if words is None else log_probs[..., 0]
