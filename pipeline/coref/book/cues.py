"""What the words around a speech say about who speaks it, and to whom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.coref.book.nouns import CALLING_NOUNS
from pipeline.coref.book.story import Candidate, Story
from pipeline.text.forms import PREPOSITIONS, is_content
from pipeline.text.speech import DASHES, MARKS, SPEECH_VERBS, Speech

_SUBJECT_PRONOUNS = {"i", "he", "she", "they", "we", "it"}
_POSSESSIVE_PRONOUNS = {"my", "his", "her"}
_PHRASAL_VERBS = {"went", "put", "broke", "chimed", "cut", "burst", "struck", "called", "cried"}
_PARTICLES = {"on", "in", "out", "back", "forth", "off"}
_BEFORE_A_VERB = {"had", "has", "would", "then", "at", "last", "only", "now", "again", "once"}
_SUBORDINATORS = {"when", "while", "as", "after", "before", "if", "though", "although", "since"}
_LEAVES_OPEN = DASHES | {",", ":", ";"}
_PAUSES = DASHES | MARKS | {",", ".", "?", "!", ";", ":", "...", "\u2026", "_"}
_BEFORE_A_CALL = {"oh", "o", "ah", "well", "yes", "no", "now", "come", "look", "hello", "hi", "why"}
_BEFORE_A_CALL |= {"dear", "poor", "old", "good", "morning", "evening", "night", "bye", "but"}
_LONGEST_TAG = 12  # words between a speaker and the verb, or the verb and who is spoken to
_LAST_ACTION = 60  # words before a speech in which it is looked for
_LONGEST_CALL = 5  # words


@dataclass
class Cues:
    follows_at_once: bool = False  # whether no word lies between it and the speech before
    tag: Candidate | None = None  # as in `said Ann`, or a play's label, or a letter's signature
    beat: Candidate | None = None  # who acts beside it in its paragraph
    last_to_act: Candidate | None = None  # in the paragraph before it
    called: list[Candidate] = field(default_factory=list)  # as in `"Come here, Tom."`
    spoken_to: Candidate | None = None  # as in `said Ann to Tom`
    spoken_of: list[Candidate] = field(default_factory=list)  # the other names in it


def cues_of(story: Story, speeches: Sequence[Speech], start: int, stop: int) -> Iterator[Cues]:
    """Yield the cues of each of `speeches`, which lie between the words `start` and `stop`."""
    earlier_tag, next_starts = None, [*(each.first for each in speeches[1:]), stop]
    for number, speech in enumerate(speeches):
        before = range(speeches[number - 1].last + 1 if number else start, speech.first)
        after = range(speech.last + 1, next_starts[number])
        cues = Cues(follows_at_once=number > 0 and not before and not speech.goes_on)
        if speech.label:
            in_label = story.between(speech.label[0], speech.label[1] + 1)
            cues.tag = next((each for each in in_label if each.name), None)
        elif story.word(speech.first) in MARKS | DASHES or not speech.goes_on:
            own_before = _in_its_paragraph(story, before, speech.first)
            own_after = _in_its_paragraph(story, after, speech.last)
            cues.tag = _tag_after(story, speech, own_after)
            cues.tag = cues.tag or _tag_before(story, before, earlier_tag)
            subjects = _subjects(story, own_before)[-1:] or _subjects(story, own_after)[:1]
            cues.beat = next((each for each in subjects if each is not earlier_tag), None)
            if not own_before:
                cues.last_to_act = next(reversed(_subjects(story, before[-_LAST_ACTION:])), None)
            if cues.tag:
                cues.spoken_to = _spoken_to(story, cues.tag, after.stop)
        earlier_tag = cues.tag
        _read_names_inside(story, speech, cues)
        yield cues


def _read_names_inside(story: Story, speech: Speech, cues: Cues) -> None:
    """Sort the speech's own mentions into those that sign it, call someone, or speak of someone."""
    for each in story.between(speech.first, speech.last + 1):
        if any(first <= each.first <= last for first, last in speech.inner):
            continue
        is_all = each.first <= speech.first + 1 and each.last >= speech.last - 2
        is_signature = speech.goes_on and is_all and story.word(each.last + 1) not in (",", "!")
        if each.name and (is_signature or introduces_the_speaker(story, each)):
            cues.tag = cues.tag or each
        elif _is_called(story, each, speech):
            cues.called.append(each)
        elif each.name:
            cues.spoken_of.append(each)


