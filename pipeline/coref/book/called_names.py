"""Names by which someone is called but hardly ever told of, such as a pet name or the narrator's.

The turns of the dialogue show who is being spoken to. So the speakers are first found without
these names, and each name then goes to the one who keeps being called by it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pipeline.coref.book.cast import nicknames_of
from pipeline.coref.book.cues import Cues
from pipeline.coref.book.speakers import attribute
from pipeline.coref.book.story import Entity, Story

_NARRATED = 0.1  # at most this share of such a name's mentions lie outside the speeches
_FEWEST_CALLS = 3
_CLEAR = 0.35  # the share of the calls that must go to one addressee
_SURE = 0.6  # the same, for a name that is like none of the addressee's
_LIKELY_NARRATOR = 0.3  # the same, for a narrator who has no name yet
_SHORT_NAME = 4  # letters
_SHORT = 30  # in a story with fewer speeches, a single call may name the narrator


def join_called_names(story: Story, cues: Sequence[Cues]) -> bool:
    """Give each such name to whoever is called by it. Return whether there was any."""
    unseen = _only_spoken(story, cues)
    if not unseen:
        return False
    hidden = [
        replace(own, called=[each for each in own.called if each.entity not in unseen])
        for own in cues
    ]
    addressees, calls = defaultdict[Entity, Counter[Entity]](Counter), Counter[Entity]()
    for own, attribution in zip(cues, attribute(story, hidden, unseen), strict=True):
        for entity in dict.fromkeys(x.entity for x in own.called if x.name and x.entity in unseen):
            assert entity
            calls[entity] += 1
            if attribution.addressee:
                addressees[entity][attribution.addressee] += 1
    pairs = [
        (votes, entity, owner) for entity, own in addressees.items() for owner, votes in own.items()
    ]
    owners: dict[Entity, Entity] = {}
    for votes, entity, owner in sorted(pairs, key=lambda pair: -pair[0]):
        if owner.is_narrator and not owner.bearer:
            # Anyone else who is called so often would be named in the narration too.
            is_clear = votes >= _LIKELY_NARRATOR * calls[entity]
            is_clear &= votes >= _FEWEST_CALLS - 1 or len(cues) < _SHORT
        else:
            is_clear = votes >= _CLEAR * calls[entity] and calls[entity] >= _FEWEST_CALLS
        is_sure = votes >= _SURE * calls[entity]
        if is_clear and entity not in owners and _may_take(owner, entity, is_sure):
            assert entity.bearer
            owners[entity] = owner
            owner.gender, owner.label = owner.gender or entity.gender, owner.label or entity.label
            if owner.bearer:
                owner.bearer.take_in(entity.bearer)
            else:
                owner.bearer = entity.bearer
    for candidate in story.candidates:
        if candidate.entity in owners:
            candidate.entity = owners[candidate.entity]
    return bool(owners)


def _only_spoken(story: Story, cues: Sequence[Cues]) -> set[Entity]:
    """Return the named people who are called, and whom the narration hardly names."""
    spoken, narrated = Counter[Entity](), Counter[Entity]()
    for each in story.candidates:
        if each.name and each.entity and each.entity.is_person and not each.entity.is_narrator:
            (narrated if each.speech is None else spoken)[each.entity] += 1
    called = {each.entity for own in cues for each in own.called if each.name}
    return {
        each for each in spoken if each in called and narrated[each] <= _NARRATED * spoken[each]
    }


def _may_take(owner: Entity, called: Entity, is_sure: bool) -> bool:
    """Return whether the names of `called` could be those of `owner`, who is called by them."""
    assert called.bearer
    if owner is called or len({owner.gender, called.gender} - {""}) > 1:
        return False
    if owner.bearer is None:
        return owner.is_narrator and not (owner.label and called.label)
    if owner.bearer.differs_from(called.bearer):
        return False
    own = {word for name in owner.bearer.names for word in name.words}
    theirs = {word for name in called.bearer.names for word in name.words}
    if called.bearer.titles & {"mr", "mrs"}:
        return not own.isdisjoint(theirs)
    # A "Miss Bartlett" whose first name is never told may have any.
    lacks_a_first_name = all(name.title and len(name.words) == 1 for name in owner.bearer.names)
    if lacks_a_first_name and is_sure and not called.bearer.titles:
        return True
    return any(_may_be_a_pet_name(other, word) for word in own for other in theirs)


def _may_be_a_pet_name(called: str, name: str) -> bool:
    """Return whether `called` keeps something of `name`, as "Loo" does of "Louisa"."""
    shared_letters = 1 if len(called) <= _SHORT_NAME else 2
    return called in nicknames_of(name) or name.startswith(called[:shared_letters])
