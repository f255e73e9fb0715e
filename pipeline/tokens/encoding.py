"""Documents as the models see them: token ids, and a gold decision for each word.

A *decision* says whether a word is in a mention, and of which entity. Here a sentence's end counts
as a word. Score tables have a row for each word of a document's *word-level* form. That is the
document itself, unless its tokens are a pretrained model's (see `aligned.py`).

In shapes, T is the number of tokens in a document and M the number of its mentions.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pipeline.tokens.tokeniser import TokenRoles
from pipeline.tokens.words import WHOLE_WORDS

# A referent says what a token refers to: nothing, a new entity, or FIRST_ENTITY + k for the
# k-th entity that the document introduced.
NONE, NEW, FIRST_ENTITY = 0, 1, 2


class Labels(NamedTuple):
    """The gold decisions of a document. Each array is [T], and is 0 outside mentions."""

    entity: np.ndarray  # The referent by which the token's entity is known after this token.
    referent: np.ndarray  # The same as `entity`, but NEW on an entity's very first token.
    length: np.ndarray  # How many words of the mention are left, this token's word included.
    offset: np.ndarray  # How many words of the mention come before this token's word.


@dataclass(frozen=True)
class EncodedDocument:
    """A document's token ids, with its mentions as spans of tokens."""

    number: int  # The document's number in the column `document` of the tables.
    tokens: np.ndarray  # [T]: the end token follows each sentence, and the start token is implied.
    # [M, 3]: each mention's first token, last token and entity. They are in order, with no overlap.
    mentions: np.ndarray
    roles: TokenRoles = WHOLE_WORDS
    # A function that opens the document's frozen states, if a pretrained backbone has read it.
    # They have a row for the start token, and then one for each of `tokens`.
    frozen_states: Callable[[], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.tokens)

    # Its words.

    def word_starts(self) -> np.ndarray:
        """Return the index of each word's first token. Sentence ends count as words."""
        return np.flatnonzero(self.roles.starts_word(self.tokens))

    def first_tokens(self) -> np.ndarray:
        """Return the id of each word's first token. Sentence ends count as words."""
        return self.tokens[self.word_starts()]

    @property
    def word_level(self) -> "EncodedDocument":
        """Return the form of the document whose sentence ends and words are marked: here, itself.

        A subclass for a pretrained model's tokens, which mark neither, returns another document.
        """
        return self

    def word_of_token(self) -> np.ndarray:
        """Return the index of each token's word, with sentence ends counted as words."""
        return np.cumsum(self.roles.starts_word(self.tokens)) - 1

    def tokens_before_words(self) -> np.ndarray:
        """Return how many tokens come before each word of the text. Sentence ends get no entry."""
        word_level = self.word_level
        words = np.flatnonzero(word_level.first_tokens() != word_level.roles.end)
        return self.word_of_token().searchsorted(words)

    def to_word_level(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return a model's named output arrays `columns` unchanged, as they have a row per word.

        Sentence ends count as words. A subclass for a pretrained model's tokens gets a row per
        token instead, and merges those into words.
        """
        return columns

    # Its mentions.

    def token_span(self, mention: int) -> tuple[int, int]:
        """Return the indices of the first and the last token of the mention with this index."""
        return self.mentions[mention, 0], self.mentions[mention, 1]

    def introductions(self) -> dict[int, int]:
        """Return a map from each entity to the index of its first token, in order of appearance."""
        first_token: dict[int, int] = {}
        for first, _, entity in self.mentions.tolist():
            first_token.setdefault(entity, first)
        return first_token

    def labels(self) -> Labels:
        """Return each token's gold labels: its entity, whether that is new, and its mention's span.

        The span is given as the words left in the mention and the words before. All four arrays are
        0 outside mentions. They are built anew on each call, so that a corpus in memory costs four
        bytes a token.
        """
        first, last, entity = self.mentions.T

        # Entities are numbered in the order of their first mentions. Sorting twice gives ranks.
        _, first_mention, entity_index = np.unique(entity, return_index=True, return_inverse=True)
        referent_of_mention = FIRST_ENTITY + np.argsort(np.argsort(first_mention))[entity_index]

        # `inside` lists the tokens of all mentions, and `mention` says whose each of them is.
        sizes = last - first + 1
        mention = np.repeat(np.arange(len(first)), sizes)
        listed_before = np.cumsum(sizes) - sizes
        inside = np.arange(len(mention)) + (first - listed_before)[mention]

        word = np.cumsum(self.roles.starts_word(self.tokens))
        labels = Labels(*np.zeros((4, len(self)), dtype=np.int64))
        labels.entity[inside] = labels.referent[inside] = referent_of_mention[mention]
        labels.referent[first[first_mention]] = NEW
        labels.length[inside] = word[last[mention]] - word[inside] + 1
        labels.offset[inside] = word[inside] - word[first[mention]]
        return labels

    # Longer and shorter copies.

    def with_one_more(self) -> Self:
        """Return a copy with an end token appended, so that a model also predicts what follows."""
        return replace(self, tokens=np.append(self.tokens, self.roles.end))

    def before(self, token: int) -> Self:
        """Return a copy cut off before index `token`, with only the mentions that remain whole."""
        mentions = self.mentions[self.mentions[:, 1] < token]
        open_all_states = self.frozen_states
        # The frozen states have one more row than there are tokens, which is the start token's.
        open_states = None if open_all_states is None else lambda: open_all_states()[: token + 1]
        return replace(
            self, tokens=self.tokens[:token], mentions=mentions, frozen_states=open_states
        )


def encode_document(
    number: int,
    word_ids: np.ndarray,
    sentences: np.ndarray,
    mentions: np.ndarray,
    roles: TokenRoles = WHOLE_WORDS,
) -> EncodedDocument:
    """Return the document with an end token after each sentence, and its mentions in tokens.

    `word_ids` holds the token ids of all words in turn. `sentences` gives each word's sentence,
    counted from 0. `mentions` [M, 3] gives each mention's first word, last word and entity.
    """
    starts_word = roles.starts_word(word_ids)
    # A token moves right by one place for the end token of each earlier sentence.
    sentence_of_token = sentences[np.cumsum(starts_word) - 1]
    places = np.arange(len(word_ids)) + sentence_of_token
    tokens = np.full(places[-1] + 2, roles.end, dtype=np.int32)
    tokens[places] = word_ids

    ends_word = np.roll(starts_word, -1)
    word_firsts, word_lasts = places[starts_word], places[ends_word]
    first_word, last_word, entity = mentions[:, 0], mentions[:, 1], mentions[:, 2]
    spans = np.column_stack([word_firsts[first_word], word_lasts[last_word], entity])
    return EncodedDocument(number, tokens, spans.astype(np.int32), roles)


def word_level_document(
    number: int, sentences: np.ndarray, mentions: np.ndarray
) -> EncodedDocument:
    """Return a document of only sentences and mentions, with one placeholder id for every word.

    `sentences` gives each word's sentence, counted from 0. `mentions` [M, 3] gives each mention's
    first word, last word and entity.
    """
    # Any id will do that is not the start, the end or the unknown token.
    placeholder = max(WHOLE_WORDS.start, WHOLE_WORDS.end, WHOLE_WORDS.unknown or 0) + 1
    return encode_document(number, np.full(len(sentences), placeholder), sentences, mentions)


def by_decision(
    document: EncodedDocument, columns: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return a model's per-token outputs `columns` with the rows of each word's pieces merged.

    Losses, whose names start with `nll_`, are summed, and every other column takes the first
    piece's value. That leaves a row for each point at which the model chooses an entity (decision).
    A pretrained model's tokens each count as a word, so their rows stay as they are.
    """
    starts = document.word_starts()
    return {
        name: np.add.reduceat(values, starts) if name.startswith("nll_") else values[starts]
        for name, values in columns.items()
    }


def by_word(
    documents: Sequence[EncodedDocument], columns: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return a model's per-token outputs `columns` with a row per word and sentence end.

    The rows run through all `documents` in turn. Losses, whose names start with `nll_`, are summed
    over a word's tokens, and most other columns take the first token's value.
    """
    stops = np.cumsum(list(map(len, documents)))
    parts = []
    for document, stop in zip(documents, stops, strict=True):
        start = stop - len(document)
        token_columns = {name: values[start:stop] for name, values in columns.items()}
        parts.append(document.to_word_level(by_decision(document, token_columns)))
    return {name: np.concatenate([part[name] for part in parts]) for name in columns}
