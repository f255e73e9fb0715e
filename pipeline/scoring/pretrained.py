"""Scoring and continuing a user's text with a pretrained model, word by word."""

from itertools import islice

import numpy as np
import pandas as pd

from pipeline.base.errors import UserError
from pipeline.base.terminal import progress
from pipeline.inference.pretrained import Pretrained
from pipeline.inference.sampling import SamplingSettings
from pipeline.scoring.generation import prompt_rows, prompt_text
from pipeline.scoring.token_scores import on_words
from pipeline.scoring.words import WordScores
from pipeline.text.marks import Token
from pipeline.text.splitting import split_text
from pipeline.text.texts import Text
from pipeline.tokens.pretrained import OwnedTokens

_MOST_TOKENS_PER_WORD = 16  # at temperature 0, a word might otherwise never end


def _tokens(model: Pretrained, text: Text) -> tuple[OwnedTokens, np.ndarray]:
    """The text's tokens, and what the model reads: the same after its start token."""
    tokens = model.vocabulary.split(text.document.words, text.gaps())
    start = model.vocabulary.start
    return tokens, tokens.ids if start is None else np.insert(tokens.ids, 0, start)


def score_words(model: Pretrained, texts: list[Text], top: int, corrected: bool) -> WordScores:
    owned, read = zip(*(_tokens(model, text) for text in texts), strict=True)
    if not all(len(each.ids) for each in owned):
        raise UserError(f"A text has nothing that the tokeniser of {model.name} can read.")
    with progress(sum(map(len, read))) as bar:
        rows = model.forecasts(read, top, bar.update)
    rows["nll"] = rows["nll"][:, None]
    return on_words(model.vocabulary, texts, list(owned), rows, corrected)


def continue_prompt(model: Pretrained, marked: str, settings: SamplingSettings) -> pd.DataFrame:
    text, vocabulary = prompt_text(model.vocabulary, marked), model.vocabulary
    rows, read = prompt_rows(text), _tokens(model, text)[1].tolist()
    if not read:
        raise UserError(f"{model.name} has no start token, so it needs a prompt.")
    prompt, drawn = vocabulary.text_of(read), []
    draws = model.draw(read, settings.temperature, settings.seed)
    for token in islice(draws, _MOST_TOKENS_PER_WORD * (settings.length + 1)):
        drawn.append(token)
        if vocabulary.starts_with_blank[token] and _words(model, drawn[:-1]) >= settings.length:
            break
    sentences = split_text(vocabulary.text_of(read + drawn), vocabulary)
    new = [
        Token(word.text, number, None, False)
        for number, sentence in enumerate(sentences)
        for word in sentence
        if word.start >= len(prompt)
    ]
    table = pd.DataFrame(rows + new[: settings.length], columns=Token._fields)
    return table.astype({"entity": "Int64"}).assign(generated=table.index >= len(rows))


def _words(model: Pretrained, tokens: list[int]) -> int:
    return sum(map(len, split_text(model.vocabulary.text_of(tokens), model.vocabulary)))
