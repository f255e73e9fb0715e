"""Finding a text's entities, their mentions and who says what.

A *mention* is a phrase such as "Ann", "she" or "the mill". An *entity* is whoever or whatever some
mentions refer to. A *resolver* is a model that finds both, and an `Annotator` is a loaded one.
"""

from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, cast

import pandas as pd
from pydantic import Field

from pipeline.api.arguments import NameOrFolder, as_path, exported
from pipeline.api.models import named_device
from pipeline.base import layout
from pipeline.base.errors import UserError, called
from pipeline.base.validation import validate
from pipeline.config import Device, Section, load_params
from pipeline.inputs.items import with_user_columns
from pipeline.inputs.options import InputKeywords, InputOptions
from pipeline.inputs.reading import Input, Source, read_input
from pipeline.project import defaults
from pipeline.scoring.provenance import PROVENANCE_KEY, with_provenance
from pipeline.text.texts import WordStyle

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator, EncoderPrecision
    from pipeline.scoring.characters import NameTable
    from pipeline.scoring.model import Model


@exported
def load_resolver(folder: NameOrFolder = "builtin", device: Device | None = None) -> "Annotator":
    """Return a resolver, which is a model that finds mentions and says which belong together.

    Args:
        folder: "builtin" finds the people and places of fiction, and "builtin-gum" every kind of
            entity. Or name the folder of a resolver that you trained. The first call downloads
            the language model that the resolver reads with.
        device: "cpu", "cuda" or "mps". By default it takes CUDA if there is one.

    Returns:
        What `annotate`, `quotes`, `score_mentions`, `generate` and `rerank` take as `resolver`.

    Example:
        >>> pipeline.annotate(pipeline.load_resolver("builtin-gum"), "The mill shut. It was old.")
    """
    from pipeline.coref.annotator import Annotator

    return Annotator(as_path(folder, "folder"), named_device(device))


def lazy_resolver(folder: Path, device: Device | None) -> "Annotator":
    """Return the coreference resolver in `folder`, without yet loading its pretrained encoder.

    The encoder is loaded only when a text comes whose results are not cached.
    """
    from pipeline.coref.annotator import Annotator

    return Annotator(folder, named_device(device), is_lazy=True)


@exported
def annotate(
    resolver: "Annotator | Source | None" = None,
    text: Source | None = None,
    *,
    names: "NameTable | None" = None,
    precision: Literal["auto", "float32", "int8"] = "auto",
    **input_keywords: Unpack[InputKeywords],
) -> pd.DataFrame:
    """Return every mention of a text's people and places, with the entity that each refers to.

    Call it as `annotate(text)` or as `annotate(resolver, text)`.

    Args:
        resolver: One from `load_resolver`. Default: "builtin", which is for fiction.
        text: A str is the text itself, and a Path is a file or folder. A list of strings or a
            DataFrame holds several texts.
        names: Your corrections, which join, part or rename characters. Give the table that
            `entities` returned with its `name` and `other_names` edited, or that table's file.
        precision: "auto" reads a text of 2,000 words or more in "int8" if the processor gains from
            that, which changes a few decisions. "float32" turns this off. A resolver that you
            trained takes "int8" only if you ask for it.

    Returns:
        A row per mention, after any other columns of your table.
        document, sentence: Its text's name or number, and its sentence, counted from 0.
        first, last: The positions of its first and last word, counted from 0.
        text, start, end: Its wording, and the offsets of that in your text.
        entity: The number of its entity, counted from 1 in each document.
        name, type: What that entity is called, and its kind, such as "person".
        confidence: The probability that this is a mention, and of that entity.
        model_labelled: Always True, since no person has checked these rows.

    Example:
        >>> pipeline.annotate("Mary met John. She thanked him.")[["text", "name"]]
    """
    annotator, source = _resolver_and_text(resolver, text)
    return Annotation(annotator, source, names, precision, **input_keywords).mentions()


@exported
def quotes(
    resolver: "Annotator | Source | None" = None,
    text: Source | None = None,
    *,
    names: "NameTable | None" = None,
    precision: Literal["auto", "float32", "int8"] = "auto",
    **input_keywords: Unpack[InputKeywords],
) -> pd.DataFrame:
    """Return every quotation of a text, with who speaks it and to whom.

    Call it as `quotes(text)` or as `quotes(resolver, text)`.

    Args:
        resolver: "builtin" or "builtin-gum", from `load_resolver`. Default: "builtin".
        text: A str is the text itself, and a Path is a file or folder. A list of strings or a
            DataFrame holds several texts.
        names: Your corrections to the characters, as for `annotate`.
        precision: "auto", "float32" or "int8", as for `annotate`.

    Returns:
        A row per quotation, after any other columns of your table.
        document, sentence: Its text's name or number, and its sentence, counted from 0.
        first, last: The positions of its first and last word, counted from 0.
        text, start, end: Its wording, and the offsets of that in your text.
        entity, name: The speaker, numbered as by `annotate`. They are empty if nobody fits.
        addressee, addressee_name: The same for whoever is spoken to.
        confidence: The probability that the speaker is right.
        model_labelled: Always True, since no person has checked these rows.

    Example:
        >>> pipeline.quotes('"I am glad," said John.')[["text", "name"]]
    """
    annotator, source = _resolver_and_text(resolver, text)
    require_book_reader(annotator)
    return Annotation(annotator, source, names, precision, **input_keywords).quotations()


