"""The `greedy` protocol: the model follows its own best guesses and never sees a label."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pipeline.corpus.encoding import NONE, EncodedDocument
from pipeline.evaluation.stepping import Step, walk
from pipeline.models.core.language_model import Context, LanguageModel
from pipeline.models.core.memory import Memory


def score_greedy(
    model: LanguageModel, documents: Sequence[EncodedDocument]
) -> dict[str, np.ndarray]:
    def guess(context: Context, memory: Memory, words: Tensor, token: int) -> Step:
        decisions = model.decisions(context, memory)
        referent = torch.where(decisions.says_yes, decisions.referent.argmax(2), NONE)
        length = model.length_log_probs(context, memory, referent).argmax(2) + 1
        log_prob = model.word_log_probs(context, memory, referent[..., None], words)
        outputs = {"nll_greedy": -log_prob[:, 0, 0], "greedy_referent": referent[:, 0]}
        return Step(memory, words, referent, length, outputs)

    return walk(model, documents, 1, lambda _: guess)
