"""Letting a pretrained language model predict referents, by the wordings that it expects.

A *wording* is the text of a mention. The model predicts the next one, and fitted *weights* say
which entity each would mean. This file stands apart so that no default stage imports it.
"""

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
    """Return a copy of a pretrained `model` that can predict which entity is mentioned next.

    It does so from the words that it expects for the mention, and the fitted weights in `file` say
    which entity those would mean. Without `file`, the shipped weights are used. A network without
    single tokens for English pronouns still cannot predict referents.

    A run of ours that is just an unchanged pretrained network counts as pretrained. Any other is
    returned as it is, or raises UserError if `file` is given.
    """
    if (network := model.scorer.untouched_network) is None:
        if file:
            raise UserError(
                f"{option('referent_weights')} is for a pretrained model as it is, such as hf:NAME."
            )
        return model
    if not has_pronoun_tokens(network):
        return replace(model, why_no_referents="has no single tokens for English pronouns")
    path, name = (file, str(file)) if file else (BUILTIN_WEIGHTS, "builtin")
    weights = Weights.load(path)
    about = f"{name}@{file_digest(path)[:12]}"
    widens = model.rules.widen_heads or weights.widen_heads
    rules = model.rules.model_copy(update={"widen_heads": widens})
    return replace(model, referents=WordingReferents(network, weights, about), rules=rules)


def fitted_weights(model: Predictor, texts: Sequence[Text], rules: MentionParams) -> Weights:
    """Return the weights that turn a pretrained model's expected words into likely referents.

    They are fitted to the annotated `texts`. `model` must come from `with_wordings`.
    """
    referents, texts = model.referents, [under_rules(text, rules) for text in texts]
    assert isinstance(referents, WordingReferents)
    require_english(texts)
    weights = fit_wording_weights(referents.reader, list(map(with_all_kept, texts)), texts)
    return Weights(fitted={}, widen_heads=rules.widen_heads, weights=weights)


def with_refitted_weights(model: Predictor, texts: Sequence[Text]) -> Predictor:
    """Return a copy of a pretrained `model` whose referent prediction is fitted to `texts`.

    What is fitted to their annotation is the weights that turn expected words into referents. A
    model that has no such weights is returned as it is.
    """
    if not model.referents:
        return model
    network = model.scorer.untouched_network
    if not network:
        return model
    weights = fitted_weights(model, texts, model.rules)
    return replace(model, referents=WordingReferents(network, weights, "fitted"))
