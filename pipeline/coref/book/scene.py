"""Who is on the scene of each speech, and whose manner of speaking its words have."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence

import numpy as np

from pipeline.coref.book.cues import Cues
from pipeline.coref.book.story import Entity, Story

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
