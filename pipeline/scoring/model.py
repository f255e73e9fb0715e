"""`Model`, which is what a Python user holds after `load_model`.

It shows only what users call. The work is done by the `Predictor` inside it.
"""

from typing import Any

import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.run_scorer import RunScorer
from pipeline.inputs.reading import Input
from pipeline.project import defaults
from pipeline.scoring.predictor import Predictor
from pipeline.scoring.samples import Stop, sampling_settings, to_text
from pipeline.scoring.units import rows_by_unit
from pipeline.text.raw import plain_text
from pipeline.text.texts import under_rules
from pipeline.tokens.tokeniser import Tokeniser


class Model:
    """A loaded language model. Get one from `load_model`.

    Its methods are short cuts for one string. For files, tables and more options, pass the model
    to the functions `score`, `score_mentions`, `next_referent` and `generate`.

    Example:
        >>> model = pipeline.load_model("hf:openai-community/gpt2")
        >>> model.log_probability("Mary left.")
        >>> model.sample("Mary left.", length=5)
    """

    def __init__(self, predictor: Predictor) -> None:
        if not isinstance(predictor, Predictor):
            raise TypeError("A Model is not made directly. `load_model` gives one.")
        self._predictor = predictor

    def __repr__(self) -> str:
        return f"<Model {self.about['model']}>"

    @property
    def name(self) -> str:
        """Return the name of the run that trained it, or its name on Hugging Face."""
        return self._predictor.name

    @property
    def about(self) -> dict[str, Any]:
        """Return the facts by which result tables identify the model, as a dict.

        It has the name under `model`, the `revision` (None if it has none), and any options.
        """
        return self._predictor.about

    @property
    def context(self) -> int | None:
        """Return how many tokens an `hf:` model reads at once, or None for a model folder."""
        return self._predictor.scorer.about.get("context")

    @property
    def vocabulary(self) -> Tokeniser:
        """Return its tokeniser, whose `len` is the number of tokens that the model knows."""
        return self._predictor.vocabulary

    @property
    def has_entities(self) -> bool:
        """Return whether it is an entity model, whose words depend on whom they refer to."""
        return self._predictor.has_entities

    @property
    def predicts_referents(self) -> bool:
        """Return whether it can say who is mentioned next, as `next_referent` asks of it."""
        return self._predictor.referents is not None

    def score(
        self, text: str, *, particles: int | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """Return a row per word of `text`, with its `surprisal` in bits.

        Args:
            text: The text itself, which is read as prose.
            particles: For an entity model, how many guesses at the text's mentions are followed
                side by side. More are slower and more exact. Default: 64.
            seed: The seed of those guesses. Default: 1.

        Returns:
            The columns that the function `score` describes.

        Example:
            >>> model.score("Mary left.")[["word", "surprisal"]]
        """
        predictor = self._predictor.with_filter(particles, seed)
        texts = [plain_text("text", _require_string(text), self.vocabulary, False)]
        is_masked = predictor.scorer.reads_both_ways
        scores = predictor.score(texts, defaults.REPEATS, space_correction=not is_masked)
        return rows_by_unit(Input(texts), "word", scores, None, is_masked)

    def log_probability(
        self, text: str, *, particles: int | None = None, seed: int | None = None
    ) -> float:
        """Return the natural logarithm of the probability of `text`.

        Args:
            text: The text itself, which is read as prose.
            particles: As for the method `score`.
            seed: As for the method `score`.

        Example:
            >>> model.log_probability("Mary left.") > model.log_probability("Left Mary.")
        """
        text = _require_string(text)
        return self._predictor.log_probability(text, particles=particles, seed=seed)

    def next_referent(self, prefix: str) -> pd.DataFrame:
        """Return each entity's `probability` of being the one that is mentioned after `prefix`.

        Args:
            prefix: A text that marks its mentions, with a number for each entity.

        Returns:
            A row for a new entity and one for each marked entity, with the columns that the
            function `next_referent` describes.

        Example:
            >>> model.next_referent("[Mary]1 frightened [John]2 because")
        """
        text = self._predictor.read_marked(_require_string(prefix), "the prefix")
        rows = self._predictor.referents_after([under_rules(text, self._predictor.rules)])
        return rows.drop(columns="document")

    def sample(
        self,
        prompt: str = "",
        *,
        length: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        top_p: float | None = None,
        stop: Stop | None = None,
    ) -> str:
        """Return `prompt` and a random continuation, with any mentions in numbered brackets.

        Args:
            prompt: The text to continue. It may mark its mentions, as in "[Mary]1 left."
            length: How many words to add. Default: 30, or at most 100 with `stop`.
            temperature: Lower values favour likelier words, and 0 takes the likeliest. Default: 1.
            seed: The same seed draws the same words. Default: 1.
            top_p: Draw only from the likeliest tokens that together have this probability.
            stop: "sentence" ends the continuation with its sentence.

        Example:
            >>> model.sample("Mary said that", stop="sentence", seed=2)
        """
        settings = sampling_settings(length, temperature, seed, top_p, stop)
        return to_text(self._predictor.generate(_require_string(prompt), settings))


def predictor_of(model: object) -> Predictor:
    """Return the `Predictor` inside a user's `Model`. Raise UserError for anything else."""
    if not isinstance(model, Model):
        raise UserError(f"{quoted(model)} is not a model. `load_model` gives one.")
    return model._predictor


def trained_model_of(model: object) -> TrainedModel:
    """Return the trained run inside a user's `Model`. Raise UserError if it is an `hf:` model."""
    scorer = predictor_of(model).scorer
    if not isinstance(scorer, RunScorer):
        raise UserError(
            f"{scorer.name} is no model that the pipeline trained. `score` can set it against "
            "another. For the report's measures, make it a run: in a project, `entitylm add "
            "gpt2 && dvc repro` writes data/models/gpt2-1."
        )
    return scorer.trained


def _require_string(text: object) -> str:
    """Return `text` if it is a string, and raise UserError if it is not."""
    if not isinstance(text, str):
        raise UserError(
            f"A model's methods take the text as a str, not {quoted(text)}. Functions such as "
            "`pipeline.score` also take files, lists and tables."
        )
    return text
