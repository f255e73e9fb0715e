"""The paper's baselines: p(word) = softmax(W h), where h is the backbone's state (eq. 1)."""

from pipeline.models.core.language_model import LanguageModel


class Model(LanguageModel):
    """A backbone and a word softmax, with nothing added."""

    title = "{backbone}-{hidden}"
