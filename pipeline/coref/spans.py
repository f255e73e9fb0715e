"""Finding mentions: a vector and a score for spans of words (eq. 3.1 and 3.2 of Kunz's thesis).

    g_i    = [x_START(i), x_END(i), the attended head of i, the width of i]     (3.1)
    s_m(i) = w_m . FFNN_m(g_i)                                                  (3.2)

A *span* is a run of words within a sentence. A document is read in *passages* of a fixed size, so
that time is linear in its length. In each passage, a cheap *rough score* picks a shortlist from all
spans, and eq. 3.2 picks the spans to keep from that shortlist.

Shapes: a passage has W words and A spans, of which S are on the shortlist and M are kept. F is the
width of the encoder's states, and H the size of a span's vector.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ResolverModel
from pipeline.kernels.onednn import WideLinear
from pipeline.text.document import Document

# Stored weights are indexed by these classes, so their order is fixed. In a language other than
# English, only the encoder's states tell pronouns apart.
_WORDS_OF_PRONOUN_CLASSES = (
    "i me my mine myself",
    "we us our ours ourselves",
    "you your yours yourself yourselves thou thee thy",
    "he him his himself",
    "she her hers herself",
    "it its itself",
    "they them their theirs themselves",
    "this that these those",
)
PRONOUN_CLASSES = len(_WORDS_OF_PRONOUN_CLASSES) + 1  # Class 0 is for all other words.
_PRONOUN_CLASS_OF = {
    word: number
    for number, words in enumerate(_WORDS_OF_PRONOUN_CLASSES, 1)
    for word in words.split()
}
_UNKNOWN_SPEAKERS = (None, "", "-", "_")

_DOUBLE_QUOTES = {"\u201c", "\u201d", '"', "``", "''"}
_SINGLE_QUOTES = {"\u2018", "\u2019", "'", "`"}
_OPENING_QUOTES = {"\u201c", "\u2018", "``", "`"}
_STRAIGHT_QUOTES = {'"', "'"}  # Only their position tells whether these open or close.

_BAG_SIZE = 256  # A bag of words has this many columns, into which the words are hashed.
_SHORTLISTED_PER_KEPT = 2  # The shortlist has this many spans for each that is to be kept.
_LIKELY_LOGIT = 0.0  # Above this logit, a span is more likely a mention than not.
# A short text keeps this many spans, or one per word, since half its words may be mentions.
_FEWEST_KEPT = 16


# From a document to passages


class Passage(NamedTuple):
    """A stretch of W words of a document, with all that the resolver is told about each word."""

    start: int  # the position of its first word in the document
    states: Tensor  # [W, F] the encoder's states
    sentence: Tensor  # [W] the number of the word's sentence in the document
    spelling: Tensor  # [W] a hash of the word in lower case
    pronoun: Tensor  # [W] the word's pronoun class, or 0 if it is no pronoun
    speaker: Tensor  # [W] a number for the speaker whom the corpus names, or 0 if it names none
    turn: Tensor  # [W] how many turns of dialogue have begun in the document
    is_quoted: Tensor  # [W] 1 inside quotation marks, and 0 outside
    genre: int  # the number of the document's genre, or 0 if that is unknown


def split_into_passages(
    document: Document, states: Iterable[Tensor], size: int, genres: Sequence[str]
) -> Iterator[Passage]:
    """Yield the document in stretches of about `size` words, with each word's vector and features.

    `states` gives the encoder's word vectors in chunks [words, width] of any length, and is read
    only as far as needed. `genres` are those that the resolver knows, and are numbered from 1.
    """
    words = [word.lower() for word in document.words]
    speakers = document.speakers or [""] * len(words)
    speaker_numbers: dict[str | None, int] = dict.fromkeys(_UNKNOWN_SPEAKERS, 0)
    # The rows of this [6, words] are the fields of a Passage, from `sentence` to `is_quoted`.
    word_facts = torch.tensor(
        [
            list(document.sentence_numbers()),
            [zlib.crc32(word.encode(errors="replace")) for word in words],
            [_PRONOUN_CLASS_OF.get(word, 0) for word in words],
            [speaker_numbers.setdefault(speaker, len(speaker_numbers)) for speaker in speakers],
            *zip(*dialogue_turns(document), strict=True),
        ]
    )
    genre = genres.index(document.genre) + 1 if document.genre in genres else 0

    chunks = iter(states)
    unused_states: list[Tensor] = []
    for start, stop in pairwise(_passage_bounds(document, size)):
        while sum(map(len, unused_states)) < stop - start:
            unused_states.append(next(chunks))
        passage_states, *unused_states = torch.cat(unused_states).tensor_split([stop - start])
        passage_facts = word_facts[:, start:stop].to(passage_states.device)
        yield Passage._make([start, passage_states, *passage_facts, genre])


def _passage_bounds(document: Document, size: int) -> list[int]:
    """Return the word positions that cut the document into passages of about `size` words.

    They begin with 0 and end with the number of words. The cuts are evenly spaced, but each moves
    back to the start of its sentence if that is near.
    """
    word_count = len(document.words)
    passage_count = max(1, round(word_count / size))
    even_cuts = np.linspace(0, word_count, passage_count + 1).astype(int)[:-1]
    sentence_starts = np.array(document.sentence_starts)
    moved_cuts = sentence_starts[sentence_starts.searchsorted(even_cuts, "right") - 1]
    is_near = even_cuts - moved_cuts < size // 2
    return [*np.where(is_near, moved_cuts, even_cuts).tolist(), word_count]


def dialogue_turns(document: Document) -> Iterator[tuple[int, bool]]:
    """Yield for each word how many turns of dialogue have begun, and whether the word is quoted.

    Only quotation marks tell, and only the commoner of the double and the single ones. A quotation
    begins a turn, unless another one has ended in the same sentence, as in '"No," said he, "no."'.
    """
    words = document.words
    # The -1 is the neighbour of both the last word and, by wrapping round, the first.
    sentences = [*document.sentence_numbers(), -1]
    marks = max(_DOUBLE_QUOTES, _SINGLE_QUOTES, key=lambda kind: sum(w in kind for w in words))
    turn, is_quoted, last_closing_sentence = 0, False, -1
    for position, word in enumerate(words):
        if word in marks:
            sentence = sentences[position]
            starts_sentence = sentences[position - 1] != sentence
            ends_sentence = sentences[position + 1] != sentence
            previous = words[position - 1] if position else ""
            # A single mark is an apostrophe in "the boys' hats" and in "goin' home".
            is_apostrophe = (
                marks is _SINGLE_QUOTES and previous.endswith(("s", "in")) and not ends_sentence
            )
            may_open = word in _STRAIGHT_QUOTES and not (ends_sentence or is_apostrophe)
            if word in _OPENING_QUOTES or (may_open and (starts_sentence or not is_quoted)):
                if not is_quoted and sentence != last_closing_sentence:
                    turn += 1
                is_quoted = True
            elif is_quoted and not is_apostrophe:
                is_quoted, last_closing_sentence = False, sentence
        yield turn, is_quoted


# From a passage to its likely mentions


@dataclass(frozen=True)
class Spans:
    """M kept spans in the order of the text, with all that a later passage needs to know of them.

    The fields from `sentence` to `is_quoted` are those that a Passage gives the span's first word.
    """

    first: Tensor  # [M] the position of the first word in the document
    last: Tensor  # [M] the position of the last word, which is included
    score: Tensor  # [M] s_m of eq. 3.2, the logit of being a mention
    vector: Tensor  # [M, H] g of eq. 3.1
    sentence: Tensor  # [M]
    speaker: Tensor  # [M]
    turn: Tensor  # [M]
    is_quoted: Tensor  # [M]
    pronoun: Tensor  # [M] the pronoun class of a span of one word, and otherwise 0
    spelling: Tensor  # [M, 3] hashes of all its words together, of the first, and of the last
    bags: Tensor  # [M, 2, _BAG_SIZE] its words, weighted evenly and by attention; of unit length
    head: Tensor  # [M, H] the attended head of eq. 3.1, of unit length

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, index: Tensor | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def type_features(self) -> Tensor:
        """Return the features from which each span's entity type, such as "person", is predicted.

        They are its vector and that of its attended head, joined as [spans, 2 * span_size].
        """
        # The factor gives the head's entries a mean square of 1.
        return torch.cat([self.vector, self.head * self.head.shape[1] ** 0.5], dim=1)

    def preceded_by(self, earlier: Self | None) -> Self:
        """Return the spans `earlier`, if there are any, followed by these spans.

        No gradient reaches `earlier`, since those come from passages that are already done.
        """
        if earlier is None:
            return self
        joined = (
            torch.cat([getattr(earlier, field.name).detach(), getattr(self, field.name)])
            for field in fields(self)
        )
        return type(self)(*joined)


class MentionLogits(NamedTuple):
    """Some spans of a passage, each with the logit of its being a mention."""

    first: Tensor  # [spans] the position of the first word in the passage, not in the document
    last: Tensor  # [spans] the position of the last word, which is included
    logit: Tensor  # [spans]


class MentionFinder(nn.Module):
    """The first half of the resolver's network, which finds a passage's likely mentions."""

    # These standardise the encoder's states, and are measured on the training split.
    mean: Tensor  # [F]
    spread: Tensor  # [F] the standard deviation

    def __init__(self, settings: ResolverModel, width: int) -> None:
        """Make the layers for an encoder whose states have `width` numbers per word."""
        super().__init__()
        self.settings = settings
        word_size, span_size = settings.word_size, settings.span_size
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.words = nn.Sequential(
            nn.Dropout(settings.input_dropout),
            WideLinear(width, word_size),
            nn.GELU(),
            nn.Dropout(settings.dropout),
        )
        # `parts` gives a word's vectors as a span's start, as its end and as its head.
        self.parts = WideLinear(word_size, 3 * span_size)
        # `outside` gives half a vector as the word before a span, and half as the word after one.
        self.outside = WideLinear(word_size, span_size)
        self.attention = nn.Linear(word_size, 1)
        # A width has a vector for eq. 3.1, and in its last column a bias for the rough score.
        self.widths = nn.Embedding(settings.longest_mention, span_size + 1)
        nn.init.normal_(self.widths.weight, std=0.02)
        self.rough_start = WideLinear(span_size, span_size + 1)
        self.rough_end = WideLinear(span_size, span_size + 1)
        self.span = nn.Sequential(
            nn.GELU(), nn.Linear(span_size, span_size), nn.LayerNorm(span_size)
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.mention = nn.Sequential(
            nn.Linear(span_size, span_size),
            nn.GELU(),
            nn.Dropout(settings.dropout),
            nn.Linear(span_size, 1),
        )

    def forward(self, passage: Passage) -> tuple[Spans, list[MentionLogits]]:
        """Return the passage's likeliest mentions, and two sets of mention logits for training.

        The first set has a cheap score for every possible span. The second has the full score for
        the shortlist that the cheap one picks, and from which the mentions are kept.
        """
        standardised = (passage.states.to(self.mean.dtype) - self.mean).div_(self.spread)
        words = self.words(standardised)  # [W, word_size]
        starts, ends, heads = self._word_roles(words)  # each [W, H]

        # A cheap score from its two ends thins the spans out, before eq. 3.2 judges the rest.
        rough = self._rough_scores(passage, starts, ends)
        quota = max(min(_FEWEST_KEPT, len(words)), int(self.settings.spans_per_word * len(words)))
        shortlist_size = _SHORTLISTED_PER_KEPT * self._count_to_keep(rough.logit, quota)
        shortlist = _best_indices(rough.logit, shortlist_size)  # [S]
        first, last = rough.first[shortlist], rough.last[shortlist]

        # Eq. 3.1: g = [x_START, x_END, the attended head, the width]. Each part has been through
        # a linear layer, so their sum stands for a linear layer on the concatenation.
        positions = torch.arange(len(words), device=words.device)
        is_inside = (first[:, None] <= positions) & (positions <= last[:, None])  # [S, W]
        attention = self.attention(words).T.where(is_inside, -torch.inf).softmax(1)  # [S, W]
        head = attention @ heads  # [S, H]
        width = self.widths(last - first)[:, :-1]  # [S, H]
        summed = starts.index_select(0, first) + ends.index_select(0, last) + head + width
        vector = self.span(summed)  # [S, H]

        # Eq. 3.2: s_m = w . FFNN(g), to which we add the rough score.
        score = self.mention(self.dropout(vector))[:, 0] + rough.logit[shortlist]  # [S]

        # Mentions may nest, but no format of corpora lets those of one entity cross.
        eligible = score.masked_fill(_crosses_a_better_span(first, last, score), -torch.inf)
        kept = _best_indices(eligible, self._count_to_keep(eligible, quota))  # [M]
        word_weights = torch.stack([is_inside[kept].to(attention.dtype), attention[kept]], dim=1)
        spans = _make_spans(
            passage, first[kept], last[kept], word_weights, score[kept], vector[kept], head[kept]
        )
        return spans, [rough, MentionLogits(first, last, score)]

    def _word_roles(self, words: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each word's vectors as a span's start, end and head, each [words, span_size].

        A start also sees the word before it, and an end the word after it.
        """
        starts, ends, heads = self.parts(words).chunk(3, dim=1)
        # A row of zeros on either side stands for the words beyond the passage.
        neighbours = functional.pad(self.outside(words), (0, 0, 1, 1))  # [W + 2, H]
        before, after = neighbours.tensor_split(2, dim=1)
        # The word before goes into the first half of the columns, and the word after into the rest.
        starts = starts + functional.pad(before[:-2], (0, after.shape[1]))
        ends = ends + functional.pad(after[2:], (before.shape[1], 0))
        return starts, ends, heads

    def _rough_scores(self, passage: Passage, starts: Tensor, ends: Tensor) -> MentionLogits:
        """Return every span that is in one sentence and not too long, with a cheap mention logit.

        `starts` and `ends` [words, span_size] are the words' vectors as a span's first and last
        word.
        """
        longest = self.settings.longest_mention
        padded_sentences = functional.pad(passage.sentence, (0, longest - 1), value=-1)
        sentences_ahead = padded_sentences.unfold(0, longest, 1)  # [W, longest]
        # A span of one word has the width 0.
        first, width = (sentences_ahead == passage.sentence[:, None]).nonzero(as_tuple=True)
        last = first + width

        # Column 0 scores a word by itself, and the other columns how well two words go together.
        as_first = self.rough_start(functional.gelu(starts))  # [W, 1 + H]
        as_last = self.rough_end(functional.gelu(ends))  # [W, 1 + H]
        pair_scores = as_first[:, 1:] @ as_last[:, 1:].T / starts.shape[1] ** 0.5  # [W, W]
        pair_scores = pair_scores + as_first[:, :1] + as_last[:, 0]
        logit = pair_scores.flatten().index_select(0, first * len(starts) + last)  # [A]
        # The fixed terms say that few spans are mentions, and fewer long ones.
        prior = 5 * self.widths.weight[:, -1].index_select(0, width) - 2 - width.log1p()
        return MentionLogits(first, last, logit + prior)

    def _count_to_keep(self, logits: Tensor, quota: int) -> int:
        """Return how many spans to keep as candidate mentions, given their mention `logits`.

        That is `quota`, or outside training the number of positive logits if that is more.
        """
        if self.training:
            return quota
        return max(quota, int((logits > _LIKELY_LOGIT).sum()))


