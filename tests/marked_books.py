"""A stand-in for the network of `builtin`, which finds just the mentions that a text marks.

A mention is linked to the latest one with its number, so that a test can make the network wrong.
Numbers from 90 up are places. "I" and "you" need no marks, and are linked to the first mention.
"""

from pipeline.coref.linking import Offer
from pipeline.text.raw import marked_text


class Style:
    splits_hyphens = False


def offers_of(marked, document):
    marks = marked_text("", marked, Style, False, "").document
    start = next(
        n
        for n in range(len(marks.words))
        if marks.words[n:][: len(document.words)] == document.words
    )
    numbers = {(x.first - start, x.last - start): int(x.label) for x in marks.mentions}
    for place, word in enumerate(document.words):
        if word.lower() in ("i", "me", "my", "you", "your"):
            numbers.setdefault((place, place), None)
    offers, latest = [], {None: 0}
    for span, number in sorted(numbers.items()):
        links = [(latest[number], 0.9)] if offers and number in latest else []
        kind = "location" if (number or 0) >= 90 else "person"
        offers.append(Offer(span, 0.99, 1 - 0.9 * len(links), links, kind))
        if number is not None:
            latest[number] = len(offers) - 1
    return offers
