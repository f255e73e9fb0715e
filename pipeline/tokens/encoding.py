"""Documents as the models see them: token ids, and a gold decision per word."""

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
    """Gold decisions. Each array has one entry per token, and 0 outside mentions."""

    entity: np.ndarray  # the referent by which the entity is known after this token
    referent: np.ndarray  # the same, but NEW on an entity's very first token
    length: np.ndarray  # words left in the mention, this token's included
    offset: np.ndarray  # words of the mention before this token's


@dataclass(frozen=True)
class EncodedDocument:
    """Here a sentence's end counts as a word."""

    number: int  # its `document` in the tables
    tokens: np.ndarray  # with the end token after each sentence; the start token is implied
    mentions: np.ndarray  # [mention, (first token, last token, entity)], in order, no overlap
    roles: TokenRoles = WHOLE_WORDS
    # Opens [token, F]: what a frozen backbone made of the start token, and then of these tokens.
    readings: Callable[[], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.tokens)

    def word_starts(self) -> np.ndarray:
        """The place of each word's first token."""
        return np.flatnonzero(self.roles.starts_word(self.tokens))

    def first_tokens(self) -> np.ndarray:
        return self.tokens[self.word_starts()]

    def word_of_token(self) -> np.ndarray:
        """For each token, the place of its word in the `outline`."""
        return np.cumsum(self.roles.starts_word(self.tokens)) - 1

    def tokens_before_words(self) -> np.ndarray:
        """For each word of the text, how many tokens come before it."""
        words = np.flatnonzero(self.outline.first_tokens() != self.outline.roles.end)
        return self.word_of_token().searchsorted(words)

    def introductions(self) -> dict[int, int]:
        """Each entity's first token, in the order of their referents."""
        found: dict[int, int] = {}
        for first, _, entity in self.mentions.tolist():
            found.setdefault(entity, first)
        return found

    def with_one_more(self) -> Self:
        """A token after the last lets a model say what it expects there."""
        return replace(self, tokens=np.append(self.tokens, self.roles.end))

    @property
    def outline(self) -> "EncodedDocument":
        """The document whose words and labels are the rows of the score tables."""
        return self

    def on_outline(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From a row per decision to a row per word of the `outline`."""
        return columns

    def token_span(self, mention: int) -> tuple[int, int]:
        """The first and last token of a mention of the `outline`."""
        return self.mentions[mention, 0], self.mentions[mention, 1]

    def before(self, token: int) -> Self:
        mentions = self.mentions[self.mentions[:, 1] < token]
        readings = None if (whole := self.readings) is None else lambda: whole()[: token + 1]
        return replace(self, tokens=self.tokens[:token], mentions=mentions, readings=readings)

    def labels(self) -> Labels:
        """Built on demand, so that a corpus in memory costs four bytes a token."""
        labels = Labels(*np.zeros((4, len(self)), dtype=np.int64))
        first, last, entity = self.mentions.T
        _, introduced, index = np.unique(entity, return_index=True, return_inverse=True)
        referents = FIRST_ENTITY + np.argsort(np.argsort(introduced))[index]
        sizes = last - first + 1
        mention = np.repeat(np.arange(len(first)), sizes)
        inside = np.arange(len(mention)) + (first - (np.cumsum(sizes) - sizes))[mention]
        word = np.cumsum(self.roles.starts_word(self.tokens))
        labels.entity[inside] = labels.referent[inside] = referents[mention]
        labels.referent[first[introduced]] = NEW
        labels.length[inside] = word[last[mention]] - word[inside] + 1
        labels.offset[inside] = word[inside] - word[first[mention]]
        return labels


def by_decision(
    document: EncodedDocument, columns: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """From a row per token: the losses of a word's pieces add up, and all else is the first's."""
    starts = document.word_starts()
    return {
        name: np.add.reduceat(values, starts) if name.startswith("nll_") else values[starts]
        for name, values in columns.items()
    }


def by_word(
    documents: Sequence[EncodedDocument], columns: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """From a row per token of all `documents` to a row per word and sentence end."""
    ends, parts = np.cumsum(list(map(len, documents))), []
    for document, end in zip(documents, ends, strict=True):
        own = {name: values[end - len(document) : end] for name, values in columns.items()}
        parts.append(document.on_outline(by_decision(document, own)))
    return {name: np.concatenate([part[name] for part in parts]) for name in columns}


def encode_document(
    number: int,
    word_ids: np.ndarray,
    sentences: np.ndarray,
    mentions: np.ndarray,
    roles: TokenRoles = WHOLE_WORDS,
) -> EncodedDocument:
    """`word_ids` are the words' tokens. `sentences` numbers each word's sentence from 0, and
    `mentions` has word offsets.
    """
    starts = roles.starts_word(word_ids)
    places = np.arange(len(word_ids)) + sentences[np.cumsum(starts) - 1]
    tokens = np.full(places[-1] + 2, roles.end, dtype=np.int32)
    tokens[places] = word_ids
    firsts, lasts = places[starts], places[np.roll(starts, -1)]
    spans = np.column_stack([firsts[mentions[:, 0]], lasts[mentions[:, 1]], mentions[:, 2]])
    return EncodedDocument(number, tokens, spans.astype(np.int32), roles)


def outline_of(number: int, sentences: np.ndarray, mentions: np.ndarray) -> EncodedDocument:
    """As `encode_document`, with one and the same token for every word."""
    word = max(WHOLE_WORDS.start, WHOLE_WORDS.end, WHOLE_WORDS.unknown or 0) + 1
    return encode_document(number, np.full(len(sentences), word), sentences, mentions)
