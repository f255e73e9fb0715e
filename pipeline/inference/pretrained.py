"""A pretrained language model as it is: what it expects at each token of a text of any length."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from pipeline.backbones._network import Network, PretrainedOptions
from pipeline.inference.expectations import Advance
from pipeline.inference.marginal import draw


class Pretrained(Network):
    def __init__(self, name: str, device: torch.device, options: PretrainedOptions) -> None:
        super().__init__(name, device, options)
        self.ends_word = torch.from_numpy(self.vocabulary.starts_with_blank).to(device, torch.float)
        if self.vocabulary.end is not None:
            self.ends_word[self.vocabulary.end] = 1

    @torch.inference_mode()
    def forecasts(
        self, texts: Sequence[np.ndarray], top: int, advance: Advance
    ) -> dict[str, np.ndarray]:
        """A row per token of all `texts`, with what the model expects after it.

        `nll` is the loss of the token that follows, and `nll_blank` that of any that ends a word.
        """
        following = np.roll(np.concatenate(texts), -1)
        rows: dict[str, np.ndarray] = {}
        for places, states in self.states(texts):
            targets = torch.from_numpy(following[places]).to(self.device, torch.long)
            for name, column in self._summary(self.logits(states), targets, top).items():
                values = column.cpu().numpy()
                if name not in rows:
                    rows[name] = np.empty((len(following), *values.shape[1:]), values.dtype)
                rows[name][places] = values
            advance(len(places))
        return rows

    def _summary(self, logits: Tensor, targets: Tensor, top: int) -> dict[str, Tensor]:
        """`logits` [R, V] is overwritten."""
        log_probs = torch.log_softmax(logits, dim=1, out=logits)
        probs = log_probs.exp()
        best = probs.topk(min(top, probs.shape[1]))
        return {
            "nll": -log_probs.gather(1, targets[:, None])[:, 0],
            "nll_blank": -(probs @ self.ends_word).clamp_min(torch.finfo(probs.dtype).tiny).log(),
            "top_tokens": best.indices,
            "top_probabilities": best.values,
            "entropy": -probs.mul_(log_probs).nansum(1),
        }

    @torch.inference_mode()
    def draw(self, prompt: Sequence[int], temperature: float, seed: int) -> Iterator[int]:
        """Tokens without end. None is special, and the first does not prolong the last word."""
        generator, tokens = np.random.default_rng(seed), list(prompt)
        special = self.vocabulary.is_special
        prolongs = np.array([each[:1].isalnum() for each in self.vocabulary.spellings])
        banned = special | (prolongs & (tokens != [self.vocabulary.start]))
        past, unread, held = None, tokens[-self.context :], 0
        while True:
            if held + len(unread) > self.context:
                past, unread, held = None, tokens[self.stride - self.context - 1 :], 0
            step = self.network(
                torch.tensor([unread], device=self.device), cache=past, use_cache=True
            )
            logits = (
                step.logits[0, -1].double().cpu().masked_fill(torch.from_numpy(banned), -torch.inf)
            )
            if temperature:
                uniform = torch.tensor([generator.random()], dtype=torch.float64)
                tokens.append(int(draw((logits - logits.max()) / temperature, uniform)))
            else:
                tokens.append(int(logits.argmax()))
            yield tokens[-1]
            past, held = getattr(step, "cache", None), held + len(unread)
            unread, banned = tokens[-1:], special
            if past is None:  # a model without a cache of this kind reads its window again
                unread, held = tokens[-self.context :], 0
