"""What the words in and around a speech say about who speaks it, and to whom.

A cue is a mention that hints at the speaker or the addressee, and `Cues` lists the kinds. They are
found by rules about word order, without a parser. story.py defines the other terms.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.coref.book.nouns import CALLING_NOUNS
from pipeline.coref.book.story import Candidate, Story
from pipeline.text.forms import PREPOSITIONS, is_content
from pipeline.text.speech import DASHES, MARKS, SPEECH_VERBS, Speech

_SUBJECT_PRONOUNS = {"i", "he", "she", "they", "we", "it"}
_POSSESSIVE_PRONOUNS = {"my", "his", "her"}
# One of these verbs with one of these particles is a speech verb, as "went on" and "broke in" are.
_PHRASAL_VERBS = {"went", "put", "broke", "chimed", "cut", "burst", "struck", "called", "cried"}
_VERB_PARTICLES = {"on", "in", "out", "back", "forth", "off"}
# These may stand between a subject and its verb, as in "Ann at last said".
_BEFORE_A_VERB = {"had", "has", "would", "then", "at", "last", "only", "now", "again", "once"}
_SUBORDINATORS = {"when", "while", "as", "after", "before", "if", "though", "although", "since"}
_BEFORE_AN_ADDRESSEE = {"to", "at", "addressing", "towards", "asked", "told"}

_PAUSES = DASHES | MARKS | {",", ".", "?", "!", ";", ":", "...", "\u2026", "_"}
_OPEN_PAUSES = DASHES | {",", ":", ";"}  # The sentence goes on after these.
_CLOSING_PAUSES = (_PAUSES - _OPEN_PAUSES) | {")", "]"}

# A name after one of these words is a call even without a comma, as in "Hello Tom."
_BEFORE_ANY_CALL = {"oh", "o", "ah", "well", "yes", "now", "come", "look", "hello", "hi", "why"}
_BEFORE_ANY_CALL |= {"dear", "morning", "evening", "night", "bye"}
# A noun such as "sir" is a call after a few more, as in "No sir." But "poor Tom" may be absent.
_BEFORE_A_CALLING_NOUN = _BEFORE_ANY_CALL | {"poor", "old", "good", "but", "no"}
_NEVER_OPENS_A_CALL = {"the", "a", "an", "his", "her", "your", "their", "our"}
_NEVER_OPENS_A_CALL |= {"this", "that", "some"}
_INTRODUCTIONS = (
    "my name is",
    "my name 's",
    "my name was",
    "i am",
    "i 'm",
    "call me",
    "i am called",
)

_MAX_INTRODUCTION_WORDS = 3
_MAX_CALL_WORDS = 5
_ADDRESSEE_REACH = 12  # The addressee must begin fewer than this many words after the tag.
_LAST_ACTOR_REACH = 60  # Who acted last is looked for in this many words before the speech.


@dataclass
class Cues:
    """The mentions that hint at who speaks one speech, and to whom. None means there is none."""

    # Whether it follows another speech with no word between them, and does not continue that one
    follows_at_once: bool = False
    tag: Candidate | None = None  # the Ann of `said Ann`, a script's label, or a letter's signature
    actor: Candidate | None = None  # who acts in its paragraph, as in `Ann rose. "Good night."`
    last_actor: Candidate | None = None  # who acted last, if no narration opens its paragraph
    calls: list[Candidate] = field(default_factory=list)  # the Tom of `"Come here, Tom."`
    spoken_to: Candidate | None = None  # the Tom of `said Ann to Tom`
    spoken_of: list[Candidate] = field(default_factory=list)  # the other names inside the speech


def cues_of(story: Story, speeches: Sequence[Speech], start: int, stop: int) -> Iterator[Cues]:
    """Yield for each of `speeches` the mentions that hint at its speaker and addressee (its cues).

    Examples are the Ann of "said Ann" and the Tom of "Come here, Tom". The narration is searched
    from the word position `start` up to `stop`.
    """
    previous_tag = None
    for index, speech in enumerate(speeches):
        # These are the positions of the narration on either side, up to the neighbouring speeches.
        before = range(speeches[index - 1].last + 1 if index > 0 else start, speech.first)
        after_stop = speeches[index + 1].first if index + 1 < len(speeches) else stop
        after = range(speech.last + 1, after_stop)
        # The later paragraphs of a letter, or of a script's speech, have no narration of their own.
        continues_unmarked = speech.goes_on and story.word(speech.first) not in MARKS | DASHES
        if speech.label:
            first, last = speech.label
            in_label = story.mentions_between(first, last + 1)
            cues = Cues(tag=next((mention for mention in in_label if mention.name), None))
        elif continues_unmarked:
            cues = Cues()
        else:
            cues = _cues_in_narration(story, speech, before, after, previous_tag)
        cues.follows_at_once = index > 0 and not before and not speech.goes_on
        previous_tag = cues.tag
        _add_cues_inside(story, speech, cues)
        yield cues


# Cues in the narration around a speech


def _cues_in_narration(
    story: Story, speech: Speech, before: range, after: range, previous_tag: Candidate | None
) -> Cues:
    """Return the mentions in the narration around a speech that hint at its speaker and addressee.

    `before` and `after` are the word positions of that narration. `previous_tag` is the mention to
    which the speech before is attributed, as Ann in "said Ann".
    """
    paragraph_before = _in_paragraph_of(story, before, speech.first)
    paragraph_after = _in_paragraph_of(story, after, speech.last)
    tag = _tag_after(story, speech, paragraph_after) or _tag_before(story, before, previous_tag)
    cues = Cues(tag=tag)
    if tag:
        cues.spoken_to = _spoken_to(story, tag, after.stop)

    nearest_subject = None
    if subjects := _subjects(story, paragraph_before):
        nearest_subject = subjects[-1]
    elif subjects := _subjects(story, paragraph_after):
        nearest_subject = subjects[0]
    if nearest_subject is not previous_tag:
        cues.actor = nearest_subject

    if not paragraph_before and (subjects := _subjects(story, before[-_LAST_ACTOR_REACH:])):
        cues.last_actor = subjects[-1]
    return cues


def _in_paragraph_of(story: Story, positions: range, anchor: int) -> range:
    """Return those word `positions` that are in the same paragraph as the position `anchor`.

    In a text without paragraphs, the anchor's sentence and its two neighbours stand for one.
    """
    sentences, paragraphs = story.sentences, story.paragraphs
    if paragraphs is None:
        near = [
            position for position in positions if abs(sentences[position] - sentences[anchor]) <= 1
        ]
    else:
        near = [position for position in positions if paragraphs[position] == paragraphs[anchor]]
    return range(near[0], near[-1] + 1) if near else range(0)


def _tag_after(story: Story, speech: Speech, after: range) -> Candidate | None:
    """Return the speaker's mention in a "said Ann" or "she replied" just after `speech`, or None.

    `after` has the word positions of the narration that follows the speech.
    """
    position = after.start
    while position < after.stop and story.word(position) in _OPEN_PAUSES | {"(", "_"}:
        position += 1
    if position >= after.stop:
        return None
    last_spoken = speech.last - 1 if story.word(speech.last) in MARKS else speech.last
    ending = story.word(last_spoken)
    is_lower_case = story.words[position].islower()
    is_same_sentence = ending in (",", ";") or position > after.start or is_lower_case

    # The subject may come first, as in `"Come," Ann said.`
    if subject := _possible_speaker_at(story, position):
        has_speech_verb = _is_speech_verb(story, _skip_adverbs(story, subject.last + 1))
        # After a full stop, "She asked for tea." is a sentence of its own.
        return subject if is_same_sentence or (has_speech_verb and ending != ".") else None

    # Or the verb may, as in `"Come," said Ann.` Any past tense will do, such as "laughed".
    if not is_lower_case:
        return None
    verb = _skip_adverbs(story, position)
    if not (_is_speech_verb(story, verb) or story.word(verb).endswith("ed")):
        return None
    after_verb = verb + 2 if story.word(verb + 1) in _VERB_PARTICLES else verb + 1
    return _possible_speaker_at(story, _skip_adverbs(story, after_verb))


def _tag_before(story: Story, before: range, previous_tag: Candidate | None) -> Candidate | None:
    """Return the subject of a sentence that leads up to the speech, as in `Ann said:`, or None.

    `before` has the word positions of the narration before the speech. `previous_tag`, the mention
    that names the previous speech's speaker, is returned if it stands in that same sentence.
    """
    if not before:
        return None
    last = before[-1]
    last_word = story.word(last)
    if last_word in _CLOSING_PAUSES:
        return None
    # A heading has no full stop, but does not lead up to the speech below it.
    has_a_heading = story.chapters[last] != story.chapters[max(before.start - 1, 0)]
    if has_a_heading and last_word.isalnum():
        return None
    sentence = [
        position for position in before if story.sentences[position] == story.sentences[last]
    ]
    # In `"Come," said Ann, "and see."`, one tag serves both speeches.
    if previous_tag and previous_tag.first >= sentence[0]:
        return previous_tag
    for position in reversed(sentence):
        subject = _possible_speaker_at(story, position)
        if subject is None or story.word(position - 1) in PREPOSITIONS:
            continue
        is_inverted = position - 1 == sentence[0] and _is_speech_verb(story, position - 1)
        if is_inverted or _is_speech_verb(story, _skip_adverbs(story, subject.last + 1)):
            return subject
    # No mention is next to a speech verb, as in `Ann turned to the door and said,`.
    has_speech_verb = any(_is_speech_verb(story, position) for position in sentence)
    if not has_speech_verb and last_word not in _OPEN_PAUSES:
        return None
    subjects = _subjects(story, range(sentence[0], before.stop))
    return subjects[0] if subjects else None


def _possible_speaker_at(story: Story, position: int) -> Candidate | None:
    """Return the longest mention that begins at `position`, or None if that cannot be a subject.

    "Ann's" and "her" cannot.
    """
    mentions = story.mentions_between(position, position + 1)
    if not mentions:
        return None
    longest = mentions[0]
    is_other_pronoun = longest.person and story.word(position) not in _SUBJECT_PRONOUNS
    return None if is_other_pronoun or story.is_possessor(longest) else longest


def _skip_adverbs(story: Story, position: int) -> int:
    """Return the first position from `position` on that has no adverb or auxiliary verb."""
    while story.word(position).endswith("ly") or story.word(position) in _BEFORE_A_VERB:
        if story.words[position][0].isupper():  # "Emily" is not an adverb.
            break
        position += 1
    return position


def _is_speech_verb(story: Story, position: int) -> bool:
    """Return whether a verb such as "said" or "went on" begins at `position`."""
    word = story.word(position)
    is_phrasal = word in _PHRASAL_VERBS and story.word(position + 1) in _VERB_PARTICLES
    return is_phrasal or word in SPEECH_VERBS


def _subjects(story: Story, positions: range) -> list[Candidate]:
    """Return the mention that is each sentence's subject, where that seems to be a person.

    Only mentions that begin within the word `positions` count.
    """
    subject_by_sentence: dict[int, Candidate] = {}
    for mention in story.mentions_between(positions.start, positions.stop):
        opens = mention.first == positions.start or story.starts_a_sentence(mention.first)
        if not _may_be_a_subject(story, mention, opens):
            continue
        sentence = story.sentences[mention.first]
        earlier = subject_by_sentence.get(sentence)
        # In "When Ann had gone, Tom sat down", the main clause comes second.
        if earlier is None or (
            story.word(earlier.first - 1) in _SUBORDINATORS and story.word(mention.first - 1) == ","
        ):
            subject_by_sentence[sentence] = mention
    return list(subject_by_sentence.values())


def _may_be_a_subject(story: Story, mention: Candidate, opens_a_sentence: bool) -> bool:
    """Return whether `mention` is a person, and has the form and the position of a subject."""
    if mention.person in ("he", "she", "i"):
        # In "Her eyes filled.", it is she who acts.
        word = story.word(mention.first)
        return word in _SUBJECT_PRONOUNS or (opens_a_sentence and word in _POSSESSIVE_PRONOUNS)
    if mention.person or mention.type != "person":
        return False
    previous_word = story.word(mention.first - 1)
    may_follow_a_verb = is_content(previous_word) and not previous_word.endswith("ly")
    is_object = previous_word in PREPOSITIONS or may_follow_a_verb
    return opens_a_sentence or not is_object


def _spoken_to(story: Story, tag: Candidate, stop: int) -> Candidate | None:
    """Return the Tom of "said Ann to Tom" or "said Ann, looking at Tom", or else None.

    `tag` is the speaker's mention, here Ann. Tom must follow it in its sentence, and begin before
    the word position `stop`.
    """
    for mention in story.mentions_between(tag.last + 1, min(stop, tag.last + _ADDRESSEE_REACH)):
        is_same_sentence = story.sentences[mention.first] == story.sentences[tag.last]
        if not is_same_sentence or mention.speech != tag.speech:
            break
        # Nobody is addressed in "said Ann, looking at his hat".
        is_determiner = (
            mention.person
            and story.word(mention.first) in _POSSESSIVE_PRONOUNS
            and story.word(mention.last + 1).isalpha()
        )
        if is_determiner or story.is_possessor(mention):
            continue
        if mention.type == "person" and story.word(mention.first - 1) in _BEFORE_AN_ADDRESSEE:
            return mention
    return None


# Cues inside a speech


def _add_cues_inside(story: Story, speech: Speech, cues: Cues) -> None:
    """Add to `cues` the hints at speaker and addressee that stand inside the speech itself.

    A signature or "I am Ann" sets `tag`, the speaker's mention, if that is unset. Vocatives go to
    `calls`, and other names to `spoken_of`.
    """
    for mention in story.mentions_in(speech):
        if any(first <= mention.first <= last for first, last in speech.inner):
            continue
        # A name that is all of a later paragraph, apart from marks and a stop, signs a letter.
        fills_the_speech = mention.first <= speech.first + 1 and mention.last >= speech.last - 2
        is_signature = (
            speech.goes_on and fills_the_speech and story.word(mention.last + 1) not in (",", "!")
        )
        if mention.name and (is_signature or introduces_the_speaker(story, mention)):
            if cues.tag is None:
                cues.tag = mention
        elif _is_a_call(story, mention, speech):
            cues.calls.append(mention)
        elif mention.name:
            cues.spoken_of.append(mention)


def introduces_the_speaker(story: Story, mention: Candidate) -> bool:
    """Return whether `mention` stands where Ann does in "My name is Ann" or "I am Ann"."""
    positions = range(mention.first - _MAX_INTRODUCTION_WORDS, mention.first)
    preceding = " ".join(map(story.word, positions)).replace("\u2019", "'")
    # The spaces make the phrase match whole words only.
    is_introduced = any(f" {preceding}".endswith(f" {phrase}") for phrase in _INTRODUCTIONS)
    return is_introduced and not story.is_possessor(mention)


def _is_a_call(story: Story, mention: Candidate, speech: Speech) -> bool:
    """Return whether `mention` addresses the hearer, as the name does in "Come here, Tom"."""
    words = [word.lower() for word in story.wording(mention)]
    if mention.person or mention.type != "person":
        return False
    if len(words) > _MAX_CALL_WORDS or words[0] in _NEVER_OPENS_A_CALL:
        return False
    start = mention.first
    if story.word(start - 1) in ("dear", "dearest") and story.word(start - 2) == "my":
        start -= 2
    previous_word, next_word = story.word(start - 1), story.word(mention.last + 1)
    if next_word not in _PAUSES and mention.last != speech.last:
        return False
    opens = start == speech.first or story.starts_a_sentence(start)
    if mention.head in CALLING_NOUNS or (words[0] == "my" and "dear" in words):
        return opens or previous_word in _PAUSES or previous_word in _BEFORE_A_CALLING_NOUN
    if opens or previous_word in MARKS:
        # A name that is a whole sentence, as in "Tom.", is as often an answer.
        return next_word in (",", "!") or next_word in DASHES
    if previous_word == ",":
        # Nobody is called in "my aunt, Mrs. Hale," in "Ann, Tom, and Eve" or in ", Tom, who".
        follows_a_person = any(
            earlier.last == start - 2 and earlier.head and earlier.type == "person"
            for earlier in story.mentions_between(start - _MAX_CALL_WORDS, start - 1)
        )
        has_a_relative_clause = story.word(mention.last + 2) in ("who", "whom", "whose")
        return not follows_a_person and not has_a_relative_clause
    return previous_word in _BEFORE_ANY_CALL
