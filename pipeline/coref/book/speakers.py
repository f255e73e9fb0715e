"""Who speaks each speech, and to whom.

A hidden Markov model runs over the speeches. Its state is a pair of speaker and addressee, who most
often change places from one paragraph to the next. Each cue makes some pairs likelier. So a single
"said Ann" decides a whole exchange, both before and after it.

The model has three parts, which follow `find_parties` in this order:
- The states of a speech are the pairs of those people who are on the scene.
- The transitions say how the turn passes from one speech to the next.
- The emissions say how well each pair fits a speech's cues and its words.

The weights in this file were set on the development novels. story.py defines the terms.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.coref.book.cues import Cues
from pipeline.coref.book.story import Candidate, Entity, Parties, Story
from pipeline.text.speech import Speech

# Those who may speak or hear one speech. The list ends with None twice, so that both the speaker
# and the addressee can be somebody unknown.
_People = Sequence[Entity | None]

_EPSILON = 1e-9  # This keeps divisors and transitions above zero.


def find_parties(
    story: Story, all_cues: Sequence[Cues], absent: Container[Entity] = ()
) -> list[Parties]:
    """Return the likeliest speaker and addressee of each speech, neither of whom is `absent`.

    `all_cues` has, for each of the story's speeches, the mentions that hint at those two, such as
    the Ann of "said Ann".
    """
    speeches = story.speeches
    if not speeches:
        return []
    scene, styles = _Scene(story, all_cues, absent), _SpeakingStyles(story, all_cues)
    people, priors = zip(*map(scene.people_at, range(len(speeches))), strict=True)
    emissions = [
        _cue_likelihoods(people[index], all_cues[index], speech)
        * styles.likelihoods(index, people[index])[:, None]
        for index, speech in enumerate(speeches)
    ]

    def transitions_into(index: int) -> "_Transitions":
        """Return the weights of moving from each pair of the speech before to each of this one."""
        odds = _turn_odds(story, speeches[index - 1], speeches[index])
        return _transitions(odds, people[index - 1], people[index], priors[index])

    # This is the forward-backward algorithm, on tables of [speaker, addressee]. Each table is
    # normalised, so that nothing underflows in a long book.
    # Up to that factor, for pairs i and j:
    #   forward[t](j) = emissions[t](j) * sum_i forward[t - 1](i) * transitions(i, j)
    #   backward[t - 1](i) = sum_j transitions(i, j) * emissions[t](j) * backward[t](j)
    forward = [_normalised(np.outer(priors[0], priors[0]) * emissions[0])]
    for index in range(1, len(speeches)):
        predicted = transitions_into(index).forward(forward[-1])
        forward.append(_normalised(predicted * emissions[index]))
    backward = np.ones_like(forward[-1])
    parties_in_reverse = []
    for index in reversed(range(len(speeches))):
        posterior = _normalised(forward[index] * backward)
        parties_in_reverse.append(_likeliest_parties(people[index], posterior))
        if index > 0:
            evidence = backward * emissions[index]
            backward = _normalised(transitions_into(index).backward(evidence))
    return parties_in_reverse[::-1]


def _normalised(table: np.ndarray) -> np.ndarray:
    """Return `table` divided by its sum."""
    return table / table.sum()


def _likeliest_parties(people: _People, posterior: np.ndarray) -> Parties:
    """Return the likeliest speaker, and the likeliest addressee among the other `people`.

    `posterior` is the probability of each pair, as [speaker, addressee].
    """
    p_speaker, p_addressee = posterior.sum(1), posterior.sum(0)
    speaker = int(p_speaker.argmax())
    p_addressee[speaker] = 0
    addressee = int(p_addressee.argmax())
    return Parties(people[speaker], people[addressee], p_speaker[speaker], p_addressee[addressee])


# The states: who is on the scene

# A mention is a sign that someone is present. Its weight depends on its kind.
_TAG_SIGN = 3
_CALL_SIGN = 2
_NARRATED_SIGN = 0.5  # any other mention in the narration
_SPOKEN_OF_SIGN = 0.03  # any other name in a speech
# An unnamed entity is often a named one in truth, so its weights are multiplied by one of these.
_DESCRIBED_FACTOR = 0.3  # for one that starts as "the driver"
_PRONOUN_FACTOR = 0.05  # for one that starts as "he"

# A sign fades by a factor of e over this many words before a speech, or this many after it.
_FADING_WORDS_BEFORE = 500
_FADING_WORDS_AFTER = 150
_FADING_FLOOR = 0.03  # However far away it is, a sign keeps this share of its weight.
_OTHER_CHAPTER_FACTOR = 0.2  # A sign in another chapter is multiplied by this.
# Only this many signs before a speech's start, and this many from there on, are looked at.
_MAX_SIGNS_BEFORE = 150
_MAX_SIGNS_AFTER = 80

_MAX_PEOPLE_PRESENT = 7  # Those to whom the cues point come on top of these.
_MIN_CUE_PROBABILITY = 0.1  # A cue points to each entity that it means with more than this.
_BASE_PRESENCE = 1e-3  # This is added for everyone, so that nobody's prior is zero.
_UNKNOWN_PRIOR = 0.02  # the prior of somebody unknown, where all the known people have 1 together


class _Scene:
    """Finds who is present at each speech: those who speak, are called or are told of near it."""

    def __init__(self, story: Story, all_cues: Sequence[Cues], absent: Container[Entity]) -> None:
        """Gather the signs of everyone who is not `absent` into arrays, in the text's order."""
        self._story, self._all_cues, self._absent = story, all_cues, absent
        signs = [sign for sign in _signs_of_presence(story, all_cues) if sign.entity not in absent]
        self._entities = list(dict.fromkeys(sign.entity for sign in signs))
        id_of = {entity: index for index, entity in enumerate(self._entities)}
        self._positions = np.array([sign.position for sign in signs], int)
        self._entity_ids = np.array([id_of[sign.entity] for sign in signs], int)
        self._weights = np.array([sign.weight for sign in signs])
        self._chapters = np.array([story.chapters[sign.position] for sign in signs])

    def people_at(self, index: int) -> tuple[list[Entity | None], np.ndarray]:
        """Return the possible speakers and addressees of the speech `index`, with a prior for each.

        The priors sum to 1, and say how likely each person is to enter the conversation here. The
        list ends with None twice, for a speaker and an addressee of whom nothing is known.
        """
        presence = self._presence(index)
        by_presence = sorted(presence, key=lambda entity: -presence[entity])
        people = list(dict.fromkeys([*by_presence[:_MAX_PEOPLE_PRESENT], *self._cued(index)]))
        prior = np.array([presence.get(entity, 0) + _BASE_PRESENCE for entity in people])
        prior = np.append(prior / max(prior.sum(), _EPSILON), [_UNKNOWN_PRIOR, _UNKNOWN_PRIOR])
        return [*people, None, None], _normalised(prior)

    def _cued(self, index: int) -> Iterator[Entity]:
        """Yield each entity that nearby mentions suggest as speaker or addressee of speech `index`.

        Those are its vocative names, who acts or is spoken to beside it, and whoever is said to
        speak it or either of its neighbours. An entity may come more than once.
        """
        cues = self._all_cues[index]
        tags = [nearby.tag for nearby in self._all_cues[max(0, index - 1) : index + 2]]
        called_names = [call for call in cues.calls if call.name]
        for mention in (*tags, cues.actor, cues.spoken_to, *called_names):
            if mention is None:
                continue
            for entity, probability in mention.entity_probabilities().items():
                if probability > _MIN_CUE_PROBABILITY and entity not in self._absent:
                    yield entity

    def _presence(self, index: int) -> dict[Entity, float]:
        """Return a score for each entity of how strongly it seems present at the speech `index`.

        The score is the summed weight of its mentions near the speech, faded by distance.
        """
        speech = self._story.speeches[index]
        middle = self._positions.searchsorted(speech.first)
        near = slice(max(0, middle - _MAX_SIGNS_BEFORE), middle + _MAX_SIGNS_AFTER)
        # At most one of these is positive. For a sign inside the speech, neither is.
        distance_before = (speech.first - self._positions[near]) / _FADING_WORDS_BEFORE
        distance_after = (self._positions[near] - speech.last) / _FADING_WORDS_AFTER
        fading = np.exp(-np.maximum(distance_before, distance_after).clip(0)) + _FADING_FLOOR
        fading[self._chapters[near] != self._story.chapters[speech.first]] *= _OTHER_CHAPTER_FACTOR
        entity_ids, bins = np.unique(self._entity_ids[near], return_inverse=True)
        totals = np.bincount(bins, fading * self._weights[near], len(entity_ids))
        return {
            self._entities[entity_id]: total
            for entity_id, total in zip(entity_ids, totals.tolist(), strict=True)
        }


