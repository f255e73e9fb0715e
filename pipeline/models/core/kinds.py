"""Finding a model by its `kind`, which is the name of its file."""

from pipeline.base.plugins import find_class, names_in
from pipeline.config import ModelSettings
from pipeline.models.core.language_model import LanguageModel
from pipeline.tokens.tokeniser import TokenRoles
from pipeline.tokens.words import WHOLE_WORDS


def kinds() -> list[str]:
    """Return the name of every kind of model, such as "setlm": one per model file."""
    return names_in("models")


def model_class(kind: object) -> type[LanguageModel]:
    """Return the class `Model` of the file named `kind`, or raise UserError if there is none."""
    return find_class("models", kind, "a kind of model", "Model", LanguageModel)


def build_model(
    settings: ModelSettings, vocabulary_size: int, roles: TokenRoles = WHOLE_WORDS
) -> LanguageModel:
    """Return a new, untrained model of the kind that `settings` name.

    `roles` says which tokens start a document, end a sentence or leave a word unfinished.
    """
    model = model_class(settings.kind)(settings, vocabulary_size)
    model.use_tokens(roles)
    return model
