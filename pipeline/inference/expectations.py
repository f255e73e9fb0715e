"""What a model expects at each word of a user's text, given the earlier words alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline.inference.gold import SumsOutItself, read_windows
from pipeline.inference.marginal import Advance, FilterSettings, Summarise, filtered
from pipeline.models.core.language_model import PROBABILITIES_AT_ONCE, LanguageModel
from pipeline.models.core.memory import at
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.tokeniser import TokenRoles

_WINDOW = 64


@dataclass(frozen=True)
class ScoreOptions:
    filter: FilterSettings
    repeats: int = 1  # independent runs of the filter, which are pooled
    top: int = 0  # how many of the likeliest tokens to name


def needs_filter(model: LanguageModel) -> bool:
    return model.has_entities and not isinstance(model, SumsOutItself)


def work(model: LanguageModel, documents: Sequence[EncodedDocument], options: ScoreOptions) -> int:
    """The sum of what `expectations` will tell `advance`."""
    passes = 1 if needs_filter(model) else 1 + model.has_entities
    return passes * sum(map(len, documents))


def expectations(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    options: ScoreOptions,
    advance: Advance,
) -> dict[str, np.ndarray]:
    """A row per token: `nll_marginal`, `entropy`, `top_tokens`, `top_probabilities` and, with
    entities, `p_mention_marginal`. `nll_runs` has a column per run of the filter, if any.
    """
    if needs_filter(model):
        return _filtered(model, documents, options, advance)
    exact = _exact(model, documents, options.top, advance)
    if not model.has_entities:
        return exact
    forecasts = _filtered(model, documents, ScoreOptions(options.filter), advance)
    return exact | {"p_mention_marginal": forecasts["p_mention_marginal"]}


def summariser(model: LanguageModel, top: int) -> Summarise | None:
    """For the filter, unless the model gives its distributions itself."""
    return partial(_summary, top=top, roles=model.roles) if needs_filter(model) else None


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
            "nll_marginal": nll,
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
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    options: ScoreOptions,
    advance: Advance,
) -> dict[str, np.ndarray]:
    first = options.filter
    # A user's seed has 32 bits, so no two seeds have a run in common.
    runs = [replace(first, seed=first.seed + (turn << 32)) for turn in range(options.repeats)]

    rows = filtered(model, documents, runs, summariser(model, options.top), advance)
    nll, p_mention = rows["nll_marginal"], rows["p_mention_marginal"]
    # The mean of the runs' distributions is a distribution too, and reads no later token.
    pooled = np.log(options.repeats) - np.logaddexp.reduce(-nll.astype(float), axis=1)
    return rows | {"nll_marginal": pooled, "nll_runs": nll, "p_mention_marginal": p_mention.mean(1)}
