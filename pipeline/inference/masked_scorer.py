"""The `Scorer` of a masked language model, such as BERT. Importing this loads transformers.

A token is hidden together with the later tokens of its word, and predicted from all else. A word's
pseudo-surprisal is the sum over its tokens. This is PLL-word-l2r of Kauf and Ivanova (2023).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

import numpy as np
import torch
from torch import Tensor

from pipeline.backbones._fast_layers import speed_up
from pipeline.backbones._hub import longest_input, open_masked
from pipeline.base.errors import UserError, option
from pipeline.base.terminal import progress
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.scorer import CannotDoError
from pipeline.tokens.aligned import AlignedDocument, AlignedTokens
from pipeline.tokens.encoding import EncodedDocument
from pipeline.tokens.to_words import ColumnArrays
from pipeline.tokens.tokeniser import Tokeniser

if TYPE_CHECKING:
    from pipeline.backbones._network import Network, PretrainedOptions

_TOKENS_AT_ONCE, _LANES_AT_ONCE = 2048, 128
_LONGEST_DEFAULT_CONTEXT = 512


@dataclass(frozen=True)
class _MaskedDocument(AlignedDocument):
    """A document's tokens, with the end of the word to which each belongs."""

    word_ends: np.ndarray = field(kw_only=True)  # for each token, the place after its word


class _MaskedTokens(AlignedTokens):
    """A masked model's tokeniser, which also records where its words end."""

    def align(
        self, word_level: EncodedDocument, words: Sequence[str], gaps: Sequence[str]
    ) -> AlignedDocument:
        """Return the document split into this model's subword tokens, noting where each word ends.

        `gaps` has the spacing before each of `words`. The result's `word_ends` has, for each token,
        the index just past its word, so that the rest of the word can be masked with it. These
        words are the tokeniser's own, as in Kauf and Ivanova.
        """
        document = super().align(word_level, words, gaps)
        word_of_token = np.array(self._encode("".join(map(str.__add__, gaps, words))).word_ids)
        return _MaskedDocument(
            **vars(document), word_ends=word_of_token.searchsorted(word_of_token, "right")
        )


class _MaskedCopy(NamedTuple):
    """One input to the network: a copy of the text in which the token to predict is hidden."""

    row: int  # of the result
    tokens: np.ndarray
    place: int  # of the token to predict
    target: int


