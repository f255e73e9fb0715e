"""Descriptions and pronouns of the third person: each goes to the entity that its links favour.

An entity's votes are the probabilities of the links to all of its mentions. No vote counts against
a known gender, or for the speaker or addressee of the speech in which the mention stands. The
figures in this file were set on LitBank's development split and on the development novels.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

from pipeline.coref.book.relatives import Relatives
from pipeline.coref.book.story import BY_LINKS, Candidate, Entity, Parties, Story
from pipeline.coref.book.unnamed import Unnamed

_FAR = 300  # words
_FAR_DESCRIPTION = 0.5  # a link to a person that far back counts this much
_PRONOUN_TO_DESCRIPTION = 0.2  # the resolver is too ready to let "he" mean "a man" in passing
# A chain of pronouns drifts from one person to another. So a link to a pronoun fades with the
# words since its entity was last named or described, down to a floor.
_FADING, _FADED = 80, 0.05
_DOUBTFUL = 0.3  # a link to a pronoun counts this much, plus the confidence in that pronoun
_INDEPENDENT = 0.1  # so that confidence does not dwindle to nothing along a chain
_NEW_PRONOUN = 0.2  # "he" and "she" seldom start an entity
_NEW_DESCRIPTION = 0.08  # a description does, where its likely links have all been ruled out
_RECENT = 30  # mentions of people, among whom a pronoun without any link looks for someone
_RECENT_VOTE = 0.003
_RELATIVE_VOTE = 1.0
_SAY_NOTHING = ("", "other", "latter", "former")  # heads that do not describe anyone


def link_third_persons(story: Story, parties: Sequence[Parties]) -> None:
    """Decide every mention that no surer step has. `parties` is empty until speakers are known."""
    _Linker(story, parties).link()


class _Linker:
    def __init__(self, story: Story, parties: Sequence[Parties]) -> None:
        self._story, self._parties = story, parties
        self._relatives, self._unnamed = Relatives(story, parties), Unnamed(parties)
        self._anchored: dict[Entity, int] = {}  # where each was last more than "he" or "she"
        self._recent = deque[Entity](maxlen=_RECENT)

    def link(self) -> None:
        for candidate in self._story.candidates:
            own = candidate.own
            own.gender, own.is_person = candidate.gender, candidate.type == "person"
            own.is_described = candidate.head not in _SAY_NOTHING
            if candidate.basis in BY_LINKS:
                candidate.entity = None
        for candidate in self._story.candidates:
            if candidate.name:
                self._unnamed.adopt(candidate)
            elif not self._is_for_the_speakers(candidate):
                self._decide(candidate)
            if entity := candidate.entity:
                self._unnamed.add(candidate)
                if candidate.head or (candidate.basis != "pronoun" and entity.is_known):
                    self._anchored[entity] = candidate.last
                if entity.is_person and candidate.is_likely:
                    self._recent.append(entity)
        self._unnamed.tie_to_names(self._story)

    def _is_for_the_speakers(self, candidate: Candidate) -> bool:
        """Return whether it is an "I" or "you" that another step has decided, or will decide."""
        is_waiting = candidate.speech is not None and not self._parties
        return candidate.person in ("i", "you") and (is_waiting or candidate.basis not in BY_LINKS)

    def _decide(self, candidate: Candidate) -> None:
        votes, sure = self._votes(candidate)
        whole, best = sum(votes.values()), max(votes, key=votes.__getitem__)
        candidate.beliefs = {entity: vote / whole for entity, vote in votes.items()}
        if candidate.basis in BY_LINKS:
            basis = "pronoun" if candidate.person else "description"
            candidate.assign(best, basis, sure[best] / whole)
        if (entity := candidate.entity) and not entity.is_known:
            entity.gender = entity.gender or candidate.gender

    def _votes(self, candidate: Candidate) -> tuple[dict[Entity, float], dict[Entity, float]]:
        """Return each entity's votes, and the same with each weighted by how sure its source is."""
        is_gendered, new = candidate.person in ("he", "she"), max(candidate.p_none, 1e-6)
        if is_gendered:
            new *= _NEW_PRONOUN
        elif candidate.head and candidate.type == "person":
            new += _NEW_DESCRIPTION
        votes = defaultdict(float, {candidate.own: new})
        sure = defaultdict(float, {candidate.own: new * candidate.p_mention})
        for other, probability in candidate.antecedents:
            if other.entity and self._may_mean(candidate, other.entity):
                vote = probability * self._weight(candidate, other, other.entity)
                votes[other.entity] += vote
                sure[other.entity] += vote * (other.confidence + _INDEPENDENT) / (1 + _INDEPENDENT)
        for age, entity in enumerate(reversed(self._recent) if is_gendered else (), 1):
            if entity.gender == candidate.person and self._may_mean(candidate, entity):
                votes[entity] += _RECENT_VOTE / age
        relative = candidate.head and self._relatives.meant_by(candidate)
        if relative and self._may_mean(candidate, relative):
            votes[relative] += _RELATIVE_VOTE
            sure[relative] += _RELATIVE_VOTE * candidate.p_mention
        return votes, sure

    def _weight(self, candidate: Candidate, antecedent: Candidate, entity: Entity) -> float:
        """Return how far the link from `candidate` to `antecedent`, of `entity`, is trusted."""
        if candidate.head and candidate.first - antecedent.last > _FAR:
            return _FAR_DESCRIPTION if entity.is_known or entity.is_person else 1
        if candidate.person not in ("he", "she"):
            return 1
        if antecedent.person == candidate.person:
            since = candidate.first - self._anchored.get(entity, -math.inf)
            return (_FADED + math.exp(-since / _FADING)) * (_DOUBTFUL + antecedent.confidence)
        return _PRONOUN_TO_DESCRIPTION if antecedent.head and not antecedent.name else 1

    def _may_mean(self, candidate: Candidate, entity: Entity) -> bool:
        is_narration = candidate.speech is None
        if candidate.person == "you" and is_narration:  # the reader, unless a corpus has speakers
            return not entity.is_narrator or self._story.speakers is not None
        if candidate.person in ("i", "you"):
            return entity.is_person
        if entity.is_narrator and is_narration:
            return False
        if candidate.speech is not None and self._parties and not candidate.is_inner:
            takes_part = entity in self._parties[candidate.speech][:2]
            if takes_part and candidate.basis in BY_LINKS:
                return False
        if candidate.gender in ("he", "she"):
            return entity.gender in ("", candidate.gender) and (
                entity.is_person or not entity.is_known
            )
        if candidate.gender == "they":
            is_one_person = entity.is_person and entity.gender in ("he", "she")
            return not (is_one_person and (entity.is_known or candidate.person == "we"))
        if entity.is_known and candidate.person != "it":
            return entity.is_person == (candidate.type == "person")
        return True
