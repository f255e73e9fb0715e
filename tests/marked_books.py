"""A stand-in for the network of `builtin`, which finds just the mentions that a text marks.

A mark is written as in "[Ida]1". Each mention is linked to the latest one with its number, so that
a test can make the network wrong. Numbers from 90 up are places. "I" and "you" need no marks, and
are linked to the first mention.
"""

from pipeline.coref.linking import Offer
from pipeline.text.raw import marked_text

_FIRST_PLACE_NUMBER = 90
_P_MENTION = 0.99
_P_LINK = 0.9


class Style:
    """Tells the tokenizer to keep a hyphenated word whole."""

    splits_hyphens = False


def offers_of(marked, document):
    """Return an offer for each mention of the text `marked`, at its position in `document`."""
    marked_document = marked_text("", marked, Style, False, "").document
    # `document` may start later than the marked text, if Gutenberg's header was left out.
    offset = next(
        start
        for start in range(len(marked_document.words))
        if marked_document.words[start : start + len(document.words)] == document.words
    )
    number_of_span = {
        (mention.first - offset, mention.last - offset): int(mention.label)
        for mention in marked_document.mentions
    }
    for position, word in enumerate(document.words):
        if word.lower() in ("i", "me", "my", "you", "your"):
            number_of_span.setdefault((position, position), None)

    offers = []
    latest_offer = {None: 0}  # the index of the offer to which each number is linked next
    for span, number in sorted(number_of_span.items()):
        if offers and number in latest_offer:
            links, p_none = [(latest_offer[number], _P_LINK)], 1 - _P_LINK
        else:
            links, p_none = [], 1.0
        is_a_place = number is not None and number >= _FIRST_PLACE_NUMBER
        entity_type = "location" if is_a_place else "person"
        offers.append(Offer(span, _P_MENTION, p_none, links, entity_type))
        if number is not None:
            latest_offer[number] = len(offers) - 1
    return offers
