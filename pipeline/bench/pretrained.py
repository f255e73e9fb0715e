"""A pretrained model's scores of one window: by minicons, by plain transformers, and by us."""

import math
import time
from collections.abc import Callable
from importlib.util import find_spec
from statistics import median
from typing import Literal

import numpy as np
import torch

from pipeline.api import scoring as api
from pipeline.backbones._hub import open_checkpoint
from pipeline.base.errors import UserError
from pipeline.bench.scoring import sentences
from pipeline.inference.pretrained import Pretrained
from pipeline.inference.runtime import tune_process
from pipeline.text.raw import plain_text
from pipeline.tokens.pretrained import OwnedTokens

Contender = Callable[[], np.ndarray]  # gives each word's bits


def _load(name: str, precision: Literal["float32", "bfloat16"]) -> Pretrained:
    model = api.load_model(name, precision=precision)
    if not isinstance(model, Pretrained) or model.vocabulary.start is None:
        raise UserError("Give a pretrained model with a start token, as hf:NAME.")
    return model


def _one_window(model: Pretrained, text: str, size: int) -> tuple[str, OwnedTokens]:
    """The text's longest start that ends at a blank and has fewer than `size` tokens."""
    words = plain_text("", text[: 50 * size], model.vocabulary, tokenized=False)
    tokens = model.vocabulary.split(words.document.words, words.gaps())
    fitting = np.flatnonzero(model.vocabulary.starts_with_blank[tokens.ids[:size]])
    if words.spans is None or len(fitting) < 2:
        raise UserError("The text is too short to time.")
    stop = tokens.word.searchsorted(tokens.word[fitting[-1]])
    kept = OwnedTokens(tokens.ids[:stop], tokens.word[:stop])
    return text[: words.spans[kept.word[-1], 1]], kept


def _peers(model: Pretrained, text: str, tokens: OwnedTokens) -> dict[str, Contender]:
    name = f"{model.name.partition('@')[0]}@{model.revision}" if model.revision else model.name
    network, tokenizer, _ = open_checkpoint(name)
    ids = torch.tensor([[model.vocabulary.start, *tokens.ids]], device=model.device)
    network.to(model.device)

    @torch.inference_mode()
    def plain() -> np.ndarray:
        nll = torch.nn.functional.cross_entropy(
            network(ids).logits[0, :-1], ids[0, 1:], reduction="none"
        )
        return np.bincount(tokens.word, nll.cpu().numpy()) / math.log(2)

    if not find_spec("minicons"):
        return {"transformers": plain}
    from minicons.scorer import IncrementalLMScorer

    scorer = IncrementalLMScorer(network, str(model.device), tokenizer=tokenizer)

    def by_minicons() -> np.ndarray:
        [scored] = scorer.token_score([text], surprisal=True, base_two=True, bos_token=True)
        return np.bincount(tokens.word, [bits for _, bits in scored[1:]])

    return {"transformers": plain, "minicons": by_minicons}


def measure(name: str, text: str | None, size: int, rounds: int) -> dict[str, dict[str, float]]:
    """Without a `text`, the words are random."""
    tune_process(None)
    exact, rough = _load(name, "float32"), _load(name, "bfloat16")
    text = text or " ".join(sentences(exact, size))
    text, tokens = _one_window(exact, text, min(size, exact.context))

    def ours(model: Pretrained) -> Contender:
        return lambda: api.score(model, text, space_correction=False)["surprisal"].to_numpy()

    contenders = _peers(exact, text, tokens) | {"float32": ours(exact), "bfloat16": ours(rough)}
    bits = {label: run() for label, run in contenders.items()}  # this also warms them up
    seconds: dict[str, list[float]] = {label: [] for label in contenders}
    for _ in range(rounds):
        for label, run in contenders.items():
            start = time.perf_counter()
            run()
            seconds[label].append(time.perf_counter() - start)
    peer = "minicons" if "minicons" in contenders else "transformers"
    figures = {}
    for label, own in seconds.items():
        errors = np.abs(bits[label][: len(bits[peer])] - bits["transformers"])
        figures[label] = {
            "tokens_per_second": round(len(tokens.ids) / median(own)),
            f"vs_{peer}": round(float(np.median(np.divide(seconds[peer], own))), 2),
            "mean_error_bits": round(float(errors.mean()), 5),
            "most_error_bits": round(float(errors.max()), 5),
        }
    return figures
