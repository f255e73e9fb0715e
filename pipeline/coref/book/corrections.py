"""A user's corrections to the cast, from a table of names with a row for each character.

The table is either written from scratch, or is an edited copy of the table of entities that
`annotate` made. A row of such a copy still has the positions of its entity's first and last word,
which show what it stood for before the user edited it.

A wording is the words of a name or a description. Wordings are compared by their keys, which
`wording_key` makes. story.py defines the other terms.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.base.errors import UserError, quoted
from pipeline.coref.bearers import Bearer, join_bearers
from pipeline.coref.book.story import Candidate, Entity, Story
from pipeline.coref.names import Name, without_endearments
from pipeline.text.spacing import as_typed

NARRATOR = "narrator"  # what tables call whoever tells the story as "I"
_COMPLETE_SHARE = 0.8  # A table with this share of a story's names is taken to list them all.


class NameRow(NamedTuple):
    """A row of the user's table of names."""

    name: str
    other_names: tuple[str, ...]
    # The first and last position of its entity's mentions, or None in a row that the user added
    first: int | None = None
    last: int | None = None

    def wording_keys(self) -> list[str]:
        """Return the user's names for this character, normalised as "Mr. Hale" to "mrhale"."""
        return [wording_key(name.split()) for name in (self.name, *self.other_names)]


@dataclass(eq=False)
class Correction:
    """What all the rows with one `name` say about a character of a story."""

    label: str  # that `name`
    names: set[Name] = field(default_factory=set)  # the names in the story that are the character's
    # The first and last position of each of the character's mentions that is not a name
    spans: set[tuple[int, int]] = field(default_factory=set)
    is_closed: bool = False  # whether no other name may join the character


def wording_key(words: Iterable[str]) -> str:
    """Return the letters and digits of `words` in lower case, as a key for comparing names.

    Endearments and a possessive "'s" are dropped, so "poor Mr. Hale's" gives "mrhale".
    """
    text = as_typed(" ".join(without_endearments(list(words))))
    without_possessive = re.sub(r" ?'s$", "", text)
    return "".join(filter(str.isalnum, without_possessive)).casefold()


# Reading the table against the uncorrected story


def corrections_for(story: Story, rows: Sequence[NameRow]) -> list[Correction]:
    """Return, for each character in the user's table `rows`, its names and mentions in `story`.

    Characters without any are left out. `story` must have been resolved without the table. Raise
    UserError if two rows claim one name.
    """
    rows = [row for row in rows if _applies_to(row, story)]
    matcher = _CorrectionMatcher(story, rows)
    corrections: dict[str, Correction] = {}
    for row in rows:
        mentions = matcher.mentions_claimed_by(row)
        if not mentions:
            continue
        correction = corrections.setdefault(row.name, Correction(row.name, is_closed=True))
        for mention in mentions:
            if mention.name:
                correction.names.add(mention.name)
            else:
                correction.spans.add((mention.first, mention.last))
        if not matcher.lists_all_names(row):
            correction.is_closed = False
    return list(corrections.values())


def _applies_to(row: NameRow, story: Story) -> bool:
    """Return whether the range of words that a row of the user's table gives overlaps `story`.

    A row without a range applies to every story.
    """
    if row.first is None or row.last is None:
        return True
    return row.first < story.stop and row.last >= story.start


