"""A response's coreference against a key's, for any two corpora that we read."""

import logging
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.config import Params
from pipeline.coref.measures import MEASURES, counts, scores
from pipeline.corpus.collect import read_documents
from pipeline.corpus.document import Document
from pipeline.errors import UserError, quoted

log = logging.getLogger(__name__)

_FEWEST_FOR_AN_INTERVAL = 3


def score_corpora(key: Path, response: Path, singletons: bool, params: Params) -> pd.DataFrame:
    """A row per measure, and one for the CoNLL mean. `f1_low` and `f1_high` bound F1's interval."""
    sides = _matched(*(list(read_documents(path, params.mentions)) for path in (key, response)))
    entities = [
        _entities(path, documents, singletons)
        for path, documents in zip((key, response), sides, strict=True)
    ]
    each = np.stack([counts(*pair) for pair in zip(*entities, strict=True)])
    table = pd.DataFrame(scores(each.sum(0)), MEASURES, ["precision", "recall", "f1"])
    table.loc["conll", "f1"] = table["f1"].iloc[:3].mean()
    table[["f1_low", "f1_high"]] = np.nan
    if len(each) >= _FEWEST_FOR_AN_INTERVAL:
        generator, size = np.random.default_rng(params.report.seed), len(each)
        drawn = (generator.integers(size, size=size) for _ in range(params.report.resamples))
        f1 = scores(np.stack([each[picks].sum(0) for picks in drawn]))[..., 2]
        tail = (1 - params.report.confidence) / 2
        with_mean = np.column_stack([f1, f1[:, :3].mean(1)])
        table[["f1_low", "f1_high"]] = np.quantile(with_mean, [tail, 1 - tail], axis=0).T
    return table.rename_axis("measure")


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
    """A span in two entities stays in the one that was mentioned first."""
    found, repeats = [], 0
    for document in documents:
        clusters = [list(map(tuple, cluster)) for cluster in document.clusters()]
        owner: dict[tuple[int, ...], int] = {}
        own = [
            [span for span in cluster if owner.setdefault(span, index) == index]
            for index, cluster in enumerate(clusters)
        ]
        repeats += sum(map(len, clusters)) - len(owner)
        found.append([entity for entity in own if len(entity) > (0 if singletons else 1)])
    if repeats:
        log.warning("%s: %d span(s) are in a second entity, and count once.", path, repeats)
    return found
