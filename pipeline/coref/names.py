"""Reading an English name: telling it from other phrases, and finding its title, words and suffix.

"Dr. Ann de Witt Jr." has the *title* "dr", the *words* "ann" and "witt", and the *suffix* "jr".
Its "de" is a *particle*, and is left out. A gender is "he", "she", or "" where it is not known.
"""

from collections.abc import Container, Sequence
from itertools import dropwhile
from typing import NamedTuple

from pipeline.text.forms import is_content
from pipeline.text.spacing import as_typed

# The three kinds of titles are each listed by gender.
# Alone, one of these is whoever is being addressed, or whoever's relative.
_ADDRESS_TITLES_BY_GENDER = {
    "he": "mr sir lord master father don",
    "she": "mrs miss ms lady dame mother madam",
    "": "mx",
}
# Someone who has one of these has another title too, as "Uncle Hale" is "Mr. Hale" to others.
_FAMILIAR_TITLES_BY_GENDER = {
    "he": "uncle papa brother grandfather grandpa",
    "she": "aunt auntie mamma sister grandmother grandma granny",
    "": "cousin comrade citizen friend",
}
# Alone, one of these is whoever holds the office, as in "the Colonel".
_OFFICES_BY_GENDER = {
    "he": "king prince count duke earl baron marquis emperor friar squire sultan pope",
    "she": "queen princess countess duchess baroness marquise empress widow",
    "": """dr professor captain colonel major general lieutenant sergeant corporal admiral
        commander judge justice reverend pastor parson bishop cardinal archdeacon deacon rabbi imam
        president senator governor mayor minister chancellor inspector detective constable
        superintendent commissioner officer sheriff agent nurse coach chief""",
}
GENDER_OF_TITLE = {
    title: gender
    for kind in (_ADDRESS_TITLES_BY_GENDER, _FAMILIAR_TITLES_BY_GENDER, _OFFICES_BY_GENDER)
    for gender, titles in kind.items()
    for title in titles.split()
}
OFFICES = frozenset(title for titles in _OFFICES_BY_GENDER.values() for title in titles.split())
FAMILIAR_TITLES = frozenset(
    title for titles in _FAMILIAR_TITLES_BY_GENDER.values() for title in titles.split()
)

# These are the other spellings and the foreign equivalents of some titles and suffixes.
_OTHER_SPELLINGS = {
    "mr": "mister monsieur herr signor se\u00f1or",
    "mrs": "madame mme frau signora se\u00f1ora missus missis",
    "miss": "mademoiselle mlle fr\u00e4ulein signorina se\u00f1orita",
    "dr": "doctor",
    "professor": "prof",
    "captain": "capt",
    "colonel": "col",
    "reverend": "rev",
    "general": "gen",
    "lieutenant": "lt lieut",
    "sergeant": "sgt",
    "senator": "sen",
    "governor": "gov",
    "jr": "junior jun",
    "sr": "senior",
}
_USUAL_SPELLING_OF = {
    other: usual for usual, others in _OTHER_SPELLINGS.items() for other in others.split()
}

_SUFFIXES = {"jr", "sr", "ii", "iii", "iv"}  # These follow a name, and tell two people apart.
_HONOURS = {"esq", "esquire", "m.d", "m.p", "ph.d", "phd"}  # These follow a name, and are dropped.
PARTICLES = frozenset(("de", "du", "da", "di", "del", "la", "le", "van", "von", "der", "-"))
# These are dropped before a name. "Old" and "young" are not, since they may tell two people apart.
_ENDEARMENTS = {"my", "poor", "dear", "dearest", "o"}
_NEVER_IN_A_NAME = {"and", "thou", "thee", "thy", "ye", "oh"}  # A capital does not change that.
_MARKS_AROUND_A_NICKNAME = {'"', "'", "(", ")"}


class Name(NamedTuple):
    """The parts of a name, in lower case, so that different spellings of it are equal."""

    title: str  # such as "mr"; empty if it has none
    words: tuple[str, ...]  # its first names and surname, without particles; empty in "the Colonel"
    suffix: str = ""  # such as "jr"; empty if it has none

    def shortens(self, other: "Name") -> bool:
        """Return whether this name could be short for `other`, as "Miss Eyre" is for "Jane Eyre".

        Titles are not compared. But "Mrs. Eyre" may as well be Jane's mother, so it is not.
        """
        if not self.words or not other.words or self.contradicts(other):
            return False
        first, last = self.words[0], self.words[-1]
        if len(self.words) > 1:
            # "Mary Ann" is short for "Mary Ann Evans".
            if self.words == other.words[: len(self.words)]:
                return True
            # So are "M. Evans" and "Ann Evans".
            first_fits = _is_same_or_initial(first, other.words[0]) or first in other.words[1:-1]
            return first_fits and last == other.words[-1] and len(other.words) > 1
        if self.title == "mrs" and other.title != "mrs" and last == other.words[-1]:
            return False
        # A single word is either the surname or the first name.
        return first == other.words[-1] or (first == other.words[0] and len(other.words) > 1)

    def contradicts(self, other: "Name") -> bool:
        """Return whether their suffixes or middle names show the two names to be two people's."""
        if self.suffix and other.suffix and self.suffix != other.suffix:
            return True
        middle_names = zip(self.words[1:-1], other.words[1:-1], strict=False)
        return not all(_is_same_or_initial(word, other_word) for word, other_word in middle_names)


