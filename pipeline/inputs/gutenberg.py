"""The book inside a Project Gutenberg file, without the header and the licence around it."""

import logging
import re
from functools import cache

log = logging.getLogger(__name__)

_START = re.compile(
    r"^[* \t]*(START OF (THE|THIS) PROJECT GUTENBERG[^*]{0,300}\*+|END\W*THE SMALL PRINT.*$)"
    # The volunteers' credit often follows, as a paragraph of its own.
    r"(\s*(Produced|Transcribed|E-?text prepared|This e-?(text|book) was) (.*\S.*\n)+)?",
    re.IGNORECASE | re.MULTILINE,
)
_END = re.compile(r"^[* \t]*END OF (THE |THIS )?PROJECT GUTENBERG", re.IGNORECASE | re.MULTILINE)


def book_bounds(text: str, what: str) -> tuple[int, int]:
    """Return where the book starts and stops in `text`, which a note calls `what`.

    Any other text is a book throughout.
    """
    if "gutenberg" not in text.casefold():
        return 0, len(text)
    start = found.end() if (found := _START.search(text)) else 0
    stop = found.start() if (found := _END.search(text, start)) else len(text)
    if stop - start < len(text):
        _note_once(what, start, stop)
    return start, stop


@cache  # one command may read its text twice
def _note_once(what: str, start: int, stop: int) -> None:
    message = "Left out Project Gutenberg's header and licence: %s is read from character %d to %d."
    log.warning(message, what, start, stop)
