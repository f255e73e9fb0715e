"""The Python interface. Results are DataFrames; bad input raises `UserError`.

A setting that is left out comes from params.yaml: the project's in its folder, else the one
that a new project starts with. torch is loaded only with the first model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, cast

import numpy as np
import pandas as pd
from pydantic import Field

from pipeline.config import Section, validate
from pipeline.corpus.rules import RuledMention
from pipeline.errors import UserError
from pipeline.project import params_anywhere
from pipeline.use.inputs import Reading, Source, read_input
from pipeline.use.items import with_own_columns
from pipeline.use.notation import Token, format_marks
from pipeline.use.texts import annotated_texts, word_columns

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator
    from pipeline.inference.expectations import Asking
    from pipeline.model import Model
    from pipeline.pretrained_model import PretrainedModel
    from pipeline.use.any_model import AnyModel

HUB_PREFIX = "hf:"
Columns = str | Sequence[str]
SectionT = TypeVar("SectionT", bound=Section)


@dataclass(frozen=True)
class Corpus:
    """`tokens` has a row per word, and `mentions` one per mention, with why it is dropped."""

    tokens: pd.DataFrame
    mentions: pd.DataFrame


def read_corpus(path: str | PathLike[str]) -> Corpus:
    """Read a file or folder in any corpus format."""
    texts = list(annotated_texts(Path(path), params_anywhere().mentions))
    tags = [tag for text in texts for tag in text.document.tags]
    documents = [text.document for text in texts]
    spaces = [space for each in documents for space in each.spacing()]
    speakers = [name for each in documents for name in each.speakers or [None] * len(each.words)]
    mentions = [(text.name, *mention) for text in texts for mention in text.mentions or ()]
    return Corpus(
        tokens=pd.DataFrame(word_columns(texts)).assign(
            tag=tags, space_after=spaces, speaker=speakers
        ),
        mentions=pd.DataFrame(mentions, columns=["document", *RuledMention._fields]),
    )


def load_model(
    folder: str | PathLike[str],
    device: Literal["auto", "cpu", "cuda"] | None = None,
    *,
    context: int | None = None,
    stride: int | None = None,
    precision: Literal["float32", "bfloat16"] = "float32",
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

        given = {"context": context, "stride": stride, "precision": precision}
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
    tokenized: bool = False,
    particles: int | None = None,
    seed: int | None = None,
    text_column: Columns = (),
    item_column: Columns = (),
    lines: bool = False,
    marked: bool = False,
    plain: bool = False,
    unit: Literal["word", "space", "region"] = "word",
    top: int = 0,
    repeats: int = 4,
    against: "AnyModel | None" = None,
    space_correction: bool = True,
) -> pd.DataFrame:
    """A row per `unit`, with its surprisal in bits given the words before it.

    A `str` is the text itself, and a `Path` is a file or folder. Each string of a list is an item
    of its own, and so is each row of a DataFrame. docs/using.md describes the options.
    """
    from pipeline.use.any_model import mention_rules, require_loaded, score_both
    from pipeline.use.units import rows_by_unit

    require_loaded(model, against)
    how = Reading(_names(text_column), _names(item_column), lines, tokenized, marked, plain)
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
    text_column: Columns = (),
    item_column: Columns = (),
    lines: bool = False,
    tokenized: bool = False,
    marked: bool = False,
    plain: bool = False,
    resolver: "Annotator | None" = None,
) -> pd.DataFrame:
    """A row per kept mention: how predictable its referent was.

    `corpus` is a corpus file or folder. With `marked`, or a `resolver` to find the mentions, it is
    anything that `score` takes.
    """
    from pipeline.use.any_model import with_entities
    from pipeline.use.scoring import mention_table

    model = with_entities(model)
    how = Reading(_names(text_column), _names(item_column), lines, tokenized, marked, plain)
    if marked and resolver:
        raise UserError("Give --marked or --resolver, not both.")
    source = Path(corpus) if isinstance(corpus, str) and not (marked or resolver) else corpus
    source = list(source) if isinstance(source, Iterator) else source  # it may be read twice
    given = read_input(source, model.vocabulary, model.run.mentions, how)
    if resolver:
        from pipeline.use.annotation import require_resolver, resolved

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
    *,
    text_column: Columns = (),
    item_column: Columns = (),
    lines: bool = False,
    plain: bool = False,
) -> pd.DataFrame:
    """After `prefix`, a row for a new entity and one for each that it marks, as in `[Mary]1`.

    `probability` is the entity's if a mention comes next, and `p_mention` that one does.
    `prefix` is anything that `score` takes.
    """
    from pipeline.use.any_model import with_entities
    from pipeline.use.referents import referent_table

    model = with_entities(model)
    how = Reading(_names(text_column), _names(item_column), lines, marked=True, plain=plain)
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
    from pipeline.use.any_model import continue_prompt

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


def _names(columns: Columns) -> list[str]:
    """A DataFrame's column may have any label."""
    if pd.api.types.is_list_like(columns):
        return list(columns)
    return [] if columns is None else [cast(str, columns)]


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
