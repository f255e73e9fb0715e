"""Continuing prompts: words and entity decisions are drawn together, on the step view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.corpus.encoding import NEW, NONE, EncodedDocument
from pipeline.corpus.vocabulary import END, START
from pipeline.evaluation.marginal import draw
from pipeline.evaluation.stepping import Step, walk
from pipeline.models.core.language_model import Context, LanguageModel
from pipeline.models.core.memory import Memory


@dataclass(frozen=True)
class SamplingSettings:
    length: int  # in words
    temperature: float  # of words and decisions alike; 0 takes the likeliest
    seed: int


class Drawn(NamedTuple):
    """One word of a continuation."""

    word: int
    sentence: int  # counted from the start of the prompt
    entity: int  # the referent by which its entity is known, or NONE
    is_new: bool
    starts_mention: bool


def continue_prompts(
    model: LanguageModel, prompts: Sequence[EncodedDocument], settings: SamplingSettings
) -> list[list[Drawn]]:
    """A prompt's decisions are taken as annotated. It may stop in the middle of a sentence."""
    room = 2 * settings.length  # enough even if every word is a sentence
    sizes = {prompt.number: len(prompt) for prompt in prompts}
    padded = [replace(prompt, tokens=np.pad(prompt.tokens, (0, room))) for prompt in prompts]
    rows = walk(model, padded, 1, lambda group: _Sampler(model, group, sizes, settings))
    bounds = np.cumsum([len(document) for document in padded])[:-1]
    columns = (np.split(rows[name], bounds) for name in ("word", "entity", "is_new", "is_free"))
    return [
        list(_words(len(prompt), model.has_lengths, *arrays))[: settings.length]
        for prompt, *arrays in zip(prompts, *columns, strict=True)
    ]


def _words(
    skip: int,
    has_lengths: bool,
    word: np.ndarray,
    entity: np.ndarray,
    is_new: np.ndarray,
    is_free: np.ndarray,
) -> Iterator[Drawn]:
    sentence, previous = int((word[:skip] == END).sum()), NONE
    for token in range(skip, len(word)):
        if word[token] == END:
            sentence, previous = sentence + 1, NONE
            continue
        # Without a length variable, neighbouring words of one entity are one mention.
        starts = entity[token] != previous or (has_lengths and is_free[token])
        previous = int(entity[token])
        yield Drawn(
            int(word[token]),
            sentence,
            previous,
            bool(is_new[token]),
            bool(starts and previous != NONE),
        )


class _Sampler:
    """Follows each lane's prompt, then draws."""

    def __init__(
        self,
        model: LanguageModel,
        documents: list[EncodedDocument],
        prompt_sizes: dict[int, int],
        settings: SamplingSettings,
    ) -> None:
        self._model, self._temperature = model, settings.temperature
        longest = max(map(len, documents))

        def stacked(arrays: list[np.ndarray]) -> Tensor:
            """[token, B, ...]"""
            tensors = [torch.from_numpy(array) for array in arrays]
            return torch.nn.utils.rnn.pad_sequence(tensors).to(model.device)

        labels = [document.labels() for document in documents]
        self._referents = stacked([each.referent for each in labels])
        self._lengths = stacked([each.length for each in labels])
        self._given = stacked(
            [np.arange(longest) < prompt_sizes[each.number] for each in documents]
        )
        generators = (np.random.default_rng([settings.seed, each.number]) for each in documents)
        self._uniforms = stacked([generator.random((longest, 3)) for generator in generators])
        self._previous = torch.full((len(documents),), END, device=model.device)

    def _pick(self, log_probs: Tensor, uniform: Tensor) -> Tensor:
        """[B, 1, C] to [B, 1]."""
        if self._temperature == 0:
            return log_probs.argmax(2)
        gaps = log_probs.double() - log_probs.amax(2, keepdim=True)
        return draw(gaps / self._temperature, uniform[:, None, None])[..., 0]

    def __call__(self, context: Context, memory: Memory, words: Tensor, token: int) -> Step:
        model, lanes = self._model, len(words)
        given = self._given[token, :lanes, None]
        for_referent, for_length, for_word = self._uniforms[token, :lanes].T

        decisions = model.decisions(context, memory)
        options = decisions.log_yes[..., None] + decisions.referent
        options[..., NONE] = decisions.log_no
        referent = self._referents[token, :lanes, None].where(
            given, self._pick(options, for_referent)
        )
        length = self._pick(model.length_log_probs(context, memory, referent), for_length) + 1
        if model.has_lengths:
            length = self._lengths[token, :lanes, None].where(given, length)

        log_probs = model.word_log_probs(context, memory, referent[..., None], None)[
            :, :, 0
        ].clone()
        log_probs[..., START] = -torch.inf
        log_probs[self._previous[:lanes] == END, :, END] = -torch.inf  # no empty sentences
        self._previous = words.where(given[:, 0], self._pick(log_probs, for_word)[:, 0])
        outputs = {
            "word": self._previous,
            "entity": memory.known.where(referent == NEW, referent)[:, 0],
            "is_new": referent[:, 0] == NEW,
            "is_free": memory.remaining[:, 0] == 0,
        }
        return Step(memory, self._previous, referent, length, outputs)
