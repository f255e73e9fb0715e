"""Which names of an English text belong together, as "Darcy", "Mr. Darcy" and "Fitzwilliam Darcy".

A resolver sees a few thousand words at a time, and one wrong link joins two people for the rest of
a novel. So names are grouped over the whole text, and where in doubt they stay apart.

A *bearer* is whoever or whatever goes by a group of names. At first each name has a bearer of its
own. Then the bearer of a short name is joined to its *owner*: the bearer of a longer name for which
it clearly stands. A *bare* name is one without a title.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from pipeline.coref.names import FAMILIAR_TITLES, GENDER_OF_TITLE, OFFICES, Name

_NOBLE_TITLES = {"sir", "lord", "lady", "dame"}  # These are hardly ever left off a first name.
_RARE_MENTIONS = 2  # A bearer with at most this many mentions is rare.
_FREQUENT_MENTIONS = 10  # A name with more mentions than this is frequent.
# A short name goes to the likeliest of several owners only if that has this many times the mentions
# of each other one.
_LEAD_FACTOR = 4
# By mistakes in telling who speaks, someone may seem to meet their own name in this share of their
# speeches.
_STRAY_MEETING_SHARE = 0.02
# Two names of one person stand together in at most about this share of the rarer one's sentences.
_SHARED_SENTENCE_SHARE = 0.05


@dataclass(eq=False)
class Bearer:
    """Whoever or whatever goes by some names, with the evidence that the text gives about them.

    Only the steps in book/ fill the fields from `as_person` on.
    """

    names: list[Name]
    mentions: int  # how often its names stand in the text
    sentences: set[int]  # a number for each sentence in which they stand
    # This counts the pronouns that refer back to its names, under "he" and "she".
    pronouns: Counter[str] = field(default_factory=Counter)
    as_person: int = 0  # how many of its mentions the resolver types as a person
    as_thing: int = 0  # how many of its mentions the resolver types as anything else
    speeches: int = 0  # how many speeches have one of its names in a tag such as "said Ann"
    # This counts the names that it says in those speeches, speaks to, or is answered by.
    met: Counter[Name] = field(default_factory=Counter)
    # These names speak right after it in a play, whose labels leave no doubt about who speaks.
    answered_by: set[Name] = field(default_factory=set)
    label: str | None = None  # what the user's table of names calls it
    is_closed: bool = False  # whether the user's table lists all of its names

    @property
    def titles(self) -> set[str]:
        """Return the titles in this group of one entity's names, such as "mr" and "colonel"."""
        return {name.title for name in self.names if name.title}

    @property
    def gender(self) -> str:
        """Return "he" or "she" for whoever bears these names, or "" if that is not clear.

        A title such as "Mrs." decides, or else over two thirds of the pronouns that refer to them.
        """
        for name in self.names:
            if gender := GENDER_OF_TITLE.get(name.title):
                return gender
        for gender, count in self.pronouns.items():
            if 3 * count > 2 * self.pronouns.total():
                return gender
        return ""

    @property
    def is_person(self) -> bool:
        """Return whether these names are a person's, by titles, predicted types and pronouns."""
        if self.titles or self.as_person > self.as_thing:
            return True
        return bool(self.gender) and self.pronouns.total() > self.as_thing / 2

    @property
    def is_thing(self) -> bool:
        """Return whether these names are a thing's or a place's, and not a person's.

        Some mention must be predicted to have such a type, and `is_person` must be false.
        """
        return self.as_thing > 0 and not self.is_person

    def take_in(self, other: "Bearer") -> None:
        """Add the names of `other`, and the evidence about them, to this group of names."""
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

    def may_be(self, other: "Bearer") -> bool:
        """Return whether a predicted coreference link may join these two groups of names.

        One of them must be rare, since little is lost by a mistake on a rare name. If either is a
        person, their names must also share a word. Nothing may show them to be different.
        """
        words = {word for name in self.names for word in name.words}
        other_words = {word for name in other.names for word in name.words}
        is_alike = bool(words & other_words) or not (self.is_person or other.is_person)
        is_rare = min(self.mentions, other.mentions) <= _RARE_MENTIONS
        titles_agree = len(self.titles | other.titles) < 2
        return is_alike and is_rare and titles_agree and not self.differs_from(other)

    def differs_from(self, other: "Bearer") -> bool:
        """Return whether the two groups of names are shown to belong to different entities.

        The evidence is the user's table of names, a clash of titles, genders, types or names, or
        that the two talk to each other or often stand in one sentence.
        """
        both_have_labels = self.label is not None and other.label is not None
        if self.is_closed or other.is_closed or both_have_labels:
            return True
        return (
            len((self.titles | other.titles) & {"mr", "mrs", "miss"}) > 1
            or len({self.gender, other.gender} - {""}) > 1
            or ((self.is_person or other.is_person) and (self.is_thing or other.is_thing))
            or any(name.contradicts(rival) for name in self.names for rival in other.names)
            or self._is_wife_of(other)
            or other._is_wife_of(self)
            or self._has_met(other)
            or self._often_shares_sentences_with(other)
        )

    def _has_met(self, other: "Bearer") -> bool:
        """Return whether the dialogue shows these names and those of `other` to be two people's.

        It does if one speaks right after the other in a play, or speaks to or of the other more
        often than wrongly attributed speakers would explain.
        """
        if self.answered_by & set(other.names) or other.answered_by & set(self.names):
            return True
        meetings = sum(self.met[name] for name in other.names)
        meetings += sum(other.met[name] for name in self.names)
        return meetings > 1 + _STRAY_MEETING_SHARE * (self.speeches + other.speeches)

    def _often_shares_sentences_with(self, other: "Bearer") -> bool:
        """Return whether the two groups of names share too many sentences to mean one person."""
        if self._is_first_name_of(other):
            return False  # One sentence may well have both "Tom" and "Tom Weller".
        shared = len(self.sentences & other.sentences)
        return shared > 1 + _SHARED_SENTENCE_SHARE * min(len(self.sentences), len(other.sentences))

    def _is_first_name_of(self, other: "Bearer") -> bool:
        """Return whether all these names are bare first names of `other`, as "Tom" of "Tom Lee"."""
        first_names = {Name("", name.words[:1]) for name in other.names if len(name.words) > 1}
        return set(self.names) <= first_names

    def _is_wife_of(self, other: "Bearer") -> bool:
        """Return whether these names include one like "Mrs. Hale", and `other` has the bare "Hale".

        That "Hale" is most likely her husband.
        """
        married_names = (name for name in self.names if name.title in ("mrs", "lady"))
        return any(Name("", name.words[-1:]) in other.names for name in married_names)