def _in_its_paragraph(story: Story, places: range, word: int) -> range:
    """Return those `places` that share a paragraph with `word`. In a corpus, one sentence may."""
    if story.paragraphs is None:
        own = [n for n in places if abs(story.sentences[n] - story.sentences[word]) <= 1]
    else:
        own = [n for n in places if story.paragraphs[n] == story.paragraphs[word]]
    return range(own[0], own[-1] + 1) if own else range(0)


def _person_at(story: Story, place: int) -> Candidate | None:
    """Return the longest mention of someone who could speak that begins at `place`."""
    longest = next(iter(story.between(place, place + 1)), None)
    if longest is None or story.is_possessor(longest):
        return None
    return None if longest.person and story.word(place) not in _SUBJECT_PRONOUNS else longest


def _after_adverbs(story: Story, place: int) -> int:
    while story.word(place).endswith("ly") or story.word(place) in _BEFORE_A_VERB:
        if story.words[place][0].isupper():
            break
        place += 1
    return place


def _is_speech_verb(story: Story, place: int) -> bool:
    is_phrasal = story.word(place) in _PHRASAL_VERBS and story.word(place + 1) in _PARTICLES
    return is_phrasal or story.word(place) in SPEECH_VERBS


def _tag_after(story: Story, speech: Speech, after: range) -> Candidate | None:
    """Return the speaker in a "said Ann" or "she replied" that opens the words `after`."""
    place = after.start
    while place < after.stop and story.word(place) in _LEAVES_OPEN | {"(", "_"}:
        place += 1
    if place >= after.stop:
        return None
    ending = story.word(speech.last - (story.word(speech.last) in MARKS))
    runs_on = ending in (",", ";") or place > after.start or story.words[place].islower()
    if subject := _person_at(story, place):
        has_verb = _is_speech_verb(story, _after_adverbs(story, subject.last + 1))
        # After a full stop, "She asked for tea." is a sentence of its own.
        return subject if runs_on or (has_verb and ending != ".") else None
    if not story.words[place].islower():
        return None
    verb = _after_adverbs(story, place)
    subject_at = verb + 1 + (story.word(verb + 1) in _PARTICLES)
    if subject := _person_at(story, _after_adverbs(story, subject_at)):
        is_verb = _is_speech_verb(story, verb) or (story.word(verb).endswith("ed") and runs_on)
        return subject if is_verb else None
    return None


def _tag_before(story: Story, before: range, earlier_tag: Candidate | None) -> Candidate | None:
    """Return the subject of a sentence that leads up to the speech, as in `Ann said:`."""
    if not before or story.word(before[-1]) in _PAUSES - _LEAVES_OPEN | {")", "]"}:
        return None
    follows_a_heading = story.chapters[before[-1]] != story.chapters[max(before[0] - 1, 0)]
    if follows_a_heading and story.word(before[-1]).isalnum():  # which has no full stop
        return None
    sentence = [place for place in before if story.sentences[place] == story.sentences[before[-1]]]
    if earlier_tag and earlier_tag.first >= sentence[0]:
        return earlier_tag
    for place in reversed(sentence):
        subject = _person_at(story, place)
        is_object = story.word(place - 1) in PREPOSITIONS
        if subject and not is_object:
            is_inverted = _is_speech_verb(story, place - 1) and place - 1 == sentence[0]
            if is_inverted or _is_speech_verb(story, _after_adverbs(story, subject.last + 1)):
                return subject
    has_verb = any(_is_speech_verb(story, place) for place in sentence)
    if not has_verb and story.word(before[-1]) not in _LEAVES_OPEN:
        return None
    return next(iter(_subjects(story, range(sentence[0], before.stop))), None)


