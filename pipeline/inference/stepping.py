"""Walking documents token by token on a model's step view.

At each token a *policy* chooses the entity decisions and reports scores. The model then reads the
token and updates its memory. Greedy scoring, the particle filter and sampling are all policies. B
counts lanes (documents side by side), and N the hypotheses (versions of the memory) of each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from pipeline.models.core.language_model import LanguageModel, TextState
from pipeline.models.core.memory import Memory
from pipeline.tokens.encoding import EncodedDocument

_HYPOTHESES_AT_ONCE = 8192
_MOST_LANES = 64


@dataclass(frozen=True)
class Step:
    """A policy's decisions and scores for one token."""

    memory: Memory  # before the token; a policy may have rearranged its hypotheses
    words: Tensor  # [B] the words to read: the given ones, unless the policy draws its own
    referent: Tensor  # [B, N] what the token refers to: NONE, NEW or a known entity
    length: Tensor  # [B, N] the mention's length in words, if one starts here
    outputs: dict[str, Tensor]  # each [B, ...]
    is_last: bool = False  # if so, the rest of every document is left unread


class Policy(Protocol):
    """A rule that makes the entity decisions at each token of a walk."""

    def __call__(self, text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        """Return the decisions and scores for `words` [B], the tokens at index `token`.

        `text` and `memory` are the states before them. Lanes whose documents have ended drop off
        the end, so B may shrink from call to call.
        """


@torch.inference_mode()
def walk(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    hypotheses: int,
    make_policy: Callable[[list[EncodedDocument]], Policy],
) -> dict[str, np.ndarray]:
    """Run the model over `documents` token by token, and return what a policy reports at each.

    A policy is a function that makes a token's entity decisions and outputs named scores. Each
    output gets a row per token, in the order of `documents`. Documents are read in groups, each
    with the policy that `make_policy` returns for it. A group has its longest document first. Each
    document has `hypotheses` versions of the entity memory.
    """
    model.eval()
    # With the longest first, the lanes that are still busy are always the leading ones.
    order = sorted(range(len(documents)), key=lambda index: -len(documents[index]))
    lanes = min(_MOST_LANES, max(1, _HYPOTHESES_AT_ONCE // hypotheses))
    results: dict[int, dict[str, np.ndarray]] = {}
    for start in range(0, len(order), lanes):
        indices = order[start : start + lanes]
        group = [documents[index] for index in indices]
        outputs = walk_from(model, group, make_policy(group), *model.start(len(group), hypotheses))
        for lane, index in enumerate(indices):
            size = len(documents[index])
            results[index] = {name: values[:size, lane] for name, values in outputs.items()}
    return {
        name: np.concatenate([results[index][name] for index in range(len(documents))])
        for name in results[0]
    }


def walk_from(
    model: LanguageModel,
    longest_first: list[EncodedDocument],
    policy: Policy,
    text: TextState,
    memory: Memory,
) -> dict[str, np.ndarray]:
    """Run the model on from the states `text` and `memory`, and return what `policy` reports.

    `policy` makes each token's entity decisions and outputs named scores. Each output is returned
    as [token, document, ...], padded with zeros. The states have a batch row for each of the
    documents `longest_first`.
    """
    tokens = torch.nn.utils.rnn.pad_sequence(
        [torch.from_numpy(document.tokens).long() for document in longest_first]
    ).to(model.device)
    lanes = len(longest_first)
    outputs: dict[str, Tensor] = {}
    frozen_states = [
        (document.frozen_states(), len(document))
        for document in longest_first
        if document.frozen_states
    ]
    for token in range(len(tokens)):
        while len(longest_first[lanes - 1]) <= token:
            lanes -= 1
            text, memory = text.lanes(slice(lanes)), memory.lanes(slice(lanes))
        step = policy(text, memory, tokens[token, :lanes], token)
        if frozen_states:
            text = text.knowing(
                _frozen_states_at(frozen_states[:lanes], token + 1).to(model.device)
            )
        text = model.read(text, step.words[:, None])
        memory = model.remember(text, step.memory, step.referent, step.length)
        for name, values in step.outputs.items():
            if name not in outputs:
                outputs[name] = values.new_zeros(*tokens.shape, *values.shape[1:])
            outputs[name][token, :lanes] = values
        if step.is_last:
            break
    return {name: values.cpu().numpy() for name, values in outputs.items()}


def _frozen_states_at(frozen_states: list[tuple[np.ndarray, int]], place: int) -> Tensor:
    """Return a pretrained network's stored state at index `place` of each document.

    The shape is [document, 1, width]. Each document gives its states and its length in tokens. Past
    a prompt's states the row is NaN, so that the backbone reads what was drawn. Past the document's
    end it is zero.
    """
    rows = np.zeros((len(frozen_states), 1, frozen_states[0][0].shape[1]), np.float32)
    for row, (stored, size) in zip(rows, frozen_states, strict=True):
        if place < size:  # nothing is predicted after the last token
            row[:] = stored[place] if place < len(stored) else np.nan
    return torch.from_numpy(rows)
