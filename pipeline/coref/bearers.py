"""Which names of an English text belong together, as "Darcy", "Mr. Darcy" and "Fitzwilliam Darcy".

A resolver sees a few thousand words at a time, and one wrong link joins two people for the rest of
a novel. So names are grouped over the whole text, and where in doubt they stay apart.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pipeline.coref.names import FAMILIAR_TITLES, GENDER_OF_TITLE, OFFICES, Name

_NOBLE = {"sir", "lord", "lady", "dame"}  # such a title is hardly ever left off a first name
_RARELY, _OFTEN = 2, 10  # numbers of mentions
_LEAD = 4  # a short name goes to the likeliest of several owners only if it leads by this factor
_STRAY = 0.02  # of someone's speeches, this share may seem to meet their own name
_TOGETHER = 0.05  # two names of one person share fewer of their sentences than this


@dataclass(eq=False)
class Bearer:
    """Whoever or whatever goes by some names."""

    names: list[Name]
    mentions: int
    sentences: set[int]
    pronouns: Counter[str] = field(default_factory=Counter)  # "he" and "she"
    as_person: int = 0  # how many of its mentions the resolver types as a person
    as_thing: int = 0  # and how many as anything else
    speeches: int = 0  # how many are tagged with its names
    met: Counter[Name] = field(
        default_factory=Counter
    )  # the names that it says in them, or answers
    answered_by: set[Name] = field(default_factory=set)  # in a play, which leaves no doubt
    label: str | None = None  # what the user's table of names calls it
    is_closed: bool = False  # whether that table lists all of its names

    @property
    def titles(self) -> set[str]:
        return {name.title for name in self.names if name.title}

    @property
    def gender(self) -> str:
        """Return "he" or "she", by a title or by clearly most of the pronouns, or else ""."""
        by_titles = (GENDER_OF_TITLE.get(name.title, "") for name in self.names)
        by_pronouns = (key for key, n in self.pronouns.items() if 3 * n > 2 * self.pronouns.total())
        return next(filter(None, (*by_titles, *by_pronouns)), "")

    @property
    def is_person(self) -> bool:
        if self.titles or self.as_person > self.as_thing:
            return True
        return bool(self.gender) and self.pronouns.total() > self.as_thing / 2

    @property
    def is_thing(self) -> bool:
        return self.as_thing > 0 and not self.is_person

    def may_be(self, other: "Bearer") -> bool:
        """Return whether a resolver may join the two. Little is lost if it errs on a rare name."""
        own, theirs = ({w for name in each.names for w in name.words} for each in (self, other))
        is_alike = bool(own & theirs) or not (self.is_person or other.is_person)
        is_rare = min(self.mentions, other.mentions) <= _RARELY
        has_one_title = len(self.titles | other.titles) < 2
        return is_alike and is_rare and has_one_title and not self.differs_from(other)

    def differs_from(self, other: "Bearer") -> bool:
        """Return whether the text or the user shows that these are two."""
        if self.is_closed or other.is_closed or None not in (self.label, other.label):
            return True
        shared = 0 if self._is_first_name_of(other) else len(self.sentences & other.sentences)
        return (
            len((self.titles | other.titles) & {"mr", "mrs", "miss"}) > 1
            or len({self.gender, other.gender} - {""}) > 1
            or ((self.is_person or other.is_person) and (self.is_thing or other.is_thing))
            or any(own.contradicts(theirs) for own in self.names for theirs in other.names)
            or self._is_wife_of(other)
            or other._is_wife_of(self)
            or self._has_met(other)
            or shared > 1 + _TOGETHER * min(len(self.sentences), len(other.sentences))
        )

    def _has_met(self, other: "Bearer") -> bool:
        """Return whether one speaks to or of the other more often than stray tags would explain."""
        meetings = sum(self.met[name] for name in other.names) + sum(
            other.met[name] for name in self.names
        )
        is_answered = self.answered_by & set(other.names) or other.answered_by & set(self.names)
        return bool(is_answered) or meetings > 1 + _STRAY * (self.speeches + other.speeches)

    def _is_first_name_of(self, other: "Bearer") -> bool:
        """Return whether it is "Tom" to a "Tom Weller", which one sentence may well have both."""
        first_names = {Name("", name.words[:1]) for name in other.names if name.words[1:]}
        return set(self.names) <= first_names

    def _is_wife_of(self, other: "Bearer") -> bool:
        """Return whether it is a "Mrs. Hale" to a bare "Hale", who is most likely her husband."""
        married = (name for name in self.names if name.title in ("mrs", "lady"))
        return any(Name("", name.words[-1:]) in other.names for name in married)

    def take_in(self, other: "Bearer") -> None:
        self.names += other.names
        self.mentions += other.mentions
        self.sentences |= other.sentences
        self.pronouns += other.pronouns
        self.as_person += other.as_person
        self.as_thing += other.as_thing
        self.speeches += other.speeches
        self.met += other.met
        self.answered_by |= other.answered_by
        self.label = self.label or other.label


def one_bearer_each(
    mentions: Iterable[tuple[Name, int]], pronouns: Mapping[Name, Counter[str]]
) -> dict[Name, Bearer]:
    """Return a bearer for each name of `mentions`, which come with their sentences.

    `pronouns` are those that refer back to each name.
    """
    sentences = defaultdict(list)
    for name, sentence in mentions:
        sentences[name].append(sentence)
    return {
        name: Bearer([name], len(own), set(own), Counter(pronouns.get(name)))
        for name, own in sentences.items()
    }


def with_short_names_joined(bearers: Mapping[Name, Bearer]) -> dict[Name, Bearer]:
    """Return each name's bearer, after each short name has joined its clear owner."""
    counts = {name: bearer.mentions for name, bearer in bearers.items()}
    first_names = {name.words[0] for name in bearers if name.words[1:]}
    surnames = {name.words[-1] for name in bearers if name.words[1:]}
    surnames |= {
        name.words[0]
        for name in bearers
        if name.title
        and name.words
        and not (name.title in ("miss", *_NOBLE) and name.words[0] in first_names)
    }

    def turn(name: Name) -> tuple[int, bool, int]:
        """Full names go first, and surnames last, when it is known how common each owner is."""
        if len(name.words) > 1:
            return 0, len(name.words) == 2 and not name.suffix, -counts[name]
        if not name.words:
            return 3, False, -counts[name]
        if name.words[0] not in surnames:
            return 1, bool(name.title), -counts[name]
        return 2, not name.title, -counts[name]

    found = dict(bearers)
    with_word = defaultdict[str, list[Name]](list)
    for name in sorted(bearers, key=turn):
        own = found[name]
        if name.words:
            longer = [each for each in with_word[name.words[-1]] if name.shortens(each)]
            # A text keeps saying "Mr. John Knightley" because "Mr. Knightley" is his brother.
            titled = (each for each in longer if name.title and each.title == name.title)
            kin = [
                found[each]
                for each in titled
                if counts[each] > _OFTEN and name.words == each.words[-1:] != each.words
            ]
        else:
            longer, kin = with_word[name.title], []
        owners = dict.fromkeys(found[each] for each in longer if found[each] not in kin)
        if own not in owners and (owner := _clear_owner(own, list(owners))):
            join(found, owner, own)
        for word in (*name.words, *({name.title} & OFFICES)):
            with_word[word].append(name)
    return found


