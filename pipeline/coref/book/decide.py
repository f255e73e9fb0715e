"""Deciding who is who in the order of certainty, so that a doubtful step cannot spoil a sure one.

1. The cast is made from the names in the whole story (cast.py).
2. The narrator is whoever says "I" outside the speeches. A name that is only ever called, as the
   narrator's often is, goes to whoever is being spoken to (called_names.py).
3. Third persons follow their links, but no link through a spoken "I" or "you" (third_persons.py).
4. Each speech gets its speaker and its addressee (speakers.py).
5. "I" is the speaker, and "you" the addressee.

Steps 3 to 5 then run once more, since links through "I" and "you" can now be trusted. story.py
defines the terms.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.coref.book.called_names import join_called_names
from pipeline.coref.book.candidates import candidates_of
from pipeline.coref.book.cast import name_the_cast
from pipeline.coref.book.corrections import Correction, NameRow, corrections_for
from pipeline.coref.book.cues import Cues, cues_of, introduces_the_speaker
from pipeline.coref.book.speakers import find_parties
from pipeline.coref.book.stories import stories_of
from pipeline.coref.book.story import Candidate, Entity, Parties, Story
from pipeline.coref.book.third_persons import link_third_persons
from pipeline.coref.linking import Offer
from pipeline.text.document import Document
from pipeline.text.speech import MARKS, Speech, speeches

_SPEAKER_ROUNDS = 2  # how often the speakers are found, and the third persons linked after them
# A story has a narrator only if its narration has an "I" for every this many words. Where "I" is
# rarer, it stands in letters, thoughts and asides.
_MAX_WORDS_PER_NARRATED_I = 1000


class DecidedStory(NamedTuple):
    """A story whose mentions have their entities, with who speaks to whom in it."""

    story: Story
    parties: list[Parties]  # one for each of the story's speeches


def decide(
    document: Document, offers: Sequence[Offer], rows: Sequence[NameRow] = ()
) -> list[DecidedStory]:
    """Return the document's stories, with each mention's entity and who speaks to whom in each.

    A story is a novel, or one tale of a collection. `offers` are the network's mention and
    antecedent probabilities for each span. `rows` are the user's table of names. That corrects the
    result without it, so with a table each story is decided twice.
    """
    all_speeches = speeches(document)
    listed_keys = {key for row in rows for key in row.wording_keys()}

    def undecided_stories() -> list[Story]:
        """Return the stories with fresh candidates, since deciding changes those in place."""
        candidates = candidates_of(document, offers, all_speeches, listed_keys)
        return stories_of(document, candidates, all_speeches)

    uncorrected = [_decide_story(story, corrections=()) for story in undecided_stories()]
    if not rows:
        return uncorrected
    return [
        _decide_story(story, corrections_for(first_result.story, rows))
        for story, first_result in zip(undecided_stories(), uncorrected, strict=True)
    ]


def _decide_story(story: Story, corrections: Sequence[Correction]) -> DecidedStory:
    """Give each mention of `story` its entity in place, and return it with who speaks to whom.

    The result pairs the story with each quoted speech's speaker and addressee. `corrections` are
    the names and mentions that the user has assigned to characters.
    """
    all_cues = list(cues_of(story, story.speeches, story.start, story.stop))
    name_the_cast(story, all_cues, corrections)
    _find_narrator(story)
    link_third_persons(story, [])
    if join_called_names(story, all_cues):
        link_third_persons(story, [])
    if not story.speeches:
        return DecidedStory(story, [])

    for _ in range(_SPEAKER_ROUNDS):
        all_parties = find_parties(story, all_cues)
        for speech, cues, parties in zip(story.speeches, all_cues, all_parties, strict=True):
            _assign_to_parties(story, speech, cues, parties)
        link_third_persons(story, all_parties)
    for speech in story.speeches:
        _assign_in_inner_quotations(story, speech)
    final_parties = [
        _parties_as_finally_linked(story, speech, cues, parties)
        for speech, cues, parties in zip(story.speeches, all_cues, all_parties, strict=True)
    ]
    return DecidedStory(story, final_parties)


def _find_narrator(story: Story) -> None:
    """Give every "I" of the narration to one entity, if there are enough of them.

    That entity is a named one if the user's table says so, or the narration says "My name is Ann".
    A corpus that gives the speaker of each word has one such entity for each speaker instead.
    """
    mentions = story.mentions_between(story.start, story.stop)
    narrated = [mention for mention in mentions if mention.speech is None]
    pronouns = [mention for mention in narrated if mention.person == "i"]
    if story.speakers and len(set(story.speakers)) > 1:
        entities = {speaker: Entity(is_person=True, is_narrator=True) for speaker in story.speakers}
        for pronoun in pronouns:
            pronoun.assign(entities[story.speakers[pronoun.first]], "narrator", pronoun.p_mention)
        return
    if not pronouns or len(pronouns) < (story.stop - story.start) / _MAX_WORDS_PER_NARRATED_I:
        return
    # So far, only the user's corrections can have given an "I" an entity.
    corrected = [pronoun.entity for pronoun in pronouns if pronoun.entity]
    introduced = [
        mention.entity
        for mention in narrated
        if mention.entity and mention.entity.is_person and introduces_the_speaker(story, mention)
    ]
    narrator = next(iter(corrected + introduced), Entity())
    narrator.is_person = narrator.is_narrator = True
    for pronoun in pronouns:
        pronoun.assign(narrator, "narrator", pronoun.p_mention)


def _assign_to_parties(story: Story, speech: Speech, cues: Cues, parties: Parties) -> None:
    """Assign the mentions that mean a speech's speaker or addressee to those two (its `parties`).

    The speaker gets "I" and the "he" of "he said". The addressee gets "you" and vocatives such as
    "sir". Mentions that are already certain, such as names, stay as they are.
    """
    for mention in story.mentions_in(speech):
        if mention.is_inner:
            continue
        if mention.person == "i":
            _assign_unless_certain(mention, parties.speaker, "speaker", parties.p_speaker)
        elif mention.person == "you":
            _assign_unless_certain(mention, parties.addressee, "addressee", parties.p_addressee)
    for call in cues.calls:
        fits = parties.addressee and parties.addressee.may_have_gender(call.gender)
        addressee = parties.addressee if fits else None
        _assign_unless_certain(call, addressee, "called", parties.p_addressee)
    if cues.tag:
        _assign_unless_certain(cues.tag, parties.speaker, "tag", parties.p_speaker)


def _assign_in_inner_quotations(story: Story, speech: Speech) -> None:
    """Assign the "I" and "you" of each quotation inside `speech` to its own speaker and addressee.

    In `"I met Eve. 'I am off,' said Eve."`, the second "I" is Eve.
    """
    quotations = [Speech(first, last) for first, last in speech.inner if story.word(first) in MARKS]
    all_cues = cues_of(story, quotations, speech.first, speech.last)
    for quotation, cues in zip(quotations, all_cues, strict=True):
        addressee = next((call for call in cues.calls if call.name), cues.spoken_to)
        for mention in story.mentions_in(quotation):
            cue = {"i": cues.tag, "you": addressee}.get(mention.person)
            if cue and cue.entity:
                _assign_unless_certain(mention, cue.entity, "pronoun", cue.confidence)


def _assign_unless_certain(
    mention: Candidate, entity: Entity | None, basis: str, probability: float
) -> None:
    """Assign `mention` to `entity`, or leave it to be resolved by its antecedents if that is None.

    `basis` is the kind of evidence, such as "speaker". A mention that is already certain, such as a
    name, stays as it is.
    """
    if mention.is_certain:
        return
    if entity:
        mention.assign(entity, basis, probability * mention.p_mention)
    else:
        mention.basis = ""


def _parties_as_finally_linked(
    story: Story, speech: Speech, cues: Cues, parties: Parties
) -> Parties:
    """Return a speech's speaker and addressee (`parties`), updated to their mentions' entities.

    Those mentions are its "I", the "he" of "he said", and its "you". Their entities differ from
    `parties` where the last linking has joined an unnamed speaker or addressee to a name.
    """
    mentions = story.mentions_in(speech)
    if cues.tag:
        mentions.append(cues.tag)
    entity_by_basis = {mention.basis: mention.entity for mention in mentions}
    return parties._replace(
        speaker=entity_by_basis.get("speaker") or entity_by_basis.get("tag") or parties.speaker,
        addressee=entity_by_basis.get("addressee") or parties.addressee,
    )
