"""Documents as the models see them: one id and one gold decision per predicted token."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.corpus import tables
from pipeline.corpus.vocabulary import END, Vocabulary, split_documents, token_batches

# A referent says what a token refers to: nothing, a new entity, or FIRST_ENTITY + k for the
# k-th entity that the document introduced.
NONE, NEW, FIRST_ENTITY = 0, 1, 2


class Labels(NamedTuple):
    """Gold decisions. Each array has one entry per token, and 0 outside mentions."""

    entity: np.ndarray  # the referent by which the entity is known after this token
    referent: np.ndarray  # the same, but NEW on an entity's very first token
    length: np.ndarray  # tokens left in the mention, this one included
    offset: np.ndarray  # tokens of the mention before this one


@dataclass(frozen=True)
class EncodedDocument:
    number: int  # its `document` in the tables
    tokens: np.ndarray  # its words, with END after each sentence; the start token is implied
    mentions: np.ndarray  # [mention, (first token, last token, entity)], in order, no overlap

    def __len__(self) -> int:
        return len(self.tokens)

    def labels(self) -> Labels:
        """Built on demand, so that a corpus in memory costs four bytes a token."""
        labels = Labels(*np.zeros((4, len(self)), dtype=np.int64))
        first, last, entity = self.mentions.T
        _, introduced, index = np.unique(entity, return_index=True, return_inverse=True)
        referents = FIRST_ENTITY + np.argsort(np.argsort(introduced))[index]
        lengths = last - first + 1
        mention = np.repeat(np.arange(len(first)), lengths)
        offset = np.arange(len(mention)) - (np.cumsum(lengths) - lengths)[mention]
        inside = first[mention] + offset
        labels.entity[inside] = labels.referent[inside] = referents[mention]
        labels.referent[first[introduced]] = NEW
        labels.length[inside] = lengths[mention] - offset
        labels.offset[inside] = offset
        return labels


def encode_document(
    number: int, word_ids: np.ndarray, sentences: np.ndarray, mentions: np.ndarray
) -> EncodedDocument:
    """`sentences` numbers each word's sentence from 0; `mentions` has word offsets."""
    token_of_word = np.arange(len(word_ids)) + sentences
    tokens = np.full(token_of_word[-1] + 2, END, dtype=np.int32)
    tokens[token_of_word] = word_ids
    spans = np.column_stack([token_of_word[mentions[:, :2]], mentions[:, 2]]).astype(np.int32)
    return EncodedDocument(number, tokens, spans)


def _kept_mentions(corpus: Path) -> np.ndarray:
    """[mention, (document, first, last, entity)], ordered by document and position."""
    columns = ["document", "first", "last", "entity"]
    parts = [np.empty((0, 4), dtype=np.int32)]
    for batch in tables.read_groups(corpus / "mentions.parquet", [*columns, "dropped"]):
        kept = batch.filter(batch["dropped"].is_null())
        parts.append(np.column_stack([kept[name].to_numpy() for name in columns]))
    return np.asfortranarray(np.concatenate(parts))


def load_split(corpus: Path, split: str, vocabulary: Vocabulary) -> list[EncodedDocument]:
    mentions = _kept_mentions(corpus)
    documents = []
    # A row group ends where a document ends, so no document spans two batches.
    for batch in token_batches(corpus, split_documents(corpus, split)):
        words = batch["word"]
        ids = vocabulary.encode(words.dictionary.to_pylist())[words.indices.to_numpy()]
        sentences = batch["sentence"].to_numpy()
        numbers, starts, sizes = np.unique(
            batch["document"].to_numpy(), return_index=True, return_counts=True
        )
        for number, start, size in zip(numbers, starts, sizes, strict=True):
            rows = slice(start, start + size)
            own = slice(*np.searchsorted(mentions[:, 0], [number, number + 1]))
            documents.append(
                encode_document(int(number), ids[rows], sentences[rows], mentions[own, 1:])
            )
    return documents
