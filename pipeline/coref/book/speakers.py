"""Who speaks each speech, and to whom.

A hidden Markov model runs over the speeches. Its state is a pair of speaker and addressee, who
most often change places from one paragraph to the next. Each cue makes some pairs likelier. So a
single "said Ann" decides a whole exchange, both before and after it. The figures in this file and
in scene.py were set on the development novels.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.coref.book.cues import Cues
from pipeline.coref.book.story import Candidate, Entity, Parties, Story
from pipeline.text.speech import Speech

# MERGED: Who is on the scene of each speech, and whose manner of speaking its words have.
# How much a mention shows that someone is there: as a tag, when called, in narration, in speech.
_TAGGED, _CALLED, _NARRATED, _SPOKEN_OF = 3, 2, 0.5, 0.03
_UNNAMED, _ONLY_A_PRONOUN = 0.3, 0.05  # for such an entity, that is multiplied by these
_BEFORE, _AFTER = 500, 150  # the words over which such a sign fades, before and after a speech
_FADED, _OTHER_CHAPTER = 0.03, 0.2
_SIGNS_BEFORE, _SIGNS_AFTER = 150, 80  # how many are looked at
_MOST_PEOPLE = 7  # besides those whom the speech's own cues point to
_NOBODY_KNOWN = 0.02
_USUAL_WORDS = 300  # everyone is taken to have said this many words as the average speaker does
_STYLE = 0.3  # the weight of a speech's words, which are far from independent


class Scene:
    """Who is present: those who speak, are called or are told of near a speech."""

    def __init__(self, story: Story, cues: Sequence[Cues], absent: Container[Entity]) -> None:
        self._story, self._cues, self._absent = story, cues, absent
        signs = [sign for sign in _signs(story, cues) if sign[1] not in absent]
        self._entities = list(dict.fromkeys(entity for _, entity, _ in signs))
        numbers = {entity: number for number, entity in enumerate(self._entities)}
        self._places = np.array([place for place, _, _ in signs], int)
        self._numbers = np.array([numbers[entity] for _, entity, _ in signs], int)
        self._weights = np.array([weight for _, _, weight in signs])
        self._chapters = np.array([story.chapters[place] for place in self._places])

    def people_at(self, number: int) -> tuple[list[Entity | None], np.ndarray]:
        """Return who may speak or hear that speech, and how likely each is to join in.

        The list ends with None twice, for a speaker and an addressee of whom nothing is known.
        """
        presence, own = self._presence(number), self._cues[number]
        cued = [each.tag for each in self._cues[max(0, number - 1) : number + 2]]
        cued += [own.beat, own.spoken_to, *(each for each in own.called if each.name)]
        people = dict.fromkeys(sorted(presence, key=lambda each: -presence[each])[:_MOST_PEOPLE])
        for mention in filter(None, cued):
            likely = (entity for entity, share in mention.may_mean().items() if share > 0.1)
            people |= dict.fromkeys(entity for entity in likely if entity not in self._absent)
        prior = np.array([presence.get(each, 0) + 1e-3 for each in people])
        prior = np.append(prior / max(prior.sum(), 1e-9), [_NOBODY_KNOWN] * 2)
        return [*people, None, None], prior / prior.sum()

    def _presence(self, number: int) -> dict[Entity, float]:
        speech = self._story.speeches[number]
        middle = self._places.searchsorted(speech.first)
        near = slice(max(0, middle - _SIGNS_BEFORE), middle + _SIGNS_AFTER)
        since, until = speech.first - self._places[near], self._places[near] - speech.last
        fading = np.exp(-np.maximum(since / _BEFORE, until / _AFTER).clip(0)) + _FADED
        fading[self._chapters[near] != self._story.chapters[speech.first]] *= _OTHER_CHAPTER
        present, places = np.unique(self._numbers[near], return_inverse=True)
        sums = np.bincount(places, fading * self._weights[near], len(present))
        return {self._entities[n]: total for n, total in zip(present, sums.tolist(), strict=True)}


def _signs(story: Story, cues: Sequence[Cues]) -> Iterator[tuple[int, Entity, float]]:
    """Yield the place, the entity and the weight of each sign that someone is present."""
    cued: dict[object, float] = {own.tag: _TAGGED for own in cues if own.tag}
    cued |= {each: _CALLED for own in cues for each in own.called if each.name}
    for each in story.between(story.start, story.stop):
        entity = each.entity
        if not entity or not (each in cued or (entity.is_person and entity.gender != "they")):
            continue
        if each in cued or each.speech is None or each.name:
            weight = cued.get(each, _NARRATED if each.speech is None else _SPOKEN_OF)
            yield each.first, entity, weight * standing(entity)


def standing(entity: Entity) -> float:
    """Return how readily `entity` is taken for a speaker. An unnamed one is often a named one."""
    if entity.is_known:
        return 1
    return _UNNAMED if entity.is_described else _ONLY_A_PRONOUN


class Styles:
    """How each one talks, by the words of those speeches whose tags leave no doubt."""

    def __init__(self, story: Story, cues: Sequence[Cues]) -> None:
        self._words = [set(map(story.word, range(x.first, x.last + 1))) for x in story.speeches]
        self._counts = Counter(word for own in self._words for word in own)
        self._total = self._counts.total()
        self._sure = [own.tag.entity if own.tag and own.tag.is_certain else None for own in cues]
        self._said = defaultdict[Entity | None, Counter[str]](Counter)
        for words, speaker in zip(self._words, self._sure, strict=True):
            if speaker:
                self._said[speaker].update(words)
        self._sizes = {speaker: own.total() for speaker, own in self._said.items()}

    def fit(self, number: int, people: Sequence[Entity | None]) -> np.ndarray:
        """Return how well the words of that speech fit each of `people`, by naive Bayes."""
        logs = np.zeros(len(people))
        if self._sure[number]:
            return np.exp(logs)
        words = sorted(word for word in self._words[number] if self._counts[word] > 2)
        usual = np.array([self._counts[word] for word in words]) / self._total
        for place, entity in enumerate(people):
            if entity in self._sizes:
                own = np.array([self._said[entity][word] for word in words])
                ratios = (own / usual + _USUAL_WORDS) / (self._sizes[entity] + _USUAL_WORDS)
                logs[place] = np.log(ratios).sum()
        logs *= _STYLE / max(1, len(words)) ** 0.25
        return np.exp(logs - logs.max()) + 0.01


People = Sequence[Entity | None]


class Turn(NamedTuple):
    """How likely each next pair is, where A has just spoken to B, and X is anyone else."""

    a_to_b: float
    a_to_x: float
    b_to_a: float
    b_to_x: float
    x_to_a: float
    x_to_b: float
    x_to_x: float


# By what lies between two speeches
_GOES_ON = Turn(0.98, 0.02, 1e-4, 1e-5, 1e-5, 1e-5, 1e-5)
_SAME_PARAGRAPH = Turn(0.93, 0.04, 0.015, 0.002, 0.005, 0.003, 0.005)
_NEXT_PARAGRAPH = Turn(0.02, 0.005, 0.8, 0.035, 0.1, 0.03, 0.01)
_AFTER_NARRATION = Turn(0.3, 0.04, 0.42, 0.04, 0.08, 0.04, 0.08)
_AFTER_LONG_NARRATION = Turn(0.2, 0.08, 0.2, 0.08, 0.08, 0.08, 0.28)
_AFTER_A_HEADING = Turn(0.03, 0.08, 0.03, 0.08, 0.08, 0.08, 0.62)
_LONG = 150  # words of narration
_OFF_THE_SCENE = 0.2  # the share of X that is nobody on the scene

# How well someone fits whom a cue does not point to, where the one that it points to has 1
_NOT_THE_LABEL, _NOT_THE_TAG, _NOT_THE_BEAT, _NOT_THE_LAST_TO_ACT = 1e-9, 0.002, 0.2, 0.7
_NOT_CALLED, _NOT_SPOKEN_TO, _CALLED_BY_ANOTHER_GENDER = 0.02, 0.1, 0.1
_CALLS_THEMSELF, _SPEAKS_OF_THEMSELF, _SPOKEN_OF_TO_THEIR_FACE = 0.02, 0.15, 0.07
# The resolver's links may be wrong about a tag, so anyone of its gender has at least this belief.
_UNLINKED_PRONOUN, _UNLINKED_DESCRIPTION = 0.07, 0.05


def attribute(story: Story, cues: Sequence[Cues], absent: Container[Entity] = ()) -> list[Parties]:
    """Return the likeliest speaker and addressee of each speech, neither of whom is `absent`."""
    speeches = story.speeches
    if not speeches:
        return []
    scene, styles = Scene(story, cues, absent), Styles(story, cues)
    people, priors = zip(*map(scene.people_at, range(len(speeches))), strict=True)
    fits = [
        _fit(own, cues[number], speeches[number]) * styles.fit(number, own)[:, None]
        for number, own in enumerate(people)
    ]

    def step_to(number: int) -> np.ndarray:
        turn = _turn(story, speeches[number - 1], speeches[number])
        return _transitions(turn, people[number - 1], people[number], priors[number])

    # The forward-backward algorithm. Each table is [speaker, addressee].
    forward = [_normalised(np.outer(priors[0], priors[0]) * fits[0])]
    for number in range(1, len(speeches)):
        forward.append(_normalised(np.tensordot(forward[-1], step_to(number), 2) * fits[number]))
    backward, found = np.ones_like(forward[-1]), []
    for number in reversed(range(len(speeches))):
        found.append(_likeliest(people[number], _normalised(forward[number] * backward)))
        if number:
            backward = _normalised(np.tensordot(step_to(number), backward * fits[number], 2))
    return found[::-1]


def _normalised(table: np.ndarray) -> np.ndarray:
    return table / table.sum()


def _likeliest(people: People, pairs: np.ndarray) -> Parties:
    speaks, hears = pairs.sum(1), pairs.sum(0)
    speaker = int(speaks.argmax())
    hears[speaker] = 0
    addressee = int(hears.argmax())
    return Parties(people[speaker], people[addressee], speaks[speaker], hears[addressee])


def _turn(story: Story, before: Speech, speech: Speech) -> Turn:
    """Return how the turn is likely to pass from the speech `before` to `speech`."""
    if speech.goes_on:
        return _GOES_ON
    if speech.first == before.last + 1:
        return _NEXT_PARAGRAPH
    if story.chapters[before.last] != story.chapters[speech.first] and not speech.label:
        return _AFTER_A_HEADING
    units = story.paragraphs or story.sentences
    apart = units[speech.first] - units[before.last]
    if apart == 0:
        return _SAME_PARAGRAPH
    if apart == 1 and story.paragraphs:
        return _NEXT_PARAGRAPH
    return _AFTER_LONG_NARRATION if speech.first - before.last > _LONG else _AFTER_NARRATION


def _transitions(turn: Turn, before: People, after: People, prior: np.ndarray) -> np.ndarray:
    """Return [A, B, speaker, addressee]: the probability of each pair after A has spoken to B."""
    same = np.array([[one is other for other in after] for one in before], float)
    same[-2:, -2:] = np.eye(2)  # the two of whom nothing is known
    is_a, is_b = same[:, None, :], same[None, :, :]  # each [A, B, person]
    is_x = prior * (1 - np.maximum(is_a, is_b)) + 1e-9
    is_x = is_x / (is_x.sum(2, keepdims=True) + _OFF_THE_SCENE)

    def pairs(speaker: np.ndarray, addressee: np.ndarray) -> np.ndarray:
        return speaker[..., :, None] * addressee[..., None, :]

    return (
        pairs(is_a, turn.a_to_b * is_b + turn.a_to_x * is_x)
        + pairs(is_b, turn.b_to_a * is_a + turn.b_to_x * is_x)
        + pairs(is_x, turn.x_to_a * is_a + turn.x_to_b * is_b + turn.x_to_x * is_x)
    )


def _fit(people: People, cues: Cues, speech: Speech) -> np.ndarray:
    """Return [speaker, addressee]: how well each pair of `people` explains the cues."""
    speaks, hears = np.ones(len(people)), np.ones(len(people))
    if cues.tag:
        speaks *= _match(people, cues.tag) + (_NOT_THE_LABEL if speech.label else _NOT_THE_TAG)
    elif cues.beat:
        speaks *= _match(people, cues.beat) + _NOT_THE_BEAT
    if cues.last_to_act and not cues.tag:
        speaks *= _match(people, cues.last_to_act) + _NOT_THE_LAST_TO_ACT
    if cues.spoken_to:
        hears *= _match(people, cues.spoken_to) + _NOT_SPOKEN_TO
    called = {each.entity for each in cues.called if each.name}
    if called:
        hears *= [(each in called) + _NOT_CALLED for each in people]
        speaks *= [_CALLS_THEMSELF if each in called else 1 for each in people]
    for gender in {each.gender for each in cues.called if not each.name}:
        fits = (each is None or each.may_have_gender(gender) for each in people)
        hears *= [1 if does_fit else _CALLED_BY_ANOTHER_GENDER for does_fit in fits]
    spoken_of = {each.entity for each in cues.spoken_of if each.entity} - called
    speaks *= [_SPEAKS_OF_THEMSELF if each in spoken_of else 1 for each in people]
    hears *= [_SPOKEN_OF_TO_THEIR_FACE if each in spoken_of else 1 for each in people]
    return np.outer(speaks, hears) * (1 - np.eye(len(people)))


def _match(people: People, mention: Candidate) -> np.ndarray:
    """Return how well each of `people` fits `mention`, where the best has 1."""
    beliefs, fits = mention.may_mean(), []
    gender = mention.gender if mention.gender != "they" else ""
    for entity in people:
        fit = beliefs.get(entity, 0) if entity else 0
        # "A waiter" is someone new, but "the old man" may be anyone who is there.
        if not (mention.is_certain or mention.is_indefinite):
            is_narrator = entity and entity.is_narrator and mention.speech is None
            fit *= standing(entity) if entity else 1
            if not is_narrator and (entity is None or entity.may_have_gender(gender)):
                fit += _UNLINKED_PRONOUN if mention.person else _UNLINKED_DESCRIPTION
        fits.append(fit)
    return np.array(fits) / max(*fits, 1e-9)
