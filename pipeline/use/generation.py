"""Continuing a user's prompt, which may mark its own mentions."""

from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd

from pipeline.corpus.rules import RuledMention
from pipeline.errors import UserError
from pipeline.inference.model_folder import TrainedModel
from pipeline.inference.sampling import SamplingSettings, continue_prompts
from pipeline.tokens.encoding import FIRST_ENTITY, NONE, EncodedDocument
from pipeline.tokens.tokeniser import Tokeniser
from pipeline.use.notation import Span, Token, parse_marks
from pipeline.use.plain_text import Word, is_unfinished, split_text
from pipeline.use.scoring import warn_of_unknown_words
from pipeline.use.texts import Text, document_of


def read_prompt(vocabulary: Tokeniser, marked: str) -> tuple[Text, EncodedDocument]:
    """Without an end to its last sentence: the model decides where that is."""
    plain, spans = parse_marks(marked.encode(errors="replace").decode())
    sentences, roles = split_text(plain, vocabulary), vocabulary.roles
    mentions = _mentions([word for sentence in sentences for word in sentence], spans)
    text = Text("", document_of(sentences), mentions)
    if not sentences:
        return text, EncodedDocument(0, np.zeros(0, np.int32), np.zeros((0, 3), np.int32), roles)
    text = replace(text, breaks_off=is_unfinished(sentences[-1], plain))
    prompt = text.encode(0, vocabulary, respelled=True)
    words = prompt.first_tokens()
    warn_of_unknown_words(words[words != roles.end] == roles.unknown)
    return text, replace(prompt, tokens=prompt.tokens[:-1])


def continue_prompt(trained: TrainedModel, marked: str, settings: SamplingSettings) -> pd.DataFrame:
    text, prompt = read_prompt(trained.vocabulary, marked)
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

    # The prompt's entities keep their numbers, and new ones count on from the highest.
    given = list(dict.fromkeys(mention.entity for mention in text.kept))
    numbers, unused = dict(enumerate(given, FIRST_ENTITY)), count(max(given, default=0) + 1)
    prompt_words = len(tokens)
    for drawn in continue_prompts(trained.model, [prompt], settings)[0]:
        if drawn.entity != NONE and drawn.entity not in numbers:
            numbers[drawn.entity] = next(unused)
        word = trained.vocabulary.join(drawn.tokens)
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
