"""A pretrained language model as it is: what it expects at each token of a text of any length."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pipeline.backbones._network import Network, _agrees


class Pretrained(Network):
    @cached_property
    def _ends_word(self) -> Tensor:
        is_end = np.arange(len(self.vocabulary)) == self.vocabulary.end
        return torch.tensor(self.vocabulary.starts_with_blank | is_end).float().to(self.device)

    @torch.inference_mode()
    def forecasts(
        self, texts: Sequence[np.ndarray], top: int, advance: Callable[[int], object]
    ) -> dict[str, np.ndarray]:
        """A row per token of all `texts`, with what the model expects after it.

        `nll` is the loss of the token that follows, and `nll_blank` that of any that ends a word.
        """
        following = np.roll(np.concatenate(texts), -1)
        found: dict[str, np.ndarray] = {}
        for places, rows, states in self.states([w for text in texts for w in self.windows(text)]):
            log_probs = torch.log_softmax(logits := self.logits(states), dim=1, out=logits)
            columns = {name: each[rows] for name, each in self._summary(log_probs, top).items()}
            for name, column in (columns | {"nll": -log_probs[rows, following[places]]}).items():
                values = column.cpu().numpy()
                if name not in found:
                    found[name] = np.empty((len(following), *values.shape[1:]), values.dtype)
                found[name][places] = values
            advance(len(places))
        return found

    def _summary(self, log_probs: Tensor, top: int) -> dict[str, Tensor]:
        probs = log_probs.exp()
        best = probs.topk(min(top, probs.shape[1]))
        return {
            "nll_blank": -(probs @ self._ends_word).clamp_min(torch.finfo(probs.dtype).tiny).log(),
            "top_tokens": best.indices,
            "top_probabilities": best.values,
            "entropy": -probs.mul_(log_probs).nansum(1),
        }

    @cached_property
    def prolongs_a_word(self) -> np.ndarray:
        """Return [V]: whether the token would add letters or digits to the word before it."""
        return np.array([each[:1].isalnum() for each in self.vocabulary.spellings])

    @cached_property
    def caches_by_lane(self) -> bool:
        """Return whether a cache stays exact when its lanes are copied and reordered."""
        lanes = self._probe.new_tensor([1, 0, 1])

        def last_step() -> Tensor:
            cache = self.read(self._probe[:, :-1], use_cache=True)[1]
            cache.reorder_cache(lanes)
            return self.read(self._probe[lanes, -1:], cache=cache, use_cache=True)[0]

        plain = self.read(self._probe)[0][lanes, -1:]
        return self._caches_exactly and _agrees(last_step, plain, self.precision)
