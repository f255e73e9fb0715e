"""What a task is given and what it returns, with the helpers that tasks share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.base.errors import UserError
from pipeline.config import Params
from pipeline.corpus.sources import Repository, cached_files
from pipeline.inference.scorer import CannotDoError as CannotDoError
from pipeline.measures.bootstrap import Bootstrap, Estimate
from pipeline.measures.ratios import Ratio
from pipeline.scoring.continuations import Continuation
from pipeline.scoring.model import Model, predictor_of
from pipeline.scoring.predictor import Predictor
from pipeline.text.raw import plain_text

T = TypeVar("T")
Subject = Predictor  # This is what a task's file calls the model under test.


class Figure(NamedTuple):
    name: str
    estimate: Estimate
    baseline: str  # what gets this far without a model
    baseline_estimate: Estimate


class Data(NamedTuple):
    """Files at a pinned commit, which the user's cache keeps."""

    folder: str  # its name in a mirror
    origin: str
    commit: str
    files: list[str]
    digest: str

    def fetch(self) -> Path:
        place = {"folder": self.folder, "origin": self.origin, "commit": self.commit, "root": "."}
        repository = Repository(**place, include=self.files, exclude=[])
        return cached_files(repository, self.folder, self.digest)


@dataclass(frozen=True)
class Options:
    """A task lists in its `OPTIONS` those that it takes beside `limit`."""

    params: Params
    limit: int | None = None
    on: Path | None = None  # an annotated corpus
    split: str | None = None
    times: Path | None = None
    resolver: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # of `times`, as {"time_column": "RT"}

    def some(self, items: Sequence[T]) -> list[T]:
        """At most `limit`, evenly spaced, since a data set may be sorted."""
        count = min(self.limit or len(items), len(items))
        return [items[index * len(items) // count] for index in range(count)]

    def resampled_by(self, groups: ArrayLike) -> "ItemBootstrap":
        """`groups` says for each row what it is drawn with, such as its document."""
        return ItemBootstrap(np.asarray(groups), self.params.report)


class ItemBootstrap(Bootstrap):
    def mean(self, values: ArrayLike, as_perplexity: bool = False) -> Estimate:
        """Over the rows that are not NaN."""
        rows = np.asarray(values, float)
        return self.estimate([Ratio(np.nan_to_num(rows), ~np.isnan(rows), as_perplexity)])


def score_endings(
    model: Subject | Model,
    pairs: Sequence[tuple[str, str]],
    as_written: bool = False,
    **options: bool,
) -> pd.DataFrame:
    """`log_probabilities` for each (beginning, ending) of a text."""
    if isinstance(model, Model):
        model = predictor_of(model)
    texts = [
        plain_text(n, "".join(pair), model.vocabulary, False, as_written=as_written)
        for n, pair in enumerate(pairs)
    ]
    asked = []
    for number, (text, (beginning, ending)) in enumerate(zip(texts, pairs, strict=True)):
        assert text.spans is not None
        word = int(text.spans[:, 0].searchsorted(len(beginning)))
        if word == len(text.spans):
            raise UserError(f"The ending {ending!r} starts no word.")
        asked.append(Continuation(number, word))
    return model.log_probabilities(texts, asked, **options)