def _subjects(story: Story, places: range) -> list[Candidate]:
    """Return the subject of each sentence in `places`, where that is a person."""
    found: dict[int, Candidate] = {}
    for each in story.between(places.start, places.stop):
        word, before = story.word(each.first), story.word(each.first - 1)
        opens = each.first == places.start or story.starts_a_sentence(each.first)
        if each.person in ("he", "she", "i"):
            is_subject = word in _SUBJECT_PRONOUNS or (opens and word in _POSSESSIVE_PRONOUNS)
        elif each.person or each.type != "person":
            is_subject = False
        else:
            is_subject = opens or not (
                before in PREPOSITIONS or (is_content(before) and not before.endswith("ly"))
            )
        earlier = found.get(story.sentences[each.first])
        # In "When Ann had gone, Tom sat down", the main clause comes second.
        if earlier and story.word(earlier.first - 1) in _SUBORDINATORS and before == ",":
            earlier = None
        if is_subject and not earlier:
            found[story.sentences[each.first]] = each
    return list(found.values())


def _spoken_to(story: Story, tag: Candidate, stop: int) -> Candidate | None:
    """Return Tom for "said Ann to Tom", or for "said Ann, looking at Tom"."""
    for each in story.between(tag.last + 1, min(stop, tag.last + _LONGEST_TAG)):
        if story.sentences[each.first] != story.sentences[tag.last] or each.speech != tag.speech:
            break
        before = story.word(each.first - 1)
        is_object = before in ("to", "at", "addressing", "towards", "asked", "told")
        is_determiner = each.person and story.word(each.first) in _POSSESSIVE_PRONOUNS
        is_possessor = story.is_possessor(each) or (
            is_determiner and story.word(each.last + 1).isalpha()
        )
        if is_object and each.type == "person" and not is_possessor:
            return each
    return None


def _is_called(story: Story, mention: Candidate, speech: Speech) -> bool:
    """Return whether `mention` calls whoever is spoken to."""
    own = [word.lower() for word in story.wording(mention)]
    if mention.person or len(own) > _LONGEST_CALL or own[0] in ("the", "a", "an", "his", "her"):
        return False
    if mention.type != "person" or own[0] in ("your", "their", "our", "this", "that", "some"):
        return False
    start = mention.first
    if story.word(start - 1) in ("dear", "dearest") and story.word(start - 2) == "my":
        start -= 2
    before, after = story.word(start - 1), story.word(mention.last + 1)
    opens = start == speech.first or story.starts_a_sentence(start)
    if not (after in _PAUSES or mention.last == speech.last):
        return False
    if mention.head in CALLING_NOUNS or (own[0] == "my" and "dear" in own):
        return opens or before in _PAUSES | _BEFORE_A_CALL
    if opens or before in MARKS:  # a name that is a whole sentence is as often an answer
        return after in (",", "!") or after in DASHES
    if before == ",":  # but not in "my aunt, Mrs. Hale, who" or "Ann, Tom, and Eve"
        earlier = story.between(start - _LONGEST_CALL, start - 1)
        is_in_a_list = any(x.last == start - 2 and x.head and x.type == "person" for x in earlier)
        return not is_in_a_list and story.word(mention.last + 2) not in ("who", "whom", "whose")
    return before in _BEFORE_A_CALL - {"poor", "old", "good", "but", "no"}


def introduces_the_speaker(story: Story, mention: Candidate) -> bool:
    """Return whether the name stands as in "My name is Ann" or "I am Ann"."""
    before = " ".join(story.word(place) for place in range(mention.first - 3, mention.first))
    before = before.replace("\u2019", "'")
    openings = ("my name is", "my name 's", "my name was", "i am", "i 'm", "call me", "i am called")
    is_introduced = f" {before}".endswith(tuple(f" {each}" for each in openings))
    return is_introduced and not story.is_possessor(mention)
