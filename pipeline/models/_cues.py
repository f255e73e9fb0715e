"""What a pretrained backbone adds to a pointer's scores.

The backbone already copies well, so a pointer mostly has to raise or lower what it expects.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models._history import History

_LONGEST_MATCH = 4  # tokens
_LEAST_LOG_PROB = -20
# The cues' first weights favour rare words, as a cache does. A pointer that starts with no gain,
# or with its gate shut, shuts it for good before it has learned anything.
_TRUST, _MATCH, _COUNT = 0.7, 0.5, -1
_OPENING = 3


class BackboneCues(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.weights = nn.Linear(size, 4)
        nn.init.zeros_(self.weights.weight)
        nn.init.zeros_(self.weights.bias)

    def forward(self, states: Tensor, history: History, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """[B, T, L] for each pointer. `log_probs` is the backbone's, of the word at each place."""
        trust, antecedent_trust, match, count = self.weights(states).split(1, 2)
        log_probs, steps = log_probs.clamp_min(_LEAST_LOG_PROB), states.shape[1]
        first = (_TRUST + trust) * log_probs + (_MATCH + match) * _matched(history, steps)
        first = first + (_COUNT + count) * _uses(history, steps).to(states.dtype).log()
        return first + _OPENING, (_TRUST + antecedent_trust) * log_probs + _OPENING


def _matched(history: History, steps: int) -> Tensor:
    """[B, T, L]: how many more tokens than one are the same before a place as before the next."""
    words = history.words.masked_fill(history.empty, -1)
    earlier, places = functional.pad(words, (_LONGEST_MATCH, 0), value=-1), words.shape[1]
    latest = earlier[:, 1 - steps - _LONGEST_MATCH :]
    same = latest.where(latest >= 0, -2)[..., None] == earlier[:, None]
    *further, run = (same[:, n : n + steps, n : n + places] for n in range(_LONGEST_MATCH))
    run = run & (history.distance(steps) <= history.span - _LONGEST_MATCH)
    total = torch.zeros_like(run, dtype=torch.int8)
    for step in reversed(further):
        run = run & step
        total += run
    return total


def _uses(history: History, steps: int) -> Tensor:
    """[B, T, L]: at how many of the places in sight the word at each place stands; at least 1."""
    distance, words = history.distance(steps), history.words.contiguous()
    in_sight = ((distance >= 1) & (distance <= history.span) & ~history.empty[:, None]).float()
    group = torch.searchsorted(words.sort(1).values, words)[:, None].expand_as(in_sight)
    return torch.zeros_like(in_sight).scatter_add_(2, group, in_sight).gather(2, group).clamp_min(1)
