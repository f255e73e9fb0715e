"""A response's coreference against a key's, for any two corpora that we read."""

import logging
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.config import Params
from pipeline.coref.measures import counts
from pipeline.coref.summary import distinct_entities, score_table
from pipeline.corpus.collect import read_documents
from pipeline.text.document import Document

log = logging.getLogger(__name__)


def score_corpora(key: Path, response: Path, singletons: bool, params: Params) -> pd.DataFrame:
    sides = _matched(*(list(read_documents(path, params.mentions)) for path in (key, response)))
    entities = [
        _entities(path, documents, singletons)
        for path, documents in zip((key, response), sides, strict=True)
    ]
    each = np.stack([counts(*pair) for pair in zip(*entities, strict=True)])
    return score_table(each, params.report)


def _matched(key: list[Document], response: list[Document]) -> tuple[list[Document], ...]:
    """By name where both sides use the same names, and else in order."""
    by_name = {document.name: document for document in response}
    if len(by_name) == len(response) == len(key) and set(by_name) == {each.name for each in key}:
        response = [by_name[document.name] for document in key]
    for number, (ours, theirs) in enumerate(zip_longest(key, response), 1):
        which = f"document {number}, {quoted((ours or theirs).name)}"
        if ours is None or theirs is None:
            raise UserError(f"The {'key' if ours is None else 'response'} has no {which}.")
        for place, words in enumerate(zip_longest(ours.words, theirs.words)):
            if words[0] != words[1]:
                first, second = ("nothing" if word is None else quoted(word) for word in words)
                raise UserError(
                    f"In {which}, word {place + 1} is {first} in the key and {second} in the "
                    "response. Both must have the same documents and words."
                )
    return key, response


def _entities(
    path: Path, documents: list[Document], singletons: bool
) -> list[list[list[tuple[int, ...]]]]:
    found, repeats = [], 0
    for document in documents:
        clusters = document.clusters()
        repeats += sum(map(len, clusters)) - sum(map(len, distinct_entities(clusters, True)))
        found.append(distinct_entities(clusters, singletons))
    if repeats:
        log.warning("%s: %d span(s) are in a second entity, and count once.", path, repeats)
    return found
