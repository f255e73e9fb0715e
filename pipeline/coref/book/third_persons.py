"""Descriptions and pronouns of the third person: each goes to the entity that its links favour.

The mentions are decided in the order of the text. An entity's votes are the weighted probabilities
of the links to all of its mentions. It gets none against its known gender, or if it speaks or hears
the speech in which the mention stands. Two more things help, and follow the linker in this file:

- The whole story shows whom "her father" and "the doctor" mean, better than one passage does.
- Someone who is at first only "the stranger" or "she" is joined to the name that they get later.

The weights in this file were set on LitBank's development split and on the development novels.
story.py defines the terms.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from pipeline.coref.book.nouns import SOLE_RELATION_OF_NOUN, USUAL_RELATIONS
from pipeline.coref.book.story import LINK_BASES, Candidate, Entity, Parties, Story
from pipeline.coref.names import OFFICES, Name

# A mention's vote for starting a new entity is its probability of having no antecedent.
_MIN_NEW_VOTE = 1e-6  # It is at least this, so that the votes never sum to zero.
_NEW_PRONOUN_FACTOR = 0.2  # "He" and "she" seldom start an entity, so theirs is multiplied by this.
# A description of a person gets this on top, to start one if its likely links are all ruled out.
_NEW_DESCRIPTION_VOTE = 0.08

# A description's link to a person or a name more than this many words back has this weight.
_FAR_WORDS = 300
_FAR_LINK_WEIGHT = 0.5
_PRONOUN_TO_DESCRIPTION_WEIGHT = 0.2  # The resolver too readily lets "he" mean a passing "a man".
# A chain of pronouns drifts from one person to another. So a link between two has the weight
#   (_FADING_FLOOR + exp(-d / _FADING_WORDS)) * (_BASE_TRUST + confidence in the antecedent),
# where d is the number of words since the entity was last named or described.
_FADING_WORDS = 80
_FADING_FLOOR = 0.05
_BASE_TRUST = 0.3
# A mention inherits its antecedent's doubt. This softens that, so that confidence does not dwindle
# to nothing along a chain.
_CONFIDENCE_SMOOTHING = 0.1

# So that "he" without any usable link still finds someone, the nth latest mention of a person gives
# a vote of _RECENCY_VOTE / n.
_RECENCY_VOTE = 0.003
_RECENT_MENTIONS = 30  # how many of those mentions are kept
_ROLE_VOTE = 1.0  # for whoever "her father" or "the doctor" usually means
_UNINFORMATIVE_HEADS = ("", "other", "latter", "former")  # These describe nobody. "" is a pronoun.


def link_third_persons(story: Story, all_parties: Sequence[Parties]) -> None:
    """Assign each undecided pronoun and description to the entity that its antecedents favour.

    Mentions that a surer step has decided, such as names, keep their entities. `all_parties` has
    the speaker and addressee of each speech, or is empty until they are known.
    """
    _ThirdPersonLinker(story, all_parties).link()


class _ThirdPersonLinker:
    """One pass over a story, which decides its mentions from first to last."""

    def __init__(self, story: Story, all_parties: Sequence[Parties]) -> None:
        self._story, self._all_parties = story, all_parties
        self._roles = _RoleHolders(story, all_parties)
        self._unnamed = _UnnamedEntities(all_parties)
        # The position at which each entity was last named, described, or else known for sure
        self._last_identified: dict[Entity, int] = {}
        self._recent_people = deque[Entity](maxlen=_RECENT_MENTIONS)

    def link(self) -> None:
        """Resolve anew each mention that only its antecedents decide, such as "he" or "the man".

        Unnamed people are also merged into the named ones that they turn out to be.
        """
        self._forget_earlier_pass()
        for candidate in self._story.candidates:
            if candidate.name:
                self._unnamed.join_antecedents_of(candidate)
            elif not self._is_left_to_another_step(candidate):
                self._decide(candidate)
            if entity := candidate.entity:
                self._unnamed.add(candidate)
                if candidate.head or (candidate.basis != "pronoun" and entity.is_known):
                    self._last_identified[entity] = candidate.last
                if entity.is_person and candidate.is_likely:
                    self._recent_people.append(entity)
        self._unnamed.join_by_all_links(self._story)

    def _forget_earlier_pass(self) -> None:
        """Clear the entity of each mention that only its antecedents had decided.

        The entity that each mention would start, if it had no antecedent, is reset too.
        """
        for candidate in self._story.candidates:
            candidate.new_entity.gender = candidate.gender
            candidate.new_entity.is_person = candidate.type == "person"
            candidate.new_entity.is_described = candidate.head not in _UNINFORMATIVE_HEADS
            if candidate.basis in LINK_BASES:
                candidate.entity = None

    def _is_left_to_another_step(self, candidate: Candidate) -> bool:
        """Return whether the mention is an "I" or "you" that its antecedents do not decide.

        That is so if other evidence, such as who speaks, has decided it, or if it stands in a
        speech and the speakers are yet to be found.
        """
        if candidate.person not in ("i", "you"):
            return False
        awaits_the_speakers = candidate.speech is not None and not self._all_parties
        return awaits_the_speakers or candidate.basis not in LINK_BASES

    def _decide(self, candidate: Candidate) -> None:
        """Store in `candidate.beliefs` each entity's probability of being what the mention means.

        The mention is assigned to the likeliest, unless a surer step has given it an entity.
        """
        votes, sure_votes = self._votes(candidate)
        total = sum(votes.values())
        candidate.beliefs = {entity: vote / total for entity, vote in votes.items()}
        if candidate.basis in LINK_BASES:
            best = max(votes, key=votes.__getitem__)
            basis = "pronoun" if candidate.person else "description"
            candidate.assign(best, basis, sure_votes[best] / total)
        entity = candidate.entity
        if entity and not entity.is_known and not entity.gender:
            entity.gender = candidate.gender

    def _votes(self, candidate: Candidate) -> tuple[dict[Entity, float], dict[Entity, float]]:
        """Return two maps from each entity that `candidate` may mean to its score (its votes).

        In the first, which chooses the entity, a score is mainly the weighted sum of the antecedent
        probabilities of that entity's mentions. The second discounts each term by the doubt about
        its source, and gives the confidence in the choice.
        """
        is_he_or_she = candidate.person in ("he", "she")
        new_vote = max(candidate.p_none, _MIN_NEW_VOTE)
        if is_he_or_she:
            new_vote *= _NEW_PRONOUN_FACTOR
        elif candidate.head and candidate.type == "person":
            new_vote += _NEW_DESCRIPTION_VOTE
        votes = defaultdict(float, {candidate.new_entity: new_vote})
        sure_votes = defaultdict(float, {candidate.new_entity: new_vote * candidate.p_mention})

        for antecedent, probability in candidate.antecedents:
            entity = antecedent.entity
            if entity and self._may_mean(candidate, entity):
                vote = probability * self._link_weight(candidate, antecedent, entity)
                votes[entity] += vote
                smoothed = antecedent.confidence + _CONFIDENCE_SMOOTHING
                sure_votes[entity] += vote * smoothed / (1 + _CONFIDENCE_SMOOTHING)
        if is_he_or_she:
            for rank, person in enumerate(reversed(self._recent_people), 1):
                if person.gender == candidate.person and self._may_mean(candidate, person):
                    votes[person] += _RECENCY_VOTE / rank
        if candidate.head:
            holder = self._roles.meant_by(candidate)
            if holder and self._may_mean(candidate, holder):
                votes[holder] += _ROLE_VOTE
                sure_votes[holder] += _ROLE_VOTE * candidate.p_mention
        return votes, sure_votes

    def _link_weight(self, candidate: Candidate, antecedent: Candidate, entity: Entity) -> float:
        """Return a factor on the probability that `candidate` refers back to `antecedent`.

        It is usually 1, and discounts unreliable links, such as a far one from a description or one
        in a long chain of pronouns. `entity` is that of the antecedent.
        """
        if candidate.head and candidate.first - antecedent.last > _FAR_WORDS:
            return _FAR_LINK_WEIGHT if entity.is_known or entity.is_person else 1
        if candidate.person not in ("he", "she"):
            return 1
        if antecedent.person == candidate.person:
            distance = candidate.first - self._last_identified.get(entity, -math.inf)
            fading = _FADING_FLOOR + math.exp(-distance / _FADING_WORDS)
            return fading * (_BASE_TRUST + antecedent.confidence)
        return _PRONOUN_TO_DESCRIPTION_WEIGHT if antecedent.head and not antecedent.name else 1

    def _may_mean(self, candidate: Candidate, entity: Entity) -> bool:
        """Return whether grammatical person, gender and type allow `candidate` to mean `entity`."""
        is_narration = candidate.speech is None
        if candidate.person == "you" and is_narration:
            # That is the reader. But in a corpus with speakers, each of them counts as a narrator.
            return not entity.is_narrator or self._story.speakers is not None
        if candidate.person in ("i", "you"):
            return entity.is_person

        # Those who speak and hear are "I" and "you", and never a third person.
        if entity.is_narrator and is_narration:
            return False
        if candidate.speech is not None and self._all_parties and not candidate.is_inner:
            takes_part = entity in self._all_parties[candidate.speech].pair
            if takes_part and candidate.basis in LINK_BASES:
                return False

        if candidate.gender in ("he", "she"):
            is_a_named_thing = entity.is_known and not entity.is_person
            return entity.may_have_gender(candidate.gender) and not is_a_named_thing
        if candidate.gender == "they":
            # "They" may be one unnamed person, but "we" may not.
            is_one_person = entity.is_person and entity.gender in ("he", "she")
            return not (is_one_person and (entity.is_known or candidate.person == "we"))
        if entity.is_known and candidate.person != "it":
            return entity.is_person == (candidate.type == "person")
        return True


# Whom "her father" and "the doctor" mean

_Relation = tuple[Entity, str]  # whose relative it is and of what kind, such as Ann and "father"

_OFFICE_HOLDER_SHARE = 0.8  # "The doctor" is whoever has more than this share of the "Dr." names.
# A mention such as "her father" votes for its entity with its confidence. An unnamed entity gets
# only this, so that a named relative wins, and an unnamed one at least stays the same throughout.
_UNNAMED_RELATIVE_VOTE = 0.05
_SURNAME_VOTE = 2  # for Mr. Hale as the father of Ann Hale, and the like


class _RoleHolders:
    """Who is whose father, wife and so on, and who holds which office, by the decisions so far."""

    def __init__(self, story: Story, all_parties: Sequence[Parties]) -> None:
        self._story = story
        self._office_holders = _office_holders(story)
        # Each possessor is taken as last decided, since "his" is linked only after "his wife".
        self._relations = {
            candidate: self._relation_in(candidate)
            for candidate in story.candidates
            if candidate.head
        }
        self._relatives = _elected_relatives(self._votes_for_relatives(all_parties))

    def meant_by(self, candidate: Candidate) -> Entity | None:
        """Return whom a description like "her father" or "the doctor" usually means, or None."""
        if relation := self._relations.get(candidate):
            return self._relatives.get(relation)
        is_definite = self._story.word(candidate.first) == "the"
        return self._office_holders.get(candidate.head) if is_definite else None

    def _relation_in(self, candidate: Candidate) -> _Relation | None:
        """Return whose relative a mention is and of what kind, or None if it is no relative.

        Both "Ann's father" and a "my papa" that Ann says give (Ann, "father").
        """
        if candidate.head not in SOLE_RELATION_OF_NOUN and candidate.head not in USUAL_RELATIONS:
            return None
        same_start = self._story.mentions_between(candidate.first, candidate.first + 1)
        possessor = next((mention for mention in same_start if mention.last < candidate.last), None)
        if not (possessor and possessor.entity and possessor.entity.is_known):
            return None
        if not (possessor.person or self._story.is_possessor(possessor)):
            return None
        return possessor.entity, SOLE_RELATION_OF_NOUN.get(candidate.head, candidate.head)

    def _votes_for_relatives(
        self, all_parties: Sequence[Parties]
    ) -> dict[_Relation, dict[Entity, float]]:
        """Return for each relation, such as (Ann, "father"), each entity's score as that relative.

        The scores come from how mentions such as "her father" were resolved, and from surnames.
        """
        votes = defaultdict[_Relation, dict[Entity, float]](lambda: defaultdict(float))
        for candidate in self._story.candidates:
            relation, entity = self._relations.get(candidate), candidate.entity
            # Whoever is called "Papa" is the speaker's father.
            calls_a_relative = (
                candidate.basis == "called" and candidate.head in SOLE_RELATION_OF_NOUN
            )
            if calls_a_relative and candidate.speech is not None:
                speaker = all_parties[candidate.speech].speaker
                relation = (speaker, SOLE_RELATION_OF_NOUN[candidate.head]) if speaker else None
            if relation is None or entity is None:
                continue
            possessor, _ = relation
            if entity is not possessor:
                vote = candidate.confidence if entity.is_known else _UNNAMED_RELATIVE_VOTE
                votes[relation][entity] += vote
        for relation, relative in dict.fromkeys(_relatives_by_surname(self._story)):
            # A spouse also gets half as many votes as have been cast. A parent does not, since a
            # woman may have her surname from her husband.
            _, kind = relation
            bonus = sum(votes[relation].values()) / 2 if kind in ("wife", "husband") else 0
            votes[relation][relative] += _SURNAME_VOTE + bonus
        return votes


def _elected_relatives(votes: dict[_Relation, dict[Entity, float]]) -> dict[_Relation, Entity]:
    """Return for each relation, such as (Ann, "father"), the entity with the highest score.

    A person may have several brothers, so such a relation is left out unless its best entity is a
    named one or the narrator, and has over half the `votes`.
    """
    relatives = {}
    for relation, entity_votes in votes.items():
        _, kind = relation
        best = max(entity_votes, key=entity_votes.__getitem__)
        has_a_majority = entity_votes[best] > sum(entity_votes.values()) / 2
        if kind in SOLE_RELATION_OF_NOUN or (best.is_known and has_a_majority):
            relatives[relation] = best
    return relatives


def _relatives_by_surname(story: Story) -> Iterator[tuple[_Relation, Entity]]:
    """Yield each kinship that surnames suggest, as in ((Ann Hale, "father"), Mr. Hale).

    Mr. and Mrs. Hale are most likely a couple, and the parents of the other Hales.
    """
    entity_by_name = {
        candidate.name: candidate.entity
        for candidate in story.candidates
        if candidate.name and candidate.entity
    }
    for name, entity in entity_by_name.items():
        man = entity_by_name.get(Name("mr", name.words[-1:]))
        woman = entity_by_name.get(Name("mrs", name.words[-1:]))
        is_more_than_a_surname = name.title or len(name.words) > 1
        if not (man and woman and is_more_than_a_surname):
            continue
        if entity is man:
            yield (man, "wife"), woman
        elif entity is woman:
            yield (woman, "husband"), man
        else:
            yield (entity, "father"), man
            yield (entity, "mother"), woman


def _office_holders(story: Story) -> dict[str, Entity]:
    """Return a map from each title of office, such as "colonel", to the person who holds it.

    A title is left out unless one person clearly has most of the names in which it is used.
    """
    uses_by_office = defaultdict[str, Counter[Entity]](Counter)
    for candidate in story.candidates:
        if candidate.name and candidate.entity and candidate.name.title in OFFICES:
            office = "doctor" if candidate.name.title == "dr" else candidate.name.title
            uses_by_office[office][candidate.entity] += 1
    return {
        office: entity
        for office, uses in uses_by_office.items()
        for entity, count in uses.items()
        if count > _OFFICE_HOLDER_SHARE * uses.total()
    }


# Joining "the stranger" or "she" to a name

# One name takes in an unnamed entity if its links to that sum to more than this. Only links over
# fewer than this many words count.
_MIN_ANTECEDENT_VOTE = 0.6
_NEAR_WORDS = 300
_LARGE_ENTITY_MENTIONS = 30  # One name's links are too little to join an entity of this size.

# A tie is the summed probability of all links between an unnamed person and a known entity. To join
# the two, it must exceed a threshold, which grows with each of the unnamed person's mentions.
_MIN_TIE_IF_DESCRIBED = 0.4
_MIN_TIE_IF_ONLY_PRONOUNS = 0.3
_MIN_TIE_PER_MENTION = 0.02
_MIN_TIE_SHARE = 0.5  # It must also exceed this share of all the unnamed person's ties.
_LINK_FROM_A_NAME_WEIGHT = 2  # A link from the name itself counts this many times in a tie.
# A name that is hardly used is not that of someone who is much mentioned. A name with n uses takes
# in at most _MAX_MENTIONS_PER_NAME * (n + _NAME_USE_ALLOWANCE) mentions.
_MAX_MENTIONS_PER_NAME = 10
_NAME_USE_ALLOWANCE = 2
# An unnamed person is not the one with whom they share more than this share of their speeches.
_MAX_SHARED_SPEECHES = 0.1
_SURE_PARTY = 0.95  # A speaker or an addressee who is this likely is not that speech's "he".


class _UnnamedEntities:
    """The unnamed entities of a story with their mentions so far, which may yet join a name."""

    def __init__(self, all_parties: Sequence[Parties]) -> None:
        self._all_parties = all_parties
        self._mentions = defaultdict[Entity, list[Candidate]](list)

    def add(self, mention: Candidate) -> None:
        """File `mention` under its entity if that has no name, so that it can be merged later."""
        if mention.entity and not mention.entity.is_known:
            self._mentions[mention.entity].append(mention)

    def join_antecedents_of(self, name: Candidate) -> None:
        """Merge into the entity of the mention `name` each nameless one that it clearly refers to.

        An example is "A woman came in. It was Ann."
        """
        named = name.entity
        assert named
        votes = defaultdict[Entity, float](float)
        for antecedent, probability in name.antecedents:
            is_near = name.first - antecedent.last < _NEAR_WORDS
            if antecedent.entity and antecedent.entity in self._mentions and is_near:
                votes[antecedent.entity] += probability
        for unnamed, vote in votes.items():
            fits = named.may_have_gender(unnamed.gender) or not named.is_person
            is_small = len(self._mentions[unnamed]) < _LARGE_ENTITY_MENTIONS
            if vote > _MIN_ANTECEDENT_VOTE and fits and is_small:
                self._move_mentions(unnamed, named, vote)

    def join_by_all_links(self, story: Story) -> None:
        """Merge each unnamed person into the named one, if any, whom their mentions clearly favour.

        The evidence is the sum of the antecedent probabilities between the two, in either
        direction.
        """
        speeches_by_pair = Counter(frozenset(parties.pair) for parties in self._all_parties)
        speeches_by_party = Counter(
            party for parties in self._all_parties for party in parties.pair
        )
        for unnamed, ties in _ties(story).items():
            mentions = self._mentions[unnamed]
            named = max(ties, key=ties.__getitem__)
            is_described = any(mention.head for mention in mentions)
            base = _MIN_TIE_IF_DESCRIBED if is_described else _MIN_TIE_IF_ONLY_PRONOUNS
            threshold = base + _MIN_TIE_PER_MENTION * len(mentions)
            share = ties[named] / sum(ties.values())
            is_tied = ties[named] > threshold and share > _MIN_TIE_SHARE
            shared_speeches = speeches_by_pair[frozenset((unnamed, named))]
            talk_to_each_other = shared_speeches > _MAX_SHARED_SPEECHES * speeches_by_party[unnamed]
            if is_tied and not talk_to_each_other and _may_be_one_person(unnamed, mentions, named):
                self._move_mentions(unnamed, named, share)

    def _move_mentions(self, unnamed: Entity, named: Entity, confidence: float) -> None:
        """Merge the nameless entity `unnamed` into `named`, by reassigning its mentions.

        A mention that cannot mean `named` stays as it is. Each other one's confidence is multiplied
        by the `confidence` in the merge.
        """
        for mention in self._mentions.pop(unnamed):
            if self._is_ruled_out(mention, named):
                continue
            mention.entity = named
            mention.confidence *= confidence
            beliefs = mention.beliefs
            beliefs[named] = beliefs.get(named, 0) + beliefs.pop(unnamed, 0)

    def _is_ruled_out(self, mention: Candidate, named: Entity) -> bool:
        """Return whether `mention` cannot mean `named`, who would be "I" or "you" at that point.

        That holds for the narrator in the narration, and for a speech's sure speaker or addressee
        as a "he" or "she" in it.
        """
        if mention.speech is None:
            return named.is_narrator
        if mention.person not in ("he", "she") or mention.is_inner or not self._all_parties:
            return False
        return self._all_parties[mention.speech].include(named, _SURE_PARTY)


def _ties(story: Story) -> dict[Entity, dict[Entity, float]]:
    """Return how strongly each unnamed entity is linked to each named one or the narrator.

    The result [unnamed][named] sums the antecedent probabilities between their mentions, in either
    direction. Only links from a person in the third person count, those from a name double, and
    none to an "I" or a "you".
    """
    ties = defaultdict[Entity, dict[Entity, float]](lambda: defaultdict(float))
    for candidate in story.candidates:
        entity = candidate.entity
        if not (entity and entity.is_person) or candidate.person in ("i", "you", "we", "they"):
            continue
        weight = _LINK_FROM_A_NAME_WEIGHT if candidate.name else 1
        for antecedent, probability in candidate.antecedents:
            other = antecedent.entity
            if (
                other
                and entity.is_known != other.is_known
                and antecedent.person not in ("i", "you")
            ):
                unnamed, named = (other, entity) if entity.is_known else (entity, other)
                ties[unnamed][named] += probability * weight
    return ties


def _may_be_one_person(unnamed: Entity, mentions: Sequence[Candidate], named: Entity) -> bool:
    """Return whether `unnamed`, which has these `mentions`, could be the same person as `named`."""
    if named.is_narrator and any(mention.speech is None for mention in mentions):
        return False
    if named.bearer:
        max_mentions = _MAX_MENTIONS_PER_NAME * (named.bearer.mentions + _NAME_USE_ALLOWANCE)
        if len(mentions) > max_mentions:
            return False
    is_one_person = unnamed.is_person and unnamed.gender != "they"
    return is_one_person and named.is_person and named.may_have_gender(unnamed.gender)
