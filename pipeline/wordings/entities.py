"""What the mentions before a place say of each entity: its gender, its number and its aliases.

*Agreement* is which of "he", "she", "it" and "they" can stand for a noun phrase. The language
model is asked about the phrase's head, and about each word that modifies a person. A *gender*
runs from -1 to 1, where the model's own answers for "the woman" and "the man" are those two ends.
`EntityTracker` gathers the agreement of an entity's phrases, and the pronouns that it has had.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.text.forms import DETERMINERS, PERSONS, Pronoun, Wording, is_content, is_coordination
from pipeline.text.texts import Text
from pipeline.wordings.aliases import (
    ALIAS_FACTS,
    Alias,
    PhraseIndex,
    aliases_of,
    fact_vector,
    phrase_of,
)
from pipeline.wordings.discourse import Discourse
from pipeline.wordings.reader import THIRD_PERSONS, FormReader

HE, SHE, IT, THEY = range(len(THIRD_PERSONS))
# The features of an entity that say which pronouns suit it. weights.json depends on some names.
AGREEMENT = (
    *(f"ever_{person}" for person in PERSONS),  # it has had a pronoun of this person
    *(f"last_{person}" for person in PERSONS),  # its latest personal pronoun was of this person
    *(f"fits_{person}" for person in THIRD_PERSONS),  # the mean `Agreement.fits` of its phrases
    *(f"is_not_{person}" for person in THIRD_PERSONS),  # how surely it is no such one, 0 to 1
    "leans_he",  # its gender
    "leans_she",  # minus its gender
    "has_pronoun",  # it has had a personal pronoun
    "animate",  # the probability that its phrases take "he" or "she"
)
_THIRD_PERSON_COLUMNS = [PERSONS.index(person) for person in THIRD_PERSONS]

_GENDER_ANCHORS = ("the man", "the woman")
_LONGEST_COORDINATION = 8  # the most words of a coordination that the model is shown
# A gender starts to rule out the other pronoun at the first of these sizes, and does so fully at
# the second. Stereotypes such as "the nurse" stay below both, and "the girl" or "Mary" pass both.
_MERE_LEANING, _CERTAIN_GENDER = 0.7, 0.85
# A modifier such as "male" or "lady" states a gender if it has one of this size by itself.
_STATED_GENDER = 0.6
# To overrule a head that leans the other way, such a modifier must move its gender this far.
_LEAST_SHIFT = 0.2
# A pronoun's number or animacy starts to be ruled out at the first of these log probabilities,
# and is fully ruled out at the second.
_DOUBTED, _RULED_OUT = -3.0, -4.5
_COORDINATION_FITS = np.log([1e-3, 1e-3, 1e-3, 1])  # a coordination takes only "they"
_LEAST_FIT = -3.0  # a log probability, below which a noun is not taken for a pronoun's antecedent
_FAIRLY_SURE = 0.6  # the doubt that every entity needs before we say that a pronoun fits none


class Agreement(NamedTuple):
    """Which third-person pronouns can stand for one noun phrase."""

    # [THIRD_PERSONS] log probabilities. "He" and "she" both hold the probability of either, so
    # these tell a person from a thing or a plural, and say nothing of gender.
    fits: np.ndarray
    gender: float  # from -1 for a woman to 1 for a man
    ruled_out: np.ndarray  # [THIRD_PERSONS] from 0 to 1: how surely each pronoun is wrong


def read_agreement(reader: FormReader, wordings: Iterable[Wording]) -> dict[Wording, Agreement]:
    """Return for each noun phrase how well "he", "she", "it" and "they" fit it, and its gender.

    None of `wordings` may be a pronoun. The language model is asked in three rounds. For "the
    female surgeon" they are "the surgeon", then "the female", and then, because that states a
    gender, "the female surgeon".
    """
    fits: dict[str, np.ndarray] = {}  # the model's answer [THIRD_PERSONS] for each phrase

    def ask(phrases: Iterable[str]) -> None:
        """Add the model's answers for `phrases` to `fits`."""
        unread = sorted(set(phrases) - fits.keys())
        fits.update(zip(unread, reader.agreement(unread), strict=True))

    heads = {wording: _head_phrase(wording) for wording in wordings}
    ask([*_GENDER_ANCHORS, *heads.values()])
    man_odds, woman_odds = (fits[anchor][HE] - fits[anchor][SHE] for anchor in _GENDER_ANCHORS)

    def gender_of(phrase: str) -> float:
        """Return the log odds of "he" to "she", scaled so that the anchors have 1 and -1."""
        odds = fits[phrase][HE] - fits[phrase][SHE]
        return float((2 * odds - man_odds - woman_odds) / max(man_odds - woman_odds, 1))

    # "The female" by itself shows what "the female surgeon" states, which "surgeon" would dilute.
    # Only the modifiers of a person are asked about.
    modifiers = {
        wording: [f"the {word}" for word in _modifiers(wording)]
        for wording, head in heads.items()
        if np.exp(fits[head][[HE, SHE]]).sum() > 0.5
    }
    ask(phrase for phrases in modifiers.values() for phrase in phrases)
    gendered_modifier = {}
    for wording, phrases in modifiers.items():
        if phrases:
            strongest = max(phrases, key=lambda phrase: abs(gender_of(phrase)))
            if abs(gender_of(strongest)) >= _STATED_GENDER:
                gendered_modifier[wording] = strongest
    modified_head = {
        wording: f"{modifier} {wording.core[-1]}" for wording, modifier in gendered_modifier.items()
    }
    ask(modified_head.values())

    agreements = {}
    for wording, head in heads.items():
        gender = gender_of(head)
        if wording in gendered_modifier:
            stated = np.sign(gender_of(gendered_modifier[wording]))
            # "Chief" leans male by itself, but does not make a man of "the chief nurse". If the
            # head leans the other way and the modifier hardly moves it, the gender is left open.
            head_allows_it = stated * gender > -_STATED_GENDER / 2
            shift = stated * (gender_of(modified_head[wording]) - gender)
            gender = stated if head_allows_it or shift > _LEAST_SHIFT else 0
        is_name = wording.opening == "capital" and wording.core[-1][:1].isupper()
        phrase_fits = _COORDINATION_FITS if is_coordination(wording) else fits[head]
        agreements[wording] = _agreement(phrase_fits, gender, is_name)
    return agreements


