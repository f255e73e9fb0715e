"""Both views of a model that mixes its word softmax with copies of earlier words."""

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

# MERGED: A document's latest tokens, which a model can attend to and copy from.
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


# What `calibrate` tries.
_SHARPNESSES = [2 ** (step / 4) for step in range(-16, 9)]
_OFFSETS = [step / 4 for step in range(-48, 49)]


@dataclass(frozen=True)
class TextWithHistory(TextState):
    history: History

    def lanes(self, index: Tensor | slice) -> Self:
        return replace(super().lanes(index), history=self.history.lanes(index))

    def carried(self, starts_document: Tensor) -> Self:
        return replace(
            super().carried(starts_document), history=self.history.carried(starts_document)
        )


class Attention(NamedTuple):
    weights: Tensor  # [B, T, L] the softmax of the scores
    strength: Tensor  # [B, T, 1] their log-sum-exp

    @classmethod
    def of(cls, scores: Tensor) -> Self:
        weights, best = scores.softmax(2), scores.detach().max(2, keepdim=True).indices
        # Any one weight gives the log-sum-exp, without a second pass of exponentials.
        return cls(weights, scores.gather(2, best) - weights.gather(2, best).log())


@dataclass(frozen=True)
class WordForecast:
    """What the words so far say about the next one, at each of T tokens."""

    states: Tensor  # [B, T, H]
    history: History
    scores: Tensor  # [B, T, L] of the places to copy from, before calibration
    gate: Tensor  # [B, T, 1] the logit of copying, before calibration
    weights: Tensor  # [B, T, L] the probability of each place, given a copy
    log_odds: Tensor  # [B, T, 1] of a copy
    features: Tensor = field(kw_only=True)  # for the word softmax

    @property
    def share(self) -> Tensor:
        return self.log_odds.sigmoid()


@dataclass(frozen=True)
class CopyScores(WindowScores):
    forecast: WordForecast


class WantedWords:
    """The W words whose probabilities are wanted: `words` [B, T], or with None the vocabulary."""

    def __init__(self, model: "CopyingModel", forecast: WordForecast, words: Tensor | None) -> None:
        self._history, dtype = forecast.history, forecast.states.dtype
        self.places = None if words is None else self._history.holds(words).to(dtype)
        log_probs = model.softmax_log_probs(forecast, words)
        self.from_vocabulary = log_probs.view(*forecast.states.shape[:2], -1).exp()  # [B, T, W]

    def copied(self, weights: Tensor) -> Tensor:
        """[B, T, W]: the sum of `weights` [B, T, L] over the places that hold each word."""
        if self.places is None:
            return self._history.by_word(weights, self.from_vocabulary.shape[2])
        return (weights * self.places).sum(2, keepdim=True)


def safe_log(probs: Tensor) -> Tensor:
    """The floor keeps a hopeless token from making a sum infinite."""
    return probs.clamp_min(torch.finfo(probs.dtype).tiny).log()


def mixed(uncopied: Tensor, copied: Tensor, log_odds: Tensor) -> Tensor:
    """`1 - sigmoid` would round to 0 under a confident gate, and rule out every new word."""
    return (uncopied * (-log_odds).sigmoid()).addcmul(copied, log_odds.sigmoid())