def _resolver_and_text(
    resolver: "Annotator | Source | None", text: Source | None
) -> "tuple[Annotator, Source]":
    """Return the (resolver, text) that a call such as `annotate(text)` means.

    If only one argument is given, it is the text, and the resolver is "builtin".
    """
    from pipeline.scoring.annotation import require_resolver

    if resolver is not None and text is not None:
        return require_resolver(resolver), text
    if text is None:
        text = cast(Source, resolver)
    return lazy_resolver(Path("builtin"), None), text


def require_book_reader(annotator: "Annotator") -> None:
    """Raise UserError unless the resolver can find who speaks, and apply a user's table of names.

    The built-in resolvers can. One that only links mentions cannot.
    """
    if not annotator.resolver.settings.reads_books:
        raise UserError(
            f"{annotator.name} only links mentions. Speakers and a table of names need the "
            "resolver builtin or builtin-gum."
        )


def input_for(style: WordStyle, source: Source, **input_keywords: Unpack[InputKeywords]) -> Input:
    """Return the texts of a user's string, table, file or folder, split into words for `annotate`.

    `style` says whether words split at hyphens. `input_keywords` are options for reading the
    source, such as `text_column` or `encoding`.
    """
    options = InputOptions(**input_keywords, is_book=True)
    return read_input(source, style, defaults.MENTIONS, options)


class _AnnotateArguments(Section):
    """The values that this argument of `annotate` and `quotes` may take."""

    precision: Literal["auto", "float32", "int8"]


