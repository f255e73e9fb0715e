"""Documents as the models see them: token ids, and a gold decision per word."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.corpus import tables
from pipeline.corpus.split_rows import split_words
from pipeline.tokens.tokeniser import Tokeniser, TokenRoles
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

    def __len__(self) -> int:
        return len(self.tokens)

    def word_starts(self) -> np.ndarray:
        """The place of each word's first token."""
        return np.flatnonzero(self.roles.starts_word(self.tokens))

    def first_tokens(self) -> np.ndarray:
        return self.tokens[self.word_starts()]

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


def by_word(
    documents: Sequence[EncodedDocument], columns: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """From a row per token to a row per word: losses add up, and all else is the first token's."""
    starts = np.flatnonzero(np.concatenate([d.roles.starts_word(d.tokens) for d in documents]))
    return {
        name: np.add.reduceat(values, starts) if name.startswith("nll_") else values[starts]
        for name, values in columns.items()
    }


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


def _kept_mentions(corpus: Path) -> np.ndarray:
    """[mention, (document, first, last, entity)], ordered by document and position."""
    columns = ["document", "first", "last", "entity"]
    parts = [np.empty((0, 4), dtype=np.int32)]
    for batch in tables.read_groups(corpus / "mentions.parquet", [*columns, "dropped"]):
        kept = batch.filter(batch["dropped"].is_null())
        parts.append(np.column_stack([kept[name].to_numpy() for name in columns]))
    return np.asfortranarray(np.concatenate(parts))


def load_split(corpus: Path, split: str, vocabulary: Tokeniser) -> list[EncodedDocument]:
    mentions, roles = _kept_mentions(corpus), vocabulary.roles
    documents = []
    for part in split_words(corpus, split):
        ids = vocabulary.split(part.spellings, part.spelling, part.space_before)
        numbers, first_words = np.unique(part.document, return_index=True)
        each_ids = np.split(ids, np.flatnonzero(roles.starts_word(ids))[first_words])[1:]
        each_sentences = np.split(part.sentence, first_words)[1:]
        for number, own_ids, sentences in zip(numbers, each_ids, each_sentences, strict=True):
            own = mentions[slice(*np.searchsorted(mentions[:, 0], [number, number + 1])), 1:]
            documents.append(encode_document(int(number), own_ids, sentences, own, roles))
    return documents
