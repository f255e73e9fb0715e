"""Dividing the places at which a language model is asked into steps, and foreseeing their cost.

A *step* is a run of places that are read together. The progress bar moves after each, by the
step's *cost*: the time that it should take, in units of one token that has no context. Counting
places would mislead, since a place costs more the longer its context is.

A *stretch* is a run of places whose windows start at the same token of the same text, so that
they can share their context. There are three ways to read a long one:

- Against an attention cache, in steps of one pass each. This is the cheapest.
- Packed, as one step. This is for a network that has no usable cache, and for short stretches.
- With each window on its own, which is all that some networks allow.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pipeline.backbones._cached_windows import ContextSharing

# A stretch is short if none of its windows has more tokens than this. Short ones are packed into
# one batch, where a cache would need a pass for each.
_LONGEST_SHORT_WINDOW = 256
_TOKENS_PER_BATCH = 1024  # a step without a cache is closed once it reads this many
# Attending to this many tokens takes about as long as the rest of a token's way through a network.
_CONTEXT_PER_COST = 4096
_COST_PER_PLACE = 1  # of its logits and of building its candidates


class PlaceSize(NamedTuple):
    """How much must be read for one place, in tokens."""

    text: int  # the text's index
    start: int  # the index in that text of the first token of the place's windows
    context: int  # how many tokens of the text those windows hold
    added: int  # how many we put after them, summed over the windows
    windows: int  # how many there are


class ReadingStep(NamedTuple):
    """A run of places that are read together."""

    size: int  # the number of places
    cost: float
    uses_cache: bool


def plan_steps(places: Sequence[PlaceSize], sharing: "ContextSharing") -> list[ReadingStep]:
    """Divide the points at which a language model is asked (`places`) into runs to read together.

    Each run (step) has its number of places, its estimated cost, and whether it uses an attention
    cache. The steps cover `places` in order, each in the cheapest exact way. Any check that the
    network allows a shortcut is run here, so that its time does not distort the progress bar.
    """
    stretches = [list(run) for _, run in groupby(places, lambda place: (place.text, place.start))]
    long_stretches = list(filter(_is_long, stretches))
    longest = max(
        (place.context + place.added for run in long_stretches for place in run), default=0
    )
    saving = sum(sum(map(_cost_alone, run)) - sum(_shared_costs(run)) for run in long_stretches)
    sharing_pays = bool(long_stretches) and saving > sharing.trial_cost(longest)
    uses_cache = sharing_pays and sharing.can_cache(longest)
    packs = sharing_pays and not uses_cache and sharing.can_pack(longest)

    steps: list[ReadingStep] = []
    for stretch in stretches:
        if not _is_long(stretch) or packs:
            _add_to_batch(steps, len(stretch), sum(_shared_costs(stretch)))
        elif uses_cache:
            steps += _cached_steps(stretch, sharing.tokens_per_pass)
        else:
            for place in stretch:
                _add_to_batch(steps, 1, _cost_alone(place))
    return steps


def _is_long(stretch: Sequence[PlaceSize]) -> bool:
    """Return whether the shared context of some predictions is long enough to be worth caching.

    `stretch` has the token counts for successive points of one text at which a language model
    predicts. It is long if the last has more than `_LONGEST_SHORT_WINDOW` tokens of context.
    """
    return stretch[-1].context > _LONGEST_SHORT_WINDOW


def _add_to_batch(steps: list[ReadingStep], size: int, cost: float) -> None:
    """Add work to `steps`, the planned batches in which a language model is to read, in place.

    The work is to predict at `size` more points of the texts, and `cost` is its estimated time. It
    joins the last batch if that uses no attention cache and has room, or else starts a new one.
    """
    if steps and not steps[-1].uses_cache and steps[-1].cost < _TOKENS_PER_BATCH:
        last = steps.pop()
        size, cost = last.size + size, last.cost + cost
    steps.append(ReadingStep(size, cost, False))


def _cached_steps(stretch: Sequence[PlaceSize], tokens_per_pass: int) -> Iterator[ReadingStep]:
    """Yield one plan per forward pass, for reading a text with an attention cache.

    `stretch` has the token counts for successive points of the text at which the language model
    predicts. A plan says how many of those points its pass covers, and its estimated time. A pass
    has at most `tokens_per_pass` tokens if that can be. The context of its first point does not
    count, since all its points share that.
    """
    size, cost, added, first = 0, 0.0, 0, stretch[0]
    for place, place_cost in zip(stretch, _shared_costs(stretch), strict=True):
        if size and place.context - first.context + added + place.added > tokens_per_pass:
            yield ReadingStep(size, cost, True)
            size, cost, added, first = 0, 0.0, 0, place
        size, cost, added = size + 1, cost + place_cost, added + place.added
    yield ReadingStep(size, cost, True)


def _shared_costs(stretch: Sequence[PlaceSize]) -> Iterator[float]:
    """Yield the language model's estimated time to predict at each of some points in one text.

    `stretch` has the points' token counts, in order. Each point pays only for its appended tokens
    and for the context since the point before, as earlier context is reused. The unit is the time
    that the network takes for one token with no context.
    """
    already_read = 0
    for place in stretch:
        added_cost = place.added * (1 + place.context / _CONTEXT_PER_COST)
        yield _text_cost(place.context) - _text_cost(already_read) + added_cost + _COST_PER_PLACE
        already_read = place.context


def _cost_alone(place: PlaceSize) -> float:
    """Return the language model's estimated time to predict at one point of a text, from scratch.

    `place` has that point's token counts, and each of its windows reads the whole context anew. The
    unit is the time that the network takes for one token with no context.
    """
    return place.windows * _text_cost(place.context) + place.added + _COST_PER_PLACE


def _text_cost(size: int) -> float:
    """Return the estimated time to read `size` tokens, in units of one token with no context.

    On average each attends to half of them.
    """
    return size * (1 + size / 2 / _CONTEXT_PER_COST)
