"""The control for Table 1: a plain model that is told only whether each word is in a mention.

In the authors' YangLM, that one gold bit z is all that the word layer learns of the entities. The
control gives the same bit to a trained model without entities, by Bayes' rule:

    p(x | h, z) = p(x | h) p(z | x) / sum over x' of p(x' | h) p(z | x')

Here x is the word and h the text before it. p(z | x) is counted on the training split, and nothing
is tuned.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pipeline.inference.gold import per_token
from pipeline.inference.model_folder import TrainedModel
from pipeline.models.core.language_model import PROBABILITIES_AT_ONCE, LanguageModel
from pipeline.models.core.values import WindowScores
from pipeline.models.core.window import Window
from pipeline.text.texts import Text
from pipeline.tokens.encoding import NONE, EncodedDocument
from pipeline.tokens.texts import encode_text

# Each word counts as seen this many more times, in and out of mentions as often as all words are.
_PSEUDO_COUNT = 2
_WINDOW = 64


def control_losses(
    trained: TrainedModel, texts: Mapping[int, Text], training: Mapping[int, Text]
) -> np.ndarray:
    """Return each token's loss in nats for a model that is told only if the token is in a mention.

    This is a control for entity models. `trained` has no entities and reads whole words, and its
    distribution is reweighted by how often each word is in a mention in `training`. Both `texts`
    and `training` are annotated, and keyed by their documents' numbers.
    """
    scored, counted = (
        [encode_text(text, number, trained.vocabulary) for number, text in split.items()]
        for split in (texts, training)
    )
    shares = mention_shares(counted, trained.model.vocabulary_size)
    return losses_given_the_bit(trained.model, scored, shares)


def mention_shares(training: Sequence[EncodedDocument], vocabulary_size: int) -> np.ndarray:
    """Return p(in a mention | word) for each entry of the vocabulary, from the `training` split."""
    words = np.concatenate([document.tokens for document in training])
    in_mention = np.concatenate([document.labels().referent != NONE for document in training])
    seen = np.bincount(words, minlength=vocabulary_size)
    seen_in_mentions = np.bincount(words, in_mention, vocabulary_size)
    return (seen_in_mentions + _PSEUDO_COUNT * in_mention.mean()) / (seen + _PSEUDO_COUNT)


def losses_given_the_bit(
    model: LanguageModel, documents: Sequence[EncodedDocument], shares: np.ndarray
) -> np.ndarray:
    """Return each token's loss in nats, given the earlier text and whether it is in a mention.

    The model's distribution is reweighted by Bayes' rule. `shares` [vocabulary] is p(in a mention |
    word), as `mention_shares` gives it.
    """

    def columns_of(scores: WindowScores, batch: Window) -> dict[str, Tensor]:
        """Return the loss of each token in a batch of windows."""
        word_probs = model.next_token_probs(scores)  # [lane, token, vocabulary]
        share = torch.from_numpy(shares).to(word_probs)
        yes_given_word, yes_given_past = share[batch.targets], word_probs @ share
        is_yes = batch.referent != NONE
        bit_given_word = torch.where(is_yes, yes_given_word, 1 - yes_given_word)
        bit_given_past = torch.where(is_yes, yes_given_past, 1 - yes_given_past)
        return {"nll": model.word_nll(scores, batch) - (bit_given_word / bit_given_past).log()}

    lanes = max(1, PROBABILITIES_AT_ONCE // (_WINDOW * model.vocabulary_size))
    return per_token(model, documents, columns_of, lanes, _WINDOW)["nll"]
