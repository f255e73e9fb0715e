"""Continuing prompts: words and entity decisions are drawn together, on the step view.

At each token the referent is drawn, then the mention's length, and then the token given the
referent. A *piece* is a token that is part of a word. B counts prompts, and V the vocabulary.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.inference.marginal import draw
from pipeline.inference.stepping import Step, walk
from pipeline.models.core.language_model import LanguageModel, TextState
from pipeline.models.core.memory import Memory
from pipeline.tokens.encoding import NEW, NONE, EncodedDocument

_MOST_PIECES = 16  # of a drawn word, which at temperature 0 might otherwise never end


@dataclass(frozen=True)
class SamplingSettings:
    """The settings for drawing a continuation."""

    length: int  # in words
    temperature: float  # of words and decisions alike; 0 takes the likeliest
    seed: int
    top_p: float = 1.0  # a word is drawn from the likeliest that together have this probability
    stops_at_sentence_end: bool = False


def in_nucleus(weights: np.ndarray, top_p: float) -> np.ndarray:
    """Return a mask of the tokens that nucleus (top-p) sampling keeps.

    They are the fewest largest of `weights` [..., vocabulary] that have `top_p` of their sum, and
    any that tie with the smallest of these.
    """
    falling = np.sort(weights)[..., ::-1]
    sums = falling.cumsum(-1)
    last = (sums >= top_p * sums[..., -1:]).argmax(-1, keepdims=True)
    return weights >= np.take_along_axis(falling, last, -1)


class Drawn(NamedTuple):
    """One word of a continuation."""

    word: int  # its first token
    sentence: int  # counted from the start of the prompt
    entity: int  # the referent by which its entity is known, or NONE
    is_new: bool
    starts_mention: bool
    later_pieces: tuple[int, ...] = ()

    @property
    def tokens(self) -> tuple[int, ...]:
        """Return all of the word's tokens, in order."""
        return self.word, *self.later_pieces


def continue_prompts(
    model: LanguageModel, prompts: Sequence[EncodedDocument], settings: SamplingSettings
) -> list[list[Drawn]]:
    """Return the words drawn after each prompt with their entities, at most `settings.length`.

    A prompt's mentions are taken as annotated. It may stop in the middle of a sentence.
    """
    roles = model.roles
    per_word = 1 if roles.unfinished is None and roles.spacing is None else _MOST_PIECES
    room = (per_word + 1) * settings.length  # enough even if every word is a sentence
    sizes = {prompt.number: len(prompt) for prompt in prompts}
    padded = [replace(prompt, tokens=np.pad(prompt.tokens, (0, room))) for prompt in prompts]
    rows = walk(model, padded, 1, lambda group: _Sampler(model, group, sizes, settings))
    bounds = np.cumsum([len(document) for document in padded])[:-1]
    columns = (np.split(rows[name], bounds) for name in ("word", "entity", "is_new", "is_free"))
    return [
        list(islice(_words(model, len(prompt), *arrays), settings.length))
        for prompt, *arrays in zip(prompts, *columns, strict=True)
    ]


def _words(
    model: LanguageModel,
    prompt_size: int,
    tokens: np.ndarray,
    entity: np.ndarray,
    is_new: np.ndarray,
    is_free: np.ndarray,
) -> Iterator[Drawn]:
    """Yield each sampled word after the prompt, with its sentence number and entity.

    The arrays have an entry per token, of which the first `prompt_size` are the prompt's. `is_new`
    says that the token introduces its entity, and `is_free` that no mention was still in progress
    there. Sentence ends are not yielded.
    """
    sentence, previous = int((tokens[:prompt_size] == model.roles.end).sum()), NONE
    bounds = prompt_size + model.roles.word_bounds(tokens[prompt_size:], entity[prompt_size:])
    for first, stop in pairwise([*bounds, len(tokens)]):
        if tokens[first] == model.roles.end:
            sentence, previous = sentence + 1, NONE
            continue
        # Without a length variable, neighbouring words of one entity are one mention.
        starts = entity[first] != previous or (model.has_lengths and is_free[first])
        previous = int(entity[first])
        word, *later = tokens[first:stop].tolist()
        starts_mention = bool(starts and previous != NONE)
        yield Drawn(word, sentence, previous, bool(is_new[first]), starts_mention, tuple(later))


