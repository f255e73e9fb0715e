"""What every step works on: a story, with its possible mentions, its speeches and its entities.

- A story is a novel, or one tale of a collection. Each is decided by itself.
- A candidate is a span of words that may be a mention.
- A link is the resolver's probability that a candidate refers to the same as an earlier one, which
  is called its antecedent.
- A speech is what one speaker says without a break, and the narration is all the other text.
- A tag is the mention that says who speaks, as "Ann" does in `"Come," said Ann.`
- A call is a mention that addresses the hearer, as "Tom" does in `"Come here, Tom."`
- A bearer is a group of names that belong to one entity, such as "Ann" and "Ann Hale".
- A position is the index of a word in the document. A range from `first` to `last` includes both
  ends, and one from `start` to `stop` leaves `stop` out.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pipeline.coref.bearers import Bearer
from pipeline.coref.names import Name
from pipeline.text.speech import Speech

# A mention's basis says how its entity was decided. Resolvers store a calibration under each basis,
# so the words must stay as they are. There are three groups:
# 1. The mention is a name, is the narrator's "I", or is listed in the user's table of names.
_CERTAIN_BASES = ("name", "narrator", "corrected")
# 2. It follows its links, and is decided anew in each round. "" means that it is undecided.
LINK_BASES = ("", "pronoun", "description")
# 3. It follows from who speaks to whom: "speaker" for "I", "addressee" for "you", "called" for a
#    call such as "sir", and "tag" for the "he" of "he said".

_LIKELY_MENTION = 0.5  # A candidate is a likely mention if its probability is above this.


@dataclass(eq=False)
class Entity:
    """Someone or something that a story mentions. Entities are compared by identity."""

    bearer: Bearer | None = None  # the group of its names, or None if it has no name
    gender: str = ""  # "he", "she" or "they", or "" if that is not known
    is_person: bool = False
    is_narrator: bool = False
    is_described: bool = False  # whether its first mention is more than "he" or "the other"
    label: str | None = None  # what the user's table of names calls it

    @property
    def is_known(self) -> bool:
        """Return whether this entity has a name, narrates, or is in the user's table of names.

        Such an entity stays the same through the whole story. Any other is called unnamed.
        """
        return bool(self.bearer or self.is_narrator or self.label)

    def may_have_gender(self, gender: str) -> bool:
        """Return whether `gender` is this entity's, or either of the two is unknown."""
        return not gender or self.gender in ("", gender)


class Parties(NamedTuple):
    """Who speaks a speech and to whom, with the probability of each. None is nobody known."""

    speaker: Entity | None
    addressee: Entity | None
    p_speaker: float
    p_addressee: float

    @property
    def pair(self) -> tuple[Entity | None, Entity | None]:
        """Return the speaker and the addressee."""
        return self.speaker, self.addressee

    def include(self, entity: Entity, min_probability: float) -> bool:
        """Return whether `entity` is speaker or addressee with at least this probability."""
        is_speaker = entity is self.speaker and self.p_speaker >= min_probability
        is_addressee = entity is self.addressee and self.p_addressee >= min_probability
        return is_speaker or is_addressee


@dataclass(eq=False)
class Candidate:
    """A span that may be a mention, with what the resolver thinks of it and what is decided."""

    # What the resolver says
    first: int
    last: int
    p_mention: float
    type: str  # such as "person" or "location"
    p_none: float = 1.0  # the probability that it has no antecedent
    # Its links: each possible antecedent, with its probability
    antecedents: list[tuple["Candidate", float]] = field(default_factory=list, repr=False)

    # What its words and its position show
    person: str = ""  # a pronoun's subject form, such as "she" for "her"; "" if it is no pronoun
    head: str = ""  # its head word in lower case; "" for a pronoun
    gender: str = ""  # "he", "she" or "they", where its pronoun or its noun tells
    is_indefinite: bool = False  # whether it is like "a waiter", who is most likely someone new
    name: Name | None = None
    words_after_name: int = 0  # such as the four that follow "Ann" in "Ann, who was late"
    speech: int | None = None  # the index of the speech that it stands in; None in the narration
    is_inner: bool = False  # whether it is in a quotation or a stage direction inside that speech

    # What is decided
    new_entity: Entity = field(default_factory=Entity)  # the one that it starts, if it starts one
    entity: Entity | None = None
    basis: str = ""  # how its entity was decided, such as "name" or "speaker"
    confidence: float = 0.0  # in that decision, before calibration
    # The probability of each entity by its links, even where the speakers have decided otherwise
    beliefs: dict[Entity, float] = field(default_factory=dict, repr=False)

    @property
    def is_likely(self) -> bool:
        """Return whether this span is more likely to be a mention than not."""
        return self.p_mention > _LIKELY_MENTION

    @property
    def is_certain(self) -> bool:
        """Return whether a name, the narrator's "I" or the user settles this mention's entity."""
        return self.basis in _CERTAIN_BASES

    def entity_probabilities(self) -> dict[Entity, float]:
        """Return each entity that this mention may mean, with its probability by the antecedents.

        A mention that is certain, such as a name, has only its own entity, with probability 1.
        """
        if self.is_certain and self.entity:
            return {self.entity: 1.0}
        return self.beliefs

    def assign(self, entity: Entity, basis: str, confidence: float) -> None:
        """Record that this mention refers to `entity`, with the probability `confidence`.

        `basis` is the kind of evidence that decided it, such as "name" or "speaker".
        """
        self.entity, self.basis, self.confidence = entity, basis, confidence


@dataclass
class Story:
    """The words `start` to `stop` of a document, with their candidates and speeches.

    The fields from `words` to `speakers` have an entry for each word of the whole document, so
    that positions need no shifting.
    """

    start: int
    stop: int
    words: Sequence[str]
    sentences: Sequence[int]  # the number of each word's sentence
    paragraphs: Sequence[int] | None  # that of its paragraph; None for a corpus without layout
    chapters: Sequence[int]  # that of its chapter, where every heading starts one
    speakers: Sequence[str | None] | None  # who says each word, if a corpus gives that
    candidates: list[Candidate]  # ordered by their first word, and then the longest first
    speeches: list[Speech]

    @cached_property
    def _candidate_starts(self) -> list[int]:
        """Return the position of each possible mention's first word, in ascending order."""
        return [candidate.first for candidate in self.candidates]

    def mentions_between(self, start: int, stop: int) -> list[Candidate]:
        """Return the likely mentions whose first word's position is in `range(start, stop)`."""
        low = bisect_left(self._candidate_starts, start)
        high = bisect_left(self._candidate_starts, stop)
        return [candidate for candidate in self.candidates[low:high] if candidate.is_likely]

    def mentions_in(self, speech: Speech) -> list[Candidate]:
        """Return the likely mentions that begin inside `speech`."""
        return self.mentions_between(speech.first, speech.last + 1)

    def word(self, position: int) -> str:
        """Return the word at `position` in lower case, or "" if that lies outside the story."""
        return self.words[position].lower() if self.start <= position < self.stop else ""

    def starts_a_sentence(self, position: int) -> bool:
        """Return whether the word at `position` is the first of its sentence."""
        return position == 0 or self.sentences[position - 1] != self.sentences[position]

    def is_possessor(self, candidate: Candidate) -> bool:
        """Return whether "'s" follows `candidate`."""
        return self.word(candidate.last + 1) in ("'s", "\u2019s")

    def wording(self, candidate: Candidate) -> Sequence[str]:
        """Return the mention's words as written, up to the end of its name if it opens with one.

        For "Ann, who was late" that is ["Ann"].
        """
        return self.words[candidate.first : candidate.last - candidate.words_after_name + 1]
