"""Whom "her father" and "the doctor" mean. The whole story shows that better than one passage."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pipeline.coref.book.nouns import SOLE_RELATION, USUAL_RELATION
from pipeline.coref.book.story import Candidate, Entity, Parties, Story
from pipeline.coref.names import OFFICES, Name

_CLEAR = 0.8  # the share of an office's names that its only holder has
_UNNAMED_VOTE = 0.05  # so that a named relative wins, and an unnamed one is at least always one
_SURNAME_VOTES = 2

Relation = tuple[Entity, str]  # such as Ann and "father"


class Relatives:
    """Who is whose father, wife and so on, and who holds which office, by the decisions so far."""

    def __init__(self, story: Story, parties: Sequence[Parties]) -> None:
        self._story, self._holders = story, _holders_of_offices(story)
        # Each possessor is taken as last decided, since "his" is linked only after "his wife".
        self._relations = {each: self._relation(each) for each in story.candidates if each.head}
        self._relatives = self._by_votes(parties)

    def meant_by(self, candidate: Candidate) -> Entity | None:
        """Return whom such a description usually means, or None for any other mention."""
        if relation := self._relations.get(candidate):
            return self._relatives.get(relation)
        is_definite = self._story.word(candidate.first) == "the"
        return self._holders.get(candidate.head) if is_definite else None

    def _relation(self, candidate: Candidate) -> Relation | None:
        """Return Ann and "father" for "Ann's father", and for her "my father"."""
        if candidate.head not in SOLE_RELATION and candidate.head not in USUAL_RELATION:
            return None
        inside = self._story.between(candidate.first, candidate.first + 1)
        possessor = next((each for each in inside if each.last < candidate.last), None)
        if not (possessor and possessor.entity and possessor.entity.is_known):
            return None
        if not (possessor.person or self._story.is_possessor(possessor)):
            return None
        return possessor.entity, SOLE_RELATION.get(candidate.head, candidate.head)

    def _by_votes(self, parties: Sequence[Parties]) -> dict[Relation, Entity]:
        votes = defaultdict[Relation, defaultdict[Entity, float]](lambda: defaultdict(float))
        for each in self._story.candidates:
            relation = self._relations.get(each)
            if each.basis == "called" and each.head in SOLE_RELATION and each.speech is not None:
                speaker = parties[each.speech].speaker
                relation = (speaker, SOLE_RELATION[each.head]) if speaker else None
            if relation and each.entity and each.entity is not relation[0]:
                vote = each.confidence if each.entity.is_known else _UNNAMED_VOTE
                votes[relation][each.entity] += vote
        for relation, entity in dict.fromkeys(_by_surname(self._story)):
            # A woman may have her surname from her husband, so it says less about her parents.
            is_spouse = relation[1] in ("wife", "husband")
            share = sum(votes[relation].values()) / 2 if is_spouse else 0
            votes[relation][entity] += _SURNAME_VOTES + share
        found = {}
        for relation, own in votes.items():
            best = max(own, key=own.__getitem__)
            is_usual = best.is_known and own[best] > sum(own.values()) / 2
            if is_usual or relation[1] in SOLE_RELATION:
                found[relation] = best
        return found


def _by_surname(story: Story) -> Iterator[tuple[Relation, Entity]]:
    """Yield that Mr. and Mrs. Hale are most likely a couple, and the parents of the other Hales."""
    named = {each.name: each.entity for each in story.candidates if each.name and each.entity}
    for name, entity in named.items():
        man, woman = (named.get(Name(title, name.words[-1:])) for title in ("mr", "mrs"))
        if not (man and woman and (name.title or name.words[1:])):
            continue
        if entity is man:
            yield (man, "wife"), woman
        elif entity is woman:
            yield (woman, "husband"), man
        else:
            yield from (((entity, "father"), man), ((entity, "mother"), woman))


def _holders_of_offices(story: Story) -> dict[str, Entity]:
    holders = defaultdict[str, Counter[Entity]](Counter)
    for each in story.candidates:
        if each.name and each.entity and each.name.title in OFFICES:
            holders["doctor" if each.name.title == "dr" else each.name.title][each.entity] += 1
    return {
        office: entity
        for office, own in holders.items()
        for entity, count in own.items()
        if count > _CLEAR * own.total()
    }