class _Sampler:
    """The policy that follows each lane's prompt, and then draws tokens and decisions."""

    def __init__(
        self,
        model: LanguageModel,
        documents: list[EncodedDocument],
        prompt_sizes: dict[int, int],
        settings: SamplingSettings,
    ) -> None:
        self._model, self._temperature, self._words_wanted = (
            model,
            settings.temperature,
            settings.length,
        )
        self._top_p, longest = settings.top_p, max(map(len, documents))

        def stacked(arrays: list[np.ndarray]) -> Tensor:
            """Return one array per lane as a tensor [token, B, ...], padded with zeros."""
            tensors = [torch.from_numpy(array) for array in arrays]
            return torch.nn.utils.rnn.pad_sequence(tensors).to(model.device)

        labels = [document.labels() for document in documents]
        self._referents = stacked([of_document.referent for of_document in labels])
        self._lengths = stacked([of_document.length for of_document in labels])
        self._in_prompt = stacked(
            [np.arange(longest) < prompt_sizes[document.number] for document in documents]
        )
        generators = (
            np.random.default_rng([settings.seed, document.number]) for document in documents
        )
        self._uniforms = stacked([generator.random((longest, 3)) for generator in generators])
        self._previous = torch.full((len(documents),), model.roles.end, device=model.device)
        self._words_drawn = torch.zeros_like(self._previous)
        self._pieces_drawn = torch.zeros_like(self._previous)  # of the word in progress
        unfinished = model.roles.unfinished
        self._unfinished = None if unfinished is None else stacked([unfinished])[:, 0]
        spacing = model.roles.spacing
        self._prolongs = None if spacing is None else stacked([spacing.prolongs])[:, 0]
        if spacing is not None:
            self._words_wanted += 1  # Only the next word shows that one has ended.
        self._has_prompt = self._in_prompt[0].clone()

    def _without_impossible(self, log_probs: Tensor) -> Tensor:
        """Return a copy of `log_probs` with -inf for tokens that may not come next.

        The shape is [prompt, 1, vocabulary]. It rules out a start token, an empty sentence, a word
        that is cut off or endless, and a token that would prolong the prompt's last word.
        """
        roles, lanes, log_probs = self._model.roles, len(log_probs), log_probs.clone()
        if roles.start != roles.end:
            log_probs[..., roles.start] = -torch.inf
        pieces = self._pieces_drawn[:lanes]
        log_probs[(self._previous[:lanes] == roles.end) | (pieces > 0), :, roles.end] = -torch.inf
        if self._unfinished is not None:
            must_end = pieces[:, None, None] == _MOST_PIECES - 1
            log_probs.masked_fill_(must_end & self._unfinished, -torch.inf)
        if self._prolongs is not None:  # the prompt's last word is whole
            must_start = self._has_prompt[:lanes] & (self._words_drawn[:lanes] == 0)
            log_probs.masked_fill_(must_start[:, None, None] & self._prolongs, -torch.inf)
        return log_probs

    def _count(self, tokens: Tensor, drawn: Tensor) -> None:
        """Update each sample's counts of finished words, and of tokens in its unfinished word.

        `tokens` has each sample's latest token, which counts only where `drawn` is true.
        """
        goes_on = drawn & (False if self._unfinished is None else self._unfinished[tokens])
        ends_word = drawn & ~goes_on & (tokens != self._model.roles.end)
        if self._prolongs is not None:
            ends_word &= ~self._prolongs[tokens]
        self._pieces_drawn = (self._pieces_drawn[: len(tokens)] + 1) * goes_on
        self._words_drawn = self._words_drawn[: len(tokens)] + ends_word

    def _pick(self, log_probs: Tensor, uniform: Tensor, top_p: float = 1) -> Tensor:
        """Return an index drawn from each of `log_probs` [prompt, 1, outcome], as [prompt, 1].

        `uniform` has a random number per prompt. The draw is in proportion to p^(1 / temperature),
        among the likeliest that make up `top_p`. Temperature 0 takes the likeliest.
        """
        if self._temperature == 0:
            return log_probs.argmax(2)
        gaps = (log_probs.double() - log_probs.amax(2, keepdim=True)) / self._temperature
        if top_p < 1:
            is_kept = torch.from_numpy(in_nucleus(gaps.exp().cpu().numpy(), top_p))
            gaps = gaps.where(is_kept.to(gaps.device), -torch.inf)
        return draw(gaps, uniform[:, None, None])[..., 0]

    def __call__(self, text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        """Return the step with each lane's next token: its prompt's, or else a drawn one."""
        model, lanes = self._model, len(words)
        in_prompt = self._in_prompt[token, :lanes, None]
        for_referent, for_length, for_word = self._uniforms[token, :lanes].T

        decisions = model.next_referent(text, memory)
        # One draw settles both decisions: p(NONE) = p(no), and p(e) = p(yes) p(e | yes).
        options = decisions.log_yes[..., None] + decisions.referent
        options[..., NONE] = decisions.log_no
        referent = self._referents[token, :lanes, None].where(
            in_prompt, self._pick(options, for_referent)
        )
        length = self._pick(model.length_log_probs(text, memory, referent), for_length) + 1
        if model.has_lengths:
            length = self._lengths[token, :lanes, None].where(in_prompt, length)

        log_probs = model.word_log_probs(text, memory, referent[..., None], None)[:, :, 0]
        drawn = self._pick(self._without_impossible(log_probs), for_word, self._top_p)
        self._previous = words.where(in_prompt[:, 0], drawn[:, 0])
        self._count(self._previous, ~in_prompt[:, 0])
        outputs = {
            "word": self._previous,
            "entity": memory.known.where(referent == NEW, referent)[:, 0],
            "is_new": referent[:, 0] == NEW,
            "is_free": memory.remaining[:, 0] == 0,
        }
        is_last = bool((self._words_drawn >= self._words_wanted).all())
        return Step(memory, self._previous, referent, length, outputs, is_last)