class _SignOfPresence(NamedTuple):
    """A mention that suggests, with some weight, that its entity is on the scene."""

    position: int
    entity: Entity
    weight: float


def _signs_of_presence(story: Story, all_cues: Sequence[Cues]) -> Iterator[_SignOfPresence]:
    """Yield the position, entity and weight of each mention that suggests someone is present.

    They come in the order of the text. A speaker's mention, as in "said Ann", weighs most, and a
    name that is only spoken of least.
    """
    cue_weights: dict[Candidate, float] = {cues.tag: _TAG_SIGN for cues in all_cues if cues.tag}
    cue_weights |= {call: _CALL_SIGN for cues in all_cues for call in cues.calls if call.name}
    for mention in story.mentions_between(story.start, story.stop):
        entity = mention.entity
        if entity is None:
            continue
        is_one_person = entity.is_person and entity.gender != "they"
        if mention in cue_weights:
            weight = cue_weights[mention]
        elif is_one_person and mention.speech is None:
            weight = _NARRATED_SIGN
        elif is_one_person and mention.name:
            weight = _SPOKEN_OF_SIGN
        else:
            continue
        yield _SignOfPresence(mention.first, entity, weight * _speaker_factor(entity))


def _speaker_factor(entity: Entity) -> float:
    """Return a factor for how readily `entity` is taken for a speaker.

    It is 1 for someone named or the narrator, less for "the driver", and least for a mere "he".
    """
    if entity.is_known:
        return 1
    return _DESCRIBED_FACTOR if entity.is_described else _PRONOUN_FACTOR


