"""Which mentions the models see. Their output never overlaps, so a token has one entity at most."""

from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

from pipeline.config import MentionParams
from pipeline.text.document import Document
from pipeline.text.phrases import as_phrases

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
