"""A few tokens' scores, by which a model's folder recognises the code that trained it.

A digest of the code would refuse every stored model after any refactoring. These scores change
only when the equations do.
"""

import numpy as np

from pipeline.config import MentionParams, Section
from pipeline.inference.gold import exact_losses, score_gold
from pipeline.models.core.language_model import LanguageModel
from pipeline.text.document import Document, Mention
from pipeline.text.texts import Text, under_rules
from pipeline.tokens.texts import encode_text
from pipeline.tokens.tokeniser import Tokeniser

# The story has new and returning entities, near and far, with mentions of several lengths.
_SENTENCES = [
    "The old man met a woman , and he said that she was late .",
    "She gave him the key to the house and left .",
    "Then the man put it on a table , and they did not see the woman again .",
    "They said that the table was his .",
]
_ENTITIES = [
    [[0, 2], [8, 8], [17, 17], [27, 28], [50, 50]],
    [[4, 5], [11, 11], [15, 15], [40, 41]],
    [[18, 22], [30, 30]],
    [[32, 33], [47, 48]],
    [[36, 36], [44, 44]],
]
# In nats. Other hardware rounds differently, and a deep network piles that up.
_TOLERANCE, _TOLERANCE_IF_PRETRAINED = 1e-3, 1e-2


class Probe(Section):
    sentences: list[str]  # with a blank between words
    entities: list[list[list[int]]]  # the first and last word of each one's mentions
    losses: dict[str, list[float]]  # by protocol, in nats


def make_probe(model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams) -> Probe:
    """Return what a trained model's folder stores."""
    story = Probe(sentences=_SENTENCES, entities=_ENTITIES, losses={})
    losses = _losses(story, model, tokeniser, rules)
    rounded = {name: values.astype(float).round(5).tolist() for name, values in losses.items()}
    return story.model_copy(update={"losses": rounded})


def passes_probe(
    probe: Probe, model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams
) -> bool:
    """Return whether the model gives the scores that it gave when it was stored."""
    losses = _losses(probe, model, tokeniser, rules)
    tolerance = _TOLERANCE_IF_PRETRAINED if model.settings.source else _TOLERANCE
    return all(
        len(losses.get(name, ())) == len(stored)
        and np.allclose(losses[name], stored, rtol=0, atol=tolerance)
        for name, stored in probe.losses.items()
    )


def _losses(
    probe: Probe, model: LanguageModel, tokeniser: Tokeniser, rules: MentionParams
) -> dict[str, np.ndarray]:
    story = Document(None, 1)
    for sentence in probe.sentences:
        story.sentence_starts.append(len(story.words))
        story.words += sentence.split()
    story.tags = [""] * len(story.words)
    for number, spans in enumerate(probe.entities):
        story.mentions += [Mention(first, last, str(number)) for first, last in spans]
    text = under_rules(Text("probe", story, None), rules)
    documents = model.backbone.with_readings([encode_text(text, 0, tokeniser)])
    gold = score_gold(model, documents)
    return {name: gold[name] for name in ("nll_gold", "nll_joint")} | exact_losses(model, documents)
