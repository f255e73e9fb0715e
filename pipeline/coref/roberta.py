"""RoBERTa's base model (Liu et al. 2019) in plain PyTorch, for the resolvers that ship.

It computes what transformers does, and spares `annotate` the seconds that it takes to import that
library. It serves one commit of one model, whose files can never change, and only once they are in
the hub's cache. transformers downloads them, and opens every other encoder.
"""

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

import torch
from huggingface_hub import constants
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from pipeline.backbones._fast_layers import FrozenLinear

COMMIT = "e2da8e2f811d1448a5b465c236feacd80ffbac7b"
NAME = f"FacebookAI/roberta-base@{COMMIT}"
HIDDEN_SIZE, LONGEST_INPUT = 768, 512
START_ID, END_ID, UNKNOWN_ID = 0, 2, 3

_LAYERS = 12
_HEAD_SIZE = 64
_FIRST_POSITION = 2  # RoBERTa numbers its positions from after its padding token's id, which is 1.


def cached_roberta(
    name: str, depth: int, device: torch.device
) -> "tuple[Roberta, Tokenizer] | None":
    """Return RoBERTa-base's first `depth` layers and its tokenizer, from the Hugging Face cache.

    Return None if `name` is another model, or if its files are not all in the cache and sound.
    """
    if name != NAME or depth > _LAYERS or Path(name).is_dir():
        return None
    folder = Path(constants.HF_HUB_CACHE, "models--FacebookAI--roberta-base", "snapshots", COMMIT)
    try:
        weights = load_file(folder / "model.safetensors")
        description = (folder / "tokenizer.json").read_text("utf-8")
    except (OSError, ValueError, SafetensorError):
        return None
    try:
        tokenizer = Tokenizer.from_str(description)
    except Exception:  # The library has no narrower kind of error.
        return None
    weights = {key.removeprefix("roberta."): weight.to(device) for key, weight in weights.items()}
    return Roberta(weights, depth), tokenizer


class Roberta(nn.Module):
    """RoBERTa's embeddings and first layers, with fixed weights under transformers' names."""

    def __init__(self, weights: Mapping[str, Tensor], depth: int) -> None:
        super().__init__()
        self.pieces = _fixed(weights["embeddings.word_embeddings.weight"])
        self.token_type = _fixed(weights["embeddings.token_type_embeddings.weight"][0])
        self.positions = _fixed(weights["embeddings.position_embeddings.weight"][_FIRST_POSITION:])
        self.norm = _layer_norm(weights, "embeddings.LayerNorm")
        self.layers = nn.ModuleList(
            _RobertaLayer(weights, f"encoder.layer.{number}") for number in range(depth)
        )

    def forward(self, ids: Tensor, output_hidden_states: bool = True) -> SimpleNamespace:
        """Return an object whose `hidden_states` lists each layer's vectors [1, subwords, hidden].

        `ids` [1, subwords] are one text's token ids. The list starts with the embeddings. The
        second argument is ignored, and is there so that this is called like transformers' networks.
        """
        embedded = self.pieces[ids] + self.token_type + self.positions[: ids.shape[1]]
        states = [self.norm(embedded)]
        for layer in self.layers:
            states.append(layer(states[-1]))
        return SimpleNamespace(hidden_states=states)


class _RobertaLayer(nn.Module):
    """Self-attention and then a feed-forward network, each added to its input and normalised."""

    def __init__(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        super().__init__()
        self.query = _linear(weights, f"{prefix}.attention.self.query")
        self.key = _linear(weights, f"{prefix}.attention.self.key")
        self.value = _linear(weights, f"{prefix}.attention.self.value")
        self.mix_heads = _linear(weights, f"{prefix}.attention.output.dense")
        self.attention_norm = _layer_norm(weights, f"{prefix}.attention.output.LayerNorm")
        self.widen = _linear(weights, f"{prefix}.intermediate.dense")
        self.narrow = _linear(weights, f"{prefix}.output.dense")
        self.output_norm = _layer_norm(weights, f"{prefix}.output.LayerNorm")

    def forward(self, states: Tensor) -> Tensor:
        """Return this transformer layer's output [1, subwords, hidden], given its input."""
        queries, keys, values = (
            linear(states).unflatten(2, (-1, _HEAD_SIZE)).transpose(1, 2)  # [1, heads, T, 64]
            for linear in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        states = self.attention_norm(self.mix_heads(attended.transpose(1, 2).flatten(2)) + states)
        return self.output_norm(self.narrow(functional.gelu(self.widen(states))) + states)


def _fixed(weight: Tensor) -> nn.Parameter:
    """Return `weight` as a parameter that takes no gradient."""
    return nn.Parameter(weight, requires_grad=False)


def _linear(weights: Mapping[str, Tensor], name: str) -> FrozenLinear:
    """Return the linear layer whose weights are stored under `name`."""
    return FrozenLinear(weights[f"{name}.weight"], weights[f"{name}.bias"], torch.float32)


def _layer_norm(weights: Mapping[str, Tensor], name: str) -> nn.LayerNorm:
    """Return the layer normalisation whose weights are stored under `name`."""
    norm = nn.LayerNorm(len(weights[f"{name}.weight"]), eps=1e-5)
    norm.weight, norm.bias = _fixed(weights[f"{name}.weight"]), _fixed(weights[f"{name}.bias"])
    return norm
