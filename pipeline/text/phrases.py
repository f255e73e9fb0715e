"""Where an English noun phrase begins, given its head and Penn Treebank tags."""

import re
from bisect import bisect_right

from pipeline.text.document import Document, Mention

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
