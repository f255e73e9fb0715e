"""Deciding who is who in the order of certainty, so that a doubtful step cannot spoil a sure one.

1. The cast, from the names in the whole story.
2. The narrator.
3. Third persons, with no link through a spoken "I" or "you".
4. The speaker and the addressee of each speech.
5. "I" is the speaker, and "you" the addressee.

Steps 3 to 5 then run once more, since links through "I" and "you" can now be trusted.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.coref.book.called_names import join_called_names
from pipeline.coref.book.candidates import candidates_of
from pipeline.coref.book.cast import name_the_cast
from pipeline.coref.book.corrections import Correction, NameRow, corrections_for
from pipeline.coref.book.cues import Cues, cues_of, introduces_the_speaker
from pipeline.coref.book.speakers import attribute
from pipeline.coref.book.stories import stories_of
from pipeline.coref.book.story import Candidate, Entity, Parties, Story
from pipeline.coref.book.third_persons import link_third_persons
from pipeline.coref.linking import Offer
from pipeline.text.document import Document
from pipeline.text.speech import MARKS, Speech, speeches

# MERGED: The narrator: whoever says "I" outside the speeches.
_WORDS_FOR_EACH_I = 1000  # where "I" is rarer, it stands in letters, thoughts and asides


def find_narrator(story: Story) -> None:
    """Give each "I" of the narration one entity, which is a named one if the narrator says so."""
    narration = [each for each in story.between(story.start, story.stop) if each.speech is None]
    narrating = [each for each in narration if each.person == "i"]
    if story.speakers and len(set(story.speakers)) > 1:  # the corpus says who says each word
        entities = {speaker: Entity(is_person=True, is_narrator=True) for speaker in story.speakers}
        for each in narrating:
            each.assign(entities[story.speakers[each.first]], "narrator", each.p_mention)
        return
    if not narrating or len(narrating) < (story.stop - story.start) / _WORDS_FOR_EACH_I:
        return
    corrected = (each.entity for each in narrating)
    stated = (
        each.entity
        for each in narration
        if each.entity and each.entity.is_person and introduces_the_speaker(story, each)
    )
    narrator = next(filter(None, (*corrected, *stated)), Entity())
    narrator.is_person = narrator.is_narrator = True
    for each in narrating:
        each.assign(narrator, "narrator", each.p_mention)


_ROUNDS = 2


class DecidedStory(NamedTuple):
    story: Story
    parties: list[Parties]  # of each of its speeches


def decide(
    document: Document, offers: Sequence[Offer], rows: Sequence[NameRow] = ()
) -> list[DecidedStory]:
    """Return the document's stories, in which every candidate has its entity.

    `rows` are the user's corrections. They refer to the result without them, which comes first.
    """
    spoken = speeches(document)
    listed = {key for row in rows for key in row.wording_keys()}

    def undecided() -> list[Story]:
        return stories_of(document, candidates_of(document, offers, spoken, listed), spoken)

    decided = [DecidedStory(story, _decide_story(story, ())) for story in undecided()]
    if not rows:
        return decided
    return [
        DecidedStory(story, _decide_story(story, corrections_for(uncorrected.story, rows)))
        for story, uncorrected in zip(undecided(), decided, strict=True)
    ]


def _decide_story(story: Story, corrections: Sequence[Correction]) -> list[Parties]:
    cues = list(cues_of(story, story.speeches, story.start, story.stop))
    name_the_cast(story, cues, corrections)
    find_narrator(story)
    link_third_persons(story, [])
    if join_called_names(story, cues):
        link_third_persons(story, [])
    parties: list[Parties] = []
    for _ in range(_ROUNDS if story.speeches else 0):
        parties = attribute(story, cues)
        for speech, own, its_parties in zip(story.speeches, cues, parties, strict=True):
            _bind(story, speech, own, its_parties)
        link_third_persons(story, parties)
    for speech in story.speeches:
        _bind_inner_quotations(story, speech)
    return [
        _as_finally_linked(story, *each) for each in zip(story.speeches, cues, parties, strict=True)
    ]


def _give(mention: Candidate, entity: Entity | None, basis: str, probability: float) -> None:
    """Give `mention` to `entity`, or else leave it to its links."""
    if mention.is_certain:
        return
    if entity:
        mention.assign(entity, basis, probability * mention.p_mention)
    else:
        mention.basis = ""


def _bind(story: Story, speech: Speech, cues: Cues, parties: Parties) -> None:
    """Give the speech's "I" and its tag to the speaker, and its "you" to the addressee."""
    for mention in story.between(speech.first, speech.last + 1):
        if mention.person == "i" and not mention.is_inner:
            _give(mention, parties.speaker, "speaker", parties.p_speaker)
        elif mention.person == "you" and not mention.is_inner:
            _give(mention, parties.addressee, "addressee", parties.p_addressee)
    for mention in cues.called:
        fits = parties.addressee and parties.addressee.may_have_gender(mention.gender)
        _give(mention, parties.addressee if fits else None, "called", parties.p_addressee)
    if cues.tag:
        _give(cues.tag, parties.speaker, "tag", parties.p_speaker)


def _bind_inner_quotations(story: Story, speech: Speech) -> None:
    """Give the "I" and "you" of a quotation inside `speech` to those whom its own cues name."""
    inner = [Speech(first, last) for first, last in speech.inner if story.word(first) in MARKS]
    for quotation, cues in zip(
        inner, cues_of(story, inner, speech.first, speech.last), strict=True
    ):
        addressee = next((each for each in cues.called if each.name), cues.spoken_to)
        for mention in story.between(quotation.first, quotation.last + 1):
            source = {"i": cues.tag, "you": addressee}.get(mention.person)
            if source and source.entity:
                _give(mention, source.entity, "pronoun", source.confidence)


def _as_finally_linked(story: Story, speech: Speech, cues: Cues, parties: Parties) -> Parties:
    """Return `parties` with the names to which the last round has joined any unnamed one."""
    mentions = [*story.between(speech.first, speech.last + 1), *filter(None, [cues.tag])]
    now = {each.basis: each.entity for each in mentions}
    speaker = now.get("speaker") or now.get("tag") or parties.speaker
    return parties._replace(speaker=speaker, addressee=now.get("addressee") or parties.addressee)