def _best_indices(scores: Tensor, count: int) -> Tensor:
    """Return the indices of the `count` highest finite scores, from the lowest index up."""
    finite_count = int(scores.isfinite().sum())
    return scores.topk(min(count, finite_count)).indices.sort().values


def _crosses_a_better_span(first: Tensor, last: Tensor, score: Tensor) -> Tensor:
    """Return a mask [spans] of those that cross one with a higher score. In a tie the earlier wins.

    Two spans cross if they overlap and neither lies inside the other.
    """
    # At [i, j], span j starts inside span i and ends after it.
    crosses = (first[:, None] < first) & (first <= last[:, None]) & (last[:, None] < last)
    loses_to_later = crosses & (score > score[:, None])
    loses_to_earlier = crosses.T & (score >= score[:, None])
    return (loses_to_later | loses_to_earlier).any(1)


def _make_spans(
    passage: Passage,
    first: Tensor,
    last: Tensor,
    word_weights: Tensor,
    score: Tensor,
    vector: Tensor,
    head: Tensor,
) -> Spans:
    """Return the chosen candidate mentions as `Spans`, with their sentence, speaker and spelling.

    `first` and `last` [spans] are word positions in the passage, which become positions in the
    document. `word_weights` [spans, 2, passage's words] weigh each span's words, evenly and by
    attention. `score` [spans] is the mention logit. `vector` and `head` [spans, span_size]
    represent the span and its attended head.
    """
    word_hashes = passage.spelling
    # A span's hash is the sum of its words' hashes.
    running_sums = functional.pad(word_hashes.cumsum(0), (1, 0))
    span_hashes = running_sums[last + 1] - running_sums[first]
    bags = word_weights.new_zeros(len(first), 2, _BAG_SIZE)
    bags.index_add_(2, word_hashes % _BAG_SIZE, word_weights)
    return Spans(
        first=first + passage.start,
        last=last + passage.start,
        score=score,
        vector=vector,
        sentence=passage.sentence[first],
        speaker=passage.speaker[first],
        turn=passage.turn[first],
        is_quoted=passage.is_quoted[first],
        pronoun=passage.pronoun[first] * (first == last),
        spelling=torch.stack([span_hashes, word_hashes[first], word_hashes[last]], dim=1),
        bags=functional.normalize(bags, dim=2),
        head=functional.normalize(head, dim=1),
    )