def _is_same_or_initial(word: str, other: str) -> bool:
    """Return whether the two words are equal, or one is the first letter of the other."""
    return word == other or word == other[0] or other == word[0]


def name_of(words: Sequence[str], more_titles: Container[str] = ()) -> Name | None:
    """Return the name that `words` are, or None if they are anything more or less than a name.

    Endearments, a nickname, an honour such as "Esq." and a final "'s" may stand with the name.
    `more_titles` are lower-case words that count as titles beside the usual ones.
    """
    if len(words) > 1 and as_typed(words[-1]) == "'s":  # GUM's mentions include this.
        words = words[:-1]
    words, _ = split_off_nickname(without_endearments(words))
    words, suffix = _split_off_suffix(words)
    if not words or words[-1] in PARTICLES or not words[0].lstrip("_")[:1].isupper():
        return None

    # Plain text marks italics with underscores, which are no part of a word.
    parts = [word.strip("._") for word in words if word not in PARTICLES and word.strip("._")]
    if not all(part[0].isupper() for part in parts):
        return None
    if len(parts) == 1 and not is_content(parts[0]):  # "She" has a capital, but is no name.
        return None
    first, *rest = map(folded, parts)
    if _NEVER_IN_A_NAME & {first, *rest}:
        return None

    # The "M." of "M. Dupont" is taken for "Monsieur", and not for an initial.
    title = "mr" if words[0] == "M." and rest else title_of(first)
    if not title and rest and first in more_titles:
        title = first
    if not title:
        # A later title shows that the first word describes, as in "Charming Miss Woodhouse".
        has_a_later_title = bool({"mr", "mrs", "miss"} & set(rest))
        if has_a_later_title or not is_content(first):
            return None
        return Name("", (first, *rest), suffix)
    # Of several titles the last one counts, as in "Detective Inspector Gault".
    while len(rest) > 1 and title_of(rest[0]):
        title = title_of(rest.pop(0))
    return Name(title, tuple(rest), suffix) if rest else None


def without_endearments(words: Sequence[str]) -> list[str]:
    """Return `words` without any endearments at their start: ["Emma"] for "my dear Emma"."""
    return list(dropwhile(lambda word: word.lower() in _ENDEARMENTS, words))


def split_off_nickname(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the words of a name without its nickname, and the nickname's words, if it has one.

    For 'Robert "Bobby" Tate' they are ["Robert", "Tate"] and ["Bobby"]. A nickname stands between
    other words, in quotation marks or brackets.
    """
    marks = [
        index for index, word in enumerate(words) if as_typed(word) in _MARKS_AROUND_A_NICKNAME
    ]
    if len(marks) != 2 or marks[0] == 0 or marks[1] == len(words) - 1:
        return list(words), []
    opening, closing = marks
    return [*words[:opening], *words[closing + 1 :]], list(words[opening + 1 : closing])


def _split_off_suffix(words: Sequence[str]) -> tuple[Sequence[str], str]:
    """Return `words` without a final ", Jr." or "Esq.", and the suffix, such as "jr", or ""."""
    if len(words) < 2:
        return words, ""
    if is_suffix(words[-1]):
        suffix = _usual_spelling(words[-1])
    elif folded(words[-1]) in _HONOURS:
        suffix = ""
    else:
        return words, ""
    return (words[:-2] if words[-2] == "," else words[:-1]), suffix


def title_of(word: str) -> str:
    """Return the usual spelling of the title `word`, as "mr" for "Mister", or "" if it is none."""
    spelling = _usual_spelling(word)
    return spelling if spelling in GENDER_OF_TITLE else ""


def is_suffix(word: str) -> bool:
    """Return whether `word` is one such as "Jr." or "III", which may follow a name."""
    return word[0].isupper() and _usual_spelling(word) in _SUFFIXES


def _usual_spelling(word: str) -> str:
    """Return `folded(word)`, or the usual title or suffix if it is another spelling of one."""
    spelling = folded(word)
    return _USUAL_SPELLING_OF.get(spelling, spelling)


def folded(word: str) -> str:
    """Return `word` in lower case, with straight apostrophes, and no "." or "_" at either end."""
    return as_typed(word).lower().strip("._")
