"""A pretrained language model as it is: what it expects at each token of a text of any length."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pipeline.backbones._network import Caches, Network
from pipeline.inference.marginal import draw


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

    @torch.inference_mode()
    def draw(self, prompt: Sequence[int], temperature: float, seed: int) -> Iterator[int]:
        """Tokens without end. None is special, and the first does not prolong the last word."""
        generator, tokens = np.random.default_rng(seed), self.with_start(np.array(prompt)).tolist()
        special = self.vocabulary.is_special
        prolongs = np.array([each[:1].isalnum() for each in self.vocabulary.spellings])
        banned = special | (prolongs & (tokens[-1] != self.vocabulary.start))
        caches: tuple[Caches, Caches] = {}, {}
        while True:
            logits = self.logits(self.read_on(tokens, len(tokens) - 1, 1, caches))[0].cpu().double()
            logits[banned] = -torch.inf
            if temperature:
                uniform = torch.tensor([generator.random()], dtype=torch.float64)
                tokens.append(int(draw((logits - logits.max()) / temperature, uniform)))
            else:
                tokens.append(int(logits.argmax()))
            yield tokens[-1]
            banned, caches = special, (caches[1], {})
