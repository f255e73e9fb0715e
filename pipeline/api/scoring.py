"""Loading a model, and scoring and continuing text with it."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, Unpack

import numpy as np
import pandas as pd
from pydantic import Field

from pipeline.base.errors import UserError
from pipeline.base.validation import validate
from pipeline.config import Section
from pipeline.inputs.items import with_own_columns
from pipeline.inputs.options import InputKeywords, InputOptions
from pipeline.inputs.reading import Source, read_input
from pipeline.project.template import params_anywhere
from pipeline.text.marks import Token, format_marks

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator
    from pipeline.inference.expectations import Asking
    from pipeline.model import Model
    from pipeline.pretrained_model import PretrainedModel
    from pipeline.scoring.any_model import AnyModel

HUB_PREFIX = "hf:"
SectionT = TypeVar("SectionT", bound=Section)


def load_model(
    folder: str | PathLike[str],
    device: Literal["auto", "cpu", "cuda"] | None = None,
    *,
    context: int | None = None,
    stride: int | None = None,
    precision: Literal["float32", "bfloat16"] = "float32",
    start_token: bool = True,
) -> "Model | PretrainedModel":
    """Load a model folder such as data/models/yanglm-1, or `hf:NAME`, a Hugging Face causal LM.

    The keywords are for the latter. docs/pretrained.md describes them.
    """
    from pipeline.inference.model_folder import load_model_folder
    from pipeline.inference.runtime import choose_device
    from pipeline.model import Model

    chosen = choose_device(_changed(params_anywhere().evaluate, device=device).device, "device")
    if str(folder).startswith(HUB_PREFIX):
        from pipeline.backbones._network import PretrainedOptions
        from pipeline.pretrained_model import PretrainedModel

        given = {
            "context": context,
            "stride": stride,
            "precision": precision,
            "start_token": start_token,
        }
        options = validate(PretrainedOptions, given, "Wrong argument")
        return PretrainedModel(str(folder).removeprefix(HUB_PREFIX), chosen, options)
    if context or stride or precision != "float32":
        raise UserError("--context, --stride and --precision are for hf: models alone.")
    if not (Path(folder) / "model.json").exists() and (Path(folder) / "config.json").exists():
        raise UserError(f"{folder} is a Hugging Face model. Give it as {HUB_PREFIX}{folder}.")
    return Model(**vars(load_model_folder(Path(folder), chosen)))


def score(
    model: "AnyModel",
    text: Source,
    *,
    particles: int | None = None,
    seed: int | None = None,
    unit: Literal["word", "space", "region"] = "word",
    top: int = 0,
    repeats: int = 4,
    against: "AnyModel | None" = None,
    space_correction: bool = True,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """A row per `unit`, with its surprisal in bits given the words before it.

    A `str` is the text itself, and a `Path` is a file or folder. Each string of a list is an item
    of its own, and so is each row of a DataFrame. docs/using.md describes the options.
    """
    from pipeline.scoring.any_model import mention_rules, require_loaded, score_both
    from pipeline.scoring.units import rows_by_unit

    require_loaded(model, against)
    how = InputOptions(**reading)
    asking = _asking(particles, seed, repeats=repeats, top=top, unit=unit)
    given = read_input(text, model.vocabulary, mention_rules(model), how)
    if unit == "region" and given.items is None:
        raise UserError("--unit region needs items: give --text-column or --lines.")
    scores = score_both(model, against, given.texts, asking, space_correction)
    return rows_by_unit(given, unit, *scores)


def score_mentions(
    model: "AnyModel",
    corpus: Source,
    *,
    resolver: "Annotator | None" = None,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """A row per kept mention: how predictable its referent was.

    `corpus` is a corpus file or folder. With `marked`, or a `resolver` to find the mentions, it is
    anything that `score` takes.
    """
    from pipeline.scoring.any_model import with_entities
    from pipeline.scoring.words import mention_table

    model = with_entities(model)
    how = InputOptions(**reading)
    if how.marked and resolver:
        raise UserError("Give --marked or --resolver, not both.")
    source = Path(corpus) if isinstance(corpus, str) and not (how.marked or resolver) else corpus
    source = list(source) if isinstance(source, Iterator) else source  # it may be read twice
    given = read_input(source, model.vocabulary, model.run.mentions, how)
    if resolver:
        from pipeline.scoring.annotation import require_resolver, resolved

        splits_alike = require_resolver(resolver).splits_hyphens == model.vocabulary.splits_hyphens
        own = given if splits_alike else read_input(source, resolver, model.run.mentions, how)
        given = replace(given, texts=resolved(resolver, own.texts, given.texts, model.run.mentions))
    rows = mention_table(model, given.texts)
    if resolver:
        rows["model_labelled"] = True
    if given.items is None:
        return rows
    sizes = np.cumsum([0, *(len(text.document.words) for text in given.texts)])
    firsts = [
        size + m.first for size, text in zip(sizes, given.texts, strict=False) for m in text.kept
    ]
    return with_own_columns(rows, given.items, given.items.region_of_word[firsts])


def next_referent(
    model: "AnyModel",
    prefix: Source,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """After `prefix`, a row for a new entity and one for each that it marks, as in `[Mary]1`.

    `probability` is the entity's if a mention comes next, and `p_mention` that one does.
    `prefix` is anything that `score` takes.
    """
    from pipeline.scoring.any_model import with_entities
    from pipeline.scoring.referents import referent_table

    model = with_entities(model)
    how = replace(InputOptions(**reading), marked=True)
    return referent_table(model, read_input(prefix, model.vocabulary, model.run.mentions, how))


def generate(
    model: "AnyModel",
    prompt: str = "",
    *,
    length: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Continue `prompt`, which may mark mentions as `[Mary]1`, by `length` words.

    A row per word, the prompt's included. `to_text` turns the rows into marked text.
    """
    from pipeline.inference.sampling import SamplingSettings
    from pipeline.scoring.any_model import continue_prompt

    params = _changed(
        params_anywhere().generation, length=length, temperature=temperature, seed=seed
    )
    return continue_prompt(
        model, prompt, SamplingSettings(params.length, params.temperature, params.seed)
    )


def to_text(generated: pd.DataFrame) -> str:
    """The rows of `generate` as a line per sentence, with mentions in numbered brackets."""
    return format_marks(
        Token(
            row.word, row.sentence, None if pd.isna(row.entity) else row.entity, row.starts_mention
        )
        for row in generated.itertuples()
    )


def _changed(section: SectionT, **changes: object) -> SectionT:
    given = {key: value for key, value in changes.items() if value is not None}
    return validate(type(section), section.model_dump() | given, "Wrong argument")


class _ScoreOptions(Section):
    repeats: Annotated[int, Field(ge=1, le=100)]
    top: Annotated[int, Field(ge=0, le=100)]
    unit: Literal["word", "space", "region"]


def _asking(particles: int | None, seed: int | None, **options: object) -> "Asking":
    from pipeline.inference.expectations import Asking
    from pipeline.inference.marginal import FilterSettings

    seeds = None if seed is None else [seed]
    params = _changed(params_anywhere().evaluate, particles=particles, filter_seeds=seeds)
    settings = FilterSettings(params.particles, params.resample_below, params.filter_seeds[0])
    checked = validate(_ScoreOptions, options, "Wrong argument")
    return Asking(settings, checked.repeats, checked.top)
