"""A user's corrections to the cast, from a table with a row for each character."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.base.errors import UserError, quoted
from pipeline.coref.bearers import Bearer, join
from pipeline.coref.book.story import Candidate, Entity, Story
from pipeline.coref.names import Name, without_endearments
from pipeline.text.spacing import as_typed

NARRATOR = "narrator"
_COMPLETE = 0.8  # a table that lists this share of a story's names is taken to list them all


class NameRow(NamedTuple):
    """A row of the user's table."""

    name: str
    other_names: tuple[str, ...]
    first: int | None = None  # the words between which `--entities` said that it is mentioned
    last: int | None = None

    def wording_keys(self) -> list[str]:
        """Return the `wording_key` of its name, and then those of its other names."""
        return [wording_key(each.split()) for each in (self.name, *self.other_names)]


@dataclass(eq=False)
class Correction:
    """What the rows with one `name` say of a story."""

    label: str
    names: set[Name] = field(default_factory=set)
    spans: set[tuple[int, int]] = field(default_factory=set)  # of its mentions that are no names
    is_closed: bool = False  # whether no other name may join it


def wording_key(words: Iterable[str]) -> str:
    """Return what is left of a wording without case, blanks, punctuation and a possessive "'s"."""
    written = as_typed(" ".join(without_endearments(list(words))))
    return "".join(filter(str.isalnum, re.sub(r" ?'s$", "", written))).casefold()


def corrections_for(story: Story, rows: Sequence[NameRow]) -> list[Correction]:
    """Return what `rows` change in `story`, which has been decided without them."""
    table = _CorrectionMatcher(story, [row for row in rows if _reaches_into(row, story)])
    found: dict[str, Correction] = {}
    for row in table.rows:
        if mentions := table.claimed_by(row):
            correction = found.setdefault(row.name, Correction(row.name, is_closed=True))
            correction.names |= {each.name for each in mentions if each.name}
            correction.spans |= {(each.first, each.last) for each in mentions if not each.name}
            correction.is_closed &= table.has_all_names_of(row)
    return list(found.values())


class _CorrectionMatcher:
    """The user's rows beside the mentions of an uncorrected story. Wordings are held as keys."""

    def __init__(self, story: Story, rows: Sequence[NameRow]) -> None:
        self._story, self.rows = story, rows
        self._worded = defaultdict[str, list[Candidate]](list)
        members = defaultdict[Entity, list[Candidate]](list)
        for each in story.candidates:
            if each.entity and (each.is_likely or each.entity is not each.own):
                members[each.entity].append(each)
                if each.basis == "narrator":
                    self._worded[NARRATOR].append(each)
                elif not each.person:
                    self._worded[wording_key(story.wording(each))].append(each)
        self._entity_at: dict[tuple[int | None, int | None], list[Candidate]] = {
            (own[0].first, max(each.last for each in own)): own for own in members.values()
        }
        self._owners = defaultdict[str, set[str]](set)
        for row in rows:
            for key in row.wording_keys():
                self._owners[key].add(row.name)
        self._listed = {x.name for key in self._owners for x in self._worded.get(key, ()) if x.name}
        everyone = {each.name for each in story.candidates if each.name}
        self._is_complete = len(self._listed) >= _COMPLETE * len(everyone)
        self._has_places = any(row.first is not None for row in rows)

    def claimed_by(self, row: NameRow) -> list[Candidate]:
        """Return the mentions that `row` says are its character's."""
        label, *others = row.wording_keys()
        before = self._entity_at.get((row.first, row.last), [])  # what --entities wrote it for
        had = {wording_key(self._story.wording(each)) for each in before}
        self._refuse_a_name_of_two(row, had)
        is_a_name = label == NARRATOR or any(each.name for each in self._worded.get(label, ()))
        if not is_a_name and had >= {label, *others}:
            return []  # it is unedited, and two rows that are called "he" are not one person
        # A row that --entities called "the house" does not claim every house, but a new row does.
        is_new = row.first is None and (self._has_places or not self._is_complete)
        descriptions = {NARRATOR, label, *others} if is_new else {NARRATOR, *set(others) - had}
        mentions = [
            each
            for key in (label, *others)
            if len(self._owners[key]) == 1 or key in had
            for each in self._worded.get(key, ())
            if each.name or key in descriptions
        ]
        if label in {NARRATOR, *had}:
            return mentions
        # The user has typed over the name, so the row also stands for what it was written for.
        if any(each.name for each in before):
            before = [each for each in before if each.name and each.name not in self._listed]
        return mentions + before

    def _refuse_a_name_of_two(self, row: NameRow, had: set[str]) -> None:
        """Raise UserError if the user has put a name into `row`, and left it in another too."""
        for wording, key in zip((row.name, *row.other_names), row.wording_keys(), strict=True):
            others, mentions = self._owners[key] - {row.name}, self._worded.get(key, [])
            is_a_name = mentions and all(each.name for each in mentions)
            if others and is_a_name and not any(key in each for each in had):
                one, other = sorted((row.name, min(others)))
                raise UserError(
                    f"The table of names gives {quoted(wording)} to both {quoted(one)} and "
                    f"{quoted(other)}. Take it out of one of those rows."
                )

    def has_all_names_of(self, row: NameRow) -> bool:
        """Return whether a name that `row` does not list is surely not its character's."""
        label, *others = row.wording_keys()
        # Without the row's places, nothing says what a renamed character was called before.
        is_renamed = label not in self._worded or label in others
        return self._is_complete and ((row.first, row.last) in self._entity_at or not is_renamed)


def _reaches_into(row: NameRow, story: Story) -> bool:
    if row.first is None or row.last is None:
        return True
    return row.first < story.stop and row.last >= story.start


def correct_bearers(bearers: dict[Name, Bearer], corrections: Sequence[Correction]) -> None:
    """Join the names of each character, and mark their bearer so that it joins no other's."""
    for correction in corrections:
        own = [bearer for name, bearer in bearers.items() if name in correction.names]
        own = [bearer for bearer in own if bearer.label is None]
        for other in own[1:]:
            join(bearers, own[0], other)
        if own:
            own[0].label, own[0].is_closed = correction.label, correction.is_closed


def correct_descriptions(story: Story, corrections: Sequence[Correction]) -> None:
    """Give each character the mentions that are no names, but that the user says are its own."""
    entities = {each.entity.label: each.entity for each in story.candidates if each.entity}
    owner = {span: each.label for each in corrections for span in each.spans}
    for candidate in story.candidates:
        if (label := owner.get((candidate.first, candidate.last))) and not candidate.name:
            new = Entity(is_person=candidate.type == "person", label=label)
            candidate.assign(entities.setdefault(label, new), "corrected", candidate.p_mention)
