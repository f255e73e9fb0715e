"""A pretrained model's tokens as a run's tokeniser, with its scores put back on the corpus's words.

Such tokens do not say whether their word goes on, so a model decides anew at each of them. None
ends a sentence, and one may hold two words.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pipeline.tokens.encoding import (
    FIRST_ENTITY,
    EncodedDocument,
    Labels,
)
from pipeline.tokens.pretrained import PretrainedTokens
from pipeline.tokens.tokeniser import Spacing, TokenRoles

LONGEST_MENTION = 64  # in tokens; a longer one counts as several in a row
_REFERENTS = ("choice", "greedy_referent")
_OF_MENTIONS = ("says_mention", "p_mention", "p_mention_marginal", "greedy_referent")


@dataclass(frozen=True)
class AlignedDocument(EncodedDocument):
    words: EncodedDocument = field(kw_only=True)  # the outline
    row: np.ndarray = field(kw_only=True)  # for each token, the place of its word in the outline

    @property
    def outline(self) -> EncodedDocument:
        return self.words

    def word_of_token(self) -> np.ndarray:
        return self.row

    def token_span(self, mention: int) -> tuple[int, int]:
        first, last = _token_spans(self.row, self.words.mentions[mention, None])[0]
        first = min(first, len(self) - 1)
        return first, max(first, last)

    def on_outline(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A word inside another's token costs nothing, and shares that token's decisions."""
        places, labels = np.arange(len(self.words)), self.words.labels()
        first, stop = self.row.searchsorted(places), self.row.searchsorted(places, "right")
        first = np.where(first < stop, first, (first - 1).clip(0))
        is_word, found = self.words.tokens != self.words.roles.end, {}
        for name, values in columns.items():
            if name.startswith("nll_"):
                found[name] = np.bincount(self.row, values, len(places)).astype(values.dtype)
            elif name in Labels._fields:
                found[name] = getattr(labels, name)
            else:
                found[name] = values[first] * is_word if name in _OF_MENTIONS else values[first]
        for name in found.keys() & _REFERENTS:
            found[name] = self._outline_referents(labels)[found[name]]
        if "predicted_length" in found:
            tokens, word = found["predicted_length"], np.cumsum(is_word)
            last = self.row[(first + tokens - 1).clip(0, len(self) - 1)]
            found["predicted_length"] = (word[last] - word + 1).clip(1) * (tokens > 0) * is_word
        return found

    def _outline_referents(self, labels: Labels) -> np.ndarray:
        """By referent here. The two differ after a first mention with no token of its own."""
        starts = self.mentions[:, 0]
        table = np.arange(FIRST_ENTITY + len(self) + 1)  # greedy may make up entities
        table[self.labels().entity[starts]] = labels.entity[self.row[starts]]
        return table


def _token_spans(row: np.ndarray, mentions: np.ndarray) -> np.ndarray:
    first, stop = row.searchsorted(mentions[:, 0]), row.searchsorted(mentions[:, 1], "right")
    return np.column_stack([first, stop - 1])


class AlignedTokens(PretrainedTokens):
    @cached_property
    def roles(self) -> TokenRoles:
        starts_blank = self.starts_with_blank.copy()
        marks = [each for each in (self.start, self.end) if each is not None]
        starts_blank[marks[-1:]] = True
        spacing = Spacing(
            starts_blank,
            np.array([each[-1:].isspace() for each in self.spellings]),
            np.array([_prolongs(each) for each in self.spellings]),
        )
        start = marks[0] if marks else 0  # only a head reads it, and needs a model that has one
        return TokenRoles(start, start, None, None, spacing)

    def names(self) -> list[str]:
        return self.spellings

    def join(self, tokens: Sequence[int]) -> str:
        return self.text_of(tokens).strip()

    def align(
        self, outline: EncodedDocument, words: Sequence[str], gaps: Sequence[str]
    ) -> AlignedDocument:
        ids, word = self.split(words, gaps)
        row = np.flatnonzero(outline.tokens != outline.roles.end).astype(np.int32)[word]
        spans = _token_spans(row, outline.mentions).tolist()
        mentions = [
            (start, min(start + LONGEST_MENTION - 1, last), entity)
            for (first, last), entity in zip(spans, outline.mentions[:, 2], strict=True)
            for start in range(first, last + 1, LONGEST_MENTION)
        ]
        table = np.array(mentions, np.int32).reshape(-1, 3)
        return AlignedDocument(outline.number, ids, table, self.roles, words=outline, row=row)


def _prolongs(spelling: str) -> bool:
    return not spelling.strip() or spelling[0].isalnum() or spelling[0] == "\ufffd"
