"""Which mentions the models see. Their output never overlaps, so a token has one entity at most."""

import re
from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

from pipeline.config import MentionParams
from pipeline.text.document import Document, Mention

# MERGED: Where an English noun phrase begins, given its head and Penn Treebank tags.
_DETERMINER = re.compile(r"DT|PDT|PRP\$")
_UNTAGGED_DETERMINERS = frozenset(("a", "an", "the", "my", "your", "his", "our", "their", "its"))
_MODIFIER = re.compile(r"JJ.?|NN.*|CD|POS")
_AFTER_A_DETERMINER = re.compile(r"RB.?|VB[GN]")  # as in "a freshly baked cake"


def phrase_start(document: Document, head: int) -> int:
    """A participle counts only after a determiner: else it is mostly the phrase's verb."""
    words, tags, starts = document.words, document.tags, document.sentence_starts
    if tags[head].startswith("PRP") or words[head].lower() in _UNTAGGED_DETERMINERS:
        return head
    start, is_unbroken, opening = head, True, starts[bisect_right(starts, head) - 1]
    for word in range(head - 1, opening - 1, -1):
        if _DETERMINER.fullmatch(tags[word]) or words[word].lower() in _UNTAGGED_DETERMINERS:
            return word - (word > opening and tags[word - 1] == "PDT")
        if _MODIFIER.fullmatch(tags[word]) or words[word] == "'s":
            if not is_unbroken and tags[word].startswith("NN"):  # another phrase's head
                break
            start = word if is_unbroken else start
        elif is_unbroken and tags[word] == "RB" and tags[word + 1].startswith("JJ"):
            start = word
        elif _AFTER_A_DETERMINER.fullmatch(tags[word]) or words[word] in (",", "and"):
            is_unbroken = False
        else:
            break
    return start


def as_phrases(document: Document) -> list[Mention]:
    return [
        each._replace(first=phrase_start(document, each.last)) if each.first == each.last else each
        for each in document.mentions
    ]


REASONS = ("no_words", "singleton", "cross_sentence", "overlap", "too_long")


class RuledMention(NamedTuple):
    entity: int  # numbered by first annotated mention
    label: str
    first: int
    last: int
    discontinuous: bool
    dropped: str | None  # one of REASONS


def apply_rules(
    document: Document, params: MentionParams, look_ahead: bool = True
) -> list[RuledMention]:
    """Every mention in text order, outer before inner, with the first rule that drops it.

    Two of the paper's rules read later text. Without `look_ahead`, singletons stay, and a
    mention's one word is chosen by the mentions up to it.
    """
    mentions = as_phrases(document) if params.widen_heads else document.mentions
    mentions = sorted(mentions, key=lambda mention: (mention.first, -mention.last))
    drops_singletons = look_ahead and params.drop_singletons and not document.keeps_singletons
    entities: dict[str, int] = {}
    for mention in mentions:
        entities.setdefault(mention.label, len(entities))
    mentions.sort(key=lambda mention: (mention.first, -mention.last, entities[mention.label]))
    sizes = Counter(label for first, last, label, *_ in mentions if first <= last)
    starts = document.sentence_starts
    boundaries = [
        bisect_right(starts, last) - bisect_right(starts, first) for first, last, *_ in mentions
    ]

    dropped: list[str | None] = [None] * len(mentions)
    for index, (first, last, label, *_) in enumerate(mentions):
        if first > last:
            dropped[index] = "no_words"
        elif drops_singletons and sizes[label] == 1:
            dropped[index] = "singleton"
        elif params.drop_cross_sentence and boundaries[index]:
            dropped[index] = "cross_sentence"

    candidates = [index for index, reason in enumerate(dropped) if reason is None]
    if params.overlap == "innermost":
        candidates.sort(key=lambda index: (mentions[index].last, -mentions[index].first))
    taken_up_to = -1
    for index in candidates:
        first, last, *_ = mentions[index]
        if first <= taken_up_to:
            dropped[index] = "overlap"
            continue
        taken_up_to = last
        # A model reads an end-of-sentence token at each boundary inside the mention.
        if last - first + 1 + boundaries[index] > params.max_length:
            dropped[index] = "too_long"

    ruled = [
        RuledMention(entities[m.label], m.label, m.first, m.last, m.discontinuous, reason)
        for m, reason in zip(mentions, dropped, strict=True)
    ]
    return _reduced_to_one_word(ruled, document.words, look_ahead) if params.one_word else ruled


def _reduced_to_one_word(
    mentions: list[RuledMention], words: list[str], look_ahead: bool
) -> list[RuledMention]:
    """Yang et al.'s rule (thesis 5.1). A tie goes to the later word, which is nearer the head."""

    def uses(mention: RuledMention) -> list[tuple[int, str]]:
        return [(mention.entity, word.lower()) for word in words[mention.first : mention.last + 1]]

    counted = [mention for mention in mentions if look_ahead and not mention.dropped]
    counts = Counter(use for mention in counted for use in uses(mention))

    def reduced(mention: RuledMention) -> RuledMention:
        if not look_ahead:
            counts.update(uses(mention))
        backwards = range(mention.last, mention.first - 1, -1)
        place = max(backwards, key=lambda place: counts[mention.entity, words[place].lower()])
        return mention._replace(first=place, last=place)

    return [mention if mention.dropped else reduced(mention) for mention in mentions]
