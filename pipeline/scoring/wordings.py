"""Giving a pretrained language model its referents, which no default stage needs to import."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.base.errors import UserError, option
from pipeline.base.files import file_digest
from pipeline.config import MentionParams
from pipeline.scoring.mentions import with_all_kept
from pipeline.scoring.predictor import Predictor
from pipeline.text.texts import Text, under_rules
from pipeline.wordings.equations import fit_wording_weights
from pipeline.wordings.reader import has_pronoun_tokens
from pipeline.wordings.referents import WordingReferents, require_english
from pipeline.wordings.terms import BUILTIN_WEIGHTS, Weights


def with_wordings(model: Predictor, file: Path | None = None) -> Predictor:
    """By the weights in `file`, or the shipped ones. Any other model stays as it is."""
    if (network := model.scorer.untouched_network) is None:
        if file:
            raise UserError(
                f"{option('referent_weights')} is for a pretrained model as it is, such as hf:NAME."
            )
        return model
    if not has_pronoun_tokens(network):
        return replace(model, why_no_referents="has no single tokens for English pronouns")
    weights = Weights.load(file or BUILTIN_WEIGHTS)
    about = f"{file or 'builtin'}@{file_digest(file or BUILTIN_WEIGHTS)[:12]}"
    widens = model.rules.widen_heads or weights.widen_heads
    rules = model.rules.model_copy(update={"widen_heads": widens})
    return replace(model, referents=WordingReferents(network, weights, about), rules=rules)


def fitted_weights(model: Predictor, texts: Sequence[Text], rules: MentionParams) -> Weights:
    """For a model that has wordings."""
    referents, texts = model.referents, [under_rules(text, rules) for text in texts]
    assert isinstance(referents, WordingReferents)
    require_english(texts)
    weights = fit_wording_weights(referents.reader, list(map(with_all_kept, texts)), texts)
    return Weights(fitted={}, widen_heads=rules.widen_heads, weights=weights)


def refitted(model: Predictor, texts: Sequence[Text]) -> Predictor:
    """With weights for the way in which `texts` are annotated, if it goes by wordings."""
    if not (model.referents and (network := model.scorer.untouched_network)):
        return model
    weights = fitted_weights(model, texts, model.rules)
    return replace(model, referents=WordingReferents(network, weights, "fitted"))
