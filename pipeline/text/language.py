"""Telling English from other languages, by script and by function words."""

import re
from collections.abc import Sequence

from pipeline.text.forms import FUNCTION_WORDS

# Common in German, Dutch, the Nordic and Romance languages, Polish, Czech, Finnish, Turkish or
# Indonesian, and neither English words nor common in names.
_FOREIGN = frozenset(
    """das dem ein eine einen und nicht ist weil dass sie er sich mit auf zu hatte
    het een niet omdat dat zij hij och og ikke inte att eftersom fordi hun
    les une et est que qui parce elle il dans avec las una porque ella y ao uma n\u00e3o
    che perch\u00e9 gli \u00e8 nie si\u0119 poniewa\u017c bo \u017ee proto\u017ee koska ja h\u00e4n
    \u00e7\u00fcnk\u00fc bir ve yang karena""".split()  # noqa: SIM905
)
_LATIN = re.compile("[a-z\u00df-\u024f\u1e00-\u1eff]", re.IGNORECASE)
_LONG, _LEAST_SHARE = 40, 0.1  # prose of that many words has over this share of function words


def is_english(words: Sequence[str]) -> bool:
    """A few words in Latin letters pass, unless a foreign function word gives them away."""
    spelled = [word for word in words if word[:1].isalpha()]
    english = sum(word.lower() in FUNCTION_WORDS for word in spelled)
    # A capital may mark a name, and "a", "in" and "no" are words of many languages.
    foreign = sum(
        word in _FOREIGN or not _LATIN.match(word) for word in spelled if not word.istitle()
    )
    surely = sum(
        word.lower() in FUNCTION_WORDS for word in spelled if word not in ("a", "in", "no")
    )
    return foreign <= surely and (len(spelled) < _LONG or english > _LEAST_SHARE * len(spelled))
