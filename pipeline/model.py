"""A loaded model as its user sees it: three methods, whatever its kind, backbone and tokens."""

import math
from typing import cast

import pandas as pd

from pipeline import api
from pipeline.inference.model_folder import TrainedModel
from pipeline.use.any_model import AnyModel


class ThreeMethods:
    @property
    def _model(self) -> AnyModel:
        return cast(AnyModel, self)

    def log_probability(
        self, text: str, *, particles: int | None = None, seed: int | None = None
    ) -> float:
        """The natural log of p(`text`), with entities summed out. `score` gives it by word."""
        words = api.score(
            self._model, text, particles=particles, seed=seed, repeats=1, space_correction=False
        )
        return -float(words["surprisal"].sum() + words["end_surprisal"].sum()) * math.log(2)

    def next_referent(self, prefix: str) -> pd.DataFrame:
        """A row for a new entity, and one for each that `prefix` marks, as in `[Mary]1`.

        `probability` is the entity's if a mention comes next, and `p_mention` that one does.
        """
        return api.next_referent(self._model, prefix)

    def sample(
        self,
        prompt: str = "",
        *,
        length: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
    ) -> str:
        """`prompt` and `length` more words, with mentions marked. `generate` gives them as rows."""
        rows = api.generate(self._model, prompt, length=length, temperature=temperature, seed=seed)
        return api.to_text(rows)


class Model(TrainedModel, ThreeMethods):
    """A model that the pipeline trained."""
