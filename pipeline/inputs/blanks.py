"""The dots or the line that stand at a prompt's end for what a participant is to write."""

import re

_BLANK = re.compile(
    r"""
    (?: [_\u2026] | \.\s?\. | [-\u2013\u2014]{2} )  # which no ordinary ending starts with
    [\s._\u2026\u2013\u2014-]* $
    """,
    re.VERBOSE,
)
# In "John. ..." the first dot is a full stop. In "because. . ." it is one of the three.
_AFTER_A_FULL_STOP = re.compile(r"\.\s(?:\.\s?){3}")
_LONGEST = 500  # characters at the end that are searched


def without_blank(prompt: str) -> str:
    """Return `prompt` without the dots or the line at its end, if it has any."""
    blank = _BLANK.search(prompt, max(0, len(prompt) - _LONGEST))
    if not blank:
        return prompt
    end = blank.start()
    if end and not prompt[end - 1].isspace() and _AFTER_A_FULL_STOP.match(prompt, end):
        end += 1
    return prompt[:end].rstrip()