class Annotation:
    """What a resolver finds in one input. It runs once, and each table is made from its result."""

    def __init__(
        self,
        annotator: "Annotator",
        source: Source,
        names: "NameTable | None" = None,
        precision: "EncoderPrecision" = "auto",
        **input_keywords: Unpack[InputKeywords],
    ) -> None:
        from pipeline.coref.annotator import offers_cache_folder
        from pipeline.scoring.annotation import annotated
        from pipeline.scoring.characters import rows_by_document

        validate(_AnnotateArguments, {"precision": precision}, "Wrong argument")
        if names is not None:
            require_book_reader(annotator)
            if not isinstance(names, pd.DataFrame):
                as_path(names, "names")
        self._annotator, self._input_keywords = annotator, input_keywords
        self._input = input_for(annotator, source, **input_keywords)
        texts = self._input.texts
        corrections = None if names is None else rows_by_document(names, texts)
        self._uses_int8 = any(
            annotator.precision_for(text.document, precision) == "int8" for text in texts
        )
        self.found = list(
            annotated(annotator, texts, offers_cache_folder(), corrections, precision)
        )

    def mentions(self) -> pd.DataFrame:
        """Return a row per mention, with its entity and confidence, as `annotate` does."""
        from pipeline.scoring.annotation import mention_rows

        return self._finished(mention_rows(self.found))

    def quotations(self) -> pd.DataFrame:
        """Return a row per quotation, with its speaker and addressee, as `quotes` does."""
        from pipeline.scoring.annotation import quotation_rows

        return self._finished(quotation_rows(self.found))

    def _finished(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the mention or quotation `rows`, ready to be given to the user.

        If the input was a table, its columns other than the text come first. `attrs` records the
        resolver and the options with which the text was read.
        """
        texts, items = self._input.texts, self._input.items
        if items is not None and items.cells is not None:
            # `region_of_word` counts words through all texts, and `first` within one.
            offsets = accumulate([0, *(len(text.document.words) for text in texts)])
            offset_of = dict(zip((text.name for text in texts), offsets, strict=False))
            first_words = rows["document"].map(offset_of) + rows["first"]
            rows = with_user_columns(rows, items, items.region_of_word[first_words.to_numpy(int)])
        return with_provenance(
            rows,
            self._annotator,
            splits_hyphens=self._annotator.splits_hyphens,
            precision="int8" if self._uses_int8 else None,
            **self._input_keywords,
        )


@exported
def entities(mentions: pd.DataFrame) -> pd.DataFrame:
    """Return a list of the entities that `annotate` found, with people first.

    Args:
        mentions: The rows that `annotate` returned.

    Returns:
        A row per entity.
        document, entity, name, type: As in `mentions`.
        other_names, pronouns: What else the text calls it, divided by semicolons.
        mentions: How often it is mentioned.
        first, start: The word and the offset at which its first mention starts.
        last, end: The word and the offset at which its last mention ends.
        model_labelled: Always True, since no person has checked these rows.

    Example:
        >>> pipeline.entities(pipeline.annotate("Mary met John. She thanked him."))
    """
    from pipeline.scoring.characters import entity_table

    table = entity_table(_annotation_columns(mentions))
    table.attrs = mentions.attrs
    return table


@exported
def replace_pronouns(text: Source, mentions: pd.DataFrame) -> str:
    """Return a text with names in place of its third-person pronouns.

    A pronoun stays if the resolver is unsure of it, or if a name might not fit the grammar.

    Args:
        text: What `annotate` was given. It is read again with the same keywords.
        mentions: The rows that `annotate` returned for it.

    Returns:
        The text in its own layout. Several items get a line each, and several files are divided
        by an empty line.

    Example:
        >>> text = "Mary met John. She thanked him."
        >>> pipeline.replace_pronouns(text, pipeline.annotate(text))
    """
    from pipeline.scoring.pronouns import without_pronouns

    rows = _annotation_columns(mentions)
    options: Any = mentions.attrs[PROVENANCE_KEY]["options"] | {"as_written": True}
    options.pop("precision", None)  # It has no bearing on how the text is cut into words.
    style = SimpleNamespace(splits_hyphens=options.pop("splits_hyphens"))
    originals = input_for(style, text, **options).texts
    rows_by_name = dict(list(rows.groupby("document")))
    if unknown := rows_by_name.keys() - {original.name for original in originals}:
        raise UserError(f"The mentions are of another text, which has {called(min(unknown))}.")
    rewritten = [
        without_pronouns(original, rows_by_name.get(original.name, rows[:0]))
        for original in originals
    ]
    are_items = isinstance(originals[0].name, int)  # Items are numbered, and files are named.
    return ("\n" if are_items else "\n\n").join(rewritten)


def _annotation_columns(mentions: pd.DataFrame) -> pd.DataFrame:
    """Return the table `mentions` with only the columns that `annotate` made, and no row twice.

    Columns that were copied from the user's input table are dropped. Raise UserError if the table
    does not come from `annotate`.
    """
    from pipeline.report.row_files import our_column
    from pipeline.scoring.annotation import MENTION_COLUMNS

    # Only `annotate` and `quotes` record `splits_hyphens`, and only `quotes` has addressees.
    options = getattr(mentions, "attrs", {}).get(PROVENANCE_KEY, {}).get("options", {})
    if "splits_hyphens" not in options or "addressee" in mentions:
        raise UserError("Give the rows that `annotate` returned.")
    rows = pd.DataFrame({name: our_column(mentions, name) for name in MENTION_COLUMNS})
    return rows.drop_duplicates(["document", "first", "last"])


class _RerankArguments(Section):
    """The values that this argument of `rerank` may take."""

    candidates: Annotated[int, Field(ge=1, le=1_000)]


@exported
def rerank(resolver: "Annotator", model: "Model", *, candidates: int = 100) -> pd.DataFrame:
    """Return whether an entity model helps a resolver, as CoNLL F1 on the project's corpus.

    The resolver offers its best ways to group each document's mentions, and the model's
    probability helps to choose among them. Call it in a project's folder. It repeats an experiment
    of Ji et al. (2017), and has gained nothing in our runs.

    Args:
        resolver: One from `load_resolver`.
        model: An entity model from `load_model`.
        candidates: How many groupings of each document the resolver offers.

    Returns:
        The rows `resolver` for its own first choice, `reranked` for the choice with the model,
        and `oracle` for the best that was on offer.
        conll: The CoNLL F1, as a fraction, on the split that evaluate.split names.
        change, change_low, change_high: The gain over `resolver`, with its bootstrap interval.
        weight: The weight of the model's score, which is chosen on the development split.

    Example:
        >>> model = pipeline.load_model("data/models/entitynlm-1")
        >>> pipeline.rerank(pipeline.load_resolver("builtin-gum"), model)
    """
    from pipeline.scoring.annotation import require_resolver
    from pipeline.scoring.model import predictor_of, trained_model_of
    from pipeline.scoring.reranking import rerank_corpus

    validate(_RerankArguments, {"candidates": candidates}, "Wrong argument")
    if not predictor_of(model).has_entities:
        raise UserError(f"{model.name} is a plain language model: it scores no clustering.")
    annotator, trained = require_resolver(resolver), trained_model_of(model)
    params = load_params(layout.PARAMS)  # Only a project has the corpus's tables.
    split = params.evaluate.split
    return rerank_corpus(annotator, trained, layout.CORPUS, split, candidates, params.report)
