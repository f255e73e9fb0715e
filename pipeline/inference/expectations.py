"""What a model expects at each word of a user's text, given the earlier words alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pipeline.inference.gold import read_windows
from pipeline.inference.marginal import FilterSettings, ParticleFilter, SumsOutItself
from pipeline.inference.stepping import Step, walk
from pipeline.models.core.language_model import PROBABILITIES_AT_ONCE, LanguageModel
from pipeline.models.core.memory import Memory, at
from pipeline.models.core.values import Decisions, TextState
from pipeline.tokens.encoding import EncodedDocument, by_word
from pipeline.tokens.tokeniser import TokenRoles

_WINDOW = 64

Advance = Callable[[int], object]  # is told how many more tokens are done


@dataclass(frozen=True)
class Asking:
    filter: FilterSettings
    repeats: int = 1  # runs of the filter, with consecutive seeds; the first is the reported one
    top: int = 0  # how many of the likeliest tokens to name


def needs_filter(model: LanguageModel) -> bool:
    return model.has_entities and not isinstance(model, SumsOutItself)


def work(model: LanguageModel, documents: Sequence[EncodedDocument], asking: Asking) -> int:
    """The sum of what `expectations` will tell `advance`."""
    passes = 1 if needs_filter(model) else 1 + model.has_entities
    return passes * sum(map(len, documents))


def expectations(
    model: LanguageModel, documents: Sequence[EncodedDocument], asking: Asking, advance: Advance
) -> dict[str, np.ndarray]:
    """A row per word and sentence end. `nll_marginal` has a column per run of the filter.

    `entropy`, `top_tokens` and `top_probabilities` speak of the word's first token.
    """
    if needs_filter(model):
        return _filtered(model, documents, asking, advance)
    rows = _filtered(model, documents, Asking(asking.filter), advance) if model.has_entities else {}
    return rows | by_word(documents, _exact(model, documents, asking.top, advance))


def _summary(probs: Tensor, top: int, roles: TokenRoles) -> dict[str, Tensor]:
    """Of distributions [..., V]."""
    best = probs.topk(min(top, probs.shape[-1]))
    entropy = -(probs * probs.clamp_min(torch.finfo(probs.dtype).tiny).log_()).sum(-1)
    found = {"entropy": entropy, "top_tokens": best.indices, "top_probabilities": best.values}
    if roles.spacing:
        blank = probs @ torch.from_numpy(roles.spacing.starts_blank).to(probs)
        found["nll_blank"] = -blank.clamp_min(torch.finfo(probs.dtype).tiny).log()
    return found


@torch.inference_mode()
def _exact(
    model: LanguageModel, documents: Sequence[EncodedDocument], top: int, advance: Advance
) -> dict[str, np.ndarray]:
    starts = np.cumsum([0, *map(len, documents)])
    window = min(_WINDOW, max(map(len, documents)))
    lanes = max(1, PROBABILITIES_AT_ONCE // (window * model.vocabulary_size))
    loss = model.marginal_nll if isinstance(model, SumsOutItself) else model.word_nll
    rows: dict[str, np.ndarray] = {}
    for pieces, batch, scores in read_windows(model, documents, min(lanes, 64), window):
        nll, probs = loss(scores, batch), model.next_token_probs(scores)
        # A model may change its loss and not say what its whole distribution is.
        is_its_own = torch.isclose(at(probs, batch.targets), (-nll).exp(), rtol=0.01, atol=1e-12)
        if not is_its_own[batch.mask].all():
            probs = probs * torch.nan
        for name, column in {
            "nll_marginal": nll[..., None],
            **_summary(probs, top, model.roles),
        }.items():
            values = column.cpu().numpy()
            if name not in rows:
                rows[name] = np.empty((starts[-1], *values.shape[2:]), values.dtype)
            for row, (_, index, start, stop) in enumerate(pieces):
                rows[name][starts[index] + start : starts[index] + stop] = values[
                    row, : stop - start
                ]
        advance(sum(piece.stop - piece.start for piece in pieces))
    return rows


def _filtered(
    model: LanguageModel, documents: Sequence[EncodedDocument], asking: Asking, advance: Advance
) -> dict[str, np.ndarray]:
    first = asking.filter
    runs = [replace(first, seed=first.seed + turn) for turn in range(asking.repeats)]

    def policy(group: list[EncodedDocument]) -> ForeseeingFilter:
        return ForeseeingFilter(model, group, runs, asking.top, advance)

    rows = walk(model, documents, first.particles * asking.repeats, policy)
    for name in ("nll_marginal", "p_mention_marginal", "effective_particles"):
        by_run = rows[name].reshape(-1, asking.repeats)
        rows[name] = by_run if name == "nll_marginal" else by_run[:, 0]
    return by_word(documents, rows)


class ForeseeingFilter(ParticleFilter):
    def __init__(
        self,
        model: LanguageModel,
        group: list[EncodedDocument],
        runs: Sequence[FilterSettings],
        top: int,
        advance: Advance,
    ) -> None:
        super().__init__(model, group, *runs)
        self._top, self._advance = top, advance

    def __call__(self, text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        self._advance(len(words))
        return super().__call__(text, memory, words, token)

    def _predict(
        self, text: TextState, memory: Memory, either: Tensor, decisions: Decisions, words: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The next token's distribution is a mixture over the first run's particles, and over yes
        and no.
        """
        if not needs_filter(self._model):
            return super()._predict(text, memory, either, decisions, words)
        log_weights = torch.stack([decisions.log_no, decisions.log_yes], dim=2)
        first_run = self.log_weights[: len(either), 0, :, None]
        weights = (log_weights[:, : len(self._index)] + first_run).exp().to(text.states.dtype)
        word, probs = self._model.word_log_probs_and_mixture(text, memory, either, words, weights)
        return word, _summary(probs, self._top, self._model.roles)
