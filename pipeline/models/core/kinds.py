"""Finding a model by its `kind`, which is the name of its file."""

import importlib
from pathlib import Path

from pipeline.config import ModelSettings
from pipeline.errors import UserError, quoted
from pipeline.models.core.language_model import LanguageModel

MODELS_FOLDER = Path(__file__).parents[1]


def kinds() -> list[str]:
    return sorted(path.stem for path in MODELS_FOLDER.glob("[!_.]*.py"))


def model_class(kind: object) -> type[LanguageModel]:
    if kind not in kinds():
        raise UserError(f"{quoted(kind)} is not a kind of model. Valid: {', '.join(kinds())}.")
    found = getattr(importlib.import_module(f"pipeline.models.{kind}"), "Model", None)
    if not (isinstance(found, type) and issubclass(found, LanguageModel)):
        raise UserError(f"pipeline/models/{kind}.py has no LanguageModel subclass named Model.")
    return found


def build_model(settings: ModelSettings, vocabulary_size: int) -> LanguageModel:
    return model_class(settings.kind)(settings, vocabulary_size)
