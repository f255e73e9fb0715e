"""Scoring texts and their continuations with a pretrained language model.

The network serves either as it is, or as the backbone of a *head*, a model of ours that is trained
on its states. Those are called *frozen states*. A *branch* is a continuation that leaves a text at
some place, its *fork*. V is the size of the vocabulary.
"""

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

from pipeline.backbones._bfloat16 import exact_products
from pipeline.backbones._network import Network, shortcut_agrees
from pipeline.backbones._windows import ContextWindow
from pipeline.backbones.pretrained import Backbone
from pipeline.base.errors import UserError
from pipeline.inference.branches import Branch, BranchScores, states_getter
from pipeline.models.core.language_model import LanguageModel
from pipeline.tokens.encoding import EncodedDocument


class Pretrained(Network):
    """A pretrained causal network, with what it takes to score and to sample from it."""

    @cached_property
    def _ends_word(self) -> Tensor:
        """Return, for each token id, 1 if it starts with a blank or ends the text, and else 0."""
        is_end = np.arange(len(self.vocabulary)) == self.vocabulary.end
        return torch.tensor(self.vocabulary.starts_with_blank | is_end).float().to(self.device)

    @torch.inference_mode()
    def forecasts(
        self, texts: Sequence[np.ndarray], top: int, advance: Callable[[float], object]
    ) -> dict[str, np.ndarray]:
        """Return the network's prediction of the next token, with a row per token of all `texts`.

        `nll` is the loss in nats of the token that follows, and means nothing at a text's last
        token. The other columns are those of `_summary`, such as the `entropy` and the `top`
        likeliest tokens. `advance` is told of the progress.
        """
        following = np.roll(np.concatenate(texts), -1)
        all_columns: dict[str, np.ndarray] = {}
        for places, rows, states in self.states(
            [window for text in texts for window in self.windows(text)], advance=advance
        ):
            log_probs = torch.log_softmax(logits := self.logits(states), dim=1, out=logits)
            columns = {
                name: summary[rows] for name, summary in self._summary(log_probs, top).items()
            }
            for name, column in (columns | {"nll": -log_probs[rows, following[places]]}).items():
                values = column.cpu().numpy()
                if name not in all_columns:
                    all_columns[name] = np.empty((len(following), *values.shape[1:]), values.dtype)
                all_columns[name][places] = values
        return all_columns

    def _summary(self, log_probs: Tensor, top: int) -> dict[str, Tensor]:
        """Return the `entropy` in nats, `top_tokens` and `top_probabilities` of each distribution.

        `log_probs` is [position, vocabulary]. `nll_blank` is -log p(the token shows that the word
        before it has ended).
        """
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
        """Return, for each token id, whether it would add letters or digits to the word before."""
        return np.array([spelling[:1].isalnum() for spelling in self.vocabulary.spellings])

    @cached_property
    @exact_products()
    def caches_by_lane(self) -> bool:
        """Return whether the key-value cache stays exact if batch rows are copied and reordered."""
        lanes = self._probe.new_tensor([1, 0, 1])

        def last_step() -> Tensor:
            cache = self.read(self._probe[:, :-1], use_cache=True)[1]
            cache.reorder_cache(lanes)
            return self.read(self._probe[lanes, -1:], cache=cache, use_cache=True)[0]

        plain = self.read(self._probe)[0][lanes, -1:]
        return self._caches_exactly and shortcut_agrees(last_step, plain)


# Inside `sharing_frozen_states`, this maps a digest of the network and texts to their states.
_shared_states: ContextVar[dict[str, np.ndarray] | None] = ContextVar("kept", default=None)


@contextmanager
def sharing_frozen_states() -> Iterator[None]:
    """Cache a frozen pretrained network's hidden states within the block.

    Models that are built on the same network then have it read the same texts only once.
    """
    token = _shared_states.set({})
    try:
        yield
    finally:
        _shared_states.reset(token)


