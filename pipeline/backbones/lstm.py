"""The paper's backbone: h_t = LSTM(x_t, h_{t-1}) (thesis eq. 4.7)."""

from torch import Tensor, nn

from pipeline.backbones.core.base import BaseBackbone, Past
from pipeline.config import ModelSettings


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
