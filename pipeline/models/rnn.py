"""The paper's baselines: p(word) = softmax(W h), where h is the backbone's state (eq. 1)."""

from pipeline.models.core.language_model import LanguageModel


class Model(LanguageModel):
    title = "{backbone}-{hidden}"
