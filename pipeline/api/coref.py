"""Finding coreference, and reranking it."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Unpack, cast

import pandas as pd
from pydantic import Field

from pipeline.api.models import loaded, named_device
from pipeline.base import layout
from pipeline.base.errors import UserError, called
from pipeline.base.validation import validate
from pipeline.config import Device, Section, load_params
from pipeline.inputs.options import InputKeywords, InputOptions
from pipeline.inputs.reading import Source, read_input
from pipeline.project import defaults
from pipeline.scoring.provenance import KEY, stamped
from pipeline.text.texts import Text, WordStyle

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator
    from pipeline.scoring.annotation import Found
    from pipeline.scoring.model import Model


class _Arguments(Section):
    candidates: Annotated[int, Field(ge=1, le=1_000)] = 1


def load_resolver(
    folder: str | PathLike[str] = "builtin", device: Device | None = None
) -> "Annotator":
    """Load `builtin` for fiction, `builtin-gum` for any entities, or a resolver's folder."""
    from pipeline.coref.annotator import Annotator

    return Annotator(Path(folder), named_device(device))


def annotate(
    resolver: "Annotator | Source | None" = None,
    text: Source | None = None,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """A row per mention that `resolver` finds. `entity` counts from 1 in each document.

    Given only a text, it uses the resolver `builtin`.
    A `str` is the text itself, a `Path` is a file or folder, and a list holds several texts.
    """
    from pipeline.scoring.annotation import annotated, require_resolver

    source = cast(Source, resolver) if text is None else text
    is_named = resolver is not None and text is not None
    annotator = require_resolver(resolver) if is_named else load_resolver()
    found = annotated(annotator, texts_for(annotator, source, **reading))
    return rows_of(annotator, found, **reading)


def rows_of(
    annotator: "Annotator", found: "Iterable[Found]", **reading: Unpack[InputKeywords]
) -> pd.DataFrame:
    """They record how the text was read, so that `replace_pronouns` can read it alike."""
    from pipeline.scoring.annotation import mention_rows

    rows = mention_rows(found)
    return stamped(rows, annotator, splits_hyphens=annotator.splits_hyphens, **reading)


def texts_for(style: WordStyle, source: Source, **reading: Unpack[InputKeywords]) -> list[Text]:
    how = InputOptions(**reading, has_score_options=False)
    return read_input(source, style, defaults.MENTIONS, how).texts


def entities(mentions: pd.DataFrame) -> pd.DataFrame:
    """From the rows of `annotate`, a row per entity, with its names, pronouns and places."""
    from pipeline.scoring.characters import entity_table

    table = entity_table(_annotation(mentions))
    table.attrs = mentions.attrs
    return table


def replace_pronouns(text: Source, mentions: pd.DataFrame) -> str:
    """`text` with names for its pronouns. `mentions` are the rows that `annotate` gave for it."""
    from pipeline.scoring.characters import without_pronouns

    options: Any = _annotation(mentions).attrs[KEY]["options"] | {"as_written": True}
    style = SimpleNamespace(splits_hyphens=options.pop("splits_hyphens"))
    texts = texts_for(style, text, **options)
    own = dict(list(mentions.groupby("document")))
    if unknown := own.keys() - {each.name for each in texts}:
        raise UserError(f"The mentions are of another text, which has {called(min(unknown))}.")
    written = (without_pronouns(each, own.get(each.name, mentions[:0])) for each in texts)
    return ("\n" if isinstance(texts[0].name, int) else "\n\n").join(written)


def _annotation(mentions: pd.DataFrame) -> pd.DataFrame:
    if "splits_hyphens" not in getattr(mentions, "attrs", {}).get(KEY, {}).get("options", {}):
        raise UserError("Give the rows that `annotate` returned.")
    return mentions


def rerank(resolver: "Annotator", model: "Model", *, candidates: int = 100) -> pd.DataFrame:
    """CoNLL F1 on the project's corpus: of `resolver`, reranked by `model`, and of the best choice.

    The model's weight is set on the development split, and evaluate.split is scored.
    """
    from pipeline.scoring.annotation import require_resolver
    from pipeline.scoring.reranking import rerank_corpus

    count = validate(_Arguments, {"candidates": candidates}, "Wrong argument").candidates
    if not loaded(model).has_entities:
        raise UserError(f"{model.name} is a plain language model: it scores no clustering.")
    both = require_resolver(resolver), model
    params = load_params(layout.PARAMS)  # only a project has the corpus's tables
    return rerank_corpus(*both, layout.CORPUS, params.evaluate.split, count, params.report)
