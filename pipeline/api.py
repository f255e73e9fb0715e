"""The Python interface. Results are DataFrames; bad input raises `UserError`.

A setting that is left out comes from params.yaml: the project's in its folder, else the one
that a new project starts with. torch is loaded only with the first model.
"""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import pandas as pd

from pipeline.config import Section, validate
from pipeline.corpus.rules import RuledMention
from pipeline.errors import UserError
from pipeline.project import params_anywhere
from pipeline.use.notation import Token, format_marks
from pipeline.use.texts import Text, annotated_texts, plain_text, read_texts, word_columns

if TYPE_CHECKING:
    from pipeline.inference.model_folder import TrainedModel
    from pipeline.model import Model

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
    folder: str | PathLike[str], device: Literal["auto", "cpu", "cuda"] | None = None
) -> "Model":
    """Load a model folder, such as data/models/yanglm-1."""
    from pipeline.inference.model_folder import load_model_folder
    from pipeline.inference.runtime import choose_device
    from pipeline.model import Model

    params = _changed(params_anywhere().evaluate, device=device)
    return Model(**vars(load_model_folder(Path(folder), choose_device(params.device, "device"))))


def score(
    model: "TrainedModel",
    text: str | PathLike[str],
    *,
    tokenized: bool = False,
    particles: int | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """A row per word, with its surprisal in bits given the words before it.

    A `str` is the text itself; a `Path` is a text file, or a corpus file or folder.
    With `tokenized`, plain text has a sentence a line and blanks between its words.
    """
    from pipeline.inference.marginal import FilterSettings
    from pipeline.use.scoring import word_table

    seeds = None if seed is None else [seed]
    params = _changed(params_anywhere().evaluate, particles=particles, filter_seeds=seeds)
    settings = FilterSettings(params.particles, params.resample_below, params.filter_seeds[0])
    return word_table(model, _texts(model, text, tokenized), settings)


def score_mentions(model: "TrainedModel", corpus: str | PathLike[str]) -> pd.DataFrame:
    """A row per kept mention of a corpus file or folder: how predictable its referent was."""
    from pipeline.use.scoring import mention_table

    return mention_table(model, _texts(model, Path(corpus), tokenized=False))


def generate(
    model: "TrainedModel",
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
    from pipeline.use.generation import continue_prompt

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


def _texts(model: "TrainedModel", text: str | PathLike[str], tokenized: bool) -> list[Text]:
    if not isinstance(text, str):
        return read_texts(Path(text), model.vocabulary, model.run.mentions, tokenized)
    if not text.strip():
        raise UserError("There are no words to score.")
    return [plain_text("text", text, model.vocabulary, tokenized)]
