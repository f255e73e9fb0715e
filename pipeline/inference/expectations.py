"""What a model expects at each word of a user's text, given the earlier words alone."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pipeline.inference.gold import SumsOutItself, per_token
from pipeline.inference.marginal import Advance, FilterSettings, Summarise, filtered
from pipeline.models.core.language_model import PROBABILITIES_AT_ONCE, LanguageModel, WindowScores
from pipeline.models.core.memory import pick_entries
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.tokeniser import TokenRoles

_WINDOW = 64


def needs_filter(model: LanguageModel) -> bool:
    """Return whether the model needs a particle filter to give the probability of words alone.

    It does if it has entity labels that it cannot sum out exactly.
    """
    return model.has_entities and not isinstance(model, SumsOutItself)


def work(model: LanguageModel, documents: Sequence[EncodedDocument]) -> int:
    """Return how many tokens `expectations` will report as done, for a progress bar's total."""
    # A model that sums its decisions out itself still needs the filter to forecast mentions.
    reads_twice = model.has_entities and not needs_filter(model)
    return (2 if reads_twice else 1) * sum(map(len, documents))


def expectations(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    runs: Sequence[FilterSettings],
    top: int,
    advance: Advance,
) -> dict[str, np.ndarray]:
    """Return each token's loss and what the model expected there, given only the earlier tokens.

    The columns have a row per token. They are `nll_marginal` and `entropy` in nats, and the `top`
    likeliest tokens in `top_tokens` and `top_probabilities`. An entity model adds
    `p_mention_marginal`, the probability of being in a mention. If it needs the particle filter,
    the `runs` of that are pooled, and `nll_runs` has each one's loss.
    """
    if needs_filter(model):
        return _filtered(model, documents, runs, top, advance)
    exact = _exact(model, documents, top, advance)
    if not model.has_entities:
        return exact
    forecasts = _filtered(model, documents, runs[:1], 0, advance)
    return exact | {"p_mention_marginal": forecasts["p_mention_marginal"]}


def summariser(model: LanguageModel, top: int) -> Summarise | None:
    """Return a function from next-token distributions to their entropy and `top` likeliest tokens.

    It is for the particle filter to call. The result is None for a model that needs no filter.
    """
    return partial(_summary, top=top, roles=model.roles) if needs_filter(model) else None


def _summary(probs: Tensor, top: int, roles: TokenRoles) -> dict[str, Tensor]:
    """Return the `entropy` in nats, `top_tokens` and `top_probabilities` of each distribution.

    `probs` is [..., vocabulary]. Where tokens carry their own spacing, `nll_blank` is -log p(the
    token starts with a blank).
    """
    best = probs.topk(min(top, probs.shape[-1]))
    entropy = -(probs * probs.clamp_min(torch.finfo(probs.dtype).tiny).log_()).sum(-1)
    columns = {"entropy": entropy, "top_tokens": best.indices, "top_probabilities": best.values}
    if roles.spacing:
        blank = probs @ torch.from_numpy(roles.spacing.starts_blank).to(probs)
        columns["nll_blank"] = -blank.clamp_min(torch.finfo(probs.dtype).tiny).log()
    return columns


def _exact(
    model: LanguageModel, documents: Sequence[EncodedDocument], top: int, advance: Advance
) -> dict[str, np.ndarray]:
    """Return each token's exact loss, with the entropy and the `top` likeliest tokens there.

    The columns are named as in `expectations`. The model must need no particle filter.
    """
    window = min(_WINDOW, max(map(len, documents)))
    lanes = max(1, PROBABILITIES_AT_ONCE // (window * model.vocabulary_size))
    loss = model.marginal_nll if isinstance(model, SumsOutItself) else model.word_nll

    def columns_of(scores: WindowScores, batch: Window) -> dict[str, Tensor]:
        nll, probs = loss(scores, batch), model.next_token_probs(scores)
        # A model may change its loss and not say what its whole distribution is.
        agrees = torch.isclose(
            pick_entries(probs, batch.targets), (-nll).exp(), rtol=0.01, atol=1e-12
        )
        if not agrees[batch.mask].all():
            probs = probs * torch.nan
        return {"nll_marginal": nll, **_summary(probs, top, model.roles)}

    return per_token(model, documents, columns_of, min(lanes, 64), window, advance)


def _filtered(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    runs: Sequence[FilterSettings],
    top: int,
    advance: Advance,
) -> dict[str, np.ndarray]:
    """Return each token's loss and probability of being in a mention, by the particle filter.

    The filter's independent `runs` are pooled. The columns are named as in `expectations`.
    """
    rows = filtered(model, documents, runs, summariser(model, top), advance)
    nll, p_mention = rows["nll_marginal"], rows["p_mention_marginal"]
    # The mean of the runs' distributions is a distribution too, and reads no later token.
    pooled = np.log(len(runs)) - np.logaddexp.reduce(-nll.astype(float), axis=1)
    return rows | {"nll_marginal": pooled, "nll_runs": nll, "p_mention_marginal": p_mention.mean(1)}
