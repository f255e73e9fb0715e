"""Dividing a document into its stories, which share neither their narrator nor their pronouns.

A title may open a new story, or only a chapter of a novel. The names tell which: a novel's people
appear under many titles, and those of a collection under one. A part is the text from one title to
the next, and its cast is how often it names each person, by the name's last word. story.py defines
the other terms.
"""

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

_CHAPTER = re.compile(r"[_* ]*(chapter|act|scene)\b", re.IGNORECASE)
# A part has more words than this. So the lines of a table of contents start none.
_MIN_PART_WORDS = 20
# Two neighbouring parts are one story if they share more than this much of the smaller cast.
_SHARED_CAST = 0.15
_DOMINANT_SHARE = 0.9  # No story of a collection has this share of all mentions of people's names.
_CONFINED_SHARE = 0.8  # A name is confined to a story if that has this share of its mentions.
# In a collection's median story, confined names make up more than this share of the cast.
_COLLECTION_SHARE = 0.35


def stories_of(
    document: Document, candidates: Sequence[Candidate], speeches: Sequence[Speech]
) -> list[Story]:
    """Return the document's stories: one for a novel, or one for each tale of a collection.

    Each has its own share of the possible mentions (`candidates`) and of the `speeches`. The
    candidates are changed in place: each learns which speech it is in, and loses its possible
    antecedents in earlier stories.
    """
    word_count = len(document.words)
    all_headings, starts = headings(document), paragraph_starts(document)
    sentences = list(document.sentence_numbers())
    paragraphs = None if starts is None else _section_numbers(starts, word_count)
    chapters = _section_numbers([heading.first for heading in all_headings], word_count)
    _unname_words_of_headings(all_headings, candidates)
    stories = []
    for start, stop in pairwise([*_story_starts(all_headings, candidates, word_count), word_count]):
        story = Story(
            start=start,
            stop=stop,
            words=document.words,
            sentences=sentences,
            paragraphs=paragraphs,
            chapters=chapters,
            speakers=document.speakers,
            candidates=[candidate for candidate in candidates if start <= candidate.first < stop],
            speeches=[speech for speech in speeches if start <= speech.first < stop],
        )
        _drop_links_to_earlier_stories(story)
        _locate_in_speeches(story)
        stories.append(story)
    return stories


def _section_numbers(starts: Sequence[int], word_count: int) -> list[int]:
    """Return the number of each word's section, which is how many of `starts` it has reached."""
    return np.searchsorted(starts, np.arange(word_count), "right").tolist()


def _unname_words_of_headings(
    all_headings: Sequence[Heading], candidates: Sequence[Candidate]
) -> None:
    """Set `name` to None on a mention like "the Bald Man" that is a name only in headings."""
    in_headings = {
        position for heading in all_headings for position in range(heading.first, heading.last + 1)
    }
    name_words_elsewhere = {
        word
        for candidate in candidates
        if candidate.name and candidate.first not in in_headings
        for word in candidate.name.words
    }
    for candidate in candidates:
        # A script's label may look like a heading. It has the probability 1, and keeps its name.
        if (
            candidate.name
            and candidate.first in in_headings
            and name_words_elsewhere.isdisjoint(candidate.name.words)
            and candidate.p_mention < 1
        ):
            candidate.name = None


def _drop_links_to_earlier_stories(story: Story) -> None:
    """Remove from each of the story's mentions the possible antecedents that begin before it."""
    for candidate in story.candidates:
        candidate.antecedents = [
            (antecedent, probability)
            for antecedent, probability in candidate.antecedents
            if antecedent.first >= story.start
        ]


def _locate_in_speeches(story: Story) -> None:
    """Record on each mention that begins inside a speech that speech's index, as `speech`.

    `is_inner` is set to whether it is in a quotation or stage direction within the speech.
    """
    speech_starts = [speech.first for speech in story.speeches]
    for candidate in story.candidates:
        index = bisect_right(speech_starts, candidate.first) - 1
        if index >= 0 and candidate.first <= story.speeches[index].last:
            inner = story.speeches[index].inner
            candidate.speech = index
            candidate.is_inner = any(first <= candidate.first <= last for first, last in inner)


# Where the stories start


def _story_starts(
    all_headings: Sequence[Heading], candidates: Sequence[Candidate], word_count: int
) -> list[int]:
    """Return the position of each tale's first word in a collection, or [0] for any other text."""
    part_starts = _part_starts(all_headings, word_count)
    part_casts = [Counter[str]() for _ in part_starts]
    for candidate in candidates:
        if candidate.name and candidate.name.words and candidate.type == "person":
            part = bisect_right(part_starts, candidate.first) - 1
            part_casts[part][candidate.name.words[-1]] += 1
    # Someone who is in most parts, as a detective may be, tells nothing of where a story ends.
    parts_with_name = Counter(name for cast in part_casts for name in cast)
    most_parts = max(2, len(part_casts) / 2)
    recurring = {name for name, count in parts_with_name.items() if count > most_parts}

    starts: list[int] = []
    casts: list[Counter[str]] = []
    for start, cast in zip(part_starts, part_casts, strict=True):
        if casts and _share_their_people(casts[-1], cast, recurring):
            casts[-1].update(cast)
        else:
            starts.append(start)
            casts.append(cast)
    return starts if _is_a_collection(casts) else [0]


def _part_starts(all_headings: Sequence[Heading], word_count: int) -> list[int]:
    """Return the word positions at which a new tale might start: 0, and each heading with a title.

    Headings with hardly any text between them count as one. A title does not count if it follows a
    heading such as "Chapter 3", as it is that chapter's.
    """
    starts = [0]
    run: list[Heading] = []  # headings with hardly any text between them
    for index, heading in enumerate(all_headings):
        run.append(heading)
        is_last = index + 1 == len(all_headings)
        text_stop = word_count if is_last else all_headings[index + 1].first
        if text_stop - heading.last <= _MIN_PART_WORDS:
            continue
        above_any_chapter = takewhile(lambda line: not _CHAPTER.match(line.text), run)
        has_a_title = any(not is_division(line.text) for line in above_any_chapter)
        if has_a_title and run[0].first - starts[-1] > _MIN_PART_WORDS:
            starts.append(run[0].first)
        run = []
    return starts


def _share_their_people(earlier: Counter[str], later: Counter[str], recurring: set[str]) -> bool:
    """Return whether two parts of a text share enough people to be one story.

    `earlier` and `later` count how often each part names each person. The `recurring` names, which
    are in most parts, are ignored.
    """
    earlier = Counter({name: count for name, count in earlier.items() if name not in recurring})
    later = Counter({name: count for name, count in later.items() if name not in recurring})
    return (earlier & later).total() > _SHARED_CAST * min(earlier.total(), later.total())


def _is_a_collection(casts: Sequence[Counter[str]]) -> bool:
    """Return whether the parts of a text are separate stories, each with its own people.

    `casts` counts, for each part, how often it names each person.
    """
    everyone = sum(casts, Counter[str]())
    # The people of a novel below a title page or a preface are confined to its one long part.
    if max(cast.total() for cast in casts) >= _DOMINANT_SHARE * everyone.total():
        return False
    confined_shares = []
    for cast in casts:
        if cast:
            confined = sum(
                count for name, count in cast.items() if count >= _CONFINED_SHARE * everyone[name]
            )
            confined_shares.append(confined / cast.total())
    return bool(np.median(confined_shares) > _COLLECTION_SHARE)
