"""A few tokens' scores, by which a model's folder recognises the code that trained it.

A digest of the code would refuse every stored model after any refactoring. These scores change
only when the equations do.
"""

import numpy as np

from pipeline.config import MentionParams, Section
from pipeline.inference.gold import score_gold
from pipeline.inference.marginal import exact_losses
from pipeline.models.core.language_model import LanguageModel
from pipeline.text.raw import marked_text
from pipeline.text.texts import under_rules
from pipeline.tokens.texts import encode_text
from pipeline.tokens.tokeniser import Tokeniser

# It has new and returning entities, near and far, with mentions of several lengths.
_STORY = """\
[The old man]1 met [a woman]2 , and [he]1 said that [she]2 was late .
[She]2 gave [him]1 [the key to the house]3 and left .
Then [the man]1 put [it]3 on [a table]4 , and [they]5 did not see [the woman]2 again .
[They]5 said that [the table]4 was [his]1 .
"""
# In nats. Other hardware rounds differently, and a deep network piles that up.
_TOLERANCE, _TOLERANCE_IF_PRETRAINED = 1e-3, 1e-2


class Probe(Section):
    text: str  # a sentence a line, with blanks between words
    losses: dict[str, list[float]]  # by protocol, in nats


def make_probe(model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams) -> Probe:
    """Return what a trained model's folder stores."""
    losses = _losses(_STORY, model, tokeniser, rules)
    rounded = {name: values.astype(float).round(5).tolist() for name, values in losses.items()}
    return Probe(text=_STORY, losses=rounded)


def passes_probe(
    probe: Probe, model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams
) -> bool:
    """Return whether the model gives the scores that it gave when it was stored."""
    losses = _losses(probe.text, model, tokeniser, rules)
    tolerance = _TOLERANCE_IF_PRETRAINED if model.settings.source else _TOLERANCE
    return all(
        len(losses.get(name, ())) == len(stored)
        and np.allclose(losses[name], stored, rtol=0, atol=tolerance)
        for name, stored in probe.losses.items()
    )


def _losses(
    story: str, model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams
) -> dict[str, np.ndarray]:
    text = under_rules(marked_text("probe", story, tokeniser, True, "the probe"), rules)
    documents = model.backbone.with_readings([encode_text(text, 0, tokeniser)])
    gold = score_gold(model, documents)
    return {name: gold[name] for name in ("nll_gold", "nll_joint")} | exact_losses(model, documents)
