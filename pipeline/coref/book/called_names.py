"""Names by which someone is called, but which the narration hardly uses.

Such a called name may be a pet name, or the narrator's. The turns of the dialogue show who is being
spoken to. So the speakers are first found without these names, and each name then goes to its
owner, who is the one who keeps being called by it. story.py defines the other terms.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pipeline.coref.book.cast import nicknames_of
from pipeline.coref.book.cues import Cues
from pipeline.coref.book.speakers import find_parties
from pipeline.coref.book.story import Entity, Story

_MAX_NARRATED_PER_SPOKEN = 0.1  # a called name's uses in the narration, for each use in a speech

# A name must be called in this many speeches, and this share of those must address its owner.
_MIN_CALLS = 3
_MIN_SHARE = 0.35
_MIN_SHARE_FOR_UNLIKE_NAME = 0.6  # the share needed by a name that is like none of the owner's
# A narrator without a name needs less: this share of the calls, and this many of them.
_MIN_SHARE_FOR_NARRATOR = 0.3
_MIN_CALLS_TO_NARRATOR = 2
_FEW_SPEECHES = 30  # In a story with fewer speeches, a single call may name the narrator.

# A pet name this short need share only its first letter with the name, as "Loo" does with "Louisa".
# A longer one must share two.
_SHORT_NAME_LETTERS = 4


def join_called_names(story: Story, all_cues: Sequence[Cues]) -> bool:
    """Merge each name that is mostly a vocative, as a pet name is, into the person so addressed.

    Return whether any was merged. `all_cues` has, for each of the story's speeches, the mentions
    that hint at its speaker and addressee.
    """
    called_entities = _called_but_hardly_narrated(story, all_cues)
    if not called_entities:
        return False
    calls, calls_by_addressee = _count_calls(story, all_cues, called_entities)
    pairs = [
        (count, called, owner)
        for called, addressees in calls_by_addressee.items()
        for owner, count in addressees.items()
    ]
    owners: dict[Entity, Entity] = {}
    for count, called, owner in sorted(pairs, key=lambda pair: -pair[0]):
        if owner.is_narrator and not owner.bearer:
            # Anyone else who is called so often would be named in the narration too.
            is_enough = count >= _MIN_CALLS_TO_NARRATOR or len(all_cues) < _FEW_SPEECHES
            is_clear = is_enough and count >= _MIN_SHARE_FOR_NARRATOR * calls[called]
        else:
            is_clear = calls[called] >= _MIN_CALLS and count >= _MIN_SHARE * calls[called]
        may_be_unlike = count >= _MIN_SHARE_FOR_UNLIKE_NAME * calls[called]
        if is_clear and called not in owners and _may_own(owner, called, may_be_unlike):
            owners[called] = owner
            _take_names(owner, called)
    for candidate in story.candidates:
        if candidate.entity in owners:
            candidate.entity = owners[candidate.entity]
    return bool(owners)


def _called_but_hardly_narrated(story: Story, all_cues: Sequence[Cues]) -> set[Entity]:
    """Return the people whom dialogue addresses by name, but whom the narration hardly names."""
    spoken, narrated = Counter[Entity](), Counter[Entity]()
    for candidate in story.candidates:
        entity = candidate.entity
        if not (candidate.name and entity and entity.is_person) or entity.is_narrator:
            continue
        if candidate.speech is None:
            narrated[entity] += 1
        else:
            spoken[entity] += 1
    called = {call.entity for cues in all_cues for call in cues.calls if call.name}
    return {
        entity
        for entity in spoken
        if entity in called and narrated[entity] <= _MAX_NARRATED_PER_SPOKEN * spoken[entity]
    }


def _count_calls(
    story: Story, all_cues: Sequence[Cues], called_entities: set[Entity]
) -> tuple[Counter[Entity], dict[Entity, Counter[Entity]]]:
    """Return how many speeches use each of `called_entities` as a vocative ("Come here, Tom").

    The first result has the totals. The second splits each total by the speeches' inferred
    addressees, who are found as if those entities and their vocatives were not there.
    """
    other_cues = [
        replace(cues, calls=[call for call in cues.calls if call.entity not in called_entities])
        for cues in all_cues
    ]
    all_parties = find_parties(story, other_cues, absent=called_entities)
    calls = Counter[Entity]()
    calls_by_addressee = defaultdict[Entity, Counter[Entity]](Counter)
    for cues, parties in zip(all_cues, all_parties, strict=True):
        for called in dict.fromkeys(call.entity for call in cues.calls if call.name):
            if called is None or called not in called_entities:
                continue
            calls[called] += 1
            if parties.addressee:
                calls_by_addressee[called][parties.addressee] += 1
    return calls, calls_by_addressee


def _may_own(owner: Entity, called: Entity, may_be_unlike: bool) -> bool:
    """Return whether the names of `called` could belong to `owner`, who is addressed by them.

    They must usually resemble a name of `owner`, as a pet name does. With `may_be_unlike`, someone
    whose first name is never told may have any.
    """
    assert called.bearer
    if owner is called or not owner.may_have_gender(called.gender):
        return False
    if owner.bearer is None:
        return owner.is_narrator and not (owner.label and called.label)
    if owner.bearer.differs_from(called.bearer):
        return False
    owner_words = {word for name in owner.bearer.names for word in name.words}
    called_words = {word for name in called.bearer.names for word in name.words}
    if called.bearer.titles & {"mr", "mrs"}:
        return not owner_words.isdisjoint(called_words)
    # Someone who is only ever "Miss Hale" may be the "Ann" whom others call.
    lacks_a_first_name = all(name.title and len(name.words) == 1 for name in owner.bearer.names)
    if lacks_a_first_name and may_be_unlike and not called.bearer.titles:
        return True
    return any(
        _may_be_a_pet_name(called_word, owner_word)
        for owner_word in owner_words
        for called_word in called_words
    )


def _may_be_a_pet_name(pet_name: str, name: str) -> bool:
    """Return whether `pet_name` is a nickname of `name`, or begins as it does."""
    shared_letters = 1 if len(pet_name) <= _SHORT_NAME_LETTERS else 2
    return pet_name in nicknames_of(name) or name.startswith(pet_name[:shared_letters])


def _take_names(owner: Entity, called: Entity) -> None:
    """Add the names of the entity `called`, such as a pet name, to `owner`, who is the same person.

    `owner` also takes its gender and the user's name for it (`label`), where it has none.
    """
    assert called.bearer
    owner.gender = owner.gender or called.gender
    owner.label = owner.label or called.label
    if owner.bearer:
        owner.bearer.take_in(called.bearer)
    else:
        owner.bearer = called.bearer
