"""How the cost of `score --mentions` grows with a text's length, beside that of plain `score`."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from pipeline.api.models import load_model
from pipeline.base.errors import UserError
from pipeline.bench.measuring import BenchmarkFigures, in_turns, median_ratio
from pipeline.corpus.collect import annotated_texts
from pipeline.inference.runtime import tune_process
from pipeline.scoring.model import predictor_of
from pipeline.text.document import Document, Mention
from pipeline.text.texts import Text, under_rules


def measure_long_texts(
    name: str, corpus: Path, sizes: Sequence[int], rounds: int
) -> BenchmarkFigures:
    """Return the words per CPU second of `score` and `score --mentions`, by size of text.

    Each size has a key such as "1000_words", with both speeds and the second's time over the
    first's. The texts are the documents of the annotated `corpus` joined end to end, so no resolver
    runs.
    """
    tune_process(None)
    predictor = predictor_of(load_model(name, "cpu"))
    figures = {}
    for size in sizes:
        documents = (text.document for text in annotated_texts(corpus, predictor.rules))
        text = under_rules(Text("joined", _joined(documents, size), None), predictor.rules)
        contenders = {
            "score": partial(predictor.score, [text], 1),
            "mentions": partial(predictor.score_mentions, [text]),
        }
        seconds = in_turns(contenders, rounds, time.process_time)
        figures[f"{size}_words"] = {
            "score_words_per_second": round(median_ratio(size, seconds["score"])),
            "mentions_words_per_second": round(median_ratio(size, seconds["mentions"])),
            "time_vs_score": median_ratio(seconds["mentions"], seconds["score"]),
        }
    return figures


def _joined(documents: Iterable[Document], size: int) -> Document:
    """Return the first `size` words of `documents` as one document, with the mentions among them.

    No two documents share an entity. Raise UserError if they have too few words.
    """
    joined = Document("joined", line=1)
    space_after: list[bool] = []
    for number, document in enumerate(documents):
        offset = len(joined.words)
        room = size - offset
        joined.words += document.words[:room]
        joined.tags += document.tags[:room]
        space_after += [*document.spacing()[:-1], True][:room]
        joined.sentence_starts += [offset + n for n in document.sentence_starts if n < room]
        joined.mentions += [
            Mention(offset + mention.first, offset + mention.last, f"{number}/{mention.label}")
            for mention in document.mentions
            if mention.first <= mention.last < room
        ]
        if len(joined.words) == size:
            joined.space_after = space_after
            return joined
    raise UserError(f"The corpus has only {len(joined.words):,} words, and {size:,} are needed.")
