"""Scoring and continuing text. Each function reads its input, asks the model, and lays rows out."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, cast

import numpy as np
import pandas as pd
from pydantic import Field

from pipeline.api.coref import load_resolver
from pipeline.api.models import loaded
from pipeline.base.errors import UserError
from pipeline.base.files import PLOT_SUFFIXES, check_targets
from pipeline.base.validation import validate
from pipeline.config import Device, Section
from pipeline.inputs.items import with_own_columns
from pipeline.inputs.options import Columns, InputKeywords, InputOptions
from pipeline.inputs.reading import Input, Source, read_input
from pipeline.project import defaults
from pipeline.scoring.provenance import KEY, stamped
from pipeline.scoring.units import Unit, rows_by_unit
from pipeline.text.raw import marked_text

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator
    from pipeline.scoring.model import Model

log = logging.getLogger(__name__)


class _ScoreArguments(Section):
    repeats: Annotated[int, Field(ge=1, le=100)]
    top: Annotated[int, Field(ge=0, le=100)]
    unit: Literal["word", "space", "region"]


class _Samples(Section):
    samples: Annotated[int, Field(ge=1, le=10_000)] | None
    referents: bool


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
    of its own, and so is each row of a DataFrame. docs/scoring.md describes the options.
    """
    model = loaded(model).with_filter(particles, seed)
    against = against and loaded(against).with_filter(particles, seed)
    validate(_ScoreArguments, {"repeats": repeats, "top": top, "unit": unit}, "Wrong argument")
    given = read_input(text, model.vocabulary, model.rules, InputOptions(**reading))
    if unit == "region" and given.items is None:
        raise UserError("--unit region needs items: give --text-column or --lines.")
    if against and model.scorer.reads_both_ways != against.scorer.reads_both_ways:
        raise UserError(
            "Only one of the models is masked. Pseudo-surprisal is given the later words too, so "
            "it cannot be set against surprisal."
        )
    if against and model.is_closed != against.is_closed:
        log.warning("Only one model spells out every word, and so pays for case and spacing too.")
    space_correction = space_correction and not model.scorer.reads_both_ways
    scores = model.score(given.texts, repeats, top, space_correction)
    others = against.score(given.texts, repeats, 0, space_correction) if against else None
    options = {"unit": unit, "top": top, "space_correction": space_correction, "repeats": repeats}
    options |= {"particles": model.params.particles, "seed": model.params.filter_seeds[0]}
    rows = rows_by_unit(given, unit, scores, others, model.scorer.reads_both_ways)
    return stamped(rows, model, against=against and against.about, **options, **reading)


def plot_regions(
    rows: pd.DataFrame,
    path: str | PathLike[str],
    *,
    condition_column: Columns = (),
    pair_column: str | None = None,
) -> pd.DataFrame:
    """Draw the rows of `score` by region to a .png, .pdf or .svg file, with a line per condition.

    Returns what is drawn: a row per condition and region, with the mean surprisal, its paired
    difference to the first condition, and their intervals. `pair_column` names the item that
    conditions share, and is by default a column such as `item`.
    """
    from pipeline.report import region_figure

    check_targets([Path(path)], True, PLOT_SUFFIXES)
    if rows.attrs.get(KEY, {}).get("options", {}).get("unit") != "region":
        raise UserError("A plot needs the rows that `score` gives with --unit region.")
    names = [condition_column] if isinstance(condition_column, str) else list(condition_column)
    means = region_figure.region_means(rows, names, pair_column)
    region_figure.draw_regions(means, Path(path))
    return means


