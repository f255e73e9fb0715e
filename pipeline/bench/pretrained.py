"""A pretrained model's scores of one window: by minicons, by plain transformers, and by us."""

import math
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch

from pipeline.api import scoring as api
from pipeline.api.models import load_model
from pipeline.api.scoring import generate
from pipeline.backbones._hub import open_checkpoint
from pipeline.base.errors import UserError
from pipeline.bench.measuring import BenchmarkFigures, in_turns, median_ratio
from pipeline.bench.scoring import sentences
from pipeline.inference.causal_scorer import CausalScorer
from pipeline.inference.runtime import tune_process
from pipeline.scoring.model import Model, predictor_of
from pipeline.text.raw import plain_text
from pipeline.tokens.aligned import AlignedTokens
from pipeline.tokens.pretrained import OwnedTokens

Contender = Callable[[], np.ndarray]  # gives each word's bits


def _one_window(tokeniser: AlignedTokens, text: str, size: int) -> tuple[str, OwnedTokens]:
    """The text's longest start that ends at a blank and has fewer than `size` tokens."""
    words = plain_text("", text[: 50 * size], tokeniser, tokenized=False)
    tokens = tokeniser.split(words.document.words, words.gaps())
    fitting = np.flatnonzero(tokeniser.starts_with_blank[tokens.ids[:size]])
    if words.spans is None or len(fitting) < 2:
        raise UserError("The text is too short to time.")
    stop = tokens.word.searchsorted(tokens.word[fitting[-1]])
    kept = OwnedTokens(tokens.ids[:stop], tokens.word[:stop])
    return text[: words.spans[kept.word[-1], 1]], kept


def _peers(model: Model, text: str, tokens: OwnedTokens) -> dict[str, Contender]:
    revision = predictor_of(model).scorer.about.get("revision")
    name = f"{model.name.partition('@')[0]}@{revision}" if revision else model.name
    network, tokenizer, _ = open_checkpoint(name)
    ids = torch.tensor([[model.vocabulary.roles.start, *tokens.ids]])

    @torch.inference_mode()
    def plain() -> np.ndarray:
        nll = torch.nn.functional.cross_entropy(
            network(ids).logits[0, :-1], ids[0, 1:], reduction="none"
        )
        return np.bincount(tokens.word, nll.numpy()) / math.log(2)

    if not find_spec("minicons"):
        return {"transformers": plain}
    from minicons.scorer import IncrementalLMScorer

    scorer = IncrementalLMScorer(network, "cpu", tokenizer=tokenizer)

    def by_minicons() -> np.ndarray:
        [scored] = scorer.token_score([text], surprisal=True, base_two=True, bos_token=True)
        return np.bincount(tokens.word, [bits for _, bits in scored[1:]])

    return {"transformers": plain, "minicons": by_minicons}


def measure(name: str, text: str | None, size: int, rounds: int) -> BenchmarkFigures:
    """On the CPU. Without a `text`, the words are random."""
    tune_process(None)
    exact = load_model(name, "cpu")
    if not isinstance(exact.vocabulary, AlignedTokens) or exact.vocabulary.start is None:
        raise UserError("Give a pretrained model with a start token, as hf:NAME.")
    rough = load_model(name, "cpu", precision="bfloat16")
    text = text or " ".join(sentences(exact, size))
    text, tokens = _one_window(exact.vocabulary, text, min(size, exact.context or size))

    def ours(model: Model) -> Contender:
        return lambda: api.score(model, text, space_correction=False)["surprisal"].to_numpy()

    contenders = _peers(exact, text, tokens) | {"float32": ours(exact), "bfloat16": ours(rough)}
    bits = {label: run() for label, run in contenders.items()}
    seconds = in_turns(contenders, rounds)
    peer = "minicons" if "minicons" in contenders else "transformers"
    figures = {}
    for label, own in seconds.items():
        errors = np.abs(bits[label][: len(bits[peer])] - bits["transformers"])
        figures[label] = {
            "tokens_per_second": round(median_ratio(len(tokens.ids), own)),
            f"vs_{peer}": median_ratio(seconds[peer], own),
            "mean_error_bits": round(float(errors.mean()), 5),
            "most_error_bits": round(float(errors.max()), 5),
        }
    return figures


# MERGED: What `generate` costs for many samples of one prompt, beside one batch of transformers.
_PROMPT = "Mary frightened John because"


def measure_sampling(name: str, samples: int, words: int, rounds: int) -> BenchmarkFigures:
    """Return the times on the CPU. transformers draws as many tokens as our mean sample holds."""
    tune_process(None)
    model = load_model(name, "cpu")
    if not isinstance(predictor_of(model).scorer, CausalScorer):
        raise UserError("Give a pretrained model, as hf:NAME.")
    network, tokenizer, _ = open_checkpoint(model.name)
    drawn = generate(model, _PROMPT, samples=samples, length=words)["continuation"]
    sizes = [len(tokenizer(f" {text}", add_special_tokens=False)["input_ids"]) for text in drawn]
    tokens = math.ceil(sum(sizes) / samples)
    prompt = torch.tensor([[model.vocabulary.roles.start, *tokenizer(_PROMPT)["input_ids"]]])

    def plain() -> list[str]:
        limits = {"min_new_tokens": tokens, "max_new_tokens": tokens, "pad_token_id": 0}
        drawing = {"do_sample": True, "top_k": 0, "num_return_sequences": samples}
        ids = network.generate(prompt, attention_mask=torch.ones_like(prompt), **limits, **drawing)
        return tokenizer.batch_decode(ids)

    contenders = {
        "ours": lambda: generate(model, _PROMPT, samples=samples, length=words),
        "transformers": plain,
    }
    ours, theirs = in_turns(contenders, rounds).values()
    figures = {"tokens_per_sample": tokens, "samples_per_second": median_ratio(samples, ours)}
    return {"generate": figures | {"time_vs_transformers": median_ratio(ours, theirs)}}
