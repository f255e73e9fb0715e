"""Finding mentions: a vector and a score for spans of words (thesis eq. 3.1 and 3.2).

Shapes: W words, S spans that could be mentions, M that are kept, L the longest span, H the size
of a vector.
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

# MERGED: A document as the resolver reads it: in passages, with what is known of each word.
# MERGED: Which words are spoken, and in which turn of a dialogue, by the quotation marks alone.
_DOUBLE, _SINGLE = {"\u201c", "\u201d", '"', "``", "''"}, {"\u2018", "\u2019", "'", "`"}
_OPENING = {"\u201c", "\u2018", "``", "`"}


def turns(document: Document) -> Iterator[tuple[int, bool]]:
    """For each word, how many turns have begun, and whether it stands in quotation marks.

    Only the commoner kind of marks counts. Quotations in one sentence are one turn.
    """
    words, sentences = document.words, [*document.sentence_numbers(), -1]
    marks = max(_DOUBLE, _SINGLE, key=lambda kind: sum(word in kind for word in words))
    turn, is_quoted, closed_in = 0, False, -1
    for place, word in enumerate(words):
        if word in marks:
            sentence, before = sentences[place], words[place - 1] if place else ""
            is_first, is_last = (sentences[place + step] != sentence for step in (-1, 1))
            # As in "the boys' hats" and "goin' home"
            is_apostrophe = marks is _SINGLE and before.endswith(("s", "in")) and not is_last
            may_open = word in ('"', "'") and not (is_last or is_apostrophe)
            if word in _OPENING or (may_open and (is_first or not is_quoted)):
                turn += not is_quoted and sentence != closed_in
                is_quoted = True
            elif is_quoted and not is_apostrophe:
                is_quoted, closed_in = False, sentence
        yield turn, is_quoted


# Stored weights are indexed by these classes. In another language, the encoder's states must tell.
_PRONOUNS = (
    "i me my mine myself",
    "we us our ours ourselves",
    "you your yours yourself yourselves thou thee thy",
    "he him his himself",
    "she her hers herself",
    "it its itself",
    "they them their theirs themselves",
    "this that these those",
)
PRONOUN_CLASSES = len(_PRONOUNS) + 1  # 0 is no pronoun
_CLASS_OF = {word: index for index, words in enumerate(_PRONOUNS, 1) for word in words.split()}
_NO_SPEAKER = (None, "", "-", "_")


class Passage(NamedTuple):
    """Tensors have a row for each of its W words."""

    start: int  # in the document
    states: Tensor  # [W, F] the encoder's
    sentence: Tensor
    spelling: Tensor  # a hash of the word in lower case
    pronoun: Tensor  # its class
    speaker: Tensor  # 0 if unknown
    turn: Tensor  # of a dialogue: how many have begun
    is_quoted: Tensor
    genre: int  # 0 if unknown


def passages(
    document: Document, states: Iterable[Tensor], size: int, genres: Sequence[str]
) -> Iterator[Passage]:
    """Of about `size` words. `states` may come in any parts, and is read only as far as needed."""
    words = [word.lower() for word in document.words]
    speakers: dict[str | None, int] = dict.fromkeys(_NO_SPEAKER, 0)
    columns = torch.tensor(
        [
            list(document.sentence_numbers()),
            [zlib.crc32(word.encode(errors="replace")) for word in words],
            [_CLASS_OF.get(word, 0) for word in words],
            [speakers.setdefault(s, len(speakers)) for s in document.speakers or [""] * len(words)],
            *zip(*turns(document), strict=True),
        ]
    )
    genre = genres.index(document.genre) + 1 if document.genre in genres else 0
    parts = iter(states)
    held: list[Tensor] = []
    for start, stop in pairwise(_bounds(document, size)):
        while sum(map(len, held)) < stop - start:
            held.append(next(parts))
        own, *held = torch.cat(held).tensor_split([stop - start])
        yield Passage._make([start, own, *columns[:, start:stop].to(own.device), genre])


def _bounds(document: Document, size: int) -> list[int]:
    """Even cuts, each moved back to the start of its sentence if that is near."""
    words, starts = len(document.words), np.array(document.sentence_starts)
    cuts = np.linspace(0, words, max(1, round(words / size)) + 1).astype(int)[:-1]
    moved = starts[starts.searchsorted(cuts, "right") - 1]
    return [*np.where(cuts - moved < size // 2, moved, cuts).tolist(), words]


_BAG = 256  # words are hashed into this many columns
_CANDIDATES_PER_KEPT = 2
_LIKELY = 0.0  # the logit above which a span is more likely a mention than not
_FEWEST_KEPT = 16  # half the words of a short item may be mentions


@dataclass(frozen=True)
class Spans:
    """In the order of the text. A span carries all that a later passage needs to know of it."""

    first: Tensor  # [M] in the document
    last: Tensor
    score: Tensor  # s_m of eq. 3.2
    vector: Tensor  # [M, H] g of eq. 3.1
    sentence: Tensor
    speaker: Tensor
    turn: Tensor
    is_quoted: Tensor
    pronoun: Tensor
    spelling: Tensor  # [M, 3] hashes of all its words, of the first and of the last
    bags: Tensor  # [M, 2, _BAG] its words, evenly and by the head's attention; unit length
    meaning: Tensor  # [M, H] the attended head; unit length

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, index: Tensor | slice) -> Self:
        return type(self)(*(getattr(self, each.name)[index] for each in fields(self)))

    def type_features(self) -> Tensor:
        """Return [M, 2H], from which a span's type of entity is told."""
        return torch.cat([self.vector, self.meaning * self.meaning.shape[1] ** 0.5], dim=1)

    def after(self, earlier: Self | None) -> Self:
        """No gradient reaches `earlier`, which is of other passages."""
        if earlier is None:
            return self
        pairs = ((getattr(earlier, f.name).detach(), getattr(self, f.name)) for f in fields(self))
        return type(self)(*map(torch.cat, pairs))


