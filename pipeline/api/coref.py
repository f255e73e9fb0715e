"""Finding coreference, and reranking it."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

import pandas as pd
from pydantic import Field

from pipeline.api.models import loaded, named_device
from pipeline.base import layout
from pipeline.base.errors import UserError
from pipeline.base.validation import validate
from pipeline.config import Device, Section
from pipeline.inputs.options import InputKeywords, InputOptions
from pipeline.inputs.reading import Source, read_input
from pipeline.project import defaults
from pipeline.project.template import params_anywhere

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator
    from pipeline.scoring.model import Model


class _Arguments(Section):
    candidates: Annotated[int, Field(ge=1, le=1_000)] = 1


def load_resolver(folder: str | PathLike[str], device: Device | None = None) -> "Annotator":
    """Load a resolver's folder, such as data/resolvers/resolver, and the encoder that it names."""
    from pipeline.coref.annotator import Annotator

    return Annotator(Path(folder), named_device(device))


def annotate(
    resolver: "Annotator",
    text: Source,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """A row per mention that `resolver` finds. `entity` counts from 1 in each document.

    A `str` is the text itself, a `Path` is a file or folder, and a list holds several texts.
    """
    from pipeline.scoring.annotation import mention_rows, require_resolver

    how = InputOptions(**reading, has_score_options=False)
    given = read_input(text, require_resolver(resolver), defaults.MENTIONS, how)
    return mention_rows(resolver, given.texts)


def rerank(resolver: "Annotator", model: "Model", *, candidates: int = 100) -> pd.DataFrame:
    """CoNLL F1 on the project's corpus: of `resolver`, reranked by `model`, and of the best choice.

    The model's weight is set on the development split, and evaluate.split is scored.
    """
    from pipeline.scoring.annotation import require_resolver
    from pipeline.scoring.reranking import rerank_corpus

    count = validate(_Arguments, {"candidates": candidates}, "Wrong argument").candidates
    if not loaded(model).has_entities:
        raise UserError(f"{model.name} is a plain language model: it scores no clustering.")
    params, both = params_anywhere(), (require_resolver(resolver), model)
    return rerank_corpus(*both, layout.CORPUS, params.evaluate.split, count, params.report)
