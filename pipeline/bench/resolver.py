"""Annotating a text from start to end, against the forward pass of the encoder alone."""

from collections.abc import Callable
from pathlib import Path

from pipeline.api import coref as coref_api
from pipeline.base.errors import UserError
from pipeline.bench.measuring import Figures, in_turns, median_ratio, peak_memory_mb
from pipeline.inference.runtime import tune_process
from pipeline.scoring.annotation import annotated, mention_rows
from pipeline.text.raw import plain_text


def measure(folder: Path, text: str, words: int, rounds: int) -> Figures:
    """On the first `words` of `text`. The encoder is handed its pieces, cut into windows."""
    tune_process(None)
    annotator = coref_api.load_resolver(folder)
    spans = plain_text("", text[: 50 * words], annotator, tokenized=False).spans
    if spans is None or not len(spans):
        raise UserError("The text has no words to time.")
    text = text[: spans[:words][-1, 1]]
    document = plain_text("", text, annotator, tokenized=False).document
    windows = list(annotator.encoder.windows(document))

    def annotate() -> object:
        """Return the rows of `annotate`, without its cache, which would skip the encoder."""
        return mention_rows(annotated(annotator, coref_api.input_for(annotator, text).texts))

    contenders: dict[str, Callable[[], object]] = {
        "encoder": lambda: [
            annotator.encoder.forward(window)[-1].sum().item() for window in windows
        ],
        "annotate": annotate,
    }
    seconds = in_turns(contenders, rounds)
    figures = {
        label: {
            "words_per_second": round(median_ratio(len(document.words), own)),
            "vs_encoder": median_ratio(seconds["encoder"], own),
        }
        for label, own in seconds.items()
    }
    figures["annotate"]["peak_memory_mb"] = peak_memory_mb()
    return figures
