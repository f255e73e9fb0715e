"""The paper's backbone, an LSTM: h_t = LSTM(x_t, h_{t-1}) (thesis eq. 4.7).

In shapes, B is the number of documents, T the number of tokens, and H the hidden size.
"""

from torch import Tensor, nn

from pipeline.backbones.core.base import BaseBackbone, Past
from pipeline.config import ModelSettings
from pipeline.kernels import can_compile
from pipeline.kernels.lstm import read_tokens


class Backbone(BaseBackbone):
    """An LSTM whose embeddings and states have the same size."""

    title = "RNN"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        size, layers = settings.hidden, settings.layers
        # PyTorch's dropout acts between layers, and it warns if there is only one.
        dropout_between = settings.dropout if layers > 1 else 0
        self.lstm = nn.LSTM(size, size, layers, batch_first=True, dropout=dropout_between)

    def empty_past(self, lanes: int) -> Past:
        """Return the initial hidden state and cell: zeros [`lanes` documents, layer, hidden]."""
        zeros = self.zeros(lanes, self.settings.layers, self.settings.hidden)
        return zeros, zeros

    def encode(self, inputs: Tensor, past: Past) -> tuple[Tensor, Past]:
        """Return the top layer's states for the embeddings `inputs`, and the updated `past`.

        Both tensors are [document, token, hidden]. `past` is each layer's hidden state and cell.
        """
        # A past has the documents first, but nn.LSTM wants the layers first.
        before = tuple(part.transpose(0, 1).contiguous() for part in past)
        states, after = self.lstm(inputs, before)
        return states, tuple(part.transpose(0, 1) for part in after)

    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        """Return the hidden state after each of `tokens` [document, token], and the updated `past`.

        The states are [document, token, hidden]. `past` is each layer's hidden state and cell. The
        compiled kernel is used where it applies, and nn.LSTM elsewhere.
        """
        # The kernel does not call `encode`, so it would ignore a subclass's changes to that.
        is_plain = type(self) is Backbone and self.settings.layers == 1
        # The kernel embeds each distinct token once, so it cannot drop out each occurrence.
        drops_inputs = self.training and self.settings.input_dropout
        if drops_inputs or not (is_plain and can_compile(self.settings.hidden, *past)):
            return super().forward(tokens, past)
        hidden, cell = past
        states, cell = read_tokens(self.lstm, self.embedding, tokens, hidden[:, 0], cell[:, 0])
        return self.dropout(states.contiguous()), (states[:, -1:], cell[:, None])
