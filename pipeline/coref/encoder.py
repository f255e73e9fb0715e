"""A frozen pretrained encoder, in the place of the BiLSTM of Lee et al. (2017)."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from pipeline.backbones._fast_layers import speed_up
from pipeline.backbones._hub import open_encoder
from pipeline.base.errors import UserError
from pipeline.config import EncoderParams
from pipeline.inference.runtime import for_own_models
from pipeline.inference.store import storing
from pipeline.project.code_digest import code_digest, imported_files
from pipeline.text.document import Document

_MOST_PIECES = 12  # of a word; a web address would fill a window


class Encoder:
    def __init__(self, params: EncoderParams, device: torch.device) -> None:
        network, tokenizer, self.revision = open_encoder(params.name, max(params.layers))
        self._network, self._params, self._device = network.to(device), params, device
        self._pieces = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._pieces.no_padding()
        self._pieces.no_truncation()
        self._pieces.encode_special_tokens = True  # a user's "</s>" is text like any other
        self._marks = tokenizer.cls_token_id, tokenizer.sep_token_id
        self._nothing = tokenizer.unk_token_id or tokenizer.sep_token_id
        self.width = network.config.hidden_size * len(params.layers)
        # RoBERTa's first two positions are unused.
        longest = min(tokenizer.model_max_length, network.config.max_position_embeddings)
        if params.window > longest:
            raise UserError(f"The window is {params.window}, but {params.name} reads {longest}.")
        speed_up(network, torch.float32)

    def windows(self, document: Document) -> Iterator[list[list[int]]]:
        """Each word's pieces, in windows of whole sentences where those fit."""
        written = [gap + word for gap, word in zip(document.gaps(), document.words, strict=True)]
        distinct = {
            word: self._pieces.encode(word.encode(errors="replace").decode(), None, False, False)
            for word in set(written)
        }
        pieces = [distinct[word].ids[:_MOST_PIECES] or [self._nothing] for word in written]
        ends = np.cumsum([0, *map(len, pieces)])
        for start, stop in _cuts(ends, document.sentence_starts, self._params.window - 2):
            yield pieces[start:stop]

    @torch.inference_mode()
    def forward(self, window: list[list[int]]) -> Sequence[Tensor]:
        """Each layer's states [1, piece, D], with those of the two marks around the window."""
        first, last = self._marks
        ids = torch.tensor([[first, *chain.from_iterable(window), last]], device=self._device)
        return self._network(ids, output_hidden_states=True).hidden_states

    @torch.inference_mode()
    def read(self, window: list[list[int]]) -> Tensor:
        """[word, width] in half precision: each layer's mean over the word's pieces."""
        layers = self.forward(window)
        states = torch.cat([layers[layer][0, 1:-1] for layer in self._params.layers], dim=1)
        states = states.to(for_own_models(self._device))  # mps lacks segment_reduce too
        sizes = torch.tensor(list(map(len, window)), device=states.device)
        return torch.segment_reduce(states, "mean", lengths=sizes).half()

    def features(self, document: Document) -> Tensor:
        return torch.cat([self.read(window) for window in self.windows(document)])


def _cuts(ends: np.ndarray, sentence_starts: Sequence[int], room: int) -> Iterator[tuple[int, int]]:
    """Ranges of words. `ends` counts the pieces before each word, and those of all."""
    start, words = 0, len(ends) - 1
    while start < words:
        left = ends[-1] - ends[start]
        # Where two windows are left they share the text, so that the last is no stub.
        wanted = room if left <= room or left > 1.5 * room else int(0.75 * room)
        stop = int(ends.searchsorted(ends[start] + wanted, "right")) - 1
        sentence = sentence_starts[bisect_right(sentence_starts, stop) - 1]
        if stop < words and sentence > start:
            stop = sentence
        yield start, stop
        start = stop


# MERGED: The encode stage: the encoder reads the corpus once, so that training a resolver is quick.
def store_features(
    params: EncoderParams, corpus: Path, out: Path, checkpoint_root: Path, device: torch.device
) -> None:
    encoder = Encoder(params, device)
    name = (
        f"{params.name.partition('@')[0]}@{encoder.revision}" if encoder.revision else params.name
    )
    about = {
        "encoder": params.model_dump() | {"name": name},
        "width": encoder.width,
        "code_digest": code_digest(imported_files([Path(__file__)])),
    }

    def features(document: Document) -> np.ndarray:
        return encoder.features(document).cpu().numpy()

    with storing(corpus, features, about, out, checkpoint_root):
        pass
