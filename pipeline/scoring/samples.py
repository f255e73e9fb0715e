"""The rows that `generate` gives, and the same as marked text."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError
from pipeline.scoring.mentions import located, require_answers
from pipeline.text.marks import Token, format_marks
from pipeline.text.spacing import usual_spacing
from pipeline.text.texts import Text


def as_prompt(text: Text) -> Text:
    """With each of its marks, under the number that it was given."""
    if text.spans is None:
        raise UserError("A corpus holds no prompts. Give a text, a list of them or a table.")
    require_answers([text])
    marks = [each._replace(entity=int(each.label), dropped=None) for each in text.mentions or ()]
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
    for entity, _, first, last, _, _ in prompt.kept:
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
