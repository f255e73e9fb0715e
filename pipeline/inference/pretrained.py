"""A pretrained language model as it is: what it expects at each token of a text of any length."""

import logging
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from pipeline.backbones._hub import open_checkpoint
from pipeline.config import Section
from pipeline.errors import UserError
from pipeline.inference.expectations import Advance
from pipeline.inference.fast_layers import FrozenLinear, speed_up
from pipeline.inference.marginal import draw
from pipeline.tokens.pretrained import PretrainedTokens

log = logging.getLogger(__name__)

_LONGEST_DEFAULT_CONTEXT = 2048
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 16_384}
_LOGITS_AT_ONCE = {"cpu": 1 << 23, "cuda": 1 << 28}
_PROBE = "The old ferry left at dawn, and nobody on the quay could say when it would come back."


class PretrainedOptions(Section):
    context: Annotated[int, Field(ge=2)] | None  # tokens in a window
    stride: Annotated[int, Field(ge=1)] | None  # tokens from one window to the next
    precision: Literal["float32", "bfloat16"]


class Stretch(NamedTuple):
    """A window reads tokens `start` to `stop` of a text, and forecasts after those from `new`."""

    text: int
    start: int
    new: int
    stop: int


def windows(text: int, size: int, context: int, stride: int) -> Iterator[Stretch]:
    """Their places do not depend on `size`, so appending text changes no score."""
    start = new = 0
    while new < size:
        yield Stretch(text, start, new, stop := min(start + context, size))
        start, new = start + stride, stop


class Pretrained:
    def __init__(self, name: str, device: torch.device, options: PretrainedOptions) -> None:
        self.network, tokenizer, self.revision = open_checkpoint(name)
        self.name, self.device, self.precision = name, device, options.precision
        config = self.network.config.get_text_config()
        longest = getattr(config, "max_position_embeddings", None) or float("inf")
        self.context = options.context or int(min(longest, _LONGEST_DEFAULT_CONTEXT))
        self.stride = options.stride or self.context // 2
        if self.context > longest:
            raise UserError(f"The context is {self.context}, but {name} reads at most {longest}.")
        if self.stride >= self.context:
            raise UserError(f"The stride must be below the context of {self.context} tokens.")
        self.network.to(device)
        self.vocabulary = PretrainedTokens(
            tokenizer, self.network.get_output_embeddings().out_features
        )
        self._split_network(getattr(torch, options.precision))
        self.ends_word = torch.from_numpy(self.vocabulary.starts_with_blank).to(device, torch.float)
        if self.vocabulary.end is not None:
            self.ends_word[self.vocabulary.end] = 1
        if self.revision:
            log.info("%s is at revision %s.", name, self.revision)

    @torch.no_grad()
    def _split_network(self, precision: torch.dtype) -> None:
        """Overlap that is only context needs no output layer, so that is applied by itself."""
        ids = self.vocabulary.split([_PROBE], [""]).ids[: self.context]
        probe = torch.tensor(ids[None], dtype=torch.long, device=self.device)
        body, head = self.network.base_model, self.network.get_output_embeddings()
        states, logits = body(probe, use_cache=False)[0][0], self.network(probe).logits[0]
        self._centre: Tensor | float = 0
        self._body: Any = body
        self._head: nn.Module
        if states.shape[1] != head.in_features or not torch.allclose(
            head(states), logits, atol=1e-3
        ):
            self._body, self._head = self.network, nn.Identity()  # it scales or caps its logits
        else:
            # The states share a large mean, which would use up bfloat16's eight bits.
            self._centre = states.mean(0)
            bias = head(self._centre)
            self._head = FrozenLinear(head.weight, bias - bias.max(), precision)
        speed_up(body, precision)

    @torch.inference_mode()
    def forecasts(
        self, texts: Sequence[np.ndarray], top: int, advance: Advance
    ) -> dict[str, np.ndarray]:
        """A row per token of all `texts`, with what the model expects after it.

        `nll` is the loss of the token that follows, and `nll_blank` that of any that ends a word.
        """
        offsets = np.cumsum([0, *map(len, texts)])
        following = np.roll(np.concatenate(texts), -1)
        rows: dict[str, np.ndarray] = {}
        at_once = max(1, _LOGITS_AT_ONCE[self.device.type] // len(self.vocabulary))
        for batch in self._batches(texts):
            # Padding comes last, where no real token attends to it.
            tokens = nn.utils.rnn.pad_sequence(
                [
                    torch.from_numpy(texts[text][start:stop]).long()
                    for text, start, _, stop in batch
                ],
                batch_first=True,
            )
            read = self._body(tokens.to(self.device), use_cache=False)[0]
            states = torch.cat(
                [
                    row[w.new - w.start : w.stop - w.start]
                    for row, w in zip(read, batch, strict=True)
                ]
            )
            places = np.concatenate([offsets[w.text] + np.arange(w.new, w.stop) for w in batch])
            for start in range(0, len(places), at_once):
                part = places[start : start + at_once]
                logits = self._head(states[start : start + at_once] - self._centre)
                targets = torch.from_numpy(following[part]).to(self.device, torch.long)
                for name, column in self._summary(logits, targets, top).items():
                    values = column.cpu().numpy()
                    if name not in rows:
                        rows[name] = np.empty((offsets[-1], *values.shape[1:]), values.dtype)
                    rows[name][part] = values
            advance(len(places))
        return rows

    def _batches(self, texts: Sequence[np.ndarray]) -> Iterator[list[Stretch]]:
        waiting = [
            window
            for index, text in enumerate(texts)
            for window in windows(index, len(text), self.context, self.stride)
        ]
        waiting.sort(key=lambda window: window.stop - window.start)
        while waiting:
            lanes = max(
                1, _TOKENS_AT_ONCE[self.device.type] // (waiting[-1].stop - waiting[-1].start)
            )
            yield waiting[-lanes:]
            del waiting[-lanes:]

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