def _branch_windows(
    network: Network, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> Iterator[ContextWindow]:
    """Yield the stretches of tokens that the network must read to score each continuation.

    Each has token ids that fit the network's context, and says how many of the last need their
    hidden states. A continuation (branch) gets one or more, which together give the state before
    each of its tokens. `branches` has each text's continuations. `texts` hold any start token, and
    a branch's `place`, the number of tokens before it, counts that too.
    """
    for text, of_text in zip(texts, branches, strict=True):
        for place, tokens, _, _ in of_text:
            windows = network.windows(np.append(text[:place], tokens)[:-1], place - 1)
            is_short = len(tokens) - 1 <= network.context - network.stride
            leaves_text = not np.array_equal(text[place:][: len(tokens)], tokens)
            if len(windows) > 1 and is_short and leaves_text:
                # A branch that leaves the text is read in one window, that of its last token.
                last = ContextWindow(windows[-1].tokens, len(tokens) - 1)
                windows = [*network.windows(text[:place], place - 1), last]
            yield from windows


@torch.inference_mode()
def score_causal(
    network: Network, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> list[BranchScores]:
    """Return the network's log probability of each continuation (branch) of each text, in one list.

    Raise UserError if a branch has no token before it.
    """
    all_branches = [branch for of_text in branches for branch in of_text]
    if not all(branch.place for branch in all_branches):
        raise UserError(f"{network.name} has no start token, so it cannot score a text's start.")
    tokens = np.concatenate([branch.tokens for branch in all_branches])
    token_log_probs, is_best = np.empty(len(tokens)), np.empty(len(tokens), bool)
    for places, rows, states in network.states([*_branch_windows(network, texts, branches)]):
        log_probs = network.logits(states).log_softmax(1)
        token_log_probs[places] = log_probs[rows, tokens[places]].cpu().numpy()
        is_best[places] = log_probs.argmax(1).cpu().numpy()[rows] == tokens[places]
    spans = starmap(
        slice, pairwise(np.cumsum([0, *(len(branch.tokens) for branch in all_branches)]))
    )
    return [
        BranchScores(float(token_log_probs[span].sum()), np.nan, bool(is_best[span].all()))
        for span in spans
    ]


def with_frozen_states(
    model: LanguageModel, documents: Sequence[EncodedDocument], branches: Sequence[Sequence[Branch]]
) -> tuple[list[EncodedDocument], list[list[Branch]]]:
    """Return the documents and their continuations (branches), with hidden states attached.

    The states are those of the model's pretrained network. A document gets them only up to where
    its last branch starts. Only the states that predict a branch's tokens are sure to have the
    softmax's normaliser (the log-sum-exp of the logits) stored with them.
    """
    backbone = cast(Backbone, model.backbone)
    texts = [np.insert(document.tokens, 0, document.roles.start) for document in documents]
    shifted = [
        [branch._replace(place=branch.place + 1) for branch in of_text] for of_text in branches
    ]
    cache = _shared_states.get()
    # LoRA changes the network, so its states cannot serve another head.
    if cache is None or backbone.options.lora_rank:
        cache = {}
    text_tokens = [text.tolist() for text in texts]
    branch_tokens = [
        [(branch.place, branch.tokens.tolist()) for branch in of_text] for of_text in shifted
    ]
    key = hashlib.sha256(f"{backbone.source}{(text_tokens, branch_tokens)}".encode()).hexdigest()
    if key not in cache:
        cache[key] = _frozen_states(backbone, texts, shifted)
    sizes = [max(branch.place for branch in of_text) for of_text in shifted]
    sizes += [len(branch.tokens) for of_text in branches for branch in of_text]
    parts = iter(np.split(cache[key], np.cumsum(sizes)[:-1]))
    with_states = [
        replace(document, frozen_states=states_getter(next(parts))) for document in documents
    ]
    return with_states, [
        [branch._replace(frozen_states=next(parts)) for branch in of_text] for of_text in branches
    ]


def _frozen_states(
    backbone: Backbone, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> np.ndarray:
    """Return the pretrained network's hidden states for texts and their continuations (branches).

    There is a row per token: first each text's, up to where its last branch starts, and then each
    branch's. A row holds the states of any chosen inner layers, the final state, and a last column
    for the softmax's normaliser.
    """
    network = backbone.network()
    forks = [np.array([branch.place for branch in of_text]) for of_text in branches]
    trunks = [text[: of_text.max()] for text, of_text in zip(texts, forks, strict=True)]
    windows = [window for trunk in trunks for window in network.windows(trunk)]
    windows += _branch_windows(network, texts, branches)
    *starts, size = np.cumsum([0, *map(len, trunks)])
    rows = network.frozen_states(windows, backbone.source.inner_layers, size)
    branch_starts = (
        size
        + np.cumsum([0, *(len(branch.tokens) for of_text in branches for branch in of_text)])[:-1]
    )
    at_forks = np.concatenate(
        [start + of_text - 1 for start, of_text in zip(starts, forks, strict=True)]
    )
    # A branch's first token is predicted from the text's state at the fork, so that state needs the
    # normaliser too.
    rows[at_forks, -1] = rows[branch_starts, -1]
    return rows
