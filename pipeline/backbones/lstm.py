"""The paper's backbone: h_t = LSTM(x_t, h_{t-1}) (thesis eq. 4.7)."""

from torch import Tensor, nn

from pipeline.backbones.core.base import BaseBackbone, Past
from pipeline.config import ModelSettings
from pipeline.kernels import can_compile
from pipeline.kernels.lstm import read_tokens


class Backbone(BaseBackbone):
    title = "RNN"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        size, layers = settings.hidden, settings.layers
        between_layers = settings.dropout if layers > 1 else 0
        self.lstm = nn.LSTM(size, size, layers, batch_first=True, dropout=between_layers)

    def empty_past(self, lanes: int) -> Past:
        """The hidden state and the cell, each [B, layers, H]."""
        return (self.zeros(lanes, self.settings.layers, self.settings.hidden),) * 2

    def encode(self, inputs: Tensor, past: Past) -> tuple[Tensor, Past]:
        states, after = self.lstm(inputs, tuple(part.transpose(0, 1).contiguous() for part in past))
        return states, tuple(part.transpose(0, 1) for part in after)

    def forward(self, tokens: Tensor, past: Past) -> tuple[Tensor, Past]:
        is_plain = type(self) is Backbone and self.settings.layers == 1
        drops_inputs = self.training and self.settings.input_dropout
        if drops_inputs or not (is_plain and can_compile(self.settings.hidden, *past)):
            return super().forward(tokens, past)
        states, cell = read_tokens(
            self.lstm, self.embedding, tokens, *(each[:, 0] for each in past)
        )
        return self.dropout(states.contiguous()), (states[:, -1:], cell[:, None])
