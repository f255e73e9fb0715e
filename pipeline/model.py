"""A loaded model as its user sees it: three methods, whatever its kind, backbone and tokens.

Two of them also have a form for asking in bulk.
"""

import math
from collections.abc import Sequence
from typing import cast

import pandas as pd

from pipeline.api import scoring as api
from pipeline.inference.branches import Asked
from pipeline.inference.marginal import FilterSettings
from pipeline.inference.model_folder import TrainedModel
from pipeline.project.template import params_anywhere
from pipeline.scoring.any_model import AnyModel, with_entities
from pipeline.scoring.continuations import Continuation, Place, continuation_table, referents_at
from pipeline.text.texts import Text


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

    def log_probabilities(
        self,
        texts: Sequence[Text],
        continuations: Sequence[Continuation],
        *,
        likeliest: bool = False,
        start_token: bool = True,
    ) -> pd.DataFrame:
        """`log_probability` in bulk: a row per continuation, given the words before it.

        An entity model is also given the earlier mentions of annotated texts. Only an `hf:` model
        can do without its start token. docs/adding-a-task.md describes the columns.
        """
        params = params_anywhere().evaluate
        settings = FilterSettings(params.particles, params.resample_below, params.filter_seeds[0])
        asked = Asked(settings, all(text.mentions is not None for text in texts), likeliest)
        return continuation_table(self._model, texts, continuations, asked, start_token)

    def next_referents(self, texts: Sequence[Text], places: Sequence[Place]) -> pd.DataFrame:
        """`next_referent` in bulk: a row per place and entity, which is empty for a new one."""
        return referents_at(with_entities(self._model), texts, places)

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