class CopyingModel(LanguageModel, ABC):
    """A model file defines `span`, `keys` and `copy_scores`."""

    gate_sees_strength: ClassVar[bool]  # whether high scores make a copy likelier
    sharpness: Tensor  # multiplies the scores
    offset: Tensor  # is added to the gate

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("offset", torch.zeros(()))

    @abstractmethod
    def span(self) -> int:
        """How many tokens a prediction sees, which may differ in training."""

    @abstractmethod
    def keys(self, before: Tensor, words: Tensor, after: Tensor) -> Tensor:
        """[B, T, K]: what is kept of `words` [B, T], given the states before and after each."""

    @abstractmethod
    def copy_scores(self, states: Tensor, history: History) -> tuple[Tensor, Tensor]:
        """The `scores` and the `gate` of a forecast."""

    def softmax_log_probs(self, forecast: WordForecast, words: Tensor | None) -> Tensor:
        """Of `words` [B, T] as [B * T], or with None of the vocabulary as [B * T, V]."""
        features = forecast.features.flatten(0, 1)
        if words is None:
            return self.output.log_probs(features, None)
        return self.output.target_log_probs(features, words.flatten())

    def uncopied(self, forecast: WordForecast, wanted: WantedWords) -> Tensor:
        """[B, T, W]: p(word | no copy)."""
        return wanted.from_vocabulary

    def forecast(self, text: TextState) -> WordForecast:
        history = cast(TextWithHistory, text).history
        return self.forecast_from(text, *self.copy_scores(text.states, history))

    def forecast_from(self, text: TextState, scores: Tensor, gate: Tensor) -> WordForecast:
        history, features = cast(TextWithHistory, text).history, text.for_output(text.states)
        # Training comes before calibration, so it can skip a pass over the scores.
        sharpened = scores if self.training else scores * self.sharpness
        weights, log_odds = self._copying(sharpened, gate + self.offset)
        return WordForecast(
            text.states, history, scores, gate, weights, log_odds, features=features
        )

    def _copying(self, scores: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
        weights, strength = Attention.of(scores)
        return weights, gate + strength if self.gate_sees_strength else gate

    def word_probs(self, forecast: WordForecast, wanted: WantedWords) -> Tensor:
        """[B, T, W]: p(word), given the earlier words alone."""
        copied = wanted.copied(forecast.weights)
        return mixed(self.uncopied(forecast, wanted), copied, forecast.log_odds)

    def calibrate(self, held_out: Iterable[tuple[WindowScores, Window]]) -> None:
        """A grid search. The softmax fits the training text too well to show what copies gain."""
        offsets = self.offset.new_tensor(_OFFSETS)
        fit = offsets.new_zeros(len(_SHARPNESSES), len(offsets), dtype=torch.float64)
        for scores, window in held_out:
            forecast = cast(CopyScores, scores).forecast
            wanted = WantedWords(self, forecast, window.targets)
            uncopied = self.uncopied(forecast, wanted)
            for row, sharpness in zip(fit, _SHARPNESSES, strict=True):
                weights, log_odds = self._copying(
                    forecast.scores * sharpness, forecast.gate + offsets
                )
                probs = mixed(uncopied, wanted.copied(weights), log_odds)
                row += safe_log(probs)[window.mask].sum(0)
        best_row, best_column = divmod(int(fit.argmax()), len(offsets))
        self.sharpness.fill_(_SHARPNESSES[best_row])
        self.offset.fill_(_OFFSETS[best_column])

    def _no_text(self, lanes: int) -> TextWithHistory:
        text = super()._no_text(lanes)
        states = text.states[:, :0]
        words = states.new_zeros(lanes, 0, dtype=torch.long)
        history = History.of_nothing(words, self.keys(states, words, states).detach(), self.span())
        return TextWithHistory(**vars(text), history=history)

    def read(self, text: TextState, words: Tensor) -> TextWithHistory:
        new = super().read(text, words)
        before = torch.cat([text.states[:, -1:], new.states[:, :-1]], dim=1)
        keys = self.keys(before, words, new.states)
        history = cast(TextWithHistory, text).history.extended(words, keys)
        return TextWithHistory(**vars(new), history=history)

    # Whole windows

    def _score_window(self, text: TextState, memory: Memory | None, window: Window) -> CopyScores:
        forecast = self.forecast(text)
        return CopyScores(forecast.features, None, WindowEnd(text, None), forecast)

    def marginal_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """[B, T], given the earlier words alone."""
        forecast = cast(CopyScores, scores).forecast
        return -safe_log(self.word_probs(forecast, WantedWords(self, forecast, window.targets)))[
            ..., 0
        ]

    def next_token_probs(self, scores: WindowScores) -> Tensor:
        forecast = cast(CopyScores, scores).forecast
        return self.word_probs(forecast, WantedWords(self, forecast, None))

    def word_loss(self, scores: WindowScores, window: Window) -> Tensor:
        return self.marginal_nll(scores, window).where(window.mask, 0).sum()

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        return self.marginal_nll(scores, window)

    # One step

    def marginal_log_probs(self, text: TextState, words: Tensor | None) -> Tensor:
        """[B, W], given the earlier words alone: of `words` [B], or with None of all."""
        forecast = self.forecast(text)
        wanted = WantedWords(self, forecast, None if words is None else words[:, None])
        return safe_log(self.word_probs(forecast, wanted))[:, 0]

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        log_probs = self.marginal_log_probs(text, words)[:, None, None].expand(*referents.shape, -1)
        return log_probs if words is None else log_probs[..., 0]
