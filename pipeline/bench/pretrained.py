"""The benchmarks of a pretrained model's `score` and `generate`, against other libraries.

A *peer* is another library that does the same work: plain transformers, or minicons if it is
installed. All run on the CPU.
"""

import math
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from torch.nn import functional

from pipeline.api.models import load_model
from pipeline.api.scoring import generate, score
from pipeline.backbones._hub import open_checkpoint
from pipeline.base.errors import UserError
from pipeline.bench.measuring import BenchmarkFigures, in_turns, median_ratio
from pipeline.bench.scoring import MOST_CHARACTERS_PER_WORD, sentences
from pipeline.inference.causal_scorer import CausalScorer
from pipeline.inference.runtime import tune_process
from pipeline.scoring.model import Model, predictor_of
from pipeline.text.raw import plain_text
from pipeline.tokens.aligned import AlignedTokens
from pipeline.tokens.pretrained import OwnedTokens

_PROMPT = "Mary frightened John because"

# One way to score a fixed text. It returns each word's surprisal in bits.
_WordScorer = Callable[[], np.ndarray]


def measure(name: str, text: str | None, size: int, rounds: int) -> BenchmarkFigures:
    """Return the speed and error of `score` and of other libraries, with a pretrained model.

    The keys are "transformers", "minicons" if it is installed, and our "float32" and "bfloat16".
    Each has its tokens per second, its speed over that of minicons or else transformers, and its
    mean and largest error in bits a word against transformers. The text has fewer than `size`
    tokens from the start of `text`, or of random words if that is None.
    """
    tune_process(None)
    model = load_model(name, "cpu")
    if not isinstance(model.vocabulary, AlignedTokens) or model.vocabulary.start is None:
        raise UserError("Give a pretrained model with a start token, as hf:NAME.")
    in_bfloat16 = load_model(name, "cpu", precision="bfloat16")
    text = text or " ".join(sentences(model, size))
    text, tokens = _one_window(model.vocabulary, text, min(size, model.context or size))

    contenders = _peers(model, text, tokens)
    contenders["float32"] = partial(_our_surprisals, model, text)
    contenders["bfloat16"] = partial(_our_surprisals, in_bfloat16, text)
    surprisals = {contender: run() for contender, run in contenders.items()}
    seconds = in_turns(contenders, rounds)

    peer = "minicons" if "minicons" in contenders else "transformers"
    figures = {}
    for contender in contenders:
        compared = surprisals[contender][: len(surprisals[peer])]
        errors = np.abs(compared - surprisals["transformers"])
        figures[contender] = {
            "tokens_per_second": round(median_ratio(len(tokens.ids), seconds[contender])),
            f"vs_{peer}": median_ratio(seconds[peer], seconds[contender]),
            "mean_error_bits": round(float(errors.mean()), 5),
            "most_error_bits": round(float(errors.max()), 5),
        }
    return figures


def _one_window(tokeniser: AlignedTokens, text: str, size: int) -> tuple[str, OwnedTokens]:
    """Return the longest start of `text` that has under `size` tokens and ends at a blank.

    Its tokens are returned with it. Raise UserError if there is hardly any such start.
    """
    opening = plain_text("", text[: MOST_CHARACTERS_PER_WORD * size], tokeniser, tokenized=False)
    tokens = tokeniser.split(opening.document.words, opening.gaps())
    after_blanks = np.flatnonzero(tokeniser.starts_with_blank[tokens.ids[:size]])
    if opening.spans is None or len(after_blanks) < 2:
        raise UserError("The text is too short to time.")
    first_word_left_out = tokens.word[after_blanks[-1]]
    stop = tokens.word.searchsorted(first_word_left_out)
    kept = OwnedTokens(tokens.ids[:stop], tokens.word[:stop])
    return text[: opening.spans[kept.word[-1], 1]], kept


def _our_surprisals(model: Model, text: str) -> np.ndarray:
    """Return each word's surprisal in bits by `score`, as the plain sum over its subword tokens.

    A space thus counts towards the word after it, as in transformers and minicons.
    """
    return score(model, text, space_correction=False)["surprisal"].to_numpy()


def _peers(model: Model, text: str, tokens: OwnedTokens) -> dict[str, _WordScorer]:
    """Return, by library, a function that gives the surprisal in bits of each word of `text`.

    The libraries are transformers and, if it is installed, minicons, with the same network as
    `model`. `tokens` are those of the text, and tell which scores add up to each word's.
    """
    revision = predictor_of(model).scorer.about.get("revision")
    name = f"{model.name.partition('@')[0]}@{revision}" if revision else model.name
    network, tokenizer, _ = open_checkpoint(name)
    ids = torch.tensor([[model.vocabulary.roles.start, *tokens.ids]])

    @torch.inference_mode()
    def by_transformers() -> np.ndarray:
        """Return each word's bits, from one plain pass."""
        nats = functional.cross_entropy(network(ids).logits[0, :-1], ids[0, 1:], reduction="none")
        return np.bincount(tokens.word, nats.numpy()) / math.log(2)

    if not find_spec("minicons"):
        return {"transformers": by_transformers}
    from minicons.scorer import IncrementalLMScorer

    scorer = IncrementalLMScorer(network, "cpu", tokenizer=tokenizer)

    def by_minicons() -> np.ndarray:
        """Return each word's bits, from minicons' scores of the tokens after the start token."""
        [scored] = scorer.token_score([text], surprisal=True, base_two=True, bos_token=True)
        return np.bincount(tokens.word, [bits for _, bits in scored[1:]])

    return {"transformers": by_transformers, "minicons": by_minicons}


def measure_sampling(name: str, samples: int, words: int, rounds: int) -> BenchmarkFigures:
    """Return the samples per second of `generate` on one prompt, and its time over transformers'.

    The figures stand under the key "generate". We draw `samples` continuations of that many
    `words`. transformers cannot count words, so it draws as many tokens as ours have on average.
    """
    tune_process(None)
    model = load_model(name, "cpu")
    if not isinstance(predictor_of(model).scorer, CausalScorer):
        raise UserError("Give a pretrained model, as hf:NAME.")
    network, tokenizer, _ = open_checkpoint(model.name)
    ours = partial(generate, model, _PROMPT, samples=samples, length=words)
    token_counts = [
        len(tokenizer(f" {continuation}", add_special_tokens=False)["input_ids"])
        for continuation in ours()["continuation"]
    ]
    tokens_per_sample = math.ceil(sum(token_counts) / samples)
    prompt = torch.tensor([[model.vocabulary.roles.start, *tokenizer(_PROMPT)["input_ids"]]])

    def by_transformers() -> list[str]:
        """Return the prompt with each continuation, drawn from the whole distribution."""
        ids = network.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            min_new_tokens=tokens_per_sample,
            max_new_tokens=tokens_per_sample,
            pad_token_id=0,
            do_sample=True,
            top_k=0,
            num_return_sequences=samples,
        )
        return tokenizer.batch_decode(ids)

    seconds = in_turns({"ours": ours, "transformers": by_transformers}, rounds)
    figures = {
        "tokens_per_sample": tokens_per_sample,
        "samples_per_second": median_ratio(samples, seconds["ours"]),
        "time_vs_transformers": median_ratio(seconds["ours"], seconds["transformers"]),
    }
    return {"generate": figures}
