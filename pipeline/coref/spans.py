"""Finding mentions: a vector and a score for spans of words (thesis eq. 3.1 and 3.2).

Shapes: W words, S spans that could be mentions, M that are kept, L the longest span, H the size
of a vector.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ResolverModel
from pipeline.coref.passages import Passage
from pipeline.kernels.onednn import WideLinear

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
