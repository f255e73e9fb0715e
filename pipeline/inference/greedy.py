"""The `greedy` protocol: the model follows its own best guesses and never sees a label."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pipeline.inference.stepping import Step, walk
from pipeline.models.core.language_model import LanguageModel, TextState
from pipeline.models.core.memory import Memory
from pipeline.tokens.encoding import NONE, EncodedDocument, by_word


def score_greedy(
    model: LanguageModel, documents: Sequence[EncodedDocument]
) -> dict[str, np.ndarray]:
    def guess(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        decisions = model.next_referent(text, memory)
        referent = torch.where(decisions.says_yes, decisions.referent.argmax(2), NONE)
        length = model.length_log_probs(text, memory, referent).argmax(2) + 1
        log_prob = model.word_log_probs(text, memory, referent[..., None], words)
        outputs = {"nll_greedy": -log_prob[:, 0, 0], "greedy_referent": referent[:, 0]}
        return Step(memory, words, referent, length, outputs)

    return by_word(documents, walk(model, documents, 1, lambda _: guess))
