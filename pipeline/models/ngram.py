"""An n-gram model with interpolated modified Kneser-Ney smoothing (Chen and Goodman 1998).

Like the other models it reads a document as one stream, so n-grams run across sentence ends.

A level holds the n-grams of one length, and numbers them. An n-gram's context is its first n - 1
words, which have a number in the level below. From a uniform distribution upwards, each level gives

    p(word | context) = kept(context, word) + passed_down(context) * p(word | shorter context)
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

# As a token, this marks a place before the document. As an n-gram's number, it means that the
# n-gram is not in the table.
_UNSEEN = -1
# KenLM's discounts for counts of 1, 2, and 3 or more, for text too short to estimate any.
_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


def discounts(counts: Tensor) -> Tensor:
    """Return the modified Kneser-Ney discounts for a count of 0, 1, 2, and 3 or more.

    They are estimated from `counts`, which has an entry for each n-gram of one length.
    """
    # With n_c the number of n-grams that have the count c:
    # Y = n_1 / (n_1 + 2 n_2), and D_c = c - (c + 1) Y n_(c+1) / n_c.
    count = torch.arange(1, 4, device=counts.device)
    counts_of_counts = counts.clamp_max(5).bincount(minlength=6)[1:5].double()
    ratio = counts_of_counts[0] / (counts_of_counts[0] + 2 * counts_of_counts[1])
    estimates = count - (count + 1) * ratio * counts_of_counts[1:] / counts_of_counts[:-1]
    if not ((estimates > 0) & (estimates < count)).all():
        estimates = estimates.new_tensor(_FALLBACK_DISCOUNTS)
    return functional.pad(estimates, (1, 0))


class Level(nn.Module):
    """The n-grams of one length, numbered by their place in `keys`."""

    keys: Tensor  # per n-gram, sorted: its context's number * the vocabulary's size + its last word
    kept: Tensor  # per n-gram: its discounted count over its context's total
    passed_down: Tensor  # per context: the probability that goes to the level below

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.vocabulary_size = vocabulary_size
        self.register_buffer("keys", torch.zeros(0, dtype=torch.long))
        self.register_buffer("kept", torch.zeros(0))
        self.register_buffer("passed_down", torch.zeros(0))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        """Load the stored tables, after resizing ours, since their sizes depend on the corpus."""
        for name, buffer in self.named_buffers():
            buffer.resize_(state_dict.get(prefix + name, buffer).shape)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def collect(self, contexts: Tensor, words: Tensor) -> Tensor:
        """Store the distinct n-grams of these `contexts` and `words`, and return each one's index.

        A context is the index of the first n - 1 words among the shorter n-grams. An n-gram whose
        context is `_UNSEEN` (-1) is not stored, and gets `_UNSEEN`.
        """
        keys = (contexts * self.vocabulary_size + words)[contexts != _UNSEEN].unique()
        # A last key that no n-gram has keeps every search inside the table.
        self.keys = torch.cat([keys, keys.new_tensor([torch.iinfo(keys.dtype).max])])
        return self.find(contexts, words)

    def find(self, contexts: Tensor, words: Tensor) -> Tensor:
        """Return the table index of each n-gram of a context and a word, or -1 if it is absent.

        `contexts` holds the index of the first n - 1 words among the shorter n-grams, and is
        broadcast against `words`.
        """
        keys = contexts * self.vocabulary_size + words
        places = torch.searchsorted(self.keys, keys)
        return places.where((self.keys[places] == keys) & (words != _UNSEEN), _UNSEEN)

    def smooth(self, counts: Tensor, contexts: int) -> None:
        """Compute the Kneser-Ney tables for n-grams of this length from their `counts`.

        `kept` gets each n-gram's discounted probability. `passed_down` gets the back-off weight of
        each context, of which there are `contexts`.
        """
        context = self.keys[:-1] // self.vocabulary_size
        discount = discounts(counts)[counts.clamp_max(3)]
        # Both tables get one more row, which `_UNSEEN` picks as the index -1. It keeps nothing and
        # passes everything down, as does any context that nothing has followed.
        totals = context.bincount(counts.double(), contexts + 1)
        freed = context.bincount(discount, contexts + 1)
        self.kept = functional.pad((counts - discount) / totals[context], (0, 1)).to(self.kept)
        self.passed_down = (freed / totals).nan_to_num(1).to(self.kept)


class LatestTokens(TokenReader):
    """The n-gram's own backbone. A state is the last `size` tokens, with `_UNSEEN` for none."""

    nothing: Tensor  # [size] zeros: one document's empty past, on the model's device

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("nothing", torch.zeros(size, dtype=torch.long), persistent=False)

    def empty_past(self, lanes: int) -> Past:
        """Return the n-gram context of `lanes` documents before any token is read.

        It is a tuple of one tensor [document, n - 1] of zeros, which stand for "no token".
        """
        return (self.nothing.expand(lanes, -1),)

    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        """Return the n-gram context after each of `tokens` [B, T], and the past for the next call.

        The contexts [B, T, n - 1] are the latest token ids, with -1 before the document's start.
        """
        # An empty past must be zeros, so the past holds each token plus one.
        stream = torch.cat([past[0], tokens - _UNSEEN], dim=1)
        latest = stream.unfold(1, len(self.nothing), 1)[:, 1:]
        return latest + _UNSEEN, (latest[:, -1],)


