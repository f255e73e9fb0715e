"""Continuations under a pretrained network: as it is, or as the backbone of a head."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import pairwise, starmap
from typing import cast

import numpy as np
import torch

from pipeline.backbones._network import Network
from pipeline.backbones._windows import Window
from pipeline.backbones.pretrained import Backbone
from pipeline.base.errors import UserError
from pipeline.inference.branches import Branch, Scores, opener
from pipeline.models.core.language_model import LanguageModel
from pipeline.tokens.encoding import EncodedDocument

_kept: ContextVar[dict[str, np.ndarray] | None] = ContextVar("kept", default=None)


@contextmanager
def sharing_readings() -> Iterator[None]:
    """Within the block, heads on one frozen network have it read the same texts only once."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def _windows(
    network: Network, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> Iterator[Window]:
    """They want the state before each token of each branch. `texts` hold any start token."""
    for text, own in zip(texts, branches, strict=True):
        for place, tokens, _, _ in own:
            windows = network.windows(np.append(text[:place], tokens)[:-1], place - 1)
            is_short = len(tokens) - 1 <= network.context - network.stride
            if windows[1:] and is_short and not np.array_equal(text[place:][: len(tokens)], tokens):
                # A branch that leaves the text is read in one window, that of its last token.
                last = Window(windows[-1].tokens, len(tokens) - 1)
                windows = [*network.windows(text[:place], place - 1), last]
            yield from windows


@torch.inference_mode()
def score_causal(
    network: Network, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> list[Scores]:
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
    return [Scores(float(own[span].sum()), np.nan, bool(is_best[span].all())) for span in spans]


def with_readings(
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
        kept[key] = _readings(backbone, texts, shifted)
    sizes = [max(each.place for each in own) for own in shifted]
    sizes += [len(each.tokens) for own in branches for each in own]
    parts = iter(np.split(kept[key], np.cumsum(sizes)[:-1]))
    read = [replace(each, readings=opener(next(parts))) for each in documents]
    return read, [[each._replace(readings=next(parts)) for each in own] for own in branches]


def _readings(
    backbone: Backbone, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> np.ndarray:
    """[row, F + 1]: each text's up to its last fork, and then each branch's."""
    network = backbone.network()
    forks = [np.array([each.place for each in own]) for own in branches]
    trunks = [text[: own.max()] for text, own in zip(texts, forks, strict=True)]
    windows = [window for trunk in trunks for window in network.windows(trunk)]
    windows += _windows(network, texts, branches)
    *starts, size = np.cumsum([0, *map(len, trunks)])
    rows = network.readings(windows, backbone.source.inner_layers, size)
    firsts = size + np.cumsum([0, *(len(each.tokens) for own in branches for each in own)])[:-1]
    at_forks = np.concatenate([start + own - 1 for start, own in zip(starts, forks, strict=True)])
    rows[at_forks, -1] = rows[firsts, -1]
    return rows