class _CorrectionMatcher:
    """Matches the user's rows to the mentions of a story that was decided without them."""

    def __init__(self, story: Story, rows: Sequence[NameRow]) -> None:
        """Index the story's mentions by wording and by entity, and the rows by wording."""
        self._story = story
        self._mentions_by_key = defaultdict[str, list[Candidate]](list)
        mentions_by_entity = defaultdict[Entity, list[Candidate]](list)
        for candidate in story.candidates:
            # An unlikely candidate counts only if it has joined the entity of another.
            has_joined_another = candidate.entity is not candidate.new_entity
            if not (candidate.entity and (candidate.is_likely or has_joined_another)):
                continue
            mentions_by_entity[candidate.entity].append(candidate)
            if candidate.basis == "narrator":
                self._mentions_by_key[NARRATOR].append(candidate)
            elif not candidate.person:
                self._mentions_by_key[wording_key(story.wording(candidate))].append(candidate)
        # Each entity's mentions, by the first and last position that its row would have
        self._mentions_by_extent: dict[tuple[int | None, int | None], list[Candidate]] = {
            (mentions[0].first, max(mention.last for mention in mentions)): mentions
            for mentions in mentions_by_entity.values()
        }

        self._row_names_by_key = defaultdict[str, set[str]](set)
        for row in rows:
            for key in row.wording_keys():
                self._row_names_by_key[key].add(row.name)
        self._listed_names = {
            mention.name
            for key in self._row_names_by_key
            for mention in self._mentions_worded(key)
            if mention.name
        }
        all_names = {candidate.name for candidate in story.candidates if candidate.name}
        self._is_complete = len(self._listed_names) >= _COMPLETE_SHARE * len(all_names)
        self._has_positions = any(row.first is not None for row in rows)

    def mentions_claimed_by(self, row: NameRow) -> list[Candidate]:
        """Return the story's mentions that a row of the user's table assigns to its character."""
        name_key, *other_keys = row.wording_keys()
        # These are the mentions of the entity for which the row was first written, if it was.
        former_mentions = self._mentions_by_extent.get((row.first, row.last), [])
        former_keys = {wording_key(self._story.wording(mention)) for mention in former_mentions}
        self._refuse_a_name_in_two_rows(row, former_keys)
        is_a_name = name_key == NARRATOR or any(
            mention.name for mention in self._mentions_worded(name_key)
        )
        if not is_a_name and former_keys >= {name_key, *other_keys}:
            return []  # The row is unedited, and two rows that are called "he" are not one person.

        # A row that `annotate` called "the house" does not claim every house. So a description is
        # claimed only where the user has typed it.
        is_new_row = row.first is None and (self._has_positions or not self._is_complete)
        if is_new_row:
            description_keys = {NARRATOR, name_key, *other_keys}
        else:
            description_keys = {NARRATOR, *(set(other_keys) - former_keys)}
        mentions = [
            mention
            for key in (name_key, *other_keys)
            if len(self._row_names_by_key[key]) == 1 or key in former_keys
            for mention in self._mentions_worded(key)
            if mention.name or key in description_keys
        ]
        if name_key == NARRATOR or name_key in former_keys:
            return mentions

        # The user has typed over the name, so the row also claims the entity that it stood for. If
        # that had names, it claims those of them that no row lists.
        if any(mention.name for mention in former_mentions):
            former_mentions = [
                mention
                for mention in former_mentions
                if mention.name and mention.name not in self._listed_names
            ]
        return mentions + former_mentions

    def lists_all_names(self, row: NameRow) -> bool:
        """Return whether a row of the user's table can be taken to list all its character's names.

        If so, no other name may be joined to that character.
        """
        name_key, *other_keys = row.wording_keys()
        is_renamed = name_key not in self._mentions_by_key or name_key in other_keys
        # Without the row's positions, nothing says what a renamed character was called before.
        has_former_entity = (row.first, row.last) in self._mentions_by_extent
        return self._is_complete and (has_former_entity or not is_renamed)

    def _mentions_worded(self, key: str) -> list[Candidate]:
        """Return the mentions, other than pronouns, whose words `wording_key` normalises to `key`.

        The key `NARRATOR` gives the narrator's "I".
        """
        return self._mentions_by_key.get(key, [])

    def _refuse_a_name_in_two_rows(self, row: NameRow, former_keys: set[str]) -> None:
        """Raise UserError if the user has put a name into `row`, and left it in another too.

        `former_keys` are the normalised mentions of the entity that the row stood for before the
        edit.
        """
        for wording, key in zip((row.name, *row.other_names), row.wording_keys(), strict=True):
            other_rows = self._row_names_by_key[key] - {row.name}
            mentions = self._mentions_worded(key)
            is_a_name = bool(mentions) and all(mention.name for mention in mentions)
            was_in_this_row = any(key in former_key for former_key in former_keys)
            if other_rows and is_a_name and not was_in_this_row:
                one, other = sorted((row.name, min(other_rows)))
                raise UserError(
                    f"The table of names gives {quoted(wording)} to both {quoted(one)} and "
                    f"{quoted(other)}. Take it out of one of those rows."
                )


# Applying the corrections while the story is decided again


def correct_bearers(bearers: dict[Name, Bearer], corrections: Sequence[Correction]) -> None:
    """Merge in `bearers` the names that the user gives to one character into a single group.

    The group is labelled with the user's name for the character. Two groups that both have labels
    are never joined afterwards.
    """
    for correction in corrections:
        unlabelled = [
            bearer
            for name, bearer in bearers.items()
            if name in correction.names and bearer.label is None
        ]
        if not unlabelled:
            continue
        kept, *others = unlabelled
        for other in others:
            join_bearers(bearers, kept, other)
        kept.label, kept.is_closed = correction.label, correction.is_closed


def correct_descriptions(story: Story, corrections: Sequence[Correction]) -> None:
    """Assign each mention that the user has corrected, other than a name, to its character."""
    entity_by_label = {
        candidate.entity.label: candidate.entity
        for candidate in story.candidates
        if candidate.entity
    }
    label_by_span = {
        span: correction.label for correction in corrections for span in correction.spans
    }
    for candidate in story.candidates:
        label = label_by_span.get((candidate.first, candidate.last))
        if not label or candidate.name:
            continue
        if label not in entity_by_label:
            entity_by_label[label] = Entity(is_person=candidate.type == "person", label=label)
        candidate.assign(entity_by_label[label], "corrected", candidate.p_mention)
