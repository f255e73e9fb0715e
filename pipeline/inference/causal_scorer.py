"""The `Scorer` of a Hugging Face causal language model. Importing this loads transformers.

Most of the file draws samples. It continues many prompts side by side, each in a *lane* (a row of
the batch), and splits the drawn tokens into words as a user's text would be split.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch

from pipeline.backbones._network import Network
from pipeline.backbones._windows import window_spans
from pipeline.base.errors import UserError
from pipeline.base.terminal import progress
from pipeline.inference.branches import Branch, BranchOptions, BranchScores
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.pretrained import Pretrained, score_causal
from pipeline.inference.sampling import SamplingSettings, in_nucleus
from pipeline.text.raw import Token
from pipeline.text.spacing import LINE_END
from pipeline.text.splitting import sentences_of
from pipeline.text.texts import Text
from pipeline.tokens.aligned import AlignedTokens
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.to_words import ColumnArrays
from pipeline.tokens.tokeniser import Tokeniser

_MOST_TOKENS_PER_WORD = 16  # at temperature 0, a word might otherwise never end
_MOST_LANES, _MOST_CACHED_TOKENS = 128, 16_384  # of one batch
_TOKENS_OF_CONTEXT = 32  # of a prompt's end, which are enough to split what follows into words


class _GrowingSample:
    """One continuation while it is drawn."""

    def __init__(
        self, tokeniser: AlignedTokens, prompt: Text, tokens: list[int], settings: SamplingSettings
    ) -> None:
        self.tokens, self._prompt_size = list(tokens), len(tokens)
        self._tokeniser, self._prompt, self.settings = tokeniser, prompt, settings
        self._generator = np.random.default_rng(settings.seed)

    def draw(self, logits: np.ndarray) -> None:
        """Append a token drawn from `logits` [vocabulary], by the temperature and `top_p`."""
        temperature = self.settings.temperature
        if not temperature:
            self.tokens.append(int(logits.argmax()))
            return
        weights = np.exp((logits.astype(float) - logits.max()) / temperature)
        if self.settings.top_p < 1:
            weights *= in_nucleus(weights, self.settings.top_p)
        self.tokens.append(race(weights, self._generator))

    def is_finished(self) -> bool:
        """Return whether this sampled continuation needs no more tokens.

        That is so once it has `settings.length` words, has ended its sentence if it is to stop
        there, or has reached a cap on tokens. A word counts as whole only when the next one starts.
        """
        if len(self.tokens) - self._prompt_size >= _MOST_TOKENS_PER_WORD * (
            self.settings.length + 1
        ):
            return True
        if not self._tokeniser.starts_with_blank[self.tokens[-1]]:
            return False
        if len(self._words(self.tokens[:-1])[0]) >= self.settings.length:
            return True
        return self.settings.stops_at_sentence_end and self._words(self.tokens)[1]

    def words(self) -> list[Token]:
        """Return the words drawn after the prompt, at most `settings.length` of them."""
        return self._words(self.tokens)[0][: self.settings.length]

    def _words(self, tokens: list[int]) -> tuple[list[Token], bool]:
        """Return the words that `tokens` spell after the prompt, and whether any were cut off.

        If the settings say to stop at a sentence's end, the words beyond the first end are cut off.
        """
        first = max(0, self._prompt_size - _TOKENS_OF_CONTEXT)
        text = self._tokeniser.text_of(tokens[first:])
        start = len(self._tokeniser.text_of(tokens[first : self._prompt_size]))
        words: list[Token] = []
        sentence_number = len(self._prompt.document.sentence_starts) - 1
        # After a full stop, a closing quotation mark belongs to the prompt's sentence.
        has_begun, end = self._prompt.breaks_off, start
        for sentence in sentences_of(text, self._tokeniser):
            for word in (token for token in sentence if token.start >= start):
                is_first = word is sentence[0]
                # Before a small letter, a line break only wraps the line, as in many old books.
                starts_line = bool(words and LINE_END.search(text, end, word.start))
                starts_line &= not word.text[0].islower()
                if self.settings.stops_at_sentence_end and has_begun and (is_first or starts_line):
                    return words, True
                if is_first:
                    sentence_number += 1
                words.append(Token(word.text, max(sentence_number, 0), None, False))
                has_begun, end = has_begun or any(map(str.isalnum, word.text)), word.end
        return words, False


def race(weights: np.ndarray, generator: np.random.Generator) -> int:
    """Return an index, drawn in proportion to `weights`, that rounding hardly ever changes.

    A batch rounds differently from one sample alone. Inverting the cumulative distribution would
    then often land on a neighbouring token, and a seed would not draw its sample again. In a race
    of exponential clocks only a near tie can turn. One race picks a block and another an index in
    it, which takes far fewer random numbers than a clock for each index.
    """
    size = math.isqrt(len(weights)) + 1
    blocks = np.add.reduceat(weights, np.arange(0, len(weights), size))
    start = size * int((blocks / generator.exponential(size=len(blocks))).argmax())
    block = weights[start : start + size]
    return start + int((block / generator.exponential(size=size)[: len(block)]).argmax())


def sample_words(
    network: Pretrained,
    requests: Sequence[tuple[Text, SamplingSettings]],
    advance: Callable[[int], object],
) -> list[list[Token]]:
    """Return the words that follow each prompt. `advance` is told of each finished sample."""
    tokeniser, encoded = network.vocabulary, dict[int, list[int]]()
    start = [] if tokeniser.start is None else [tokeniser.start]
    for prompt in {id(prompt): prompt for prompt, _ in requests}.values():
        ids = tokeniser.split(prompt.plain_words(), prompt.gaps()).ids
        encoded[id(prompt)] = network.with_start(np.append(start, ids)).tolist()
    if not all(encoded.values()):
        raise UserError(f"{network.name} has no start token, so it needs a prompt.")
    samples = [
        _GrowingSample(tokeniser, text, encoded[id(text)], settings) for text, settings in requests
    ]
    for batch in _batches(samples, network.context):
        _draw_batch(network, batch, advance)
    return [sample.words() for sample in samples]


def _batches(samples: Sequence[_GrowingSample], context: int) -> Iterator[list[_GrowingSample]]:
    """Yield `samples`, the continuations to be drawn, in batches of equally long prompts.

    So no batch needs padding. `context` is the most tokens that the network reads at once.
    """
    ordered = sorted(samples, key=lambda sample: (len(sample.tokens), sample.tokens))
    for size, equally_long in groupby(ordered, lambda sample: len(sample.tokens)):
        group = list(equally_long)
        # To size the cache, allow two tokens for each word that will be drawn.
        longest = min(context, size + 2 * max(sample.settings.length for sample in group))
        lanes = max(1, min(_MOST_LANES, _MOST_CACHED_TOKENS // longest))
        yield from (group[first : first + lanes] for first in range(0, len(group), lanes))


@torch.inference_mode()
def _draw_batch(
    network: Pretrained, samples: list[_GrowingSample], advance: Callable[[int], object]
) -> None:
    """Extend the tokens of all `samples` in place, as one batch, until each is finished.

    No special token is drawn, nor one that prolongs the prompt's last word. `advance` is told how
    many more samples are finished.
    """
    tokeniser, cache, cached_from = network.vocabulary, None, 0
    size = prompt_size = len(samples[0].tokens)
    lanes, cached_lanes = list[int](), 0  # each sample's row in the cache, and how many it has
    while samples:
        ((start, _, _),) = window_spans(size - 1, size, network.context, network.stride)
        # The cache holds only while the context window starts at the same token.
        if cache is not None and start == cached_from:
            if lanes != list(range(cached_lanes)):
                cache.reorder_cache(torch.tensor(lanes, device=network.device))
            unread, rows = [sample.tokens[-1:] for sample in samples], list(range(len(samples)))
        else:  # samples that are still alike, as at their prompt, are read once
            windows = [tuple(sample.tokens[start:]) for sample in samples]
            row_of = {window: row for row, window in enumerate(dict.fromkeys(windows))}
            unread, rows = list(map(list, row_of)), [row_of[window] for window in windows]
            cache, cached_from = None, start
        options: Any = {"cache": cache, "use_cache": True} if network.caches_by_lane else {}
        states, cache = network.read(torch.tensor(unread, device=network.device), **options)
        logits, cached_lanes = network.logits(states[:, -1]).cpu().numpy(), len(states)
        logits[:, tokeniser.is_special] = -np.inf
        for sample, row in zip(samples, rows, strict=True):
            if size == prompt_size and sample.tokens[-1] != tokeniser.start:
                logits[row, network.prolongs_a_word] = -np.inf
            sample.draw(logits[row])
        going_on = [
            (sample, row)
            for sample, row in zip(samples, rows, strict=True)
            if not sample.is_finished()
        ]
        advance(len(samples) - len(going_on))
        samples, lanes = [sample for sample, _ in going_on], [row for _, row in going_on]
        size += 1


class CausalScorer:
    """The `Scorer` of a pretrained causal language model, used as it is."""

    reads_both_ways = False

    def __init__(self, network: Pretrained) -> None:
        self.name, self._network, self._tokens = network.name, network, network.vocabulary
        self.tokeniser: Tokeniser = network.vocabulary
        facts = "revision", "context", "stride", "precision"
        self.about = {name: getattr(network, name) for name in facts}
        self.about["start_token"] = self._tokens.start is not None
        self.about["starts_with"] = network.start_text
        self.device = network.device
        self.untouched_network: Network | None = network
        self._start = np.array([] if self._tokens.start is None else [self._tokens.start], np.int32)

    def predict(
        self, documents: list[EncodedDocument], runs: Sequence[FilterSettings], top: int
    ) -> ColumnArrays:
        """Return each token's loss `nll_marginal` in nats, and a summary of its distribution.

        The summary has the `entropy` and the `top` likeliest tokens. Each column has a row per
        token, and one more after each document. Without a start token, a document's first row is
        NaN, or 0 in columns of integers. `runs` is ignored, since there are no entities to sum out.
        """
        texts = [np.append(self._start, document.tokens) for document in documents]
        with progress(sum(map(len, texts))) as bar:
            rows = self._network.forecasts(texts, top, bar.update)
        rows["nll_marginal"] = rows.pop("nll")
        if len(self._start):
            return rows
        starts = np.cumsum([0, *map(len, texts[:-1])])  # nothing foretells a first token
        return {
            name: np.insert(values, starts, np.nan if values.dtype.kind == "f" else 0, axis=0)
            for name, values in rows.items()
        }

    def continuations(
        self,
        documents: list[EncodedDocument],
        branches: Sequence[Sequence[Branch]],
        options: BranchOptions,
    ) -> list[BranchScores]:
        """Return the log probability of each continuation (branch) of all documents, in order.

        Any referents that the branches name are ignored.
        """
        start = self._start if options.start_token else self._start[:0]
        texts = [np.append(start, document.tokens) for document in documents]
        shifted = [
            [Branch(len(start) + branch.place, branch.tokens) for branch in of_document]
            for of_document in branches
        ]
        return score_causal(self._network, texts, shifted)

    def samples(
        self, requests: Sequence[tuple[Text, SamplingSettings]], advance: Callable[[int], object]
    ) -> list[list[Token]]:
        """Return the words drawn after each prompt. `advance` is told of each finished sample."""
        return sample_words(self._network, requests, advance)
