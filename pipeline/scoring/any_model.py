"""One way to use a model, trained here or pretrained. Only the latter loads transformers."""

import logging
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from pipeline.base.errors import UserError, quoted
from pipeline.config import MentionParams
from pipeline.inference.expectations import Asking
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.sampling import SamplingSettings
from pipeline.project.template import params_anywhere
from pipeline.scoring import generation
from pipeline.scoring import words as scoring
from pipeline.text.texts import Text

if TYPE_CHECKING:
    from pipeline.inference.pretrained import Pretrained

log = logging.getLogger(__name__)

AnyModel: TypeAlias = "TrainedModel | Pretrained"


def require_loaded(*models: object) -> None:
    for model in models:
        if model is not None and not hasattr(model, "vocabulary"):
            raise UserError(f"{quoted(model)} is not a model. `load_model` gives one.")


def mention_rules(model: AnyModel) -> MentionParams:
    return model.run.mentions if isinstance(model, TrainedModel) else params_anywhere().mentions


def with_entities(model: AnyModel) -> TrainedModel:
    require_loaded(model)
    if not isinstance(model, TrainedModel):
        raise UserError(f"{model.name} is a plain language model: it predicts no referents.")
    scoring.require_entities(model)
    return model


def score_both(
    model: AnyModel, against: "AnyModel | None", texts: list[Text], asking: Asking, corrected: bool
) -> tuple[scoring.WordScores, scoring.WordScores | None]:
    scores = _score_words(model, texts, asking, corrected)
    if against is None:
        return scores, None
    if _is_closed(model) != _is_closed(against):
        log.warning("Only one model spells out every word, and so pays for case and spacing too.")
    return scores, _score_words(against, texts, Asking(asking.filter), corrected)


def _is_closed(model: AnyModel) -> bool:
    return isinstance(model, TrainedModel) and model.vocabulary.roles.unknown is not None


def _score_words(
    model: AnyModel, texts: list[Text], asking: Asking, corrected: bool
) -> scoring.WordScores:
    if isinstance(model, TrainedModel) and model.run.model.source:
        from pipeline.scoring.token_scores import score_with_head

        return score_with_head(model, texts, asking, corrected)
    if isinstance(model, TrainedModel):  # its tokens mark a word's end, so it needs no correction
        return scoring.score_words(model, texts, asking)
    from pipeline.scoring import pretrained

    return pretrained.score_words(model, texts, asking.top, corrected)


def continue_prompt(model: AnyModel, marked: str, settings: SamplingSettings) -> pd.DataFrame:
    require_loaded(model)
    if isinstance(model, TrainedModel):
        return generation.continue_prompt(model, marked, settings)
    from pipeline.scoring import pretrained

    return pretrained.continue_prompt(model, marked, settings)