def join(bearers: dict[Name, Bearer], kept: Bearer, other: Bearer) -> None:
    """Give the names of `other` to `kept`."""
    kept.take_in(other)
    bearers.update(dict.fromkeys(other.names, kept))


def _clear_owner(own: Bearer, candidates: list[Bearer]) -> Bearer | None:
    """Return the owner of a short name. Only people have such names: "York" is not "New York"."""
    possible = [each for each in candidates if not own.gender or each.gender in ("", own.gender)]
    if own.is_person:
        possible = [each for each in possible if not each.is_thing]
    if not own.titles:
        possible = [each for each in possible if not each._is_wife_of(own)]
        possible = [
            each for each in possible if not (own._is_first_name_of(each) and each.titles & _NOBLE)
        ]
        if own.gender != "she" and not any(map(own._is_first_name_of, possible)):
            # A bare surname is a man's, where one has it, however much commoner his wife is.
            possible = [each for each in possible if each.gender != "she"] or possible
    elif own.titles <= _NOBLE:
        possible = [each for each in possible if own.titles <= each.titles] or possible
    if not possible:
        return None
    best, *others = sorted(possible, key=lambda each: -each.mentions)
    is_clear = all(best.mentions >= _LEAD * each.mentions for each in others)
    titles, theirs = own.titles - FAMILIAR_TITLES, best.titles - FAMILIAR_TITLES
    has_one_title = not theirs or titles <= theirs
    is_person = own.is_person or best.is_person
    return best if is_clear and is_person and has_one_title and not own.differs_from(best) else None
