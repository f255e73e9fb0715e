"""A frozen pretrained encoder, which takes the place of the BiLSTM of Lee et al. (2017).

The encoder's tokenizer cuts each word into *pieces*. A *window* is a run of words whose pieces the
encoder reads at once. A word's *states*, also called its features, are the mean of its pieces'
hidden states at each of some layers, joined into one vector.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from pipeline.backbones._fast_layers import speed_up
from pipeline.backbones._int8_layers import in_int8
from pipeline.base.errors import UserError
from pipeline.config import EncoderParams
from pipeline.coref import roberta
from pipeline.inference.runtime import for_own_models
from pipeline.project.code_digest import code_digest, imported_files
from pipeline.text.document import Document

# A word is cut off after this many pieces, since a web address could otherwise fill a window.
_MOST_PIECES_PER_WORD = 12
# This model-written text shows how large each layer's inputs are, before they are rounded to int8.
_SAMPLE = (
    "The ferry left at dawn on 3 May 1884, and nobody on the quay could say when it would come "
    'back. "Where is your brother, Miss Hale?" asked the old captain. "I thought that he was with '
    "you!\" She did not answer him; her mother's letter (a long one, from London) lay unopened in "
    "her lap, and they both looked at it."
)


class _OpenedEncoder(NamedTuple):
    """A pretrained network on its device, with all that is needed to give it a text."""

    network: Any
    tokenizer: Tokenizer
    revision: str | None  # its commit on the hub, or None for a folder
    hidden_size: int
    longest_input: int  # in pieces, with the start and end tokens
    # These are the ids of the start token, of the end token, and of the piece that stands in for a
    # word to which the tokenizer gives no piece at all.
    special_ids: tuple[int, int, int]


def _open_network(name: str, depth: int, device: torch.device) -> _OpenedEncoder:
    """Load the first `depth` layers of the pretrained encoder `name`, and return them.

    The result also has its tokenizer, revision, hidden size, longest input and special token ids. A
    cached RoBERTa-base is loaded without importing transformers.
    """
    if cached := roberta.cached_roberta(name, depth, device):
        special_ids = roberta.START_ID, roberta.END_ID, roberta.UNKNOWN_ID
        sizes = roberta.HIDDEN_SIZE, roberta.LONGEST_INPUT
        return _OpenedEncoder(*cached, roberta.COMMIT, *sizes, special_ids)

    from pipeline.backbones._hub import open_encoder  # This imports transformers.

    network, tokenizer, revision = open_encoder(name, depth)
    speed_up(network.to(device), torch.float32)
    placeholder_id = tokenizer.unk_token_id or tokenizer.sep_token_id
    return _OpenedEncoder(
        network,
        Tokenizer.from_str(tokenizer.backend_tokenizer.to_str()),
        revision,
        network.config.hidden_size,
        # The two limits differ in RoBERTa, whose first two positions are unused.
        min(tokenizer.model_max_length, network.config.max_position_embeddings),
        (tokenizer.cls_token_id, tokenizer.sep_token_id, placeholder_id),
    )


class Encoder:
    """A pretrained network, such as RoBERTa, that turns each word into `width` numbers."""

    def __init__(self, params: EncoderParams, device: torch.device) -> None:
        """Open the network, and raise UserError if it cannot read a window of the given size."""
        opened = _open_network(params.name, max(params.layers), device)
        if params.window > opened.longest_input:
            raise UserError(
                f"The window is {params.window}, but {params.name} reads {opened.longest_input}."
            )
        self.revision = opened.revision
        self.width = opened.hidden_size * len(params.layers)
        self._network = opened.network
        self._params = params
        self._device = device

        self._tokenizer = opened.tokenizer
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A user's "</s>" is text like any other.
        self._start_id, self._end_id, self._placeholder_id = opened.special_ids

    def rounded_to_int8(self) -> Self:
        """Return a copy of this encoder that multiplies in int8, which is faster and less exact.

        It needs a CPU of which `has_fast_int8` is true.
        """
        pieces = self._tokenizer.encode(_SAMPLE, add_special_tokens=False).ids
        sample_window = [pieces[: self._params.window - 2]]
        rounded = copy(self)
        rounded._network = in_int8(self._network, lambda: self.forward(sample_window))
        return rounded

    def windows(self, document: Document) -> Iterator[list[list[int]]]:
        """Yield each run of words that is encoded at once (a window), as subword ids per word.

        Windows do not overlap, and hold whole sentences where those fit.
        """
        # A word is cut together with the space before it, which changes its pieces.
        spaced = [gap + word for gap, word in zip(document.gaps(), document.words, strict=True)]
        pieces_of = {word: self._piece_ids(word) for word in set(spaced)}
        pieces = [pieces_of[word] for word in spaced]
        pieces_before = np.cumsum([0, *map(len, pieces)])
        capacity = self._params.window - 2  # The start and end tokens take two positions.
        for start, stop in _window_bounds(pieces_before, document.sentence_starts, capacity):
            yield pieces[start:stop]

    def _piece_ids(self, word: str) -> list[int]:
        """Return the ids of the word's subword tokens: at least one, and at most twelve."""
        encoding = self._tokenizer.encode(
            word.encode(errors="replace").decode(), add_special_tokens=False
        )
        return encoding.ids[:_MOST_PIECES_PER_WORD] or [self._placeholder_id]

    @torch.inference_mode()
    def forward(self, window: list[list[int]]) -> Sequence[Tensor]:
        """Return each layer's hidden states [1, 2 + subwords, hidden] for a run of words.

        `window` lists each word's subword ids. The first and last positions are those of the start
        and end tokens.
        """
        ids = [self._start_id, *chain.from_iterable(window), self._end_id]
        batch = torch.tensor([ids], device=self._device)
        return self._network(batch, output_hidden_states=True).hidden_states

    @torch.inference_mode()
    def read(self, window: list[list[int]]) -> Tensor:
        """Return a contextual vector for each word of `window`, as [words, width] in float16.

        `window` lists each word's subword ids. A word's vector is the mean of its subwords' hidden
        states, with the chosen layers concatenated.
        """
        layers = self.forward(window)
        piece_states = torch.cat([layers[layer][0, 1:-1] for layer in self._params.layers], dim=1)
        # Apple's `mps` lacks segment_reduce, so there the states move to the CPU first.
        piece_states = piece_states.to(for_own_models(self._device))
        pieces_per_word = torch.tensor(list(map(len, window)), device=piece_states.device)
        return torch.segment_reduce(piece_states, "mean", lengths=pieces_per_word).half()

    def features(self, document: Document) -> Tensor:
        """Return a contextual vector for each of the words, as [words, width] in float16."""
        return torch.cat([self.read(window) for window in self.windows(document)])


