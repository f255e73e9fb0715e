"""Finding coreference, and reranking it."""

from itertools import accumulate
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
from pipeline.inputs.items import with_own_columns
from pipeline.inputs.options import InputKeywords, InputOptions
from pipeline.inputs.reading import Input, Source, read_input
from pipeline.project import defaults
from pipeline.scoring.provenance import KEY, stamped
from pipeline.text.texts import WordStyle

if TYPE_CHECKING:
    from pipeline.coref.annotator import Annotator
    from pipeline.scoring.characters import NameTable
    from pipeline.scoring.model import Model


class _RerankArguments(Section):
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
    *,
    names: "NameTable | None" = None,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """Return a row per mention that `resolver` finds. `entity` counts from 1 in each document.

    Given only a text, it uses the resolver `builtin`. A `str` is the text itself, a `Path` is a
    file or folder, and a list holds several texts. `names` is a table as `entities` returns it,
    or its file, edited to join, part or rename characters.
    """
    return Annotation(*_resolver_and_text(resolver, text), names, **reading).mentions()


def quotes(
    resolver: "Annotator | Source | None" = None,
    text: Source | None = None,
    *,
    names: "NameTable | None" = None,
    **reading: Unpack[InputKeywords],
) -> pd.DataFrame:
    """Return a row per quotation, with its speaker's `entity` and `name`.

    It takes the arguments of `annotate`, and numbers the entities as that does.
    """
    annotator, source = _resolver_and_text(resolver, text)
    require_book_reader(annotator)
    return Annotation(annotator, source, names, **reading).quotations()


def _resolver_and_text(
    resolver: "Annotator | Source | None", text: Source | None
) -> "tuple[Annotator, Source]":
    from pipeline.scoring.annotation import require_resolver

    if resolver is not None and text is not None:
        return require_resolver(resolver), text
    return lazy_resolver(Path("builtin"), None), cast(Source, resolver) if text is None else text


def lazy_resolver(folder: Path, device: Device | None) -> "Annotator":
    """Return a resolver that loads its encoder only for a text that it has not read before."""
    from pipeline.coref.annotator import Annotator

    return Annotator(folder, named_device(device), is_lazy=True)


def require_book_reader(annotator: "Annotator") -> None:
    """Raise UserError unless `annotator` finds speakers and takes corrections."""
    if not annotator.resolver.settings.reads_books:
        raise UserError(
            f"{annotator.name} only links mentions. Speakers and a table of names need the "
            "resolver builtin or builtin-gum."
        )


class Annotation:
    """What a resolver finds in one input, in each of the forms that a user may ask for."""

    def __init__(
        self,
        annotator: "Annotator",
        source: Source,
        names: "NameTable | None" = None,
        **reading: Unpack[InputKeywords],
    ) -> None:
        from pipeline.coref.annotator import user_folder
        from pipeline.scoring.annotation import annotated
        from pipeline.scoring.characters import rows_by_document

        if names is not None:
            require_book_reader(annotator)
        self._annotator, self._reading = annotator, reading
        self._input = input_for(annotator, source, **reading)
        rows = None if names is None else rows_by_document(names, self._input.texts)
        self.found = list(annotated(annotator, self._input.texts, user_folder(), rows))

    def mentions(self) -> pd.DataFrame:
        from pipeline.scoring.annotation import mention_rows

        return self._finished(mention_rows(self.found))

    def quotations(self) -> pd.DataFrame:
        from pipeline.scoring.annotation import quotation_rows

        return self._finished(quotation_rows(self.found))

    def _finished(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` after a table's own columns, with a record of how the text was read."""
        texts, items = self._input.texts, self._input.items
        if items is not None and items.cells is not None:
            sizes = [len(text.document.words) for text in texts]
            starts = dict(zip((text.name for text in texts), accumulate([0, *sizes]), strict=False))
            words = rows["document"].map(starts) + rows["first"]
            rows = with_own_columns(rows, items, items.region_of_word[words.to_numpy(int)])
        style = self._annotator.splits_hyphens
        return stamped(rows, self._annotator, splits_hyphens=style, **self._reading)


def input_for(style: WordStyle, source: Source, **reading: Unpack[InputKeywords]) -> Input:
    """Return `source` as `annotate` reads it."""
    how = InputOptions(**reading, has_score_options=False, is_book=True)
    return read_input(source, style, defaults.MENTIONS, how)


def entities(mentions: pd.DataFrame) -> pd.DataFrame:
    """Return a row per entity of the rows of `annotate`, with its names, pronouns and places."""
    from pipeline.scoring.characters import entity_table

    table = entity_table(_our_columns(mentions))
    table.attrs = mentions.attrs
    return table


def replace_pronouns(text: Source, mentions: pd.DataFrame) -> str:
    """Return `text` with names for its pronouns. `mentions` are what `annotate` gave for it."""
    from pipeline.scoring.pronouns import without_pronouns

    ours = _our_columns(mentions)
    options: Any = mentions.attrs[KEY]["options"] | {"as_written": True}
    style = SimpleNamespace(splits_hyphens=options.pop("splits_hyphens"))
    texts = input_for(style, text, **options).texts
    own = dict(list(ours.groupby("document")))
    if unknown := own.keys() - {each.name for each in texts}:
        raise UserError(f"The mentions are of another text, which has {called(min(unknown))}.")
    written = (without_pronouns(each, own.get(each.name, ours[:0])) for each in texts)
    return ("\n" if isinstance(texts[0].name, int) else "\n\n").join(written)


def _our_columns(mentions: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `annotate` without a table's own columns, and each mention once."""
    from pipeline.report.row_files import our_column
    from pipeline.scoring.annotation import MENTION_COLUMNS

    options = getattr(mentions, "attrs", {}).get(KEY, {}).get("options", {})
    if "splits_hyphens" not in options or "addressee" in mentions:
        raise UserError("Give the rows that `annotate` returned.")
    ours = pd.DataFrame({name: our_column(mentions, name) for name in MENTION_COLUMNS})
    return ours.drop_duplicates(["document", "first", "last"])


def rerank(resolver: "Annotator", model: "Model", *, candidates: int = 100) -> pd.DataFrame:
    """CoNLL F1 on the project's corpus: of `resolver`, reranked by `model`, and of the best choice.

    The model's weight is set on the development split, and evaluate.split is scored.
    """
    from pipeline.scoring.annotation import require_resolver
    from pipeline.scoring.reranking import rerank_corpus

    count = validate(_RerankArguments, {"candidates": candidates}, "Wrong argument").candidates
    if not loaded(model).has_entities:
        raise UserError(f"{model.name} is a plain language model: it scores no clustering.")
    both = require_resolver(resolver), model
    params = load_params(layout.PARAMS)  # only a project has the corpus's tables
    return rerank_corpus(*both, layout.CORPUS, params.evaluate.split, count, params.report)
