"""LAMBADA (Paperno et al. 2016): the last word of a passage, which takes the passage to guess.

It is scored as lm-evaluation-harness scores `lambada_openai`.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator

from pipeline.tasks._task import Data, Figure, Options, Subject, score_endings

DATA = Data(
    "lambada",
    "https://github.com/cybertronai/bflm",
    "620fff70127e0a7c741ee229ed2e33e25dd5185a",
    ["lambada_test.jsonl"],
    "2f55fb42340699cb3268ebce2bd6634d20aeaa1a7bb94f61bdea904f16cb9b12",
)


def run(model: Subject, options: Options) -> Iterator[Figure]:
    """Yield the accuracy in predicting the last word of each LAMBADA passage, and its perplexity.

    A model with a closed vocabulary gets no perplexity.
    """
    lines = (DATA.fetch() / "lambada_test.jsonl").read_bytes().splitlines()
    parts = [json.loads(line)["text"].rpartition(" ") for line in lines]
    pairs = options.some([(context, space + last) for context, space, last in parts])
    scores = score_endings(model, pairs, as_written=True, likeliest=True, start_token=False)
    bootstrap = options.resampled_by(range(len(pairs)))
    baseline_is_right = [_latest_name(context) == last.strip() for context, last in pairs]
    accuracy = bootstrap.mean(scores["is_likeliest"] & ~scores["unknown"])
    yield Figure(
        "accuracy", accuracy, "the latest capitalised word", bootstrap.mean(baseline_is_right)
    )
    if not model.is_closed:  # <unk> is easy to predict, and is no answer.
        # The baseline is a unigram model of all the passages, with add-one smoothing.
        counts = Counter(word for context, _, _ in parts for word in re.findall(r"\w+", context))
        total = counts.total() + len(counts) + 1
        unigram_losses = [math.log(total / (counts[last.strip()] + 1)) for _, last in pairs]
        unigram = bootstrap.mean(unigram_losses, as_perplexity=True)
        perplexity = bootstrap.mean(-scores["log_probability"], as_perplexity=True)
        yield Figure("perplexity", perplexity, "word frequency in the passages", unigram)


def _latest_name(context: str) -> str | None:
    """Return the last capitalised word that does not open a sentence, or None if there is none."""
    names = re.findall(r"(?<=[a-z,] )[A-Z][a-z]+", context)
    return names[-1] if names else None