def _head_phrase(wording: Wording) -> str:
    """Return the short form of a noun phrase by which the model is asked what pronouns fit it.

    It is "the" with the head of a common noun, up to three words of a name, or the last words of a
    phrase that has an "and".
    """
    *before, head = wording.core
    if "and" in before:
        phrase = " ".join(wording.core[-_LONGEST_COORDINATION:])
    elif head[:1].isupper():
        phrase = " ".join([*(word for word in before[-2:] if word[:1].isupper()), head])
    else:
        return f"the {head}"
    return f"the {phrase}" if wording.opening in DETERMINERS else phrase


def _modifiers(wording: Wording) -> list[str]:
    """Return, in lower case, the content words that modify a noun phrase's head, before it.

    "The old miller" gives ["old"], and a name gives none. Words before a possessive 's or an "and"
    describe something else, and are left out.
    """
    modifiers: list[str] = []
    for word in wording.core[:-1]:
        if word in ("'s", "'", "and"):
            modifiers = []
        elif is_content(word) and not wording.core[-1][:1].isupper():
            modifiers.append(word.lower())
    return modifiers


def _agreement(fits: np.ndarray, gender: float, is_name: bool) -> Agreement:
    """Return which pronouns can stand for a noun phrase, and how surely each is ruled out.

    `fits` holds the log probabilities of "he", "she", "it" and "they" for the phrase, and `gender`
    runs from -1 for a woman to 1 for a man.
    """
    log_person = np.logaddexp(fits[HE], fits[SHE])
    pooled_fits = np.array([log_person, log_person, fits[IT], fits[THEY]])
    gender = float(np.clip(gender, -1, 1) * np.exp(log_person))  # a thing has no gender
    gender_certainty = _ramp(abs(gender), _MERE_LEANING, _CERTAIN_GENDER)
    ruled_out = _ramp(pooled_fits, _DOUBTED, _RULED_OUT)
    other_gender = SHE if gender > 0 else HE
    ruled_out[other_gender] = max(ruled_out[other_gender], gender_certainty)
    if not is_name:
        # One student may now and then be "they". Mary or the man hardly ever is.
        ruled_out[THEY] *= max(gender_certainty, 0.5)
    return Agreement(pooled_fits, gender, ruled_out)


