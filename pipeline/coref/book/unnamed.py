"""Joining someone who is at first only "the stranger" or "she" to the name that they get later."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from pipeline.coref.book.story import Candidate, Entity, Parties, Story

_NEAR = 300  # words
_ADOPTS = 0.6  # a name takes an unnamed entity in if its links to that have this probability
_LARGEST_ADOPTED = 30  # mentions; a single link is too little to join more
# The summed probability of links that ties an unnamed person to a name: the least for one who is
# described, for one who is only a pronoun, and what each of their mentions adds.
_TIE, _TIE_OF_PRONOUNS, _TIE_PER_MENTION = 0.4, 0.3, 0.02
_FROM_A_NAME = 2  # a link from the name itself counts this many times
_MENTIONS_PER_NAME = 10  # a name that is hardly used is not that of someone who is much mentioned
_SURE = 0.95  # of a speaker or addressee
_TALKS = 0.1  # two who talk to each other in more than this share of one's speeches are two


class Unnamed:
    """The unnamed entities of a story, with their mentions so far."""

    def __init__(self, parties: Sequence[Parties]) -> None:
        self._parties = parties
        self._mentions = defaultdict[Entity, list[Candidate]](list)

    def add(self, mention: Candidate) -> None:
        if mention.entity and not mention.entity.is_known:
            self._mentions[mention.entity].append(mention)

    def adopt(self, name: Candidate) -> None:
        """Let `name` take in the unnamed entity that it clearly refers back to."""
        assert name.entity
        votes = defaultdict[Entity, float](float)
        for other, probability in name.antecedents:
            if other.entity and other.entity in self._mentions and name.first - other.last < _NEAR:
                votes[other.entity] += probability
        for entity, vote in votes.items():
            fits = name.entity.may_have_gender(entity.gender) or not name.entity.is_person
            if vote > _ADOPTS and fits and len(self._mentions[entity]) < _LARGEST_ADOPTED:
                self._move(entity, name.entity, vote)

    def tie_to_names(self, story: Story) -> None:
        """Join each unnamed person to the named one to whom all their links together tie them."""
        talks = Counter(frozenset(each[:2]) for each in self._parties)
        turns = Counter(party for each in self._parties for party in each[:2])
        for unnamed, ties in _ties(story).items():
            mentions, named = self._mentions[unnamed], max(ties, key=ties.__getitem__)
            least = _TIE if any(each.head for each in mentions) else _TIE_OF_PRONOUNS
            share = ties[named] / sum(ties.values())
            is_tied = ties[named] > least + _TIE_PER_MENTION * len(mentions) and share > 0.5
            are_two = talks[frozenset((unnamed, named))] > _TALKS * turns[unnamed]
            if is_tied and not are_two and _may_be(unnamed, mentions, named):
                self._move(unnamed, named, share)

    def _move(self, unnamed: Entity, named: Entity, confidence: float) -> None:
        for each in self._mentions.pop(unnamed):
            if not self._is_ruled_out(each, named):
                each.entity, each.confidence = named, each.confidence * confidence
                each.beliefs[named] = each.beliefs.get(named, 0) + each.beliefs.pop(unnamed, 0)

    def _is_ruled_out(self, mention: Candidate, named: Entity) -> bool:
        """Return whether `named` would then speak, or be spoken to, in the third person."""
        if mention.speech is None:
            return named.is_narrator
        is_third = mention.person in ("he", "she") and not mention.is_inner
        return (
            is_third and bool(self._parties) and self._parties[mention.speech].include(named, _SURE)
        )


def _ties(story: Story) -> dict[Entity, dict[Entity, float]]:
    """Return the summed links between each unnamed person and each named one, either way."""
    ties = defaultdict[Entity, dict[Entity, float]](lambda: defaultdict(float))
    for candidate in story.candidates:
        own = candidate.entity
        if not (own and own.is_person) or candidate.person in ("i", "you", "we", "they"):
            continue
        for antecedent, probability in candidate.antecedents:
            other = antecedent.entity
            if other and own.is_known != other.is_known and antecedent.person not in ("i", "you"):
                unnamed, named = (other, own) if own.is_known else (own, other)
                ties[unnamed][named] += probability * (_FROM_A_NAME if candidate.name else 1)
    return ties


def _may_be(unnamed: Entity, mentions: Sequence[Candidate], named: Entity) -> bool:
    if named.is_narrator and any(each.speech is None for each in mentions):
        return False
    if named.bearer and len(mentions) > _MENTIONS_PER_NAME * (named.bearer.mentions + 2):
        return False
    is_one_person = unnamed.is_person and unnamed.gender != "they"
    return is_one_person and named.is_person and named.may_have_gender(unnamed.gender)