def score_mentions(
    model: "Model",
    corpus: Source,
    *,
    resolver: "Annotator | None" = None,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """A row per mention: how predictable its referent was.

    `corpus` is anything that `score` takes, but a `str` names a file unless it is `marked` or a
    `resolver` is given. In text without mentions, the resolver `builtin-gum` finds them.
    """
    loaded(model).require_referents()
    how = InputOptions(**reading)
    if how.marked and resolver:
        raise UserError("Give --marked or --resolver, not both.")
    source = Path(corpus) if isinstance(corpus, str) and not (how.marked or resolver) else corpus
    source = list(source) if isinstance(source, Iterator) else source  # it may be read twice
    given = read_input(source, model.vocabulary, model.rules, how)
    texts = given.texts
    if not resolver and any(text.mentions is None for text in texts):
        log.info("The text marks no mentions, so the resolver builtin-gum finds them.")
        resolver = _default_resolver(model)
    if resolver:
        from pipeline.scoring.annotation import require_resolver, resolved

        splits_alike = require_resolver(resolver).splits_hyphens == model.vocabulary.splits_hyphens
        own = given if splits_alike else read_input(source, resolver, model.rules, how)
        texts = resolved(resolver, own.texts, texts, model.rules)
    texts = model.as_read(texts)
    rows = model.score_mentions(texts)
    if given.items:
        sizes = np.cumsum([0, *(len(text.document.words) for text in texts)])
        firsts = [
            n + each.first for n, text in zip(sizes, texts, strict=False) for each in text.kept
        ]
        rows = with_own_columns(rows, given.items, given.items.region_of_word[firsts])
    return stamped(rows, model, resolver=resolver and resolver.about, **reading)


def next_referent(model: "Model", prefix: Source, **reading: Unpack[InputKeywords]) -> pd.DataFrame:
    """After `prefix`, a row for a new entity and one for each that it marks, as in `[Mary]1`.

    `probability` is the entity's if a mention comes next, and `p_mention` that one does.
    If `prefix` ends in a mention such as `[She]?`, it is the entity's given that wording.
    `prefix` is anything that `score` takes.
    """
    loaded(model).require_referents()
    given = read_input(prefix, model.vocabulary, model.rules, _as_prompts(reading))
    rows = _beside_their_items(model.referents_after(given.texts), given)
    is_alone = given.items is None and len(given.texts) == 1
    return stamped(rows.drop(columns=["document"] * is_alone), model, **reading)


def generate(
    model: "Model",
    prompt: Source = "",
    *,
    samples: int | None = None,
    length: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
    top_p: float | None = None,
    stop: Literal["sentence"] | None = None,
    referents: bool = False,
    resolver: "Annotator | None" = None,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """Return continuations of `prompt`, which may mark mentions as `[Mary]1`.

    One string gives a row per word, the prompt's included, which `to_text` turns into marked text.
    With `samples` or `referents`, or anything else that `score` takes, there is a row per prompt
    and sample.

    A continuation has `length` words or, with `stop="sentence"`, ends with its sentence. Each word
    is drawn from the likeliest ones that together have the probability `top_p`. `referents` adds
    whom each continuation mentions first. `resolver` finds that mention, by default `builtin-gum`.
    """
    from pipeline.scoring.samples import as_prose, sample_seed, sampling_settings

    validate(_Samples, {"samples": samples, "referents": referents}, "Wrong argument")
    settings, model = sampling_settings(length, temperature, seed, top_p, stop), loaded(model)
    options: Any = {name: getattr(settings, name) for name in ("length", "temperature", "seed")}
    options |= {"top_p": top_p, "stop": stop}
    if resolver and not referents:
        raise UserError("--resolver needs --referents, for which it finds the mentions.")
    if isinstance(prompt, str) and not (samples or referents or any(reading.values())):
        return stamped(model.generate(prompt, **options), model, **options)
    if isinstance(prompt, str) and not prompt.strip():
        given = Input([marked_text("text", "", model.vocabulary, False, "")])
    else:
        given = read_input(prompt, model.vocabulary, model.rules, _as_prompts(reading))
    prompts = list(map(model.as_prompt, given.texts))
    if referents:
        from pipeline.scoring.coding import coded, require_codable

        require_codable(model, prompts)
        resolver = resolver or _default_resolver(model)

    planned = [
        (text, sample, sample_seed(settings.seed, number, sample))
        for number, text in enumerate(prompts)
        for sample in range(1, (samples or 1) + 1)
    ]
    drawn = model.samples([(text, replace(settings, seed=own)) for text, _, own in planned])
    rows = pd.DataFrame(
        [(text.name, *numbers) for text, *numbers in planned],
        columns=["document", "sample", "seed"],
    ).assign(continuation=list(map(as_prose, drawn)))
    if resolver:
        stories = [(text, words) for (text, _, _), words in zip(planned, drawn, strict=True)]
        rows = rows.join(coded(model, resolver, stories))
        options["resolver"] = resolver.about
    return stamped(
        _beside_their_items(rows, given), model, samples=samples or 1, **options, **reading
    )


def check_marks(source: Source, as_prompts: bool = False, **reading: Unpack[InputKeywords]) -> None:
    """Raise UserError for a bad mark in `source`. It needs no model, so commands call it first."""
    from pipeline.scoring.mentions import question_after

    how = _as_prompts(reading) if as_prompts else InputOptions(**reading)
    # Splitting at hyphens refuses least, since two mentions then share no word in "[a]1-[b]2".
    style = SimpleNamespace(splits_hyphens=True)
    logging.disable(logging.WARNING)  # the input is read again, and its notes are given then
    try:
        texts = read_input(source, style, defaults.MENTIONS, how).texts
    finally:
        logging.disable(logging.NOTSET)
    for text in texts:
        question_after(0, text)  # which checks that a ? comes last


def _default_resolver(model: "Model") -> "Annotator":
    return load_resolver("builtin-gum", cast(Device, model.scorer.device.type))


def _as_prompts(reading: InputKeywords) -> InputOptions:
    return replace(InputOptions(**reading), marked=True, is_prompt=True)


def _beside_their_items(rows: pd.DataFrame, given: Input) -> pd.DataFrame:
    """`rows` are about whole texts, so those come back too, among the user's columns."""
    if (items := given.items) is None:
        return rows
    if items.cells is not None:
        cells = items.cells.pivot(index="row", columns="region", values="text")
        items = replace(items, others=items.others.join(cells[items.cells["region"].unique()]))
    last_words = np.cumsum([len(text.document.words) for text in given.texts]) - 1
    own = pd.Series(last_words, [text.name for text in given.texts])[rows["document"]]
    return with_own_columns(rows, items, items.region_of_word[own])
