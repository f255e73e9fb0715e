"""Keeping a model's training text out of figures that are reported as held out."""

import logging
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from pipeline.base.errors import UserError, has_option, option, quoted
from pipeline.corpus.overlap import first_shared_word
from pipeline.text.texts import Text

log = logging.getLogger(__name__)

KeyT = TypeVar("KeyT")


def held_out(texts: Mapping[KeyT, Text], learned: Sequence[np.ndarray | None]) -> dict[KeyT, Text]:
    """Return those of `texts` that share no passage with the training text of any model.

    `learned` has the digests of each model's training text, or None where that is unknown. Raise
    UserError if every text would be left out.
    """
    digests = [model_digests for model_digests in learned if model_digests is not None]
    if len(digests) < len(learned):
        log.info("A model has no record of its training text. Check that this text is new to it.")
    known = np.unique(np.concatenate([np.empty(0, np.uint64), *digests]))
    seen = {
        key
        for key, text in texts.items()
        if first_shared_word(text.document.words, known) is not None
    }
    if seen and len(seen) == len(texts):
        or_anyway = ""
        if has_option("split"):
            or_anyway = f", or {option('split', 'train')} to score it anyway"
        raise UserError(
            f"Each of the {len(texts):,} document(s) shares a passage with a model's training "
            f"text, so none is held out. Give other text{or_anyway}."
        )
    if seen:
        first = next(text.name for key, text in texts.items() if key in seen)
        message = "Left out %d of %d document(s), such as %s, since a model was trained on them."
        log.warning(message, len(seen), len(texts), quoted(first))
    return {key: text for key, text in texts.items() if key not in seen}
