"""An n-gram model with interpolated modified Kneser-Ney smoothing (Chen and Goodman 1998).

Like the other models it reads a document as one stream, so n-grams run across sentence ends.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from pipeline.backbones.core.base import Past, TokenReader
from pipeline.config import ModelSettings, Section
from pipeline.models.core.language_model import LanguageModel, TextState, WindowScores
from pipeline.models.core.memory import Memory
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import FIRST_ENTITY

_UNSEEN = -1  # as a word, a place before the document; as an n-gram's number, not in the table
_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # KenLM's, where the counts are too few to estimate any


def discounts(counts: Tensor) -> Tensor:
    """What is taken off a count of 0, 1, 2, and 3 or more."""
    count = torch.arange(1, 4, device=counts.device)
    frequency = counts.clamp_max(5).bincount(minlength=6)[1:5].double()
    ratio = frequency[0] / (frequency[0] + 2 * frequency[1])
    found = count - (count + 1) * ratio * frequency[1:] / frequency[:-1]
    usable = ((found > 0) & (found < count)).all()
    return functional.pad(found if usable else found.new_tensor(_FALLBACK_DISCOUNTS), (1, 0))


class Level(nn.Module):
    """The n-grams of one length, numbered by their place in `keys`."""

    keys: Tensor  # sorted: the number of the first n - 1 words * the vocabulary's size + the last
    kept: Tensor  # per n-gram: its discounted count over its context's total
    passed_down: Tensor  # per context: the probability that goes to the level below

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.vocabulary_size = vocabulary_size
        self.register_buffer("keys", torch.zeros(0, dtype=torch.long))
        self.register_buffer("kept", torch.zeros(0))
        self.register_buffer("passed_down", torch.zeros(0))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        for name, buffer in self.named_buffers():  # their sizes depend on the corpus
            buffer.resize_(state_dict.get(prefix + name, buffer).shape)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def collect(self, contexts: Tensor, words: Tensor) -> Tensor:
        """Keep these n-grams, and return their numbers. A last key that none has ends the table."""
        keys = (contexts * self.vocabulary_size + words)[contexts != _UNSEEN].unique()
        self.keys = torch.cat([keys, keys.new_tensor([torch.iinfo(keys.dtype).max])])
        return self.find(contexts, words)

    def find(self, contexts: Tensor, words: Tensor) -> Tensor:
        keys = contexts * self.vocabulary_size + words
        places = torch.searchsorted(self.keys, keys)
        return places.where((self.keys[places] == keys) & (words != _UNSEEN), _UNSEEN)

    def smooth(self, counts: Tensor, contexts: int) -> None:
        """Row `_UNSEEN` comes last in both tables: it keeps nothing and passes everything down."""
        context, taken = self.keys[:-1] // self.vocabulary_size, discounts(counts)
        taken = taken[counts.clamp_max(3)]
        totals, freed = (context.bincount(each, contexts + 1) for each in (counts.double(), taken))
        self.kept = functional.pad((counts - taken) / totals[context], (0, 1)).to(self.kept)
        self.passed_down = (freed / totals).nan_to_num(1).to(self.kept)


class LatestTokens(TokenReader):
    """The n-gram's own backbone. A state is the last `size` tokens, with `_UNSEEN` for none."""

    nothing: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("nothing", torch.zeros(size, dtype=torch.long), persistent=False)

    def empty_past(self, lanes: int) -> Past:
        return (self.nothing.expand(lanes, -1),)

    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        stream = torch.cat([past[0], tokens - _UNSEEN], dim=1)
        latest = stream.unfold(1, len(self.nothing), 1)[:, 1:]
        return latest + _UNSEEN, (latest[:, -1],)


class Model(LanguageModel):
    title = "{order}-gram"
    is_counted = True

    class Options(Section):
        order: Annotated[int, Field(ge=2, le=20)]

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        nn.Module.__init__(self)  # without a network
        self.backbone = LatestTokens(settings.options["order"] - 1)
        self.settings, self.vocabulary_size = settings, vocabulary_size
        self._levels = [Level(vocabulary_size) for _ in range(settings.options["order"])]
        self.levels = nn.ModuleList(self._levels)
        self.use_tokens(self.roles)

    @property
    def device(self) -> torch.device:
        return self._levels[0].keys.device

    def parameter_count(self) -> int:
        return sum(len(level.keys) - 1 for level in self._levels)

    def count(self, documents: Sequence[np.ndarray]) -> None:
        stream = np.concatenate([part for tokens in documents for part in ([_UNSEEN], tokens)])
        words = torch.from_numpy(stream).long().to(self.device)
        predicted = words != _UNSEEN
        words = words.where(predicted, self.roles.start)
        numbers = [self._levels[0].collect(torch.zeros_like(words), words)]
        for level in self._levels[1:]:
            numbers.append(level.collect(numbers[-1].roll(1).where(predicted, _UNSEEN), words))

        contexts = 1
        for index, (level, own) in enumerate(zip(self._levels, numbers, strict=True)):
            # Below the top, an n-gram counts once per word that it has followed. At the start
            # of a document, where it follows none, each occurrence counts.
            longer = numbers[index + 1] if index + 1 < len(numbers) else own * 0 + _UNSEEN
            follows = longer != _UNSEEN
            suffixes = own.new_zeros(int(longer.max()) + 1)
            suffixes[longer[follows]] = own[follows]
            occurrences = own[~follows & predicted & (own != _UNSEEN)]
            size = len(level.keys) - 1
            level.smooth(torch.cat([suffixes, occurrences]).bincount(minlength=size), contexts)
            contexts = size

    def _log_probs(self, states: Tensor, words: Tensor) -> Tensor:
        """log p(`words` [..., W] | `states` [..., n - 1])."""
        earlier = states[..., None, :]
        probs: Tensor | float = 1 / self.vocabulary_size
        for length, level in enumerate(self._levels):
            context = torch.zeros_like(earlier[..., 0])
            for place in range(length):
                context = self._levels[place].find(context, earlier[..., place - length])
            probs = level.kept[level.find(context, words)] + level.passed_down[context] * probs
        return torch.as_tensor(probs).log()

    def _no_text(self, lanes: int) -> TextState:
        past = self.backbone.empty_past(lanes)
        return TextState(past[0][:, None] + _UNSEEN, None, past)

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        return -self._log_probs(scores.features, window.targets[..., None])[..., 0]

    def next_token_probs(self, scores: WindowScores) -> Tensor:
        every_word = torch.arange(self.vocabulary_size, device=self.device)
        return torch.stack([self._log_probs(lane, every_word).exp() for lane in scores.features])

    def none_and_new_vectors(self, lanes: int) -> Tensor:
        return self._levels[0].kept.new_zeros(lanes, FIRST_ENTITY, 1)

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        if words is not None:
            return self._log_probs(text.states, words[:, None, None]).expand(referents.shape)
        every_word = torch.arange(self.vocabulary_size, device=self.device)
        return self._log_probs(text.states, every_word)[:, None].expand(*referents.shape, -1)
