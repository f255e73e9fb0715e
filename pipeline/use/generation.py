"""Continuing a user's prompt, which may mark its own mentions."""

from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd

from pipeline.corpus.encoding import FIRST_ENTITY, NONE, EncodedDocument
from pipeline.corpus.rules import RuledMention
from pipeline.corpus.vocabulary import END, UNKNOWN
from pipeline.errors import UserError
from pipeline.training.model_folder import TrainedModel
from pipeline.use.notation import Span, Token, parse_marks
from pipeline.use.plain_text import Word, split_text
from pipeline.use.sampling import SamplingSettings, continue_prompts
from pipeline.use.scoring import warn_of_unknown_words
from pipeline.use.texts import Text, document_of


def continue_prompt(trained: TrainedModel, marked: str, settings: SamplingSettings) -> pd.DataFrame:
    vocabulary = trained.vocabulary
    text, spans = parse_marks(marked.encode(errors="replace").decode())
    sentences = split_text(text, vocabulary)
    document = document_of(sentences)
    mentions = _mentions([word for sentence in sentences for word in sentence], spans)

    tokens = [
        Token(word, sentence, None, False)
        for word, sentence in zip(document.words, document.sentence_numbers(), strict=True)
    ]
    for mention in mentions:
        for index in range(mention.first, mention.last + 1):
            tokens[index] = tokens[index]._replace(
                entity=mention.entity, starts_mention=index == mention.first
            )
    if tokens:
        prompt = Text("", document, mentions).encode(0, vocabulary, respelled=True)
        prompt = replace(prompt, tokens=prompt.tokens[:-1])  # the model decides where it ends
        warn_of_unknown_words(prompt.tokens[prompt.tokens != END] == UNKNOWN)
    else:
        prompt = EncodedDocument(0, np.zeros(0, dtype=np.int32), np.zeros((0, 3), dtype=np.int32))

    # The prompt's entities keep their numbers, and new ones count on from the highest.
    given = list(dict.fromkeys(mention.entity for mention in mentions))
    numbers, unused = dict(enumerate(given, FIRST_ENTITY)), count(max(given, default=0) + 1)
    prompt_words = len(tokens)
    for drawn in continue_prompts(trained.model, [prompt], settings)[0]:
        if drawn.entity != NONE and drawn.entity not in numbers:
            numbers[drawn.entity] = next(unused)
        word = vocabulary.tokens[drawn.word]
        tokens.append(Token(word, drawn.sentence, numbers.get(drawn.entity), drawn.starts_mention))
    table = pd.DataFrame(tokens).astype({"entity": "Int64"})
    return table.assign(generated=table.index >= prompt_words)


def _mentions(words: list[Word], spans: list[Span]) -> list[RuledMention]:
    mentions: list[RuledMention] = []
    for start, stop, entity in spans:
        inside = [
            i
            for i, word in enumerate(words)
            if word.start < stop and start < word.start + len(word.text)
        ]
        if mentions and inside[0] <= mentions[-1].last:
            raise UserError(f"Two mentions of the prompt share the word {words[inside[0]].text!r}.")
        mentions.append(RuledMention(entity, str(entity), inside[0], inside[-1], False, None))
    return mentions