def one_bearer_each(
    mentions: Iterable[tuple[Name, int]], pronouns: Mapping[Name, Counter[str]]
) -> dict[Name, Bearer]:
    """Return a map from each distinct name to a new group of names (bearer) with only that one.

    `mentions` are pairs of a name and the number of its sentence. `pronouns` counts how often "he"
    and "she" refer back to each name.
    """
    sentences_by_name = defaultdict(list)
    for name, sentence in mentions:
        sentences_by_name[name].append(sentence)
    return {
        name: Bearer([name], len(sentences), set(sentences), Counter(pronouns.get(name)))
        for name, sentences in sentences_by_name.items()
    }


def join_bearers(bearers: dict[Name, Bearer], kept: Bearer, other: Bearer) -> None:
    """Merge the group of names `other` into `kept`, and map its names to `kept` in `bearers`."""
    kept.take_in(other)
    bearers.update(dict.fromkeys(other.names, kept))


def with_short_names_joined(bearers: Mapping[Name, Bearer]) -> dict[Name, Bearer]:
    """Return each name's group of coreferent names (bearer), with short names joined to long ones.

    "Darcy" joins "Fitzwilliam Darcy" if it clearly stands for him. The map is new, but the bearers
    that take in others are changed in place.
    """
    mention_counts = {name: bearer.mentions for name, bearer in bearers.items()}
    surnames = _surnames(bearers)

    def joining_order(name: Name) -> tuple[int, bool, int]:
        """Return a key that sorts full names, first names, surnames and lone titles in that order.

        Surnames wait until the first names have shown how common each possible owner is.
        """
        commonest_first = -mention_counts[name]
        if len(name.words) > 1:
            # "John Paul Hale" and "John Hale Jr." go before the "John Hale" that may join them.
            return 0, len(name.words) == 2 and not name.suffix, commonest_first
        if not name.words:
            return 3, False, commonest_first
        if name.words[0] not in surnames:
            return 1, bool(name.title), commonest_first
        return 2, not name.title, commonest_first

    joined = dict(bearers)
    # This lists the names that have had their turn, under each of their words and their office.
    names_with = defaultdict[str, list[Name]](list)
    for name in sorted(bearers, key=joining_order):
        if name.words:
            longer_names = [other for other in names_with[name.words[-1]] if name.shortens(other)]
        else:
            longer_names = names_with[name.title]  # "The Colonel" may be any colonel.
        # A text keeps saying "Mr. John Knightley" because "Mr. Knightley" is his brother.
        relatives = [
            joined[other]
            for other in longer_names
            if _is_title_and_surname_of(name, other) and mention_counts[other] > _FREQUENT_MENTIONS
        ]
        owners = dict.fromkeys(
            joined[other] for other in longer_names if joined[other] not in relatives
        )
        bearer = joined[name]
        if bearer not in owners and (owner := _clear_owner(bearer, list(owners))):
            join_bearers(joined, owner, bearer)
        for word in name.words:
            names_with[word].append(name)
        if name.title in OFFICES:
            names_with[name.title].append(name)
    return joined