class Model(LanguageModel):
    """An n-gram model, which is fitted by counting and has no network."""

    title = "{order}-gram"
    is_counted = True

    class Options(Section):
        """The setting that only the n-gram model has."""

        order: Annotated[int, Field(ge=2, le=20)]  # n, the length of the longest n-grams

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        # `LanguageModel.__init__` is skipped, since it would build a network.
        nn.Module.__init__(self)
        self.backbone = LatestTokens(settings.options["order"] - 1)
        self.settings, self.vocabulary_size = settings, vocabulary_size
        self._levels = [Level(vocabulary_size) for _ in range(settings.options["order"])]
        self.levels = nn.ModuleList(self._levels)
        self.use_tokens(self.roles)

    @property
    def device(self) -> torch.device:
        """Return the device that holds the model's tables."""
        return self._levels[0].keys.device

    def parameter_count(self) -> int:
        """Return how many distinct n-grams of all lengths the model stores."""
        return sum(len(level.keys) - 1 for level in self._levels)

    def count(self, documents: Sequence[np.ndarray]) -> None:
        """Fit the Kneser-Ney tables of every n-gram length to the token ids of `documents`."""
        # All documents form one stream, with a start token before each.
        stream = np.concatenate([part for tokens in documents for part in ([_UNSEEN], tokens)])
        words = torch.from_numpy(stream).long().to(self.device)
        is_predicted = words != _UNSEEN
        words = words.where(is_predicted, self.roles.start)

        # For each level, the number of the n-gram that ends at each token. Its context is the
        # shorter n-gram that ends one token earlier, unless that is in the document before.
        numbers = [self._levels[0].collect(torch.zeros_like(words), words)]
        for level in self._levels[1:]:
            contexts = numbers[-1].roll(1).where(is_predicted, _UNSEEN)
            numbers.append(level.collect(contexts, words))

        longer_numbers = [*numbers[1:], torch.full_like(words, _UNSEEN)]
        context_count = 1  # unigrams have only the empty context
        for level, ngrams, longer in zip(self._levels, numbers, longer_numbers, strict=True):
            # Below the top, an n-gram counts once per word that it has followed, which is once per
            # longer n-gram whose suffix it is. At the top, and at the start of a document where it
            # follows no word, each occurrence counts.
            has_longer = longer != _UNSEEN
            suffixes = ngrams.new_zeros(int(longer.max()) + 1)
            suffixes[longer[has_longer]] = ngrams[has_longer]
            occurrences = ngrams[~has_longer & is_predicted & (ngrams != _UNSEEN)]
            ngram_count = len(level.keys) - 1
            counts = torch.cat([suffixes, occurrences]).bincount(minlength=ngram_count)
            level.smooth(counts, context_count)
            context_count = ngram_count

    def _log_probs(self, states: Tensor, words: Tensor) -> Tensor:
        """Return the Kneser-Ney log-probability of each candidate next token in `words`.

        `states` [..., n - 1] holds the ids of the tokens before it. `words` and the result are
        [..., candidate].
        """
        earlier = states[..., None, :]
        probs: Tensor | float = 1 / self.vocabulary_size
        for length, level in enumerate(self._levels):
            # Look up the last `length` tokens one by one, to get their number as a context.
            context = torch.zeros_like(earlier[..., 0])
            for place in range(length):
                context = self._levels[place].find(context, earlier[..., place - length])
            probs = level.kept[level.find(context, words)] + level.passed_down[context] * probs
        return torch.as_tensor(probs).log()

    def _no_text(self, lanes: int) -> TextState:
        """Return the initial state of `lanes` documents: n-gram contexts of all -1 (no token)."""
        past = self.backbone.empty_past(lanes)
        return TextState(past[0][:, None] + _UNSEEN, None, past)

    def word_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """Return -log p(target | the n - 1 tokens before it) in nats, as [document, token]."""
        return -self._log_probs(scores.features, window.targets[..., None])[..., 0]

    def next_token_probs(self, scores: WindowScores) -> Tensor:
        """Return p(next token | the n - 1 before it), as [document, token, vocabulary]."""
        every_word = torch.arange(self.vocabulary_size, device=self.device)
        return torch.stack([self._log_probs(lane, every_word).exp() for lane in scores.features])

    def none_and_new_vectors(self, lanes: int) -> Tensor:
        """Return zeros [`lanes`, 2, 1] in place of embeddings for "no entity" and "a new entity".

        An n-gram model has no entity vectors. `lanes` is the number of documents in the batch.
        """
        return self._levels[0].kept.new_zeros(lanes, FIRST_ENTITY, 1)

    def word_log_probs(
        self, text: TextState, memory: Memory, referents: Tensor, words: Tensor | None
    ) -> Tensor:
        """Return the log-probability of each document's next token, whose id is in `words`.

        It is repeated to the shape of `referents`, [document, hypothesis, referent], whose values
        are ignored. If `words` is None, a further axis covers the whole vocabulary.
        """
        if words is not None:
            return self._log_probs(text.states, words[:, None, None]).expand(referents.shape)
        every_word = torch.arange(self.vocabulary_size, device=self.device)
        return self._log_probs(text.states, every_word)[:, None].expand(*referents.shape, -1)
