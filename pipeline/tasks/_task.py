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
    """One result of a task, such as an accuracy, beside that of a trivial baseline."""

    name: str
    estimate: Estimate
    baseline: str  # This names a way to answer without a model, such as "chance".
    baseline_estimate: Estimate


class Data(NamedTuple):
    """A task's data files, at a pinned commit of a git repository."""

    folder: str  # This is the name of their folder in a mirror.
    origin: str  # This is the repository's URL.
    commit: str
    files: list[str]  # These paths are relative to the repository's root.
    digest: str  # The files' content must have this digest.

    def fetch(self) -> Path:
        """Return the cache folder with this task's data files, downloading them if need be."""
        repository = Repository(
            folder=self.folder,
            origin=self.origin,
            commit=self.commit,
            root=".",
            include=self.files,
            exclude=[],
        )
        return cached_files(repository, self.folder, self.digest)


@dataclass(frozen=True)
class TaskOptions:
    """The settings of one run of a task. A task's `OPTIONS` names those it takes beside `limit`."""

    params: Params
    limit: int | None = None  # The task uses at most this many items. None means all.
    on: Path | None = None  # This annotated corpus takes the place of the project's.
    split: str | None = None  # The task is set on this split of the corpus.
    times: Path | None = None  # This is the user's own table of reading times.
    resolver: Path | None = None  # This resolver finds the mentions in text that has none marked.
    # These are the names of the columns of `times`, as in {"time_column": "RT"}.
    columns: Mapping[str, str] = field(default_factory=dict)

    def some(self, items: Sequence[T]) -> list[T]:
        """Return at most `limit` of the items, evenly spaced, since a data set may be sorted."""
        count = min(self.limit or len(items), len(items))
        return [items[index * len(items) // count] for index in range(count)]

    def resampled_by(self, groups: ArrayLike) -> "ItemBootstrap":
        """Return a bootstrap over a task's rows, which draws the rows of one group together.

        `groups` has the group of each row, such as its document.
        """
        return ItemBootstrap(np.asarray(groups), self.params.report)


Options = TaskOptions  # This is what a task's file calls them.


class ItemBootstrap(Bootstrap):
    """A bootstrap over a task's rows, which can estimate the mean of a value per row."""

    def mean(self, values: ArrayLike, as_perplexity: bool = False) -> Estimate:
        """Return the estimate of the mean of `values`, which has one per row. NaN is left out.

        With `as_perplexity`, the values are losses in nats, and the estimate is exp(mean).
        """
        rows = np.asarray(values, float)
        return self.estimate([Ratio(np.nan_to_num(rows), ~np.isnan(rows), as_perplexity)])


def score_endings(
    model: Subject | Model,
    pairs: Sequence[tuple[str, str]],
    as_written: bool = False,
    **options: bool,
) -> pd.DataFrame:
    """Return a row for each (beginning, ending) pair, with the ending's `log_probability` in nats.

    The ending is scored given the beginning. The other columns, and the keywords in `options`, are
    those of `Predictor.log_probabilities`. With `as_written`, layout and typography are not tidied.
    """
    if isinstance(model, Model):
        model = predictor_of(model)
    texts = [
        plain_text(number, "".join(pair), model.vocabulary, tokenized=False, as_written=as_written)
        for number, pair in enumerate(pairs)
    ]
    continuations = []
    for number, (text, (beginning, ending)) in enumerate(zip(texts, pairs, strict=True)):
        assert text.spans is not None
        # The ending's first word is the first that does not start inside the beginning.
        word = int(text.spans[:, 0].searchsorted(len(beginning)))
        if word == len(text.spans):
            raise UserError(f"The ending {ending!r} starts no word.")
        continuations.append(Continuation(number, word))
    return model.log_probabilities(texts, continuations, **options)
