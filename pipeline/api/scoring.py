"""Scoring and continuing text with a language model.

Each function reads its input, asks the model's `Predictor`, and lays out the rows. An *item* is a
text that is scored by itself, such as a row of a table, and a *region* is one cell or chunk of it.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, cast

import numpy as np
import pandas as pd
from pydantic import Field

from pipeline.api.arguments import NameOrFolder, as_path, exported
from pipeline.api.coref import load_resolver
from pipeline.base.errors import UserError, option
from pipeline.base.files import PLOT_SUFFIXES, check_targets
from pipeline.base.validation import validate
from pipeline.config import Device, Section
from pipeline.inputs.items import with_user_columns
from pipeline.inputs.options import Columns, InputKeywords, InputOptions, column_names
from pipeline.inputs.reading import Input, Source, read_input
from pipeline.project import defaults
from pipeline.scoring.provenance import PROVENANCE_KEY, with_provenance
from pipeline.scoring.units import Unit, rows_by_unit
from pipeline.text.raw import Token, marked_text

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator
    from pipeline.scoring.model import Model
    from pipeline.scoring.predictor import Predictor

log = logging.getLogger(__name__)


class _ScoreArguments(Section):
    """The values that these arguments of `score` may take."""

    repeats: Annotated[int, Field(ge=1, le=100)]
    top: Annotated[int, Field(ge=0, le=100)]
    unit: Unit


@exported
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
    **input_keywords: Unpack[InputKeywords],
) -> pd.DataFrame:
    """Return each word's surprisal, which is -log2 of its probability given the words before it.

    Args:
        model: One from `load_model`.
        text: A str is the text itself, and a Path is a file or folder. Each string of a list is
            an item that is scored by itself, and so is each row of a DataFrame.
        particles: An entity model does not know a text's mentions, so a particle filter follows
            this many guesses at them. More are slower and more exact. Default: 64.
        seed: The seed of that filter. Default: 1.
        unit: What gets a row: each "word", each stretch between blanks ("space"), or each cell or
            chunk of an item ("region"). The surprisal of several words is their sum.
        top: Also name this many likeliest tokens at each place.
        repeats: How many runs of the filter are pooled. One run gives no standard error.
        against: A second model, whose surprisal is subtracted.
        space_correction: For `hf:` models, whose tokens start with their space: whether a word
            pays for the space after it. If False, it pays for the one before.

    Returns:
        A row per `unit`, after any other columns of your table. Columns that a model cannot fill
        are empty. `attrs["provenance"]` records the model and the options.
        document: The text's name, or the item's number from 1.
        sentence, position, word: The place in that text, counted from 0, and what stands there.
        unknown: Whether the model read it as <unk>, which stands for all rare words together.
        surprisal: In bits. A masked model has `pseudo_surprisal` in its place.
        end_surprisal: For our own models, the bits of the sentence's end after this word.
        p_mention, p_mention_next: For entity models, the probability that this word is in a
            mention, before it is read, and the same for the next word.
        start, end: The word's offsets, so that `text[start:end]` is the word.
        entropy: The uncertainty, in bits, about what would come here.
        surprisal_se: The standard error of `surprisal` over the runs of the filter.
        region, words: The region's name, if it has one, and how many words a larger unit has.
        top_1, top_1_probability, ...: With `top`, the likeliest tokens.
        against_surprisal, difference: With `against`, its surprisal, and ours minus that.

    Example:
        >>> model = pipeline.load_model("hf:openai-community/gpt2")
        >>> pipeline.score(model, "Mary called John.")[["word", "surprisal"]]
        >>> pipeline.score(model, Path("items.csv"), text_column=["start", "end"], unit="region")
    """
    predictor = _predictor(model).with_filter(particles, seed)
    rival = None if against is None else _predictor(against).with_filter(particles, seed)
    validate(_ScoreArguments, {"repeats": repeats, "top": top, "unit": unit}, "Wrong argument")
    parsed = _read_for(predictor, text, InputOptions(**input_keywords))
    if unit == "region" and parsed.items is None:
        raise UserError(
            f"{option('unit', 'region')} needs items: give {option('text_column')} or "
            f"{option('lines', True)}."
        )
    is_masked = predictor.scorer.reads_both_ways
    if rival and rival.scorer.reads_both_ways != is_masked:
        raise UserError(
            "Only one of the models is masked. Pseudo-surprisal is given the later words too, so "
            "it cannot be set against surprisal."
        )
    if rival and rival.is_closed != predictor.is_closed:
        log.warning("Only one model spells out every word, and so pays for case and spacing too.")

    space_correction = space_correction and not is_masked
    scores = predictor.score(parsed.texts, repeats, top, space_correction)
    rival_scores = rival.score(parsed.texts, repeats, 0, space_correction) if rival else None
    recorded = {
        "against": rival.about if rival else None,
        "unit": unit,
        "top": top,
        "space_correction": space_correction,
        "repeats": repeats,
        "particles": predictor.params.particles,
        "seed": predictor.params.filter_seeds[0],
    }
    rows = rows_by_unit(parsed, unit, scores, rival_scores, is_masked)
    return with_provenance(rows, model, **recorded, **input_keywords)


@exported
def plot_regions(
    rows: pd.DataFrame,
    path: NameOrFolder,
    *,
    condition_column: Columns = (),
    pair_column: str | None = None,
) -> pd.DataFrame:
    """Draw an experiment's mean surprisal by region, and return the numbers that are drawn.

    Args:
        rows: What `score` returned with `unit="region"`.
        path: The .png, .pdf or .svg file to write.
        condition_column: The column of your table, or several, whose values each get a line.
        pair_column: The column whose value is shared by the versions of one item in different
            conditions. Default: a column with a name such as "item".

    Returns:
        A row per `condition` and `region`, and per `model` if `score` was given two.
        surprisal, low, high: The mean in bits, and its 95% bootstrap interval.
        items: How many items that mean is over.
        difference, difference_low, difference_high, pairs: The same four for the difference from
            the first condition, within items.

    Example:
        >>> rows = pipeline.score(model, items, text_column=["start", "end"], unit="region")
        >>> pipeline.plot_regions(rows, "regions.pdf", condition_column="condition")
    """
    from pipeline.report import region_figure

    target = as_path(path, "path")
    check_targets([target], True, PLOT_SUFFIXES)
    if (
        getattr(rows, "attrs", {}).get(PROVENANCE_KEY, {}).get("options", {}).get("unit")
        != "region"
    ):
        raise UserError(
            f"A plot needs the rows that `score` gives with {option('unit', 'region')}."
        )
    means = region_figure.region_means(rows, column_names(condition_column), pair_column)
    region_figure.draw_regions(means, target)
    return means


@exported
def score_mentions(
    model: "Model",
    corpus: Source,
    *,
    resolver: "Annotator | None" = None,
    **input_keywords: Unpack[InputKeywords],
) -> pd.DataFrame:
    """Return how well the model foresaw whom each mention refers to, before it read the mention.

    Args:
        model: An entity model or a Hugging Face model, from `load_model`.
        corpus: An annotated corpus, or anything else that `score` takes. Here a str names a file,
            unless `marked` or `resolver` is given.
        resolver: One from `load_resolver`, which finds the mentions. For a text that marks none,
            the default is "builtin-gum".

    Returns:
        A row per mention, after any other columns of your table.
        document, sentence, first, last: Its text, and its sentence and words, counted from 0.
        text, length, form: Its wording, its number of words, and its kind, such as "pronoun".
        entity, is_new: Its entity's label, and whether this is that entity's first mention.
        previous_mentions, distance: How many came before, and how many tokens ago the last ended.
        probability, surprisal, rank: Of that entity, among the known entities and a new one.
        entropy: The uncertainty among those, in bits like `surprisal`.
        p_mention: For our own models, the probability that a mention would start here.
        p_pronoun: For `hf:` models, the probability that this entity would come as a pronoun.
        model_labelled: It is there, and True, if a resolver found the mentions.

    Example:
        >>> text = "[Mary]1 met [John]2. [She]1 smiled."
        >>> pipeline.score_mentions(model, text, marked=True)[["text", "probability"]]
    """
    predictor = _predictor(model)
    predictor.require_referents()
    options = InputOptions(**input_keywords)
    if options.marked and resolver:
        raise UserError(f"Give {option('marked', True)} or {option('resolver')}, not both.")
    if isinstance(corpus, str) and not (options.marked or resolver):
        corpus = Path(corpus)
    elif isinstance(corpus, Iterator):
        corpus = list(corpus)  # It may be read twice.
    parsed = _read_for(predictor, corpus, options)
    texts = parsed.texts
    if not resolver and any(text.mentions is None for text in texts):
        log.info("The text marks no mentions, so the resolver builtin-gum finds them.")
        resolver = _default_resolver(predictor)
    if resolver:
        from pipeline.scoring.annotation import require_resolver, with_resolved_mentions

        # The resolver must read words that are split as in its own training corpus.
        for_resolver = parsed
        if require_resolver(resolver).splits_hyphens != predictor.vocabulary.splits_hyphens:
            for_resolver = read_input(corpus, resolver, predictor.rules, options)
        texts = with_resolved_mentions(resolver, for_resolver.texts, texts, predictor.rules)

    texts = predictor.with_readable_mentions(texts)
    rows = predictor.score_mentions(texts)
    if parsed.items:
        # `region_of_word` counts words through all texts, and a mention's `first` within one.
        offsets = np.cumsum([0, *(len(text.document.words) for text in texts)])
        first_words = [
            offset + mention.first
            for offset, text in zip(offsets, texts, strict=False)
            for mention in text.kept
        ]
        rows = with_user_columns(rows, parsed.items, parsed.items.region_of_word[first_words])
    return with_provenance(
        rows, model, resolver=resolver.about if resolver else None, **input_keywords
    )


@exported
def next_referent(
    model: "Model", prefix: Source, **input_keywords: Unpack[InputKeywords]
) -> pd.DataFrame:
    """Return each entity's probability of being the one that is mentioned next.

    Args:
        model: An entity model or a Hugging Face model, from `load_model`.
        prefix: A text that marks its mentions, with a number for each entity, as in "[Mary]1". If
            it ends in one such as "[she]?", the question is whom that wording means. A Path, a
            list or a DataFrame holds several, as for `score`.

    Returns:
        For each prefix, a row for a new entity and one for each entity that it marks.
        document: The prefix's name or number. It is left out for a single text.
        entity, mention: The entity's number or "new", and the wording of its first mention.
        probability: That it is this entity, if a mention comes next.
        p_mention: For our own models, the probability that a mention does come next.
        p_pronoun: For `hf:` models, the probability that this entity would come as a pronoun.

    Example:
        >>> pipeline.next_referent(model, "[Mary]1 frightened [John]2 because")
    """
    predictor = _predictor(model)
    predictor.require_referents()
    parsed = _read_for(predictor, prefix, _prompt_options(input_keywords))
    rows = _beside_their_items(predictor.referents_after(parsed.texts), parsed)
    if parsed.items is None and len(parsed.texts) == 1:
        rows = rows.drop(columns="document")
    return with_provenance(rows, model, **input_keywords)


class _GenerateArguments(Section):
    """The values that these arguments of `generate` may take."""

    samples: Annotated[int, Field(ge=1, le=10_000)] | None
    referents: bool


@exported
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
    **input_keywords: Unpack[InputKeywords],
) -> pd.DataFrame:
    """Return random continuations of a prompt, or of several prompts.

    Args:
        model: One from `load_model`.
        prompt: The text to continue. It may mark its mentions, as in "[Mary]1 left." A Path, a
            list or a DataFrame holds several, as for `score`.
        samples: How many continuations each prompt gets. Default: 1.
        length: How many words to add. Default: 30, or at most 100 with `stop`.
        temperature: Lower values favour likelier words, and 0 takes the likeliest. Default: 1.
        seed: The same seed draws the same words. Default: 1.
        top_p: Draw only from the likeliest tokens that together have this probability.
        stop: "sentence" ends each continuation with its sentence.
        referents: For a Hugging Face model, also say whom each continuation mentions first.
        resolver: The one that finds that mention, from `load_resolver`. Default: "builtin-gum".

    Returns:
        For one string, without `samples`, `referents` or an input keyword, a row per word of the
        prompt and its continuation. `to_text` turns these rows into a string.
        word, sentence: The word, and its sentence, counted from 0.
        entity, starts_mention: The entity that it mentions, if any, and whether it is the first
            word of that mention.
        generated: False for the words of the prompt.

        Otherwise a row per prompt and sample, after the columns of your table.
        document, sample: The prompt's name or number, and the sample's number from 1.
        seed: The seed that draws this sample again, if its prompt is given alone.
        continuation: What the model wrote.
        wording, form: With `referents`, its first mention and that mention's kind.
        referent: The prompt's number for whoever that is, or "new". It is empty in doubt.
        model_labelled: With `referents`, always True, since no person has checked these rows.

    Example:
        >>> pipeline.generate(model, "Mary said that", samples=3, stop="sentence")["continuation"]
    """
    from pipeline.scoring.samples import as_prose, sample_seed, sampling_settings

    validate(_GenerateArguments, {"samples": samples, "referents": referents}, "Wrong argument")
    settings = sampling_settings(length, temperature, seed, top_p, stop)
    predictor = _predictor(model)
    recorded: dict[str, Any] = {
        "length": settings.length,
        "temperature": settings.temperature,
        "seed": settings.seed,
        "top_p": top_p,
        "stop": stop,
    }
    if resolver and not referents:
        raise UserError(
            f"{option('resolver')} needs {option('referents', True)}, for which it finds the "
            "mentions."
        )
    if isinstance(prompt, str) and not (samples or referents or any(input_keywords.values())):
        return with_provenance(predictor.generate(prompt, settings), model, **recorded)

    if isinstance(prompt, str) and not prompt.strip():  # `read_input` refuses an empty text.
        parsed = Input([marked_text("text", "", predictor.vocabulary, False, "")])
    else:
        parsed = _read_for(predictor, prompt, _prompt_options(input_keywords))
    prompts = list(map(predictor.as_prompt, parsed.texts))
    if referents:
        from pipeline.scoring.annotation import require_resolver
        from pipeline.scoring.coding import coded, require_codable

        require_codable(predictor, prompts)
        resolver = require_resolver(resolver or _default_resolver(predictor))

    requests, labels = [], []
    for number, text in enumerate(prompts):
        for sample in range(1, (samples or 1) + 1):
            seed_of_sample = sample_seed(settings.seed, number, sample)
            requests.append((text, replace(settings, seed=seed_of_sample)))
            labels.append((text.name, sample, seed_of_sample))
    drawn = predictor.samples(requests)
    rows = pd.DataFrame(labels, columns=["document", "sample", "seed"])
    rows["continuation"] = list(map(as_prose, drawn))
    if resolver:
        stories = [(text, words) for (text, _), words in zip(requests, drawn, strict=True)]
        rows = rows.join(coded(predictor, resolver, stories))
        recorded["resolver"] = resolver.about
    rows = _beside_their_items(rows, parsed)
    return with_provenance(rows, model, samples=samples or 1, **recorded, **input_keywords)


@exported
def to_text(generated: pd.DataFrame) -> str:
    """Return the words that `generate` drew for one prompt as a string.

    Args:
        generated: What `generate` returned for one string, with a row per word.

    Returns:
        The prompt and its continuation, with a line per sentence and any mentions in numbered
        brackets.

    Example:
        >>> pipeline.to_text(pipeline.generate(model, "Mary said that", length=12))
    """
    from pipeline.scoring import samples

    if not isinstance(generated, pd.DataFrame) or not set(Token._fields) <= set(generated):
        raise UserError(
            "Give the rows that `generate` returns for one string, which have a word each. Its "
            "rows for several samples already have their text, under `continuation`."
        )
    return samples.to_text(generated)


def check_marks(
    source: Source, as_prompts: bool = False, **input_keywords: Unpack[InputKeywords]
) -> None:
    """Raise UserError if `source` marks a mention wrongly, as with a bracket that never closes.

    It needs no model, so a command calls it before it spends time on loading one.
    """
    from pipeline.scoring.mentions import question_after

    options = _prompt_options(input_keywords) if as_prompts else InputOptions(**input_keywords)
    # Splitting at hyphens refuses least, since two mentions then share no word in "[a]1-[b]2".
    style = SimpleNamespace(splits_hyphens=True)
    logging.disable(logging.WARNING)  # The input is read again, and its notes are logged then.
    try:
        texts = read_input(source, style, defaults.MENTIONS, options).texts
    finally:
        logging.disable(logging.NOTSET)
    for text in texts:
        question_after(0, text)  # This checks that a mention with a ? comes last.


def _predictor(model: "Model") -> "Predictor":
    """Return the object inside a loaded model that does its scoring and sampling.

    Raise UserError if `model` is not one from `load_model`.
    """
    from pipeline.scoring.model import predictor_of

    return predictor_of(model)


def _read_for(predictor: "Predictor", source: Source, options: InputOptions) -> Input:
    """Return the texts of a user's string, table, file or folder, split into words for this model.

    The model's own settings decide whether words split at hyphens, and which annotated mentions are
    kept.
    """
    return read_input(source, predictor.vocabulary, predictor.rules, options)


def _prompt_options(input_keywords: InputKeywords) -> InputOptions:
    """Return the options for reading prompts, given a user's keywords such as `text_column`.

    `marked` is always on, so that brackets as in "[Mary]1 left" are read as mentions.
    """
    return InputOptions(**(input_keywords | {"marked": True}), is_prompt=True)


def _default_resolver(predictor: "Predictor") -> "Annotator":
    """Return the built-in coreference resolver "builtin-gum", on the model's kind of device."""
    return load_resolver("builtin-gum", cast(Device, predictor.scorer.device.type))


def _beside_their_items(rows: pd.DataFrame, parsed: Input) -> pd.DataFrame:
    """Return the result `rows` with the columns of the user's input table put before their own.

    Each row is about one whole text of `parsed`, such as a prompt, and gets that text's cells,
    including the text itself. For prose or a corpus, `rows` are returned as they are.
    """
    items = parsed.items
    if items is None:
        return rows
    if items.cells is not None:
        cells = items.cells.pivot(index="row", columns="region", values="text")
        items = replace(items, others=items.others.join(cells[items.cells["region"].unique()]))
    # An item may span several rows of the table. The one with its last word stands for it.
    last_words = np.cumsum([len(text.document.words) for text in parsed.texts]) - 1
    last_word_of = pd.Series(last_words, [text.name for text in parsed.texts])
    return with_user_columns(rows, items, items.region_of_word[last_word_of[rows["document"]]])