def _window_bounds(
    pieces_before: np.ndarray, sentence_starts: Sequence[int], capacity: int
) -> Iterator[tuple[int, int]]:
    """Yield the (start, stop) word positions of each run that the encoder reads at once.

    `stop` is excluded. `pieces_before` [words + 1] counts the subword tokens before each word, and
    ends with the total. No run has more than `capacity` of them.
    """
    start, word_count = 0, len(pieces_before) - 1
    while start < word_count:
        pieces_left = pieces_before[-1] - pieces_before[start]
        # If a full window would leave only a stub, the last two share the text more evenly.
        would_leave_a_stub = capacity < pieces_left <= 1.5 * capacity
        size = int(0.75 * capacity) if would_leave_a_stub else capacity
        stop = int(pieces_before.searchsorted(pieces_before[start] + size, "right")) - 1
        # A sentence that would be cut goes to the next window, unless it began this one.
        sentence_start = sentence_starts[bisect_right(sentence_starts, stop) - 1]
        if stop < word_count and sentence_start > start:
            stop = sentence_start
        yield start, stop
        start = stop


def store_features(
    params: EncoderParams, corpus: Path, out: Path, checkpoint_root: Path, device: torch.device
) -> None:
    """Write the encoder's word vectors for each document of a parsed corpus into the folder `out`.

    This is the stage `encode`. The encoder reads the corpus only once, so that training a resolver
    is quick. Unfinished work waits under `checkpoint_root`, from where a stopped run goes on.
    """
    from pipeline.inference.store import storing  # This imports transformers.

    encoder = Encoder(params, device)
    name = params.name
    if encoder.revision:
        # The revision is pinned, so that the resolver later gets the very same encoder.
        name = f"{params.name.partition('@')[0]}@{encoder.revision}"
    about = {
        "encoder": params.model_dump() | {"name": name},
        "width": encoder.width,
        "code_digest": code_digest(imported_files([Path(__file__)])),
    }

    def features(document: Document) -> np.ndarray:
        return encoder.features(document).cpu().numpy()

    with storing(corpus, features, about, out, checkpoint_root):
        pass  # The folder needs no files beside those that `storing` writes.