# The transitions: how the turn passes


class _TurnOdds(NamedTuple):
    """How likely each next pair is, where A has just spoken to B, and X is anyone else."""

    a_to_b: float
    a_to_x: float
    b_to_a: float
    b_to_x: float
    x_to_a: float
    x_to_b: float
    x_to_x: float


# The odds depend on what lies between the two speeches.
_GOES_ON = _TurnOdds(0.98, 0.02, 1e-4, 1e-5, 1e-5, 1e-5, 1e-5)
_SAME_PARAGRAPH = _TurnOdds(0.93, 0.04, 0.015, 0.002, 0.005, 0.003, 0.005)
_NEXT_PARAGRAPH = _TurnOdds(0.02, 0.005, 0.8, 0.035, 0.1, 0.03, 0.01)
_AFTER_NARRATION = _TurnOdds(0.3, 0.04, 0.42, 0.04, 0.08, 0.04, 0.08)
_AFTER_LONG_NARRATION = _TurnOdds(0.2, 0.08, 0.2, 0.08, 0.08, 0.08, 0.28)
_AFTER_A_HEADING = _TurnOdds(0.03, 0.08, 0.03, 0.08, 0.08, 0.08, 0.62)
_LONG_NARRATION_WORDS = 150
_OFF_THE_SCENE_PRIOR = 0.2  # the prior that X is nobody on the scene, where all on it have 1


def _turn_odds(story: Story, previous: Speech, speech: Speech) -> _TurnOdds:
    """Return how likely each change of speaker and addressee is from `previous` to `speech`.

    If A has just spoken to B, the field `b_to_a` is for B answering A, and `x_to_a` for someone
    else speaking to A. The values depend on what lies between the two, such as a paragraph break.
    """
    if speech.goes_on:
        return _GOES_ON
    if speech.first == previous.last + 1:
        return _NEXT_PARAGRAPH
    # A script's label on a line of its own looks like a heading, but is none.
    if story.chapters[previous.last] != story.chapters[speech.first] and not speech.label:
        return _AFTER_A_HEADING
    # A corpus has no paragraphs, so there only speeches in one sentence count as in the same one.
    units = story.paragraphs or story.sentences
    units_apart = units[speech.first] - units[previous.last]
    if units_apart == 0:
        return _SAME_PARAGRAPH
    if units_apart == 1 and story.paragraphs:
        return _NEXT_PARAGRAPH
    if speech.first - previous.last > _LONG_NARRATION_WORDS:
        return _AFTER_LONG_NARRATION
    return _AFTER_NARRATION