class MaskedScorer:
    """The `Scorer` of a masked language model. It cannot continue a text."""

    reads_both_ways = True
    untouched_network: "Network | None" = None

    def __init__(self, name: str, device: torch.device, options: "PretrainedOptions") -> None:
        if options.stride or not options.start_token:
            raise UserError(
                f"{option('stride')} and {option('start_token', False)} do not go with "
                f"{option('masked', True)}."
            )
        network, tokenizer, revision = open_masked(name, options.precision, device)
        if tokenizer.mask_token_id is None:
            raise UserError(f"{name} has a tokeniser without a mask token.")
        self.name, self.device, self._network = name, device, network.to(device)
        speed_up(network.base_model, getattr(torch, options.precision))
        # Encoding any word shows which special tokens go before and after a text.
        framed = tokenizer("ferry", return_special_tokens_mask=True)
        ids, inner = framed["input_ids"], np.flatnonzero(np.equal(framed["special_tokens_mask"], 0))
        self._before, self._after = ids[: inner[0]], ids[inner[-1] + 1 :]
        self._mask, self._unknown = tokenizer.mask_token_id, tokenizer.unk_token_id
        longest = min(longest_input(network), tokenizer.model_max_length)
        context = options.context or int(min(longest, _LONGEST_DEFAULT_CONTEXT))
        self._room = context - len(self._before) - len(self._after)
        if context > longest or self._room < 1:
            raise UserError(
                f"The context is {context}, but {name} reads from {context - self._room + 1} to "
                f"{longest} tokens."
            )
        size = network.config.get_text_config().vocab_size
        self.tokeniser: Tokeniser = _MaskedTokens.of(tokenizer, size, self._before)
        self.about: dict[str, Any] = {"revision": revision, "context": context, "masked": True}
        self.about["precision"] = options.precision

    def predict(
        self, documents: list[EncodedDocument], runs: Sequence[FilterSettings], top: int
    ) -> ColumnArrays:
        """Return columns with a row per token, whose `nll_marginal` is a pseudo-surprisal in nats.

        As with other scorers, each document has one more row at its end. Here its scores are NaN.
        `is_unknown` marks the tokeniser's unknown token. `runs` is ignored.
        """
        size, top = sum(len(document) + 1 for document in documents), min(top, len(self.tokeniser))
        rows = {name: np.full(size, np.nan, np.float32) for name in ("nll_marginal", "entropy")}
        rows["top_tokens"] = np.zeros((size, top), int)
        rows["top_probabilities"] = np.full((size, top), np.nan, np.float32)
        rows["is_unknown"] = np.zeros(size, bool)
        with progress(size - len(documents)) as bar:
            for batch in self._batches(cast(list[_MaskedDocument], documents)):
                log_probs = self._log_probs(batch)
                batch_rows = [lane.row for lane in batch]
                targets = [lane.target for lane in batch]
                best = log_probs.topk(top)
                rows["nll_marginal"][batch_rows] = -log_probs[range(len(batch)), targets].numpy()
                rows["entropy"][batch_rows] = -(log_probs.exp() * log_probs).nansum(1).numpy()
                rows["top_tokens"][batch_rows] = best.indices.numpy()
                rows["top_probabilities"][batch_rows] = best.values.exp().numpy()
                rows["is_unknown"][batch_rows] = np.equal(targets, self._unknown)
                bar.update(len(batch))
        return rows

    def _batches(self, documents: Sequence[_MaskedDocument]) -> Iterator[list[_MaskedCopy]]:
        """Yield batches of the network's inputs: for each token, a copy of its text with it masked.

        The copies in a batch are equally long, so that none needs padding.
        """
        first_rows = np.cumsum([0, *(len(document) + 1 for document in documents)])
        order = sorted(range(len(documents)), key=lambda index: len(documents[index]))
        for size, indices in groupby(order, lambda index: min(len(documents[index]), self._room)):
            batch = []
            for index in indices:
                for token in range(len(documents[index])):
                    batch.append(self._lane(documents[index], token, first_rows[index] + token))
                    if len(batch) >= min(_LANES_AT_ONCE, _TOKENS_AT_ONCE / size):
                        yield batch
                        batch = []
            if batch:
                yield batch

    def _lane(self, document: _MaskedDocument, token: int, row: int) -> _MaskedCopy:
        """Return a copy of the text that masks the token at `token` and the rest of its word.

        Of a long text, it holds the part around that token. `row` is where its score belongs in the
        result.
        """
        start = max(0, min(token - self._room // 2, len(document) - self._room))
        shown = document.tokens[start : start + self._room].copy()
        shown[token - start : document.word_ends[token] - start] = self._mask
        tokens = np.concatenate([self._before, shown, self._after]).astype(np.int64)
        return _MaskedCopy(row, tokens, len(self._before) + token - start, document.tokens[token])

    @torch.inference_mode()
    def _log_probs(self, batch: Sequence[_MaskedCopy]) -> Tensor:
        """Return log probabilities [copy, vocabulary] at each copy's masked token, on the CPU."""
        tokens = torch.from_numpy(np.stack([lane.tokens for lane in batch])).to(self.device)
        wanted = list(range(len(batch))), [lane.place for lane in batch]

        # The output layer is the largest, so it gets only the states that are wanted.
        def only_wanted(_: object, inputs: tuple[Tensor]) -> Tensor:
            return inputs[0][wanted][:, None]

        with self._network.get_output_embeddings().register_forward_pre_hook(only_wanted):
            logits = self._network(tokens).logits
        logits = logits[:, 0] if logits.shape[1] == 1 else logits[wanted]
        return logits.log_softmax(1).cpu()

    def _refuse(self, *_: object) -> NoReturn:
        """Raise CannotDoError, since a masked model cannot score or draw continuations."""
        raise CannotDoError(
            f"{self.name} is a masked language model, so it only scores whole texts. For all else, "
            "give a causal language model such as openai-community/gpt2."
        )

    continuations: Callable[..., Any] = _refuse
    samples: Callable[..., Any] = _refuse
