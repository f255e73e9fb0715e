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
from pipeline.text.typography import as_typed

NARRATOR = "narrator"
_COMPLETE = 0.8  # a table that lists this share of a story's names is taken to list them all


class NameRow(NamedTuple):
    """A row of the user's table."""

    name: str
    other_names: tuple[str, ...]
    first: int | None = None  # the words between which `--entities` said that it is mentioned
    last: int | None = None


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
    worded, members = defaultdict(list), defaultdict(list)
    for each in story.candidates:
        if each.entity and (each.is_likely or each.entity is not each.own):
            members[each.entity].append(each)
            if each.basis == "narrator":
                worded[NARRATOR].append(each)
            elif not each.person:
                worded[wording_key(story.wording(each))].append(each)
    places = {(own[0].first, max(x.last for x in own)): own for own in members.values()}
    rows = [row for row in rows if _reaches_into(row, story)]
    owners = defaultdict[str, set[str]](set)
    for row in rows:
        for wording in (row.name, *row.other_names):
            owners[wording_key(wording.split())].add(row.name)
    listed = {each.name for key in owners for each in worded.get(key, ()) if each.name}
    everyone = {each.name for each in story.candidates if each.name}
    is_complete = len(listed) >= _COMPLETE * len(everyone)
    has_places = any(row.first is not None for row in rows)
    found: dict[str, Correction] = {}
    for row in rows:
        label, *others = (wording_key(each.split()) for each in (row.name, *row.other_names))
        was = places.get((row.first or 0, row.last or 0), []) if row.first is not None else []
        had = {wording_key(story.wording(each)) for each in was}
        is_a_name = label == NARRATOR or any(each.name for each in worded.get(label, ()))
        if not is_a_name and had >= {label, *others}:
            continue  # it is unedited, and two rows that are called "he" are not one person
        was_written = is_complete and not has_places  # by --entities, as far as one can tell
        claimed = set(others) - had if row.first is not None or was_written else {label, *others}
        mentions = [
            each
            for key in (label, *others)
            if _is_undisputed(key, owners[key], worded.get(key, []))
            for each in worded.get(key, ())
            # A row that --entities called "the house" does not claim every house.
            if each.name or key == NARRATOR or key in claimed
        ]
        is_renamed = label not in worded or label in others
        if was and label not in {NARRATOR, *had}:
            is_named = any(each.name for each in was)
            mentions += [
                each for each in was if not is_named or (each.name and each.name not in listed)
            ]
        if mentions:
            correction = found.setdefault(row.name, Correction(row.name, is_closed=is_complete))
            correction.names |= {each.name for each in mentions if each.name}
            correction.spans |= {(each.first, each.last) for each in mentions if not each.name}
            # Nothing else in the table says what a renamed character was called before.
            correction.is_closed &= bool(was) or not is_renamed
    return list(found.values())


def _reaches_into(row: NameRow, story: Story) -> bool:
    if row.first is None or row.last is None:
        return True
    return row.first < story.stop and row.last >= story.start


def _is_undisputed(key: str, labels: set[str], mentions: Sequence[Candidate]) -> bool:
    """Return whether one character has this wording. Raise UserError if two claim one name."""
    if len(labels) > 1 and mentions and all(each.name for each in mentions):
        one, other = sorted(labels)[:2]
        raise UserError(
            f"The table of names gives the same name, {quoted(key)}, to both {quoted(one)} and "
            f"{quoted(other)}. Take it out of one of those rows."
        )
    return len(labels) == 1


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
