"""Scoring and continuing a user's text with a pretrained model, word by word."""

import math
from itertools import islice

import numpy as np
import pandas as pd

from pipeline.errors import UserError
from pipeline.inference.pretrained import Pretrained
from pipeline.inference.sampling import SamplingSettings
from pipeline.tokens.pretrained import OwnedTokens
from pipeline.use.generation import prompt_rows, prompt_text
from pipeline.use.notation import Token
from pipeline.use.plain_text import split_text
from pipeline.use.scoring import WordScores, progress, word_scores
from pipeline.use.texts import Text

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
    offsets = np.cumsum([0, *map(len, read)])
    losses, firsts = [], []
    for text, tokens, start, stop in zip(texts, owned, offsets, offsets[1:], strict=False):
        # Entry k is the forecast before token k. Without a start token, the first has none.
        nll, blank = (
            np.append([np.nan] * (model.vocabulary.start is None), rows[name][start:stop])
            for name in ("nll", "nll_blank")
        )
        words = np.arange(len(text.document.words))
        losses.append(np.bincount(tokens.word, nll[:-1], len(words)))
        if corrected:
            losses[-1] += _space_correction(model, tokens, blank, len(words))
        first = tokens.word.searchsorted(words)
        has_own = np.append(tokens.word, -1)[first] == words
        place = stop - 1 - len(tokens.ids) + first
        firsts.append(np.where(has_own & (place >= start), place, -1))
    first = np.concatenate(firsts)
    at_words = {name: rows[name][first] for name in ("entropy", "top_tokens", "top_probabilities")}
    at_words["entropy"][first < 0] = at_words["top_probabilities"][first < 0] = np.nan
    bits = np.concatenate(losses)[:, None] / math.log(2)
    nothing = np.full(len(bits), np.nan)
    at_words |= {
        "unknown": np.zeros(len(bits), bool),
        "p_mention": nothing.copy(),
        "p_mention_next": nothing.copy(),
    }
    return word_scores(texts, bits, nothing[:, None], at_words, model.vocabulary.spellings)


def _space_correction(
    model: Pretrained, tokens: OwnedTokens, blank: np.ndarray, words: int
) -> np.ndarray:
    """A leading space says that the word before has ended, so that word pays for it.

    This is the correction of Pimentel and Meister (2024) and of Oh and Schuler (2024).
    """
    opens = np.diff(tokens.word, prepend=-1) > 0
    spaced = np.flatnonzero(opens & model.vocabulary.starts_with_blank[tokens.ids])
    change = np.zeros(words)
    change[tokens.word[spaced]] -= blank[spaced]
    later = spaced[spaced > 0]
    change[tokens.word[later] - 1] += blank[later]
    change[-1] += blank[-1]
    if not len(spaced) or spaced[0]:  # the first word is given that it has no space before it
        change[0] += np.log(max(-np.expm1(-blank[0]), np.finfo(np.float32).eps))
    return change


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