def _surnames(names: Collection[Name]) -> set[str]:
    """Return the words that end a name of several words, or that follow a title.

    "Miss Jane" and "Sir John" give no surname, if that word is the first of a longer name.
    """
    full_names = [name for name in names if len(name.words) > 1]
    first_names = {name.words[0] for name in full_names}
    surnames = {name.words[-1] for name in full_names}
    for name in names:
        if name.title and name.words:
            takes_a_first_name = name.title == "miss" or name.title in _NOBLE_TITLES
            if not (takes_a_first_name and name.words[0] in first_names):
                surnames.add(name.words[0])
    return surnames


def _is_title_and_surname_of(short: Name, full: Name) -> bool:
    """Return whether `short` is to `full` as "Mr. Knightley" is to "Mr. John Knightley"."""
    has_the_same_title = bool(short.title) and short.title == full.title
    return has_the_same_title and len(full.words) > 1 and short.words == full.words[-1:]


def _clear_owner(short: Bearer, candidates: list[Bearer]) -> Bearer | None:
    """Return the one of `candidates` for whom the short name `short` clearly stands, or None.

    Each is a group of one entity's longer names, such as "Ann Hale" for "Ann". The winner must fit
    in gender and titles, and have several times the mentions of any other that fits.
    """
    owners = _possible_owners(short, candidates)
    if not owners:
        return None
    best, *rivals = sorted(owners, key=lambda owner: -owner.mentions)
    has_a_clear_lead = all(best.mentions >= _LEAD_FACTOR * rival.mentions for rival in rivals)
    # Only people have short names: "York" is not "New York".
    is_person = short.is_person or best.is_person
    # A title such as "Uncle" goes with any other.
    short_titles, best_titles = short.titles - FAMILIAR_TITLES, best.titles - FAMILIAR_TITLES
    titles_agree = not best_titles or short_titles <= best_titles
    if has_a_clear_lead and is_person and titles_agree and not short.differs_from(best):
        return best
    return None


def _possible_owners(short: Bearer, candidates: list[Bearer]) -> list[Bearer]:
    """Return those `candidates` whom the short name `short` may mean, by gender, type and title."""
    owners = candidates
    if short.gender:
        owners = [owner for owner in owners if owner.gender in ("", short.gender)]
    if short.is_person:
        owners = [owner for owner in owners if not owner.is_thing]
    if not short.titles:
        # A bare "Hale" is not "Mrs. Hale", and a bare "John" is not "Sir John Hale".
        owners = [
            owner
            for owner in owners
            if not owner._is_wife_of(short)
            and not (short._is_first_name_of(owner) and owner.titles & _NOBLE_TITLES)
        ]
        is_a_first_name = any(short._is_first_name_of(owner) for owner in owners)
        if short.gender != "she" and not is_a_first_name:
            # A bare surname is a man's, where one has it, however much commoner his wife is.
            possibly_men = [owner for owner in owners if owner.gender != "she"]
            if possibly_men:
                return possibly_men
    elif short.titles <= _NOBLE_TITLES:
        # "Sir John" goes to a "Sir John Hale" before any other John.
        with_the_title = [owner for owner in owners if short.titles <= owner.titles]
        if with_the_title:
            return with_the_title
    return owners