class Judged(NamedTuple):
    """Spans with the logit of their being a mention, to train on."""

    first: Tensor
    last: Tensor
    logit: Tensor


def feed_forward(inputs: int, inner: int, outputs: int, dropout: float) -> nn.Sequential:
    layers = nn.Linear(inputs, inner), nn.GELU(), nn.Dropout(dropout), nn.Linear(inner, outputs)
    return nn.Sequential(*layers)


class MentionFinder(nn.Module):
    mean: Tensor  # of the encoder's states, in training
    spread: Tensor

    def __init__(self, settings: ResolverModel, width: int) -> None:
        super().__init__()
        self.settings, words, size = settings, settings.word_size, settings.span_size
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.words = nn.Sequential(
            nn.Dropout(settings.input_dropout),
            WideLinear(width, words),
            nn.GELU(),
            nn.Dropout(settings.dropout),
        )
        self.parts = WideLinear(words, 3 * size)  # a word as a start, as an end, and as a head
        self.outside = WideLinear(words, size)  # and just before or after a span
        self.attention = nn.Linear(words, 1)
        self.widths = nn.Embedding(settings.longest_mention, size + 1)
        nn.init.normal_(self.widths.weight, std=0.02)
        self.rough_start, self.rough_end = WideLinear(size, size + 1), WideLinear(size, size + 1)
        self.span = nn.Sequential(nn.GELU(), nn.Linear(size, size), nn.LayerNorm(size))
        self.dropout = nn.Dropout(settings.dropout)
        self.mention = feed_forward(size, size, 1, settings.dropout)

    def forward(self, passage: Passage) -> tuple[Spans, list[Judged]]:
        words = self.words((passage.states.to(self.mean.dtype) - self.mean).div_(self.spread))
        starts, ends, heads = self.parts(words).chunk(3, dim=1)  # each [W, H]
        before, after = functional.pad(self.outside(words), (0, 0, 1, 1)).tensor_split(2, dim=1)
        starts = starts + functional.pad(before[:-2], (0, after.shape[1]))
        ends = ends + functional.pad(after[2:], (before.shape[1], 0))

        # A cheap score from its two ends thins the spans out, before eq. 3.2 judges the rest.
        rough = self._rough_scores(passage, starts, ends)
        wanted = max(min(_FEWEST_KEPT, len(words)), int(self.settings.spans_per_word * len(words)))
        chosen = _best(rough.logit, _CANDIDATES_PER_KEPT * self._room(rough.logit, wanted))
        first, last = rough.first[chosen], rough.last[chosen]

        # Eq. 3.1: g = [x_START, x_END, the attended head, the width], through a layer of its own.
        places = torch.arange(len(words), device=words.device)
        inside = (first[:, None] <= places) & (places <= last[:, None])
        attention = self.attention(words).T.where(inside, -torch.inf).softmax(1)  # [S, W]
        head, width = attention @ heads, self.widths(last - first)[:, :-1]
        vector = self.span(
            starts.index_select(0, first) + ends.index_select(0, last) + head + width
        )
        # Eq. 3.2: s_m = w . FFNN(g).
        score = self.mention(self.dropout(vector))[:, 0] + rough.logit[chosen]

        uncrossed = score.masked_fill(_is_crossed(first, last, score), -torch.inf)
        kept = _best(uncrossed, self._room(uncrossed, wanted))
        weights = torch.stack([inside[kept].to(attention.dtype), attention[kept]], dim=1)
        spans = _described(
            passage, first[kept], last[kept], weights, score[kept], vector[kept], head[kept]
        )
        return spans, [rough, Judged(first, last, score)]

    def _room(self, logits: Tensor, wanted: int) -> int:
        """Return how many spans to keep. In use, that is every likely one, however many."""
        if self.training:
            return wanted
        return max(wanted, int((logits > _LIKELY).sum()))

    def _rough_scores(self, passage: Passage, starts: Tensor, ends: Tensor) -> Judged:
        """Of every span within a sentence."""
        longest = self.settings.longest_mention
        ahead = functional.pad(passage.sentence, (0, longest - 1), value=-1).unfold(0, longest, 1)
        first, width = (ahead == passage.sentence[:, None]).nonzero(as_tuple=True)
        last = first + width
        opens = self.rough_start(functional.gelu(starts))
        closes = self.rough_end(functional.gelu(ends))
        pairs = opens[:, 1:] @ closes[:, 1:].T / starts.shape[1] ** 0.5  # [W, W]
        pairs = pairs + opens[:, :1] + closes[:, 0]
        logit = pairs.flatten().index_select(0, first * len(starts) + last)
        # Few spans are mentions, and fewer long ones.
        prior = 5 * self.widths.weight[:, -1].index_select(0, width) - 2 - width.log1p()
        return Judged(first, last, logit + prior)


def _best(scores: Tensor, count: int) -> Tensor:
    """The places of the `count` highest finite scores, in their order."""
    return scores.topk(min(count, int(scores.isfinite().sum()))).indices.sort().values


def _is_crossed(first: Tensor, last: Tensor, score: Tensor) -> Tensor:
    """By a better span. Mentions may nest, but no format lets those of one entity cross."""
    crosses = (first[:, None] < first) & (first <= last[:, None]) & (last[:, None] < last)
    return ((crosses & (score > score[:, None])) | (crosses.T & (score >= score[:, None]))).any(1)


def _described(
    passage: Passage,
    first: Tensor,
    last: Tensor,
    weights: Tensor,
    score: Tensor,
    vector: Tensor,
    head: Tensor,
) -> Spans:
    """`weights` [M, 2, W] spread each span over its words."""
    spelling = passage.spelling
    sums = functional.pad(spelling.cumsum(0), (1, 0))
    bags = weights.new_zeros(len(first), 2, _BAG).index_add_(2, spelling % _BAG, weights)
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
        spelling=torch.stack([sums[last + 1] - sums[first], spelling[first], spelling[last]], 1),
        bags=functional.normalize(bags, dim=2),
        meaning=functional.normalize(head, dim=1),
    )
