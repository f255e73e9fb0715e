"""A pretrained model's tokens as a run's tokeniser, with its scores put back on the corpus's words.

Such tokens do not say whether their word goes on, so a model decides anew at each of them. None
ends a sentence, and one may hold two words. A document in these tokens is therefore *aligned* with
a *word-level* document, which has one placeholder for each word and an end token after each
sentence. Score tables have a row for each entry of the word-level document.

In shapes, T is the number of tokens in a document and M the number of its mentions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pipeline.tokens.encoding import FIRST_ENTITY, EncodedDocument, Labels
from pipeline.tokens.pretrained import PretrainedTokens
from pipeline.tokens.tokeniser import Spacing, TokenRoles

# The most tokens that a mention may have. A longer one counts as several in a row.
LONGEST_MENTION = 64
# The columns whose values are referents, which the word-level document may number differently.
_REFERENT_COLUMNS = ("choice", "greedy_referent")
# The columns that say whether a word is in a mention. They are set to 0 at a sentence's end.
_MENTION_COLUMNS = ("says_mention", "p_mention", "p_mention_marginal", "greedy_referent")


@dataclass(frozen=True)
class AlignedDocument(EncodedDocument):
    """A document in a pretrained model's tokens, each of which is tied to a word of the corpus."""

    words: EncodedDocument = field(kw_only=True)  # The word-level document.
    row: np.ndarray = field(kw_only=True)  # [T]: the index of each token's word in `words`.

    @property
    def word_level(self) -> EncodedDocument:
        """Return the same document counted in words, with its mentions as spans of those.

        It has one placeholder token for each word, and an end token after each sentence.
        """
        return self.words

    def word_of_token(self) -> np.ndarray:
        """Return the index of each token's word, with sentence ends counted as words."""
        return self.row

    def token_span(self, mention: int) -> tuple[int, int]:
        """Return the indices of the first and the last token of a mention.

        `mention` is its index in `self.words.mentions`, where mentions span words. One with no
        token of its own gets the next token, or the last if none follows.
        """
        first, last = _token_spans(self.row, self.words.mentions[mention, None])[0]
        first = min(first, len(self) - 1)
        return first, max(first, last)

    def to_word_level(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return a model's per-token outputs `columns` with a row per word and sentence end.

        Losses, whose names start with `nll_`, are summed over a word's tokens. Gold labels and
        predicted mention lengths are recounted in words, and the other columns take the first
        token's value. So a word inside another word's token costs nothing, and shares that token's
        predictions.
        """
        rows = np.arange(len(self.words))
        labels = self.words.labels()
        is_word = self.words.tokens != self.words.roles.end
        # A row with no token of its own takes the token before it.
        first, stop = self.row.searchsorted(rows), self.row.searchsorted(rows, "right")
        first = np.where(first < stop, first, (first - 1).clip(0))

        word_columns = {}
        for name, values in columns.items():
            if name.startswith("nll_"):
                word_columns[name] = np.bincount(self.row, values, len(rows)).astype(values.dtype)
            elif name in Labels._fields:
                word_columns[name] = getattr(labels, name)
            elif name in _MENTION_COLUMNS:
                word_columns[name] = values[first] * is_word
            else:
                word_columns[name] = values[first]

        for name in word_columns.keys() & _REFERENT_COLUMNS:
            word_columns[name] = self._word_level_referents(labels)[word_columns[name]]
        if "predicted_length" in word_columns:
            # The model predicts a length in tokens. It becomes the number of words that they reach.
            in_tokens = word_columns["predicted_length"]
            words_so_far = np.cumsum(is_word)
            last_row = self.row[(first + in_tokens - 1).clip(0, len(self) - 1)]
            in_words = (words_so_far[last_row] - words_so_far + 1).clip(1)
            word_columns["predicted_length"] = in_words * (in_tokens > 0) * is_word
        return word_columns

    def _word_level_referents(self, word_labels: Labels) -> np.ndarray:
        """Return a lookup array from an entity's number in the tokens to its number in the words.

        Both number the entities in order of appearance. They differ only once an entity's first
        mention has no token of its own. `word_labels` are the gold labels of the document's words.
        """
        # Greedy decisions may make up an entity at every token. Those keep their numbers.
        table = np.arange(FIRST_ENTITY + len(self) + 1)
        starts = self.mentions[:, 0]
        table[self.labels().entity[starts]] = word_labels.entity[self.row[starts]]
        return table


class AlignedTokens(PretrainedTokens):
    """A pretrained model's tokeniser, with what it needs to serve as the tokeniser of a run."""

    @cached_property
    def roles(self) -> TokenRoles:
        """Return the special token ids, and flags that say where each token lets words be split.

        The flags say whether a token starts or ends with white space, and whether it can continue a
        word. One id is both the start and the end, none means "unknown", and a model counts each
        token as a word.
        """
        markers = [token for token in (self.start, self.end) if token is not None]
        # The end of the text also ends a word. Without an end token, the start token stands for it.
        starts_blank = self.starts_with_blank.copy()
        starts_blank[markers[-1:]] = True
        spacing = Spacing(
            starts_blank,
            ends_blank=np.array([spelling[-1:].isspace() for spelling in self.spellings]),
            prolongs=np.array([_prolongs(spelling) for spelling in self.spellings]),
        )
        # Only a head reads this start token, and a head needs a model that has one.
        start = markers[0] if markers else 0
        return TokenRoles(start=start, end=start, unknown=None, unfinished=None, spacing=spacing)

    def names(self) -> list[str]:
        """Return each token's text, with any leading space, in the order of the ids."""
        return self.spellings

    def join(self, tokens: Sequence[int]) -> str:
        """Return the word that `tokens` spell, without the white space around it."""
        return self.text_of(tokens).strip()

    def align(
        self, word_level: EncodedDocument, words: Sequence[str], gaps: Sequence[str]
    ) -> AlignedDocument:
        """Return a text as a document in this model's tokens, each with the index of its word.

        The text is each of `words` after the white space in `gaps`. `word_level` gives its sentence
        ends and its mentions as spans of words, and the mentions become spans of tokens. One with
        no token of its own is left out, and one of more than `LONGEST_MENTION` tokens is cut up.
        """
        ids, word_of_token = self.split(words, gaps)
        # The word-level document also has entries for sentence ends, which no token belongs to.
        row_of_word = np.flatnonzero(word_level.tokens != word_level.roles.end).astype(np.int32)
        row = row_of_word[word_of_token]
        spans = _token_spans(row, word_level.mentions).tolist()
        mentions = [
            (start, min(start + LONGEST_MENTION - 1, last), entity)
            for (first, last), entity in zip(spans, word_level.mentions[:, 2], strict=True)
            for start in range(first, last + 1, LONGEST_MENTION)
        ]
        table = np.array(mentions, np.int32).reshape(-1, 3)
        return AlignedDocument(word_level.number, ids, table, self.roles, words=word_level, row=row)


def _token_spans(row: np.ndarray, mentions: np.ndarray) -> np.ndarray:
    """Return [mention, 2]: the first and last token of each of `mentions`, which span words.

    `mentions` [mention, 3] gives each one's first word, last word and entity. `row` is the index of
    each token's word. If a mention has no token, last is first - 1.
    """
    first = row.searchsorted(mentions[:, 0])
    stop = row.searchsorted(mentions[:, 1], "right")
    return np.column_stack([first, stop - 1])


def _prolongs(spelling: str) -> bool:
    """Return whether a token with this text goes on with the word before it, when words are shown.

    It does if it is blank, or starts with a letter, a digit or part of a character (U+FFFD).
    """
    return not spelling.strip() or spelling[0].isalnum() or spelling[0] == "\ufffd"
