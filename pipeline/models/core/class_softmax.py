"""The class-factored softmax that Ji et al. (2017) use: p(word) = p(class) p(word | class)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models.core.memory import take_rows
from pipeline.models.core.softmax import WordSoftmax

_ROWS_AT_ONCE = 512
_MOST_GATHERED = 2**14  # weights copied per token; past this, scoring all classes costs less


class ClassFactoredSoftmax(WordSoftmax):
    """A class is a run of ids, and ids follow frequency in training. All but the last are full."""

    def __init__(self, size: int, vocabulary_size: int, classes: int) -> None:
        super().__init__(size, vocabulary_size)
        self.class_size = -(-vocabulary_size // classes)
        self.to_class = nn.Linear(size, -(-vocabulary_size // self.class_size))

    def loss(self, features: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        log_probs = self.target_log_probs(features.flatten(0, -2), targets.flatten())
        return -(log_probs * mask.flatten()).sum()

    @torch.no_grad()
    def log_probs(self, features: Tensor, words: Tensor | None) -> Tensor:
        if words is not None:
            blocks = zip(features.split(_ROWS_AT_ONCE), words.split(_ROWS_AT_ONCE), strict=True)
            return torch.cat([self.target_log_probs(*block) for block in blocks])
        within = self._all_scores(features).log_softmax(2)
        joint = self.to_class(features).log_softmax(1)[..., None] + within
        return joint.flatten(1)[:, : self.out_features]

    def _by_class(self) -> tuple[Tensor, Tensor]:
        """Weights [class, word, H] and biases [class, word], which are -inf past the last word."""
        spare = -self.out_features % self.class_size
        weight = functional.pad(self.weight, (0, 0, 0, spare))
        bias = functional.pad(self.bias, (0, spare), value=-torch.inf)
        return weight.unflatten(0, (-1, self.class_size)), bias.view(-1, self.class_size)

    def _all_scores(self, features: Tensor) -> Tensor:
        weight, bias = self._by_class()
        return torch.einsum("rh,csh->rcs", features, weight) + bias

    def target_log_probs(self, features: Tensor, words: Tensor) -> Tensor:
        classes, places = words // self.class_size, words % self.class_size
        if self.class_size * self.in_features <= _MOST_GATHERED:
            weight, bias = (each.index_select(0, classes) for each in self._by_class())
            within = torch.bmm(features[:, None], weight.transpose(1, 2))[:, 0] + bias
        else:
            within = take_rows(self._all_scores(features), classes[:, None])[:, 0]
        class_nll = functional.cross_entropy(self.to_class(features), classes, reduction="none")
        return -class_nll - functional.cross_entropy(within, places, reduction="none")
