"""The settings and prompts that `generate` takes, and its samples as rows and as marked text.

*Marked text* has its mentions in brackets with their entities' numbers, as in "[Mary]1 left."
"""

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
from pipeline.scoring.mentions import describe_mention, question_after, require_answers
from pipeline.text.raw import ASKED, Token, format_marks
from pipeline.text.spacing import usual_spacing
from pipeline.text.texts import Text

Stop = Literal["sentence"]
# A sample that stops with its sentence has at most this many words by default.
_LONGEST_SENTENCE = 100


class _SampleArguments(Section):
    """The limits of those sampling arguments that params.yaml does not have."""

    top_p: Portion | None
    stop: Stop | None


def sampling_settings(
    length: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
    top_p: float | None = None,
    stop: Stop | None = None,
) -> SamplingSettings:
    """Return the checked settings for sampling, with defaults for the arguments that are None."""
    validate(_SampleArguments, {"top_p": top_p, "stop": stop}, "Wrong argument")
    if stop and length is None:
        length = _LONGEST_SENTENCE
    params = defaults.with_arguments(
        defaults.GENERATION, length=length, temperature=temperature, seed=seed
    )
    if not top_p:
        top_p = 1.0
    return SamplingSettings(params.length, params.temperature, params.seed, top_p, bool(stop))


def as_prompt(text: Text, reads_marks: bool) -> Text:
    """Return `text` ready to be continued, with each mention marked as in `[Mary]1` kept.

    The user's numbers become the entities' ids. Raise UserError if it cannot be a prompt. If the
    model takes mentions as input (`reads_marks`), each needs a number, and none may nest.
    """
    if text.spans is None:
        raise UserError("A corpus holds no prompts. Give a text, a list of them or a table.")
    marks = [
        mention._replace(entity=-1 if mention.label == ASKED else int(mention.label), dropped=None)
        for mention in text.mentions or ()
    ]
    question_after(0, text)  # This raises unless a mention with a ? comes last.
    if reads_marks:
        require_answers([text])
        for outer, inner in pairwise(marks):
            if inner.first <= outer.last:
                raise UserError(
                    f"A prompt's mentions cannot nest, as {describe_mention(text, inner)} does."
                )
    return replace(text, mentions=marks)


def sample_seed(seed: int, prompt: int, sample: int) -> int:
    """Return the seed of a prompt's sample. Prompts count from 0, and samples from 1.

    The very first sample gets `seed` itself. So any sample is drawn again by giving its seed.
    """
    if (prompt, sample) == (0, 1):
        return seed
    state = np.random.SeedSequence([seed, prompt, sample]).generate_state(1)
    return int(state[0]) >> 1  # R's integers have 31 bits.


def sample_table(prompt: Text, added: list[Token]) -> pd.DataFrame:
    """Return a table with a row per word of `prompt`, and then per sampled word in `added`.

    The columns are `word`, `sentence`, `entity`, `starts_mention` and `generated`, which is true
    for the added words.
    """
    words, sentences = prompt.document.words, prompt.document.sentence_numbers()
    tokens = [
        Token(word, sentence, None, False) for word, sentence in zip(words, sentences, strict=True)
    ]
    for entity, label, first, last, _, _ in prompt.kept:
        # A word's row has room for one entity, which is that of its outermost numbered mention.
        if label != ASKED and tokens[first].entity is None:
            for index in range(first, last + 1):
                tokens[index] = tokens[index]._replace(entity=entity, starts_mention=index == first)
    table = pd.DataFrame(tokens + added, columns=Token._fields).astype({"entity": "Int64"})
    return table.assign(generated=table.index >= len(tokens))


def as_prose(words: list[Token]) -> str:
    """Return `words` as one line, with ordinary spacing and mentions in numbered brackets."""
    space_after = usual_spacing([token.word for token in words], [0])
    gaps = [" " if has_space else "" for has_space in space_after]
    return format_marks(words, ["", *gaps])


def to_text(generated: pd.DataFrame) -> str:
    """Return the table of words from `generate` as text, with a line per sentence.

    Mentions are in numbered brackets, as in `[Mary]1`.
    """
    return format_marks(
        Token(word, sentence, None if pd.isna(entity) else entity, starts_mention)
        for word, sentence, entity, starts_mention in generated[list(Token._fields)].to_numpy()
    )