def _ramp(values: np.ndarray | float, zero_at: float, one_at: float) -> np.ndarray:
    """Return `values` mapped linearly from 0 at `zero_at` to 1 at `one_at`, and clipped there."""
    return np.clip((np.asarray(values) - zero_at) / (one_at - zero_at), 0, 1)


class LinkArrays(NamedTuple):
    """Links from tokens to entities, with an entry per link in each array."""

    tokens: np.ndarray  # the first token of its aliases
    rows: np.ndarray  # its entity's row
    facts: np.ndarray  # [link, ALIAS_FACTS]
    uses: np.ndarray  # how many of the entity's mentions gave an alias with that first token


class EntityTracker:
    """A text's entities, with the pronouns, agreement and aliases of their mentions so far.

    Call `read_to(place)` with rising places, and after each call ask about that place.
    """

    def __init__(
        self, text: Text, reader: FormReader, agreement: Mapping[Wording, Agreement]
    ) -> None:
        """Start before the first word. `agreement` must cover the text's kept noun phrases."""
        self.discourse = Discourse(text)
        self.phrases = PhraseIndex()
        self._reader, self._agreement = reader, agreement

        # These arrays have a row for every entity that the text will have.
        most_rows = 1 + len({mention.entity for mention in text.kept})
        self._ever_person = np.zeros((most_rows, len(PERSONS)), np.float32)
        self._last_person = np.zeros((most_rows, len(PERSONS)), np.float32)
        self._fit_sums = np.zeros((most_rows, len(THIRD_PERSONS)))
        self._ruled_out = np.zeros((most_rows, len(THIRD_PERSONS)))
        self._gender = np.zeros(most_rows)
        self.noun_counts = np.zeros(most_rows)  # how many of its mentions were no pronouns

        # For each first token, the (row, alias) pairs that start with it, as an ordered set
        self.aliases = defaultdict[int, dict[tuple[int, Alias], None]](dict)
        # Here a link is a pair (first token, row), which pools the aliases that start alike.
        self.link_uses = Counter[tuple[int, int]]()  # how many mentions gave each link
        self._link_index: dict[tuple[int, int], int] = {}
        self._link_table = np.zeros((0, 3), int)  # [link, (first token, row, uses)]
        self._link_facts = np.zeros((0, len(ALIAS_FACTS)), np.float32)

    def __len__(self) -> int:
        """Return the number of rows so far: one for a new entity, and one per known entity."""
        return 1 + len(self.discourse.rows)

    def read_to(self, place: int) -> None:
        """Update the entities with each unread mention that ends before the word at index `place`.

        A pronoun records its person, such as "she". A noun phrase records its gender, the pronouns
        that fit it, and the words by which its entity may be named again.
        """
        for row, words, wording in self.discourse.read_to(place):
            if wording.pronoun:
                is_its_person = np.array(PERSONS) == wording.pronoun.person
                self._ever_person[row, is_its_person] = 1
                if wording.pronoun.person != "this":
                    self._last_person[row] = is_its_person
            else:
                self._add_agreement(row, self._agreement[wording])
                self._add_aliases(row, aliases_of(self._reader, words, wording))
                self.phrases.add(row, phrase_of(words, wording))

    def _add_agreement(self, row: int, phrase: Agreement) -> None:
        """Merge one more noun phrase's gender and fitting pronouns into those of entity `row`."""
        ruled_out = phrase.ruled_out
        if self.noun_counts[row]:
            # The phrase with the clearest gender decides about "he" and "she". But "it" and
            # "they" are ruled out only as far as every phrase rules them out.
            earlier = self._ruled_out[row]
            clearer = ruled_out if abs(phrase.gender) > abs(self._gender[row]) else earlier
            ruled_out = np.append(clearer[[HE, SHE]], np.minimum(ruled_out, earlier)[[IT, THEY]])
        self._ruled_out[row] = ruled_out
        self._gender[row] = max(self._gender[row], phrase.gender, key=abs)
        self._fit_sums[row] += phrase.fits
        self.noun_counts[row] += 1

    def _add_aliases(self, row: int, aliases: Sequence[Alias]) -> None:
        """Record the words and phrases (`aliases`) that may name the entity with index `row` again.

        They come from one mention, as "old" and "miller" do from "the old miller". The table of
        pairs of a first token and an entity, which `links` returns, is updated too.
        """
        self.link_uses.update({(alias.tokens[0], row) for alias in aliases})
        for alias in aliases:
            first_token = alias.tokens[0]
            self.aliases[first_token][row, alias] = None
            link = self._link_index.setdefault((first_token, row), len(self._link_index))
            if link == len(self._link_table):  # the tables double as they fill
                padding = (0, link + 64), (0, 0)
                self._link_table = np.pad(self._link_table, padding)
                self._link_facts = np.pad(self._link_facts, padding)
            self._link_table[link] = first_token, row, self.link_uses[first_token, row]
            self._link_facts[link] = np.maximum(self._link_facts[link], fact_vector(alias))

    def links(self) -> LinkArrays:
        """Return each pair (link) of an entity and a token that may start to name it again.

        After "the old miller", " old" and " miller" are such tokens. The four arrays have an entry
        per link: the token's id, the entity's index, 0/1 flags such as whether a word with that
        first token was a mention's head, and how many of the entity's mentions gave the token.
        """
        count = len(self._link_index)
        tokens, rows, uses = self._link_table[:count].T
        return LinkArrays(tokens, rows, self._link_facts[:count], uses)

    def agreement(self) -> np.ndarray:
        """Return features of which pronouns suit each entity, as [1 + known entities, feature].

        Row 0 stands for a new entity. The columns, AGREEMENT, say such things as whether the entity
        has been called "she", and how surely "it" is ruled out. What its noun phrases suggest about
        a pronoun counts only until it has had that pronoun.
        """
        size = len(self)
        ever_person, last_person = self._ever_person[:size], self._last_person[:size]
        noun_counts = self.noun_counts[:size]
        mean_fits = self._fit_sums[:size] / noun_counts[:, None].clip(1)
        has_had = ever_person[:, _THIRD_PERSON_COLUMNS]  # [row, THIRD_PERSONS]
        has_not_had = 1 - has_had
        has_had_he_or_she = has_had[:, [HE, SHE]].max(1)

        # "He" and "she" rule out each other, and either rules out "it" and "they".
        ruled_out = self._ruled_out[:size].copy()
        ruled_out[:, [HE, SHE]] = np.maximum(ruled_out[:, [HE, SHE]], has_had[:, [SHE, HE]])
        ruled_out[:, [IT, THEY]] = np.maximum(ruled_out[:, [IT, THEY]], has_had_he_or_she[:, None])
        gender = self._gender[:size] * (1 - has_had_he_or_she)
        animate = np.exp(mean_fits[:, HE]) * (noun_counts > 0)
        return np.column_stack(
            [
                ever_person,
                last_person,
                mean_fits * has_not_had,
                ruled_out * has_not_had,
                gender,
                -gender,
                last_person.any(1),
                animate,
            ]
        )

    def agreeing(self, pronoun: Pronoun, place: int) -> list[int] | None:
        """Return the numbers of the known entities that `pronoun` could mean at word index `place`.

        The list is empty if all are ruled out. The result is None for a word such as "that",
        which agrees with anything, and where no entity fits but some are only doubtful.
        """
        if pronoun.person == "this":
            return None
        features = dict(zip(AGREEMENT, self.agreement().T, strict=True))
        # The doubt [row] runs from 0 to 1. An entity without noun phrases must have had this
        # person already, and so must any entity that is to be "I", "we" or "you".
        doubt = 1 - features[f"ever_{pronoun.person}"]
        if pronoun.person in THIRD_PERSONS:
            is_unfit = features[f"fits_{pronoun.person}"] < _LEAST_FIT
            doubt_by_nouns = np.maximum(features[f"is_not_{pronoun.person}"], 0.5 * is_unfit)
            doubt = np.where(self.noun_counts[: len(self)] > 0, doubt_by_nouns, doubt)
        # "John hurt him" is not about John, and "John hurt himself" is about nobody else.
        subject = self.discourse.clause_subject(place)
        if subject and pronoun.case == "object":
            doubt[subject] = 1
        if subject and pronoun.case == "reflexive":
            doubt[np.arange(len(self)) != subject] = 1
        possible = [entity for entity, row in self.discourse.rows.items() if doubt[row] < 0.5]
        return possible if possible or doubt.min() > _FAIRLY_SURE else None
