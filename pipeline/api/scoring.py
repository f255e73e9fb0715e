"""Scoring and continuing text. Each function reads its input, asks the model, and lays rows out."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

import numpy as np
import pandas as pd
from pydantic import Field

from pipeline.api.models import loaded
from pipeline.base.errors import UserError
from pipeline.base.validation import validate
from pipeline.config import Section
from pipeline.inputs.items import with_own_columns
from pipeline.inputs.options import InputKeywords, InputOptions
from pipeline.inputs.reading import Source, read_input
from pipeline.project import defaults
from pipeline.scoring.units import Unit, rows_by_unit

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator
    from pipeline.scoring.model import Model

log = logging.getLogger(__name__)


class _Arguments(Section):
    repeats: Annotated[int, Field(ge=1, le=100)]
    top: Annotated[int, Field(ge=0, le=100)]
    unit: Literal["word", "space", "region"]


def score(
    model: "Model",
    text: Source,
    *,
    particles: int | None = None,
    seed: int | None = None,
    unit: Unit = "word",
    top: int = 0,
    repeats: int = defaults.REPEATS,
    against: "Model | None" = None,
    space_correction: bool = True,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """A row per `unit`, with its surprisal in bits given the words before it.

    A `str` is the text itself, and a `Path` is a file or folder. Each string of a list is an item
    of its own, and so is each row of a DataFrame. docs/using.md describes the options.
    """
    model = loaded(model).with_filter(particles, seed)
    against = against and loaded(against).with_filter(particles, seed)
    validate(_Arguments, {"repeats": repeats, "top": top, "unit": unit}, "Wrong argument")
    given = read_input(text, model.vocabulary, model.rules, InputOptions(**reading))
    if unit == "region" and given.items is None:
        raise UserError("--unit region needs items: give --text-column or --lines.")
    if against and model.is_closed != against.is_closed:
        log.warning("Only one model spells out every word, and so pays for case and spacing too.")
    scores = model.score(given.texts, repeats, top, space_correction)
    others = against.score(given.texts, repeats, 0, space_correction) if against else None
    return rows_by_unit(given, unit, scores, others)


def score_mentions(
    model: "Model",
    corpus: Source,
    *,
    resolver: "Annotator | None" = None,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """A row per kept mention: how predictable its referent was.

    `corpus` is a corpus file or folder. With `marked`, or a `resolver` to find the mentions, it is
    anything that `score` takes.
    """
    loaded(model).require_referents()
    how = InputOptions(**reading)
    if how.marked and resolver:
        raise UserError("Give --marked or --resolver, not both.")
    source = Path(corpus) if isinstance(corpus, str) and not (how.marked or resolver) else corpus
    source = list(source) if isinstance(source, Iterator) else source  # it may be read twice
    given = read_input(source, model.vocabulary, model.rules, how)
    texts = given.texts
    if resolver:
        from pipeline.scoring.annotation import require_resolver, resolved

        splits_alike = require_resolver(resolver).splits_hyphens == model.vocabulary.splits_hyphens
        own = given if splits_alike else read_input(source, resolver, model.rules, how)
        texts = resolved(resolver, own.texts, texts, model.rules)
    rows = model.score_mentions(texts)
    if given.items is None:
        return rows
    sizes = np.cumsum([0, *(len(text.document.words) for text in texts)])
    firsts = [size + m.first for size, text in zip(sizes, texts, strict=False) for m in text.kept]
    return with_own_columns(rows, given.items, given.items.region_of_word[firsts])


def next_referent(model: "Model", prefix: Source, **reading: Unpack[InputKeywords]) -> pd.DataFrame:
    """After `prefix`, a row for a new entity and one for each that it marks, as in `[Mary]1`.

    `probability` is the entity's if a mention comes next, and `p_mention` that one does.
    `prefix` is anything that `score` takes.
    """
    loaded(model).require_referents()
    how = replace(InputOptions(**reading), marked=True)
    given = read_input(prefix, model.vocabulary, model.rules, how)
    rows = model.referents_after(given.texts)
    if given.items is None:
        return rows.drop(columns=["document"] * (len(given.texts) == 1))
    last_words = np.cumsum([len(text.document.words) for text in given.texts]) - 1
    own = pd.Series(last_words, [text.name for text in given.texts])[rows["document"]]
    return with_own_columns(rows, given.items, given.items.region_of_word[own])


def generate(
    model: "Model",
    prompt: str = "",
    *,
    length: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Continue `prompt`, which may mark mentions as `[Mary]1`, by `length` words.

    A row per word, the prompt's included. `to_text` turns the rows into marked text.
    """
    return loaded(model).generate(prompt, length=length, temperature=temperature, seed=seed)
