"""The parts of an English name, such as the title, the first name and the surname."""

from collections.abc import Container, Sequence
from itertools import dropwhile
from typing import NamedTuple

from pipeline.text.forms import is_content
from pipeline.text.spacing import as_typed

# Alone, one of these is whoever is being addressed, or whoever's relative.
_FORMS_OF_ADDRESS = {
    "he": "mr sir lord master father don",
    "she": "mrs miss ms lady dame mother madam",
    "": "mx",
}
# Someone who has one of these has another title too, as "Uncle Hale" is "Mr. Hale" to others.
_FAMILIAR = {
    "he": "uncle papa brother grandfather grandpa",
    "she": "aunt auntie mamma sister grandmother grandma granny",
    "": "cousin comrade citizen friend",
}
# Alone, one of these is whoever holds the office, as in "the Colonel".
_OFFICES = {
    "he": "king prince count duke earl baron marquis emperor friar squire sultan pope",
    "she": "queen princess countess duchess baroness marquise empress widow",
    "": """dr professor captain colonel major general lieutenant sergeant corporal admiral
        commander judge justice reverend pastor parson bishop cardinal archdeacon deacon rabbi imam
        president senator governor mayor minister chancellor inspector detective constable
        superintendent commissioner officer sheriff agent nurse coach chief""",
}
GENDER_OF_TITLE = {
    title: gender
    for titles_by_gender in (_FORMS_OF_ADDRESS, _FAMILIAR, _OFFICES)
    for gender, titles in titles_by_gender.items()
    for title in titles.split()
}
OFFICES = frozenset(title for titles in _OFFICES.values() for title in titles.split())
FAMILIAR_TITLES = frozenset(title for titles in _FAMILIAR.values() for title in titles.split())
_OTHER_SPELLINGS = {
    "mr": "mister monsieur herr signor se\u00f1or",
    "mrs": "madame mme frau signora se\u00f1ora missus missis",
    "miss": "mademoiselle mlle fr\u00e4ulein signorina se\u00f1orita",
    **{"dr": "doctor", "professor": "prof", "captain": "capt", "colonel": "col"},
    **{"reverend": "rev", "general": "gen", "lieutenant": "lt lieut", "sergeant": "sgt"},
    **{"senator": "sen", "governor": "gov", "jr": "junior jun", "sr": "senior"},
}
_USUAL_SPELLING = {
    other: usual for usual, others in _OTHER_SPELLINGS.items() for other in others.split()
}
_SUFFIXES = {"jr", "sr", "ii", "iii", "iv"}
_HONOURS = {"esq", "esquire", "m.d", "m.p", "ph.d", "phd"}
PARTICLES = frozenset(("de", "du", "da", "di", "del", "la", "le", "van", "von", "der", "-"))
_ENDEARMENTS = {"my", "poor", "dear", "dearest", "o"}  # "old" and "young" may tell two people apart
_NEVER_IN_A_NAME = {"and", "thou", "thee", "thy", "ye", "oh"}  # even if they have a capital
_AROUND_A_NICKNAME = {'"', "'", "(", ")"}


class Name(NamedTuple):
    title: str  # empty if it has none
    words: tuple[str, ...]  # in lower case, without particles; empty in "the Colonel"
    suffix: str = ""  # such as "jr"

    def shortens(self, other: "Name") -> bool:
        """Return whether it could be short for `other`, as "Miss Eyre" is for "Jane Eyre".

        Titles are not compared. But "Mrs. Eyre" may as well be Jane's mother, so it is not.
        """
        if not self.words or not other.words or self.contradicts(other):
            return False
        first, last = self.words[0], self.words[-1]
        if len(self.words) > 1:
            if self.words == other.words[: len(self.words)]:  # "Mary Ann" and "Mary Ann Evans"
                return True
            opens = _may_be_one_word(first, other.words[0]) or first in other.words[1:-1]
            return opens and last == other.words[-1] and len(other.words) > 1
        if self.title == "mrs" and other.title != "mrs" and last == other.words[-1]:
            return False
        return first == other.words[-1] or (first == other.words[0] and len(other.words) > 1)

    def contradicts(self, other: "Name") -> bool:
        """Return whether their suffixes or middle names show them to be two people's."""
        if self.suffix and other.suffix and self.suffix != other.suffix:
            return True
        middles = zip(self.words[1:-1], other.words[1:-1], strict=False)
        return not all(_may_be_one_word(own, theirs) for own, theirs in middles)


def _may_be_one_word(one: str, other: str) -> bool:
    return one == other or one == other[0] or other == one[0]


def folded(word: str) -> str:
    """Return `word` in lower case, with straight apostrophes and without a final full stop."""
    return as_typed(word).lower().strip("._")


def title_of(word: str) -> str:
    """Return the usual spelling of the title `word`, or "" if it is none."""
    title = _USUAL_SPELLING.get(folded(word), folded(word))
    return title if title in GENDER_OF_TITLE else ""


def is_suffix(word: str) -> bool:
    """Return whether `word` is one such as "Jr.", which may follow a name."""
    return word[0].isupper() and _USUAL_SPELLING.get(folded(word), folded(word)) in _SUFFIXES


def without_endearments(words: Sequence[str]) -> list[str]:
    """Return "Emma" for "my dear Emma"."""
    return list(dropwhile(lambda word: word.lower() in _ENDEARMENTS, words))


def split_off_nickname(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return "Robert Tate" and "Bobby" for 'Robert "Bobby" Tate'."""
    marks = [place for place, word in enumerate(words) if as_typed(word) in _AROUND_A_NICKNAME]
    if len(marks) != 2 or marks[0] == 0 or marks[1] == len(words) - 1:
        return list(words), []
    return [*words[: marks[0]], *words[marks[1] + 1 :]], list(words[marks[0] + 1 : marks[1]])


def name_of(words: Sequence[str], more_titles: Container[str] = ()) -> Name | None:
    """Return the name that `words` are, or None if they are anything more or less than a name."""
    if words[1:] and as_typed(words[-1]) == "'s":  # GUM's mentions include it
        words = words[:-1]
    words = split_off_nickname(without_endearments(words))[0]
    suffix = ""
    if len(words) > 1 and (is_suffix(words[-1]) or folded(words[-1]) in _HONOURS):
        if is_suffix(words[-1]):
            suffix = _USUAL_SPELLING.get(folded(words[-1]), folded(words[-1]))
        words = words[: -2 if words[-2] == "," else -1]
    if not words or words[-1] in PARTICLES or not words[0].lstrip("_")[:1].isupper():
        return None
    own = [word.strip("._") for word in words if word not in PARTICLES and word.strip("._")]
    if not all(word[0].isupper() and (is_content(word) or len(own) > 1) for word in own):
        return None
    first, *rest = map(folded, own)
    if _NEVER_IN_A_NAME & {first, *rest}:
        return None
    title = "mr" if words[0] == "M." and rest else title_of(first)  # as in "M. Dupont"
    if not title and rest and first in more_titles:
        title = first
    if not title:
        is_described = {"mr", "mrs", "miss"} & set(rest)  # as in "Charming Miss Woodhouse"
        return Name("", (first, *rest), suffix) if is_content(first) and not is_described else None
    while len(rest) > 1 and title_of(rest[0]):  # as in "Detective Inspector Gault"
        title = title_of(rest.pop(0))
    return Name(title, tuple(rest), suffix) if rest else None
