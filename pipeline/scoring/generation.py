"""Continuing a user's prompt, which may mark its own mentions."""

from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd

from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.sampling import SamplingSettings, continue_prompts
from pipeline.scoring.words import warn_of_unknown_words
from pipeline.text.marks import Token
from pipeline.text.splitting import WordStyle
from pipeline.text.texts import Text, marked_text
from pipeline.tokens.encoding import FIRST_ENTITY, NONE, EncodedDocument
from pipeline.tokens.texts import encode_text
from pipeline.tokens.tokeniser import Tokeniser


def prompt_text(vocabulary: WordStyle, marked: str) -> Text:
    marked = marked.encode(errors="replace").decode()
    return marked_text("", marked, vocabulary, tokenized=False, what="the prompt")


def read_prompt(vocabulary: Tokeniser, marked: str) -> tuple[Text, EncodedDocument]:
    """Without an end to its last sentence: the model decides where that is."""
    text, roles = prompt_text(vocabulary, marked), vocabulary.roles
    if not text.document.words:
        return text, EncodedDocument(0, np.zeros(0, np.int32), np.zeros((0, 3), np.int32), roles)
    prompt = encode_text(text, 0, vocabulary, respelled=True)
    if roles.spacing:  # it has no token for a sentence's end
        return text, prompt
    words = prompt.first_tokens()
    warn_of_unknown_words(words[words != roles.end] == roles.unknown)
    return text, replace(prompt, tokens=prompt.tokens[:-1])


def prompt_rows(text: Text) -> list[Token]:
    document = text.document
    tokens = [
        Token(word, sentence, None, False)
        for word, sentence in zip(document.words, document.sentence_numbers(), strict=True)
    ]
    for mention in text.kept:
        for index in range(mention.first, mention.last + 1):
            tokens[index] = tokens[index]._replace(
                entity=mention.entity, starts_mention=index == mention.first
            )
    return tokens


def continue_prompt(trained: TrainedModel, marked: str, settings: SamplingSettings) -> pd.DataFrame:
    text, prompt = read_prompt(trained.vocabulary, marked)
    tokens = prompt_rows(text)
    # The prompt's entities keep their numbers, and new ones count on from the highest.
    given = list(dict.fromkeys(mention.entity for mention in text.kept))
    numbers, unused = dict(enumerate(given, FIRST_ENTITY)), count(max(given, default=0) + 1)
    prompt_words = len(tokens)
    # Where no token ends a sentence, the model's count starts from 0 after the prompt.
    lines = tokens[-1].sentence if tokens and trained.vocabulary.roles.spacing else 0
    prompts = trained.model.backbone.with_readings([prompt])
    for drawn in continue_prompts(trained.model, prompts, settings)[0]:
        if drawn.entity != NONE and drawn.entity not in numbers:
            numbers[drawn.entity] = next(unused)
        word = trained.vocabulary.join(drawn.tokens)
        entity = numbers.get(drawn.entity)
        tokens.append(Token(word, lines + drawn.sentence, entity, drawn.starts_mention))
    table = pd.DataFrame(tokens).astype({"entity": "Int64"})
    return table.assign(generated=table.index >= prompt_words)
