"""Continuations under a pretrained network: as it is, or as the backbone of a head."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pipeline.backbones._branches import branch_states
from pipeline.backbones._network import Network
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


def _states(
    network: Network,
    texts: Sequence[np.ndarray],
    branches: Sequence[Sequence[Branch]],
    inner_layers: Sequence[int],
) -> tuple[list[Tensor], list[Tensor]]:
    """The states of each text up to its last fork, and those before each token of each branch.

    A branch's `place` counts in `texts`, which hold any start token.
    """

    def follows(text: np.ndarray, branch: Branch) -> bool:
        return np.array_equal(text[branch.place :][: len(branch.tokens)], branch.tokens)

    needed = [
        text[: max(each.place + (len(each.tokens) - 1) * follows(text, each) for each in own)]
        for text, own in zip(texts, branches, strict=True)
    ]
    places, parts = zip(*network.states(needed, inner_layers), strict=True)
    trunks = torch.cat(parts)[np.concatenate(places).argsort()].split(list(map(len, needed)))
    found = []
    for text, trunk, own in zip(texts, trunks, branches, strict=True):
        twigs = [(each.place, each.tokens[: 0 if follows(text, each) else -1]) for each in own]
        read = branch_states(network, text, twigs, inner_layers)
        for (place, tokens, _, _), states in zip(own, read, strict=True):
            shared = trunk[place - 1 : place - 1 + len(tokens) - len(states)]
            found.append(torch.cat([shared, states]) if len(states) else shared)
    return list(trunks), found


@torch.inference_mode()
def score_as_it_is(
    network: Network, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> list[Scores]:
    every = [each for own in branches for each in own]
    if not all(each.place for each in every):
        raise UserError(f"{network.name} has no start token, so it cannot score a text's start.")
    states = torch.cat(_states(network, texts, branches, ())[1])
    tokens = torch.from_numpy(np.concatenate([each.tokens for each in every])).to(network.device)
    columns = []
    for rows, wanted in zip(states.split(256), tokens.long().split(256), strict=True):
        log_probs = network.logits(rows).log_softmax(1)
        columns.append(
            torch.stack([log_probs.gather(1, wanted[:, None])[:, 0], log_probs.argmax(1) == wanted])
        )
    parts = torch.cat(columns, dim=1).cpu().split([len(each.tokens) for each in every], dim=1)
    return [Scores(float(own.sum()), np.nan, bool(best.all())) for own, best in parts]


@torch.inference_mode()
def with_readings(
    model: LanguageModel, documents: Sequence[EncodedDocument], branches: Sequence[Sequence[Branch]]
) -> tuple[list[EncodedDocument], list[list[Branch]]]:
    """Only the states that predict a branch's tokens get their softmax's normaliser."""
    backbone = cast(Backbone, model.backbone)
    texts = [np.insert(each.tokens, 0, each.roles.start) for each in documents]
    shifted = [[each._replace(place=each.place + 1) for each in own] for own in branches]
    kept = None if backbone.options.lora_rank else _kept.get()
    facts = [each.tolist() for each in texts], [[(b[0], b[1].tolist()) for b in x] for x in shifted]
    key = hashlib.sha256(f"{backbone.source}{facts}".encode()).hexdigest()
    if kept is None or key not in kept:
        rows = _readings(backbone, texts, shifted)
        if kept is not None:
            with tempfile.TemporaryFile() as file:
                kept[key] = np.memmap(file, np.float32, "w+", shape=rows.shape)
            kept[key][:] = rows
    else:
        rows = kept[key]
    sizes = [max(each.place for each in own) for own in shifted]
    sizes += [len(each.tokens) for own in branches for each in own]
    parts = iter(np.split(rows, np.cumsum(sizes)[:-1]))
    read = [replace(each, readings=opener(next(parts))) for each in documents]
    return read, [[each._replace(readings=next(parts)) for each in own] for own in branches]


def _readings(
    backbone: Backbone, texts: Sequence[np.ndarray], branches: Sequence[Sequence[Branch]]
) -> np.ndarray:
    """[row, F + 1]: each text's up to its last fork, and then each branch's."""
    network, source = backbone.network(), backbone.source
    trunks, own_states = _states(network, texts, branches, source.inner_layers)
    states = torch.cat(own_states)
    normalisers = torch.cat([network.normaliser(x[:, -source.width :]) for x in states.split(256)])
    at_forks = iter(normalisers.split(list(map(len, own_states))))
    rows = []
    for trunk, own in zip(trunks, branches, strict=True):
        rows.append(torch.nn.functional.pad(trunk[: max(each.place for each in own)], (0, 1)))
        for each in own:
            rows[-1][each.place - 1, -1] = next(at_forks)[0, 0]
    return torch.cat([*rows, torch.cat([states, normalisers], dim=1)]).cpu().numpy()
