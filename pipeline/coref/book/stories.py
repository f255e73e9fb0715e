"""Dividing a file into its stories, which share neither their narrator nor their pronouns."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile

import numpy as np

from pipeline.coref.book.story import Candidate, Story
from pipeline.text.document import Document
from pipeline.text.layout import Heading, headings, is_division, paragraph_starts
from pipeline.text.speech import Speech

_SHORTEST_STORY = 20  # words; the lines of a table of contents have none between them
_CHAPTER = re.compile(r"[_* ]*(chapter|act|scene)\b", re.IGNORECASE)
_CARRIED_OVER = 0.15  # two parts that share this much of their names are one story
_ONE_PART = 0.9  # no story of a collection has this share of its names
_CONFINED = 0.8  # a name is confined to a part if that has this share of its mentions
_COLLECTION = 0.35  # in a collection, this share of the people's names that are written is confined


def stories_of(
    document: Document, candidates: Sequence[Candidate], speeches: Sequence[Speech]
) -> list[Story]:
    """Return the document's stories, each with its own candidates and speeches."""
    words, found, starts = document.words, headings(document), paragraph_starts(document)
    sentences = list(document.sentence_numbers())
    paragraphs = None if starts is None else _numbered(starts, len(words))
    chapters = _numbered([each.first for each in found], len(words))
    _unname_words_of_headings(found, candidates)
    stories = []
    for start, stop in pairwise([*story_starts(found, candidates, len(words)), len(words)]):
        own = [each for each in candidates if start <= each.first < stop]
        for candidate in own:
            candidate.antecedents = [x for x in candidate.antecedents if x[0].first >= start]
        spoken = [each for each in speeches if start <= each.first < stop]
        layout = sentences, paragraphs, chapters, document.speakers
        stories.append(Story(start, stop, words, *layout, own, spoken))
        _place_in_speeches(stories[-1])
    return stories


def _unname_words_of_headings(found: Sequence[Heading], candidates: Sequence[Candidate]) -> None:
    """Take "the Bald Man" for no name if it has its capitals only in a heading."""
    inside = {place for each in found for place in range(each.first, each.last + 1)}
    elsewhere = {
        word for x in candidates if x.name and x.first not in inside for word in x.name.words
    }
    for each in candidates:
        if (
            each.name
            and each.first in inside
            and elsewhere.isdisjoint(each.name.words)
            and each.p_mention < 1
        ):
            each.name = None


def _numbered(starts: Sequence[int], length: int) -> list[int]:
    return np.searchsorted(starts, np.arange(length), "right").tolist()


def story_starts(
    found: Sequence[Heading], candidates: Sequence[Candidate], length: int
) -> list[int]:
    """Return the first word of each story. Titles divide stories if few people cross them."""
    starts = _titles(found, length)
    casts = [Counter[str]() for _ in starts]
    for each in candidates:
        if each.name and each.name.words and each.type == "person":
            casts[bisect_right(starts, each.first) - 1][each.name.words[-1]] += 1
    # Someone who is in most parts, as a detective may be, tells nothing of where a story ends.
    parts = Counter(name for cast in casts for name in cast)
    recurring = {name for name, count in parts.items() if count > max(2, len(casts) / 2)}
    joined: list[tuple[int, Counter[str]]] = []
    for start, cast in zip(starts, casts, strict=True):
        if joined and _carries_over(joined[-1][1], cast, recurring):
            joined[-1][1].update(cast)
        else:
            joined.append((start, cast))
    everyone = sum((cast for _, cast in joined), Counter[str]())
    confined = [
        sum(n for name, n in cast.items() if n >= _CONFINED * everyone[name]) / cast.total()
        for _, cast in joined
        if cast
    ]
    # A novel below a title page or a preface is confined to its one long part.
    is_even = max(cast.total() for _, cast in joined) < _ONE_PART * everyone.total()
    is_collection = is_even and np.median(confined) > _COLLECTION
    return [start for start, _ in joined] if is_collection else [0]


def _titles(found: Sequence[Heading], length: int) -> list[int]:
    """Return 0, and the start of each run of headings that has a title and is no chapter's."""
    starts, run = [0], list[Heading]()
    for heading, end in zip(found, [*(each.first for each in found[1:]), length], strict=False):
        run.append(heading)
        if end - heading.last > _SHORTEST_STORY:
            titles = takewhile(lambda each: not _CHAPTER.match(each.text), run)
            is_titled = any(not is_division(each.text) for each in titles)
            if is_titled and run[0].first - starts[-1] > _SHORTEST_STORY:
                starts.append(run[0].first)
            run = []
    return starts


def _carries_over(before: Counter[str], after: Counter[str], recurring: set[str]) -> bool:
    one, other = (
        Counter({k: n for k, n in x.items() if k not in recurring}) for x in (before, after)
    )
    return (one & other).total() > _CARRIED_OVER * min(one.total(), other.total())


def _place_in_speeches(story: Story) -> None:
    firsts = [each.first for each in story.speeches]
    for candidate in story.candidates:
        number = bisect_right(firsts, candidate.first) - 1
        if number >= 0 and candidate.first <= story.speeches[number].last:
            inner = story.speeches[number].inner
            candidate.speech = number
            candidate.is_inner = any(first <= candidate.first <= last for first, last in inner)
