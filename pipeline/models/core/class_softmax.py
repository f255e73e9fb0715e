"""The class-factored softmax that Ji et al. (2017) use: p(word) = p(class) p(word | class).

Shapes: R rows of features, H the size of a state, V the vocabulary.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models.core.memory import take_rows
from pipeline.models.core.softmax import WordSoftmax

# How many target words are scored together, which bounds the memory that their classes take.
_ROWS_AT_ONCE = 512
# The most weights that are copied for one token. Past this, scoring all classes costs less.
_MOST_GATHERED = 2**14


class ClassFactoredSoftmax(WordSoftmax):
    """A softmax that picks a class of words, and then a word within the class.

    A class is a run of consecutive ids, and ids follow frequency in training. Every class but the
    last has `class_size` words.
    """

    def __init__(self, size: int, vocabulary_size: int, classes: int) -> None:
        super().__init__(size, vocabulary_size)
        # -(-a // b) is a / b, rounded up.
        self.class_size = -(-vocabulary_size // classes)
        self.to_class = nn.Linear(size, -(-vocabulary_size // self.class_size))

    def loss(self, features: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        """Return the sum of -log p(`targets` [...] | `features` [..., H]) where `mask` is True."""
        log_probs = self.target_log_probs(features.flatten(0, -2), targets.flatten())
        return -(log_probs * mask.flatten()).sum()

    @torch.no_grad()
    def log_probs(self, features: Tensor, words: Tensor | None) -> Tensor:
        """Return log p(`words` [R] | `features` [R, H]) as [R], without gradients.

        If `words` is None, return the log-probabilities of the whole vocabulary, as [R, V].
        """
        if words is not None:
            blocks = zip(features.split(_ROWS_AT_ONCE), words.split(_ROWS_AT_ONCE), strict=True)
            return torch.cat([self.target_log_probs(*block) for block in blocks])
        within_class = self._all_scores(features).log_softmax(2)
        joint = self.to_class(features).log_softmax(1)[..., None] + within_class
        # The slice drops the padding of the last class.
        return joint.flatten(1)[:, : self.out_features]

    def _by_class(self) -> tuple[Tensor, Tensor]:
        """Return the weights as [class, word, H] and the biases as [class, word].

        The last class is padded with biases of -inf, so that its spare places get no probability.
        """
        spare = -self.out_features % self.class_size
        weight = functional.pad(self.weight, (0, 0, 0, spare))
        bias = functional.pad(self.bias, (0, spare), value=-torch.inf)
        return weight.unflatten(0, (-1, self.class_size)), bias.view(-1, self.class_size)

    def _all_scores(self, features: Tensor) -> Tensor:
        """Return every word's logit within its word class, as [row, class, word in the class].

        `features` [row, hidden] has the softmax's input for one prediction in each row.
        """
        weight, bias = self._by_class()
        return torch.einsum("rh,csh->rcs", features, weight) + bias

    def target_log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        """Return log p(`words` [R] | `features` [R, H]) as [R], with gradients."""
        classes, places_in_class = words // self.class_size, words % self.class_size
        if self.class_size * self.in_features <= _MOST_GATHERED:
            # Each row gets a copy of its own class's weights, and scores only that class.
            weight, bias = (table.index_select(0, classes) for table in self._by_class())
            logits_in_class = torch.bmm(features[:, None], weight.transpose(1, 2))[:, 0] + bias
        else:
            logits_in_class = take_rows(self._all_scores(features), classes[:, None])[:, 0]
        class_nll = functional.cross_entropy(self.to_class(features), classes, reduction="none")
        return -class_nll - functional.cross_entropy(
            logits_in_class, places_in_class, reduction="none"
        )
