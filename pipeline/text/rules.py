"""The mention rules, which choose the annotated mentions that the models see.

The mentions that are kept never overlap, so a token has one entity at most. The rules' settings
are a `MentionParams`. A *singleton* is an entity with only one mention.
"""

import re
from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

from pipeline.config import MentionParams
from pipeline.text.document import Document, Mention

# Why a mention may be dropped, in the order in which the rules are tried
DROP_REASONS = ("no_words", "singleton", "cross_sentence", "overlap", "too_long")

# The patterns match Penn Treebank tags.
_DETERMINER = re.compile(r"DT|PDT|PRP\$")
_MODIFIER = re.compile(r"JJ.?|NN.*|CD|POS")
# Adverbs and participles are part of a phrase only after a determiner: "a freshly baked cake".
_AFTER_A_DETERMINER = re.compile(r"RB.?|VB[GN]")
# These words count as determiners whatever their tags are.
_UNTAGGED_DETERMINERS = frozenset(("a", "an", "the", "my", "your", "his", "our", "their", "its"))


class RuledMention(NamedTuple):
    """A mention of words `first` to `last`, both included, with the rules' verdict on it."""

    entity: int  # in a corpus, entities count from 0 in the order of their first mentions
    label: str  # the entity's id in the file
    first: int
    last: int
    discontinuous: bool
    dropped: str | None  # one of `DROP_REASONS`, or None if the mention is kept


def apply_rules(
    document: Document, params: MentionParams, look_ahead: bool = True
) -> list[RuledMention]:
    """Return all of a document's mentions, each with the reason why it is filtered out, or None.

    The reason is the first that holds of "no_words", "singleton", "cross_sentence", "overlap" and
    "too_long", under `params`. Mentions come in text order, outer before inner. Two of the paper's
    rules read later text. Without `look_ahead`, singletons stay, and a mention that is reduced to
    one word has that word chosen by the mentions up to it.
    """
    mentions = _widened_to_phrases(document) if params.widen_heads else document.mentions
    mentions = sorted(mentions, key=lambda mention: (mention.first, -mention.last))
    entity_of: dict[str, int] = {}
    for mention in mentions:
        entity_of.setdefault(mention.label, len(entity_of))
    # Of two mentions with the same words, that of the older entity comes first.
    mentions.sort(key=lambda mention: (mention.first, -mention.last, entity_of[mention.label]))

    drops_singletons = look_ahead and params.drop_singletons and not document.keeps_singletons
    mention_counts = Counter(mention.label for mention in mentions if mention.first <= mention.last)
    starts = document.sentence_starts
    boundaries_inside = [
        bisect_right(starts, mention.last) - bisect_right(starts, mention.first)
        for mention in mentions
    ]
    reasons: list[str | None] = [None] * len(mentions)
    for index, mention in enumerate(mentions):
        if mention.first > mention.last:
            reasons[index] = "no_words"
        elif drops_singletons and mention_counts[mention.label] == 1:
            reasons[index] = "singleton"
        elif params.drop_cross_sentence and boundaries_inside[index]:
            reasons[index] = "cross_sentence"

    # Of overlapping mentions, the first in this order wins. Text order favours the outermost.
    remaining = [index for index, reason in enumerate(reasons) if reason is None]
    if params.overlap == "innermost":
        remaining.sort(key=lambda index: (mentions[index].last, -mentions[index].first))
    last_taken_word = -1
    for index in remaining:
        mention = mentions[index]
        if mention.first <= last_taken_word:
            reasons[index] = "overlap"
            continue
        last_taken_word = mention.last
        # A model reads an end-of-sentence token at each boundary inside the mention.
        if mention.last - mention.first + 1 + boundaries_inside[index] > params.max_length:
            reasons[index] = "too_long"

    ruled = [
        RuledMention(entity_of[label], label, first, last, discontinuous, reason)
        for (first, last, label, discontinuous, *_), reason in zip(mentions, reasons, strict=True)
    ]
    return _reduced_to_one_word(ruled, document.words, look_ahead) if params.one_word else ruled


def _reduced_to_one_word(
    mentions: list[RuledMention], words: list[str], look_ahead: bool
) -> list[RuledMention]:
    """Return the mentions with each kept one cut down to the word that its entity uses most.

    This is Yang et al.'s rule (thesis 5.1). A tie goes to the later word, which is nearer the
    head. Without `look_ahead`, uses are counted only up to the mention itself.
    """
    uses = Counter[tuple[int, str]]()  # by entity and lower-case word

    def count_words(mention: RuledMention) -> None:
        """Add the words of `mention` to `uses`."""
        for word in words[mention.first : mention.last + 1]:
            uses[mention.entity, word.lower()] += 1

    def most_used_position(mention: RuledMention) -> int:
        """Return the position of the mention's most used word, or of the last such word."""
        backwards = range(mention.last, mention.first - 1, -1)
        return max(backwards, key=lambda position: uses[mention.entity, words[position].lower()])

    if look_ahead:
        for mention in mentions:
            if not mention.dropped:
                count_words(mention)
    reduced = []
    for mention in mentions:
        if not mention.dropped:
            if not look_ahead:
                count_words(mention)
            position = most_used_position(mention)
            mention = mention._replace(first=position, last=position)
        reduced.append(mention)
    return reduced


# Widening a head to its phrase, for corpora that mark only heads


def _widened_to_phrases(document: Document) -> list[Mention]:
    """Return the document's mentions, with each one-word mention extended left to its noun phrase.

    So a mention of only "dog" in "the old dog" comes to cover all three words.
    """
    mentions = []
    for mention in document.mentions:
        if mention.first == mention.last:
            mention = mention._replace(first=phrase_start(document, mention.last))
        mentions.append(mention)
    return mentions


def phrase_start(document: Document, head: int) -> int:
    """Return the position of the first word of the English noun phrase whose head is at `head`.

    It walks left over modifiers, by their Penn Treebank tags, and stays within the sentence. A
    participle counts only if a determiner comes before it, since otherwise it is mostly a verb.
    """
    words, tags, starts = document.words, document.tags, document.sentence_starts
    if tags[head].startswith("PRP") or words[head].lower() in _UNTAGGED_DETERMINERS:
        return head
    sentence_start = starts[bisect_right(starts, head) - 1]
    start = head  # where the phrase starts if no determiner is found
    needs_determiner = False  # whether we have passed a word that belongs only after one
    for position in range(head - 1, sentence_start - 1, -1):
        word, tag = words[position], tags[position]
        if _DETERMINER.fullmatch(tag) or word.lower() in _UNTAGGED_DETERMINERS:
            has_predeterminer = position > sentence_start and tags[position - 1] == "PDT"
            return position - 1 if has_predeterminer else position  # as in "all the cakes"
        if _MODIFIER.fullmatch(tag) or word == "'s":
            if not needs_determiner:
                start = position
            elif tag.startswith("NN"):  # this is another phrase's head
                break
        elif not needs_determiner and tag == "RB" and tags[position + 1].startswith("JJ"):
            start = position  # as in "very hot water"
        elif _AFTER_A_DETERMINER.fullmatch(tag) or word in (",", "and"):
            needs_determiner = True
        else:
            break
    return start
