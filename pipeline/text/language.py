"""Telling English from other languages, by script, by function words and by word frequency."""

import math
import re
from collections.abc import Sequence

from pipeline.text.forms import FUNCTION_WORDS
from pipeline.text.spacing import as_typed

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
# A short text may have no function word, so its words are looked up in these languages.
_OTHER_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "cs", "tr")
# On the Zipf scale, where 3 is once in a million words and each step is a factor of ten
_RARE, _UNCOMMON, _FAR_COMMONER = 1.0, 3.3, 2.2


def is_english(words: Sequence[str]) -> bool:
    """Return whether the words look like English. Names alone pass."""
    spelled = [word for word in words if word[:1].isalpha()]
    english = sum(word.lower() in FUNCTION_WORDS for word in spelled)
    # A capital may mark a name, and "a", "in" and "no" are words of many languages.
    foreign = sum(
        word in _FOREIGN or not _LATIN.match(word) for word in spelled if not word.istitle()
    )
    surely = sum(
        word.lower() in FUNCTION_WORDS for word in spelled if word not in ("a", "in", "no")
    )
    if foreign > surely:
        return False
    if len(spelled) >= _LONG:
        return english > _LEAST_SHARE * len(spelled)
    not_names = [word for word in spelled if word.islower() or word.lower() in FUNCTION_WORDS]
    return not _is_likelier_in_another_language(not_names)


def _is_likelier_in_another_language(words: Sequence[str]) -> bool:
    """Return whether the words are far commoner in one other language than they are in English.

    Words such as "met" and "hat" are so too. So at least one of them must be uncommon in English.
    """
    in_english = [_zipf(word, "en", "large") for word in words]
    rarest = min(in_english, default=_UNCOMMON)
    if rarest >= _UNCOMMON:
        return False
    size = "best" if rarest < _RARE else "small"  # the large lists are slow to open
    for language in _OTHER_LANGUAGES:
        leads = [_zipf(w, language, size) - zipf for w, zipf in zip(words, in_english, strict=True)]
        if sum(leads) >= _FAR_COMMONER:
            return True
    return False


def _zipf(word: str, language: str, size: str) -> float:
    """Return the decimal logarithm of the word's uses in a billion words, or 0 if unlisted."""
    from wordfreq import get_frequency_dict

    frequency = get_frequency_dict(language, size).get(as_typed(word).casefold())
    return 9 + math.log10(frequency) if frequency else 0
