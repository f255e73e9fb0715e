"""Telling English from other languages, by script, by function words and by word frequency.

A word's *Zipf value* is the decimal logarithm of its uses in a billion words. So 3 is once in a
million words, and each step is a factor of ten.
"""

import math
import re
from collections.abc import Sequence

from pipeline.text.forms import FUNCTION_WORDS
from pipeline.text.spacing import as_typed

# These are common in German, Dutch, the Nordic and Romance languages, Polish, Czech, Finnish,
# Turkish or Indonesian, and are neither English words nor common in names.
_FOREIGN = frozenset(
    """das dem ein eine einen und nicht ist weil dass sie er sich mit auf zu hatte
    het een niet omdat dat zij hij och og ikke inte att eftersom fordi hun
    les une et est que qui parce elle il dans avec las una porque ella y ao uma n\u00e3o
    che perch\u00e9 gli \u00e8 nie si\u0119 poniewa\u017c bo \u017ee proto\u017ee koska ja h\u00e4n
    \u00e7\u00fcnk\u00fc bir ve yang karena""".split()  # noqa: SIM905
)
_LATIN = re.compile("[a-z\u00df-\u024f\u1e00-\u1eff]", re.IGNORECASE)
_LONG_TEXT = 40  # in words
_LEAST_FUNCTION_SHARE = 0.1  # long English prose has more than this share of function words
# A short text may have no function word, so its words are looked up in these languages.
_OTHER_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "cs", "tr")
_UNCOMMON_ZIPF = 3.3  # other languages are tried only if some word is below this in English
_RARE_ZIPF = 1.0  # their full lists are opened only if some word is below this in English
_LEAST_ZIPF_LEAD = 2.2  # another language must lead English by this much, summed over the words


def is_english(words: Sequence[str]) -> bool:
    """Return whether the words look like English. A short text of names alone passes."""
    alphabetic = [word for word in words if word[:1].isalpha()]
    function_words = [word for word in alphabetic if word.lower() in FUNCTION_WORDS]
    # A capital may mark a name, and "a", "in" and "no" are words of many languages.
    surely_foreign = sum(
        word in _FOREIGN or not _LATIN.match(word) for word in alphabetic if not word.istitle()
    )
    surely_english = sum(word not in ("a", "in", "no") for word in function_words)
    if surely_foreign > surely_english:
        return False
    if len(alphabetic) >= _LONG_TEXT:
        return len(function_words) > _LEAST_FUNCTION_SHARE * len(alphabetic)
    not_names = [word for word in alphabetic if word.islower() or word.lower() in FUNCTION_WORDS]
    return not _is_likelier_in_another_language(not_names)


def _is_likelier_in_another_language(words: Sequence[str]) -> bool:
    """Return whether the words are far commoner in one other language than they are in English.

    That is also true of English words such as "met" and "hat". So at least one of the words must
    be uncommon in English.
    """
    # The small list holds the commoner words of the large one, and opens in a tenth of the time.
    english_zipfs = [_zipf(word, "en", "small") or _zipf(word, "en", "large") for word in words]
    rarest = min(english_zipfs, default=_UNCOMMON_ZIPF)
    if rarest >= _UNCOMMON_ZIPF:
        return False
    wordlist = "best" if rarest < _RARE_ZIPF else "small"  # the large lists are slow to open
    for language in _OTHER_LANGUAGES:
        leads = [
            _zipf(word, language, wordlist) - english_zipf
            for word, english_zipf in zip(words, english_zipfs, strict=True)
        ]
        if sum(leads) >= _LEAST_ZIPF_LEAD:
            return True
    return False


def _zipf(word: str, language: str, wordlist: str) -> float:
    """Return the decimal logarithm of the word's uses in a billion words, or 0 if it is unlisted.

    `wordlist` names one of wordfreq's lists: "small", "large" or "best".
    """
    from wordfreq import get_frequency_dict

    frequency = get_frequency_dict(language, wordlist).get(as_typed(word).casefold())
    return 9 + math.log10(frequency) if frequency else 0
