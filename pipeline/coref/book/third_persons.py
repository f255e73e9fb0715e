"""Descriptions and pronouns of the third person: each goes to the entity that its links favour.

An entity's votes are the probabilities of the links to all of its mentions. No vote counts against
a known gender, or for the speaker or addressee of the speech in which the mention stands. The
figures in this file were set on LitBank's development split and on the development novels.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from pipeline.coref.book.nouns import SOLE_RELATION, USUAL_RELATION
from pipeline.coref.book.story import BY_LINKS, Candidate, Entity, Parties, Story
from pipeline.coref.names import OFFICES, Name

# MERGED: Whom "her father" and "the doctor" mean. The whole story shows that better than one passage.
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


# MERGED: Joining someone who is at first only "the stranger" or "she" to the name that they get later.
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
    _ThirdPersonLinker(story, parties).link()


class _ThirdPersonLinker:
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
