"""What `generate` is asked for, the rows that it gives, and the same as marked text."""

from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError
from pipeline.base.validation import validate
from pipeline.config import Portion, Section
from pipeline.inference.sampling import SamplingSettings
from pipeline.project import defaults
from pipeline.scoring.mentions import located, question_after, require_answers
from pipeline.text.raw import ASKED, Token, format_marks
from pipeline.text.spacing import usual_spacing
from pipeline.text.texts import Text

Stop = Literal["sentence"]
_LONGEST_SENTENCE = 100  # in words, unless a length is given


class _SampleArguments(Section):
    top_p: Portion | None
    stop: Stop | None


def sampling_settings(
    length: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
    top_p: float | None = None,
    stop: Stop | None = None,
) -> SamplingSettings:
    """Return a caller's arguments, checked, with the defaults for those that are None."""
    validate(_SampleArguments, {"top_p": top_p, "stop": stop}, "Wrong argument")
    if stop and length is None:
        length = _LONGEST_SENTENCE
    asked = defaults.with_arguments(
        defaults.GENERATION, length=length, temperature=temperature, seed=seed
    )
    return SamplingSettings(asked.length, asked.temperature, asked.seed, top_p or 1.0, bool(stop))


def as_prompt(text: Text, reads_marks: bool) -> Text:
    """Return `text` with each of its marks kept, under the number that it was given.

    A model that `reads_marks` needs a number on each, and none inside another.
    """
    if text.spans is None:
        raise UserError("A corpus holds no prompts. Give a text, a list of them or a table.")
    marks = [
        each._replace(entity=-1 if each.label == ASKED else int(each.label), dropped=None)
        for each in text.mentions or ()
    ]
    question_after(0, text)  # which checks that a ? comes last
    if reads_marks:
        require_answers([text])
        for outer, inner in pairwise(marks):
            if inner.first <= outer.last:
                raise UserError(f"A prompt's mentions cannot nest, as {located(text, inner)} does.")
    return replace(text, mentions=marks)


def sample_seed(seed: int, prompt: int, sample: int) -> int:
    """Return the seed of a prompt's sample. Prompts count from 0, and samples from 1.

    The very first sample gets `seed` itself. So any sample is drawn again by giving its seed.
    """
    if (prompt, sample) == (0, 1):
        return seed
    state = np.random.SeedSequence([seed, prompt, sample]).generate_state(1)
    return int(state[0]) >> 1  # R's integers have 31 bits


def sample_table(prompt: Text, added: list[Token]) -> pd.DataFrame:
    words, sentences = prompt.document.words, prompt.document.sentence_numbers()
    given = [Token(*each, None, False) for each in zip(words, sentences, strict=True)]
    for entity, label, first, last, _, _ in prompt.kept:
        # A word's row has room for one entity, which is that of its outermost numbered mention.
        if label != ASKED and given[first].entity is None:
            for word in range(first, last + 1):
                given[word] = given[word]._replace(entity=entity, starts_mention=word == first)
    table = pd.DataFrame(given + added, columns=Token._fields).astype({"entity": "Int64"})
    return table.assign(generated=table.index >= len(given))


def as_prose(words: list[Token]) -> str:
    """On one line, with ordinary spacing, and with mentions in numbered brackets."""
    spaces = usual_spacing([each.word for each in words], [0])
    return format_marks(words, ["", *(" " * space for space in spaces)])


def to_text(generated: pd.DataFrame) -> str:
    """The rows of `generate` as a line per sentence, with mentions in numbered brackets."""
    return format_marks(
        Token(word, sentence, None if pd.isna(entity) else entity, starts_mention)
        for word, sentence, entity, starts_mention in generated[list(Token._fields)].to_numpy()
    )
