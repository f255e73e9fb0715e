"""A pretrained language model as it is: what it expects at each token of a text of any length."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pipeline.backbones._network import Network, shortcut_agrees
from pipeline.backbones._windows import ContextWindow
from pipeline.backbones.pretrained import Backbone
from pipeline.base.errors import UserError
from pipeline.inference.branches import Branch, BranchScores, opener
from pipeline.models.core.language_model import LanguageModel
from pipeline.tokens.encoding import EncodedDocument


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
        return self._caches_exactly and shortcut_agrees(last_step, plain, self.precision)


# MERGED: Continuations under a pretrained network: as it is, or as the backbone of a head.
_kept: ContextVar[dict[str, np.ndarray] | None] = ContextVar("kept", default=None)


@contextmanager
def sharing_frozen_states() -> Iterator[None]:
    """Within the block, heads on one frozen network have it read the same texts only once."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def _windows(
    network: Network, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> Iterator[ContextWindow]:
    """They want the state before each token of each branch. `texts` hold any start token."""
    for text, own in zip(texts, branches, strict=True):
        for place, tokens, _, _ in own:
            windows = network.windows(np.append(text[:place], tokens)[:-1], place - 1)
            is_short = len(tokens) - 1 <= network.context - network.stride
            if windows[1:] and is_short and not np.array_equal(text[place:][: len(tokens)], tokens):
                # A branch that leaves the text is read in one window, that of its last token.
                last = ContextWindow(windows[-1].tokens, len(tokens) - 1)
                windows = [*network.windows(text[:place], place - 1), last]
            yield from windows


@torch.inference_mode()
def score_causal(
    network: Network, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> list[BranchScores]:
    every = [each for own in branches for each in own]
    if not all(each.place for each in every):
        raise UserError(f"{network.name} has no start token, so it cannot score a text's start.")
    tokens = np.concatenate([each.tokens for each in every])
    own, is_best = np.empty(len(tokens)), np.empty(len(tokens), bool)
    for places, rows, states in network.states([*_windows(network, texts, branches)]):
        log_probs = network.logits(states).log_softmax(1)
        own[places] = log_probs[rows, tokens[places]].cpu().numpy()
        is_best[places] = log_probs.argmax(1).cpu().numpy()[rows] == tokens[places]
    spans = starmap(slice, pairwise(np.cumsum([0, *(len(each.tokens) for each in every)])))
    return [
        BranchScores(float(own[span].sum()), np.nan, bool(is_best[span].all())) for span in spans
    ]


def with_frozen_states(
    model: LanguageModel, documents: Sequence[EncodedDocument], branches: Sequence[Sequence[Branch]]
) -> tuple[list[EncodedDocument], list[list[Branch]]]:
    """Only the states that predict a branch's tokens get their softmax's normaliser."""
    backbone = cast(Backbone, model.backbone)
    texts = [np.insert(each.tokens, 0, each.roles.start) for each in documents]
    shifted = [[each._replace(place=each.place + 1) for each in own] for own in branches]
    kept = _kept.get()
    if kept is None or backbone.options.lora_rank:
        kept = {}
    facts = [each.tolist() for each in texts], [[(b[0], b[1].tolist()) for b in x] for x in shifted]
    key = hashlib.sha256(f"{backbone.source}{facts}".encode()).hexdigest()
    if key not in kept:
        kept[key] = _frozen_states(backbone, texts, shifted)
    sizes = [max(each.place for each in own) for own in shifted]
    sizes += [len(each.tokens) for own in branches for each in own]
    parts = iter(np.split(kept[key], np.cumsum(sizes)[:-1]))
    read = [replace(each, frozen_states=opener(next(parts))) for each in documents]
    return read, [[each._replace(frozen_states=next(parts)) for each in own] for own in branches]


def _frozen_states(
    backbone: Backbone, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> np.ndarray:
    """[row, F + 1]: each text's up to its last fork, and then each branch's."""
    network = backbone.network()
    forks = [np.array([each.place for each in own]) for own in branches]
    trunks = [text[: own.max()] for text, own in zip(texts, forks, strict=True)]
    windows = [window for trunk in trunks for window in network.windows(trunk)]
    windows += _windows(network, texts, branches)
    *starts, size = np.cumsum([0, *map(len, trunks)])
    rows = network.frozen_states(windows, backbone.source.inner_layers, size)
    firsts = size + np.cumsum([0, *(len(each.tokens) for own in branches for each in own)])[:-1]
    at_forks = np.concatenate([start + own - 1 for start, own in zip(starts, forks, strict=True)])
    rows[at_forks, -1] = rows[firsts, -1]
    return rows
