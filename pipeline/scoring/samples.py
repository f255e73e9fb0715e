"""The rows that `generate` gives, and the same as marked text."""

import pandas as pd

from pipeline.text.marks import Token, format_marks
from pipeline.text.texts import Text


def sample_table(prompt: Text, added: list[Token]) -> pd.DataFrame:
    words, sentences = prompt.document.words, prompt.document.sentence_numbers()
    given = [Token(*each, None, False) for each in zip(words, sentences, strict=True)]
    for entity, _, first, last, _, _ in prompt.kept:
        for word in range(first, last + 1):
            given[word] = given[word]._replace(entity=entity, starts_mention=word == first)
    table = pd.DataFrame(given + added, columns=Token._fields).astype({"entity": "Int64"})
    return table.assign(generated=table.index >= len(given))


def to_text(generated: pd.DataFrame) -> str:
    """The rows of `generate` as a line per sentence, with mentions in numbered brackets."""
    return format_marks(
        Token(word, sentence, None if pd.isna(entity) else entity, starts_mention)
        for word, sentence, entity, starts_mention in generated[list(Token._fields)].to_numpy()
    )