class _Transitions(NamedTuple):
    """The HMM's weights of moving from A speaking to B, to the next speech's speaker and addressee.

    The next speaker is A, B or X, and so the weight is a sum over these three cases:
        weight(A, B, s, d) = sum_case speakers[case, A, B, s] * addressees[case, A, B, d]
    Keeping the two factors apart spares making that table of four axes for every speech.
    """

    speakers: np.ndarray
    addressees: np.ndarray

    def forward(self, previous: np.ndarray) -> np.ndarray:
        """Return the table [speaker, addressee] that follows from the table `previous` [A, B]."""
        people = self.speakers.shape[-1]
        weighted = self.speakers * previous[:, :, None]
        return weighted.reshape(-1, people).T @ self.addressees.reshape(-1, people)

    def backward(self, evidence: np.ndarray) -> np.ndarray:
        """Return how well each pair [A, B] explains the `evidence` [speaker, addressee]."""
        return np.einsum("cabd,cabd->ab", self.speakers @ evidence, self.addressees)


def _transitions(
    odds: _TurnOdds, previous_people: _People, people: _People, prior: np.ndarray
) -> _Transitions:
    """Return the HMM's transition weights from one speech's speaker and addressee to the next's.

    The first pair is drawn from `previous_people`, and the next from `people`, who have this
    `prior` of joining in. `odds` says how likely each kind of turn is, such as that B answers A.
    """
    is_same = np.array([[old is new for new in people] for old in previous_people], float)
    is_same[-2:, -2:] = np.eye(2)  # The two unknown people are both None, but are not one.
    # These three broadcast to [A, B, person]. X is shared out among the others by their priors.
    is_a, is_b = is_same[:, None, :], is_same[None, :, :]
    p_x = prior * (1 - np.maximum(is_a, is_b)) + _EPSILON
    p_x = p_x / (p_x.sum(2, keepdims=True) + _OFF_THE_SCENE_PRIOR)

    speakers, addressees = np.empty((2, 3, *p_x.shape))
    speakers[0], addressees[0] = is_a, odds.a_to_b * is_b + odds.a_to_x * p_x
    speakers[1], addressees[1] = is_b, odds.b_to_a * is_a + odds.b_to_x * p_x
    speakers[2], addressees[2] = p_x, odds.x_to_a * is_a + odds.x_to_b * is_b + odds.x_to_x * p_x
    return _Transitions(speakers, addressees)


# The emissions: how well a pair fits the cues

# Whoever a cue points to fits it with about 1. These say how well anyone else does, for each cue.
_NOT_THE_LABEL = 1e-9
_NOT_THE_TAG = 0.002
_NOT_THE_ACTOR = 0.2
_NOT_THE_LAST_ACTOR = 0.7
_NOT_CALLED = 0.02
_NOT_SPOKEN_TO = 0.1
# A pair's likelihood is multiplied by these where it would make the speech odd.
_CALLED_BY_ANOTHER_GENDER = 0.1  # The speech calls a woman "sir".
_CALLS_THEMSELF = 0.02
_SPEAKS_OF_THEMSELF = 0.15
_SPOKEN_OF_TO_THEIR_FACE = 0.07
# The resolver's links may be wrong about a cue, so anyone of its gender gets this much on top.
_UNLINKED_PRONOUN = 0.07
_UNLINKED_DESCRIPTION = 0.05


def _cue_likelihoods(people: _People, cues: Cues, speech: Speech) -> np.ndarray:
    """Return how well each pair of `people` fits as the speech's speaker and addressee.

    The result is an unnormalised likelihood [speaker, addressee] of the `cues`, which are mentions
    such as the Ann of "said Ann" and the Tom of "Come here, Tom".
    """
    speaks, hears = np.ones(len(people)), np.ones(len(people))
    if cues.tag:
        floor = _NOT_THE_LABEL if speech.label else _NOT_THE_TAG
        speaks *= _mention_fits(people, cues.tag) + floor
    else:
        if cues.actor:
            speaks *= _mention_fits(people, cues.actor) + _NOT_THE_ACTOR
        if cues.last_actor:
            speaks *= _mention_fits(people, cues.last_actor) + _NOT_THE_LAST_ACTOR
    if cues.spoken_to:
        hears *= _mention_fits(people, cues.spoken_to) + _NOT_SPOKEN_TO

    called = {call.entity for call in cues.calls if call.name}
    if called:
        hears *= [1 + _NOT_CALLED if person in called else _NOT_CALLED for person in people]
        speaks *= [_CALLS_THEMSELF if person in called else 1 for person in people]
    for gender in {call.gender for call in cues.calls if not call.name}:
        hears *= [
            1 if person is None or person.may_have_gender(gender) else _CALLED_BY_ANOTHER_GENDER
            for person in people
        ]
    spoken_of = {mention.entity for mention in cues.spoken_of if mention.entity} - called
    speaks *= [_SPEAKS_OF_THEMSELF if person in spoken_of else 1 for person in people]
    hears *= [_SPOKEN_OF_TO_THEIR_FACE if person in spoken_of else 1 for person in people]
    # The diagonal is zero, since nobody is both the speaker and the addressee.
    return np.outer(speaks, hears) * (1 - np.eye(len(people)))


