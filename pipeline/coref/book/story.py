"""What every step works on: a story's possible mentions, its speeches, and its entities."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pipeline.coref.bearers import Bearer
from pipeline.coref.names import Name
from pipeline.text.speech import Speech

# The bases on which a mention is given its entity. Others are "speaker", "addressee", "called" for
# a form of address, and "tag" for the "he" of "he said".
CERTAIN = ("name", "narrator", "corrected")
BY_LINKS = ("", "pronoun", "description")


@dataclass(eq=False)
class Entity:
    bearer: Bearer | None = None  # of its names, if it has any
    gender: str = ""  # "he", "she" or "they", where that is known
    is_person: bool = False
    is_narrator: bool = False
    is_described: bool = False  # whether its first mention is more than "he" or "the other"
    label: str | None = None  # what the user's table of names calls it

    @property
    def is_known(self) -> bool:
        """Return whether it is named or narrates, and so stays the same through the whole story."""
        return bool(self.bearer or self.is_narrator or self.label)

    def may_have_gender(self, gender: str) -> bool:
        return not gender or self.gender in ("", gender)


class Parties(NamedTuple):
    """Who speaks a speech and to whom, with the probability of each. None is nobody known."""

    speaker: Entity | None
    addressee: Entity | None
    p_speaker: float
    p_addressee: float

    def include(self, entity: Entity, least: float) -> bool:
        """Return whether `entity` is one of the two, with a probability of at least `least`."""
        is_speaker = entity is self.speaker and self.p_speaker >= least
        return is_speaker or (entity is self.addressee and self.p_addressee >= least)


@dataclass(eq=False)
class Candidate:
    """A span that may be a mention, with what the resolver thinks of it and what is decided."""

    first: int
    last: int
    p_mention: float
    type: str
    p_none: float = 1.0  # of having no antecedent
    antecedents: list[tuple["Candidate", float]] = field(default_factory=list, repr=False)
    person: str = ""  # of a pronoun, such as "she" for "her"
    head: str = ""  # of any other mention, in lower case
    gender: str = ""  # "he", "she" or "they", where its pronoun or its noun tells
    is_indefinite: bool = False  # as "a waiter" is, who is most likely new
    name: Name | None = None
    after_name: int = 0  # how many of its words follow the name, as in "Ann, who was late"
    speech: int | None = None  # which of the story's speeches it stands in
    is_inner: bool = False  # whether it stands in a quotation inside that speech
    own: Entity = field(default_factory=Entity)  # the entity that it starts, if it starts one
    entity: Entity | None = None
    basis: str = ""  # on which its entity was decided, such as "name" or "speaker"
    confidence: float = 0.0  # in that decision, before calibration
    beliefs: dict[Entity, float] = field(default_factory=dict, repr=False)  # by the links alone

    @property
    def is_likely(self) -> bool:
        return self.p_mention > 0.5

    @property
    def is_certain(self) -> bool:
        return self.basis in CERTAIN

    def may_mean(self) -> dict[Entity, float]:
        """Return the probability of each entity, as far as that does not rest on who speaks."""
        return {self.entity: 1.0} if self.is_certain and self.entity else self.beliefs

    def assign(self, entity: Entity, basis: str, confidence: float) -> None:
        self.entity, self.basis, self.confidence = entity, basis, confidence


@dataclass
class Story:
    """The words `start` to `stop` of a document. Every list of words covers the whole document."""

    start: int
    stop: int
    words: Sequence[str]
    sentences: Sequence[int]  # each word's number of its sentence
    paragraphs: Sequence[int] | None  # likewise; None for a corpus, which has no layout
    chapters: Sequence[int]  # likewise
    speakers: Sequence[str | None] | None  # of each word, where a corpus names them
    candidates: list[Candidate]  # in the order of the text, and the longer of two first
    speeches: list[Speech]

    @cached_property
    def _firsts(self) -> list[int]:
        return [each.first for each in self.candidates]

    def between(self, start: int, stop: int) -> list[Candidate]:
        """Return the likely mentions that begin at one of the words `start` to `stop`."""
        found = self.candidates[bisect_left(self._firsts, start) : bisect_left(self._firsts, stop)]
        return [each for each in found if each.is_likely]

    def word(self, place: int) -> str:
        """Return the word at `place` in lower case, or "" if that lies outside the story."""
        return self.words[place].lower() if self.start <= place < self.stop else ""

    def starts_a_sentence(self, place: int) -> bool:
        return place == 0 or self.sentences[place - 1] != self.sentences[place]

    def is_possessor(self, candidate: Candidate) -> bool:
        """Return whether "'s" follows `candidate`."""
        return self.word(candidate.last + 1) in ("'s", "\u2019s")

    def wording(self, candidate: Candidate) -> Sequence[str]:
        """Return its words, but for any that follow its name."""
        return self.words[candidate.first : candidate.last - candidate.after_name + 1]
