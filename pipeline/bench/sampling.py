"""What `generate` costs for many samples of one prompt, beside one batch of transformers."""

import math

import torch

from pipeline.api.models import load_model
from pipeline.api.scoring import generate
from pipeline.backbones._hub import open_checkpoint
from pipeline.base.errors import UserError
from pipeline.bench.measuring import Figures, in_turns, median_ratio
from pipeline.inference.causal_scorer import CausalScorer
from pipeline.inference.runtime import tune_process

_PROMPT = "Mary frightened John because"


def measure(name: str, samples: int, words: int, rounds: int) -> Figures:
    """Return the times on the CPU. transformers draws as many tokens as our mean sample holds."""
    tune_process(None)
    model = load_model(name, "cpu")
    if not isinstance(model.scorer, CausalScorer):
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
