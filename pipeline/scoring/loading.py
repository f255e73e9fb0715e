"""Giving a pretrained language model its referents, which no default stage needs to import."""

from dataclasses import replace
from pathlib import Path

from pipeline.base.errors import UserError
from pipeline.scoring.model import Model
from pipeline.wordings.referents import WordingReferents


def with_wordings(model: Model, weights: Path | None = None) -> Model:
    """Any other model stays as it is."""
    if (network := model.scorer.untouched_network) is None:
        if weights:
            raise UserError(
                "--referent-weights is for a pretrained model as it is, such as hf:NAME."
            )
        return model
    referents = WordingReferents(network, weights)
    widens = model.rules.widen_heads or referents.widens_heads
    rules = model.rules.model_copy(update={"widen_heads": widens})
    return replace(model, referents=referents, rules=rules)