def _mention_fits(people: _People, mention: Candidate) -> np.ndarray:
    """Return how well each of `people` fits as the entity of `mention`, where the best has 1."""
    probabilities = mention.entity_probabilities()
    gender = mention.gender if mention.gender != "they" else ""
    # "A waiter" is someone new, but "the old man" may be anyone who is there.
    may_be_anyone = not (mention.is_certain or mention.is_indefinite)
    unlinked_fit = _UNLINKED_PRONOUN if mention.person else _UNLINKED_DESCRIPTION
    fits = []
    for person in people:
        if person is None:
            fits.append(unlinked_fit if may_be_anyone else 0)
            continue
        fit = probabilities.get(person, 0)
        if may_be_anyone:
            fit *= _speaker_factor(person)
            # The narration does not call its own narrator "he" or "the old man".
            is_narrating = person.is_narrator and mention.speech is None
            if not is_narrating and person.may_have_gender(gender):
                fit += unlinked_fit
        fits.append(fit)
    return np.array(fits) / max(*fits, _EPSILON)


# The emissions: how well a speaker fits the words

_MIN_SPEECHES_PER_WORD = 3  # A word in fewer speeches says nothing about anyone's style.
_SMOOTHING_WORDS = 300  # Everyone is also taken to have said this many words of average speech.
# A speech's words are far from independent. So the log likelihood of its n words is multiplied by
# _STYLE_WEIGHT / n ** _STYLE_LENGTH_EXPONENT.
_STYLE_WEIGHT = 0.3
_STYLE_LENGTH_EXPONENT = 0.25
_STYLE_FLOOR = 0.01  # This is added to every likelihood, so that style alone rules nobody out.


class _SpeakingStyles:
    """A naive Bayes model of each person's words, from the speeches whose tags leave no doubt.

    A word counts once for each speech that it is in.
    """

    def __init__(self, story: Story, all_cues: Sequence[Cues]) -> None:
        """Count the words of all speeches, and of each certain speaker's."""
        self._words_by_speech = [
            {story.word(position) for position in range(speech.first, speech.last + 1)}
            for speech in story.speeches
        ]
        self._counts = Counter(word for words in self._words_by_speech for word in words)
        self._total = self._counts.total()
        self._certain_speakers = [
            cues.tag.entity if cues.tag and cues.tag.is_certain else None for cues in all_cues
        ]
        self._counts_by_speaker = defaultdict[Entity | None, Counter[str]](Counter)
        for words, speaker in zip(self._words_by_speech, self._certain_speakers, strict=True):
            if speaker:
                self._counts_by_speaker[speaker].update(words)
        self._total_by_speaker = {
            speaker: counts.total() for speaker, counts in self._counts_by_speaker.items()
        }

    def likelihoods(self, index: int, people: _People) -> np.ndarray:
        """Return how well the words of the speech `index` fit each of `people` as its speaker.

        The best fit is about 1. All are 1 if the speaker is certain anyway.
        """
        if self._certain_speakers[index]:
            return np.ones(len(people))
        words = sorted(
            word
            for word in self._words_by_speech[index]
            if self._counts[word] >= _MIN_SPEECHES_PER_WORD
        )
        p_word = np.array([self._counts[word] for word in words]) / self._total
        log_ratios = np.zeros(len(people))
        for row, person in enumerate(people):
            if person not in self._total_by_speaker:
                continue
            counts = np.array([self._counts_by_speaker[person][word] for word in words])
            # With m smoothing words, p(word | person) = (count + m * p(word)) / (total + m).
            # Each ratio is that divided by p(word).
            smoothed_total = self._total_by_speaker[person] + _SMOOTHING_WORDS
            ratios = (counts / p_word + _SMOOTHING_WORDS) / smoothed_total
            log_ratios[row] = np.log(ratios).sum()
        log_ratios *= _STYLE_WEIGHT / max(1, len(words)) ** _STYLE_LENGTH_EXPONENT
        return np.exp(log_ratios - log_ratios.max()) + _STYLE_FLOOR
