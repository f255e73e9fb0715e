"""Which names of an English text belong together, as "Darcy", "Mr. Darcy" and "Fitzwilliam Darcy".

A resolver sees a few thousand words at a time, and one wrong link joins two people for the rest of
a novel. So names are grouped over the whole text, and where in doubt they stay apart.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import NamedTuple

from pipeline.text.forms import is_content

_TITLES_BY_GENDER = {
    "he": "mr sir lord master uncle father brother monsieur herr don signor count king prince",
    "she": "mrs miss ms lady dame aunt mother sister madame mademoiselle frau countess queen",
    "": "dr professor captain colonel major general lieutenant judge reverend president cousin",
}
_GENDER_OF = {each: key for key, titles in _TITLES_BY_GENDER.items() for each in titles.split()}
_SPELLED_OUT = {"mister": "mr", "doctor": "dr", "prof": "professor", "capt": "captain"}
_SPELLED_OUT |= {"col": "colonel", "rev": "reverend", "mme": "madame", "mlle": "mademoiselle"}
_BEFORE_FIRST_NAMES = {"sir", "lord", "master", "uncle", "don", "miss", "lady", "dame", "aunt"}
_PARTICLES = {"de", "du", "da", "di", "del", "la", "le", "van", "von", "der", "-"}
_ENDEARMENTS = {"my", "poor", "dear", "dearest"}  # "old" and "young" may tell two people apart
_RARELY, _OFTEN = 2, 10  # numbers of mentions
_LEAD = 4  # a short name goes to the likeliest of several owners only if it leads by this factor
_TOGETHER = 0.05  # two names of one person share fewer of their sentences than this


class Name(NamedTuple):
    title: str  # empty if it has none
    words: tuple[str, ...]  # in lower case, without particles

    def shortens(self, other: "Name") -> bool:
        """As "Jane", "Miss Eyre" and "J. Eyre" do for "Jane Eyre". Titles are compared apart."""
        first, last = self.words[0], self.words[-1]
        if len(self.words) > 1:
            opens = first == other.words[0] or first == other.words[0][0]
            return opens and last == other.words[-1] and len(other.words) > 1
        may_be_first = not self.title or self.title in _BEFORE_FIRST_NAMES
        return first == other.words[-1] or (may_be_first and first == other.words[0])


def without_endearments(words: Sequence[str]) -> list[str]:
    return list(dropwhile(lambda word: word.lower() in _ENDEARMENTS, words))


def name_of(words: Sequence[str]) -> Name | None:
    """None unless the mention is a name and nothing more."""
    words = words[:-1] if words[1:] and words[-1] in ("'s", "\u2019s") else words  # GUM includes it
    words = without_endearments(words)
    if not words or words[-1] in _PARTICLES or not words[0][:1].isupper():
        return None
    own = [word.strip("._") for word in words if word not in _PARTICLES and word.strip("._")]
    if not all(word[0].isupper() and (is_content(word) or len(own) > 1) for word in own):
        return None
    first, *rest = (word.lower() for word in own)
    if {"mr", "mrs", "miss"} & set(rest):  # as in "Charming Miss Woodhouse"
        return None
    title = _SPELLED_OUT.get(first, first)
    if title in _GENDER_OF:  # "Father" alone is whoever's father
        return Name(title, tuple(rest)) if rest else None
    return Name("", (first, *rest)) if is_content(first) else None


@dataclass(eq=False)
class Bearer:
    """Whoever or whatever goes by some names."""

    names: list[Name]
    mentions: int
    sentences: set[int]
    pronouns: Counter[str] = field(default_factory=Counter)  # "he" and "she"

    @property
    def titles(self) -> set[str]:
        return {name.title for name in self.names if name.title}

    @property
    def gender(self) -> str:
        """By a title, else by clearly most of the pronouns. Empty if neither tells."""
        by_pronouns = (key for key, n in self.pronouns.items() if 3 * n > 2 * self.pronouns.total())
        return next(filter(None, (*map(_GENDER_OF.get, self.titles), *by_pronouns)), "")

    @property
    def is_person(self) -> bool:
        return bool(self.gender or self.titles)

    def may_be(self, other: "Bearer") -> bool:
        """Whether a resolver may join the two. Little is lost if it is wrong about a rare name."""
        own, theirs = ({w for name in each.names for w in name.words} for each in (self, other))
        is_alike = bool(own & theirs) or not (self.is_person or other.is_person)
        is_rare = min(self.mentions, other.mentions) <= _RARELY
        return is_alike and is_rare and not self.differs_from(other)

    def differs_from(self, other: "Bearer") -> bool:
        shared = len(self.sentences & other.sentences)
        return (
            len(self.titles | other.titles) > 1
            or len({self.gender, other.gender} - {""}) > 1
            or self._is_wife_of(other)
            or other._is_wife_of(self)
            or shared > 1 + _TOGETHER * min(len(self.sentences), len(other.sentences))
        )

    def _is_wife_of(self, other: "Bearer") -> bool:
        """The bare surname of a "Mrs. Hale" is her husband far more often than herself."""
        married = (name for name in self.names if name.title == "mrs")
        return any(Name("", name.words[-1:]) in other.names for name in married)

    def take_in(self, other: "Bearer") -> None:
        self.names += other.names
        self.mentions += other.mentions
        self.sentences |= other.sentences
        self.pronouns += other.pronouns


def bearers(
    mentions: Iterable[tuple[Name, int]], pronouns: Mapping[Name, Counter[str]]
) -> dict[Name, Bearer]:
    """`mentions` come with their sentences, and `pronouns` are those that refer back to a name."""
    sentences = defaultdict(list)
    for name, sentence in mentions:
        sentences[name].append(sentence)
    found: dict[Name, Bearer] = {}
    with_word = defaultdict[str, list[Name]](list)
    # Full names come first, so that the short ones can choose among them.
    for name in sorted(sentences, key=lambda name: (len(name.words) == 1, -len(sentences[name]))):
        own = Bearer(
            [name], len(sentences[name]), set(sentences[name]), Counter(pronouns.get(name))
        )
        longer = [each for each in with_word[name.words[-1]] if name.shortens(each)]
        # A text keeps saying "Mr. John Knightley" because "Mr. Knightley" is his brother.
        titled = (each for each in longer if name.title and each.title == name.title)
        kin = [found[each] for each in titled if len(sentences[each]) > _OFTEN]
        candidates = dict.fromkeys(found[each] for each in longer if found[each] not in kin)
        found[name] = _owner(own, list(candidates))
        if found[name] is not own:
            found[name].take_in(own)
        for word in name.words:
            with_word[word].append(name)
    return found


def _owner(own: Bearer, candidates: list[Bearer]) -> Bearer:
    """Of a new name. Only people's names are shortened: "York" is not "New York"."""
    genders = {"", own.gender} if own.gender else {"", "he", "she"}
    possible = [each for each in candidates if each.gender in genders]
    best, *others = sorted(possible, key=lambda each: -each.mentions) or [own]
    is_clear = all(best.mentions >= _LEAD * each.mentions for each in others)
    is_person = own.is_person or best.is_person
    return best if is_clear and is_person and not own.differs_from(best) else own
