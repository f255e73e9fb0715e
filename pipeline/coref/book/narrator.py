"""The narrator: whoever says "I" outside the speeches."""

from pipeline.coref.book.cues import introduces_the_speaker
from pipeline.coref.book.story import Entity, Story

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
