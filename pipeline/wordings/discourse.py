"""What the mentions before a place say of each entity. Only a mention that has ended counts."""

from collections import deque

import numpy as np

from pipeline.text.forms import (
    CLAUSE_OPENERS,
    PERSONS,
    PREPOSITIONS,
    Wording,
    ends_sentence,
    is_content,
    wording_of,
)
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text

# Of the row for a new entity, which has no other features
_BEFORE_THE_PLACE = ("preposition", "copula", "comma", "conjunction", "sentence")
NOVELTY = (
    *("new", "new_by_log_entities", "new_by_rate", "new_by_recent_rate"),
    *(f"new_after_{each}" for each in _BEFORE_THE_PLACE),
)
# Of an entity's mentions so far, and of the latest one
_HISTORY = ("log_count", "once", "first_entity", "name", "plural", "noun", "speaker", "person")
_LATEST = ("was_pronoun", "was_possessor", "was_subject", "was_indefinite", "after_preposition")
_RECENCY = ("log_mentions_back", "log_words_back", "latest", "same_sentence", "sentence_before")
# Of its part in the sentence so far
_SYNTAX = ("current_subject", "clause_subject", "copula_subject", "before_comma")
SALIENCE = (*NOVELTY, *_HISTORY, *_LATEST, *_RECENCY, "log_decayed_count", *_SYNTAX)
_COPULAS = frozenset(("am", "is", "are", "was", "were", "be", "been", "being", "'s", "'re", "'m"))
_RECENT_MENTIONS = 10
_SPEAKERS, _PEOPLE = PERSONS[:3], PERSONS[:5]
_MOST_VERBS = 2  # content words in a verb group, such as "tried to hurt"
# These may open a clause, as in "after John hurt", or take a phrase, as in "of John".
_INSIDE_A_PHRASE = PREPOSITIONS - {"after", "as", "before", "since", "until"}


def _may_be_in_a_verb_group(word: str) -> bool:
    is_clitic = word in ("n't", "'d", "'ll", "'ve", "'re", "'m")
    return is_clitic or (word.isalpha() and word.islower() and word not in CLAUSE_OPENERS)


def _log_odds(count: int, total: int) -> float:
    return float(np.log((count + 2) / (total - count + 2)))


def _is_plural(words: list[str], head: str) -> bool:
    has_ending = head.islower() and head.endswith("s") and not head.endswith(("ss", "us", "is"))
    return has_ending or "and" in words or head.lower() in ("people", "men", "women", "children")


class Discourse:
    """It reads a text's kept mentions from left to right. Row 0 stands for a new entity."""

    def __init__(self, text: Text) -> None:
        self.words, self.rows = text.plain_words(), dict[int, int]()
        self._sentence = list(text.document.sentence_numbers())
        self._unread = deque(sorted(text.kept, key=lambda each: (each.last, -each.first)))
        size = 1 + len({each.entity for each in text.kept})
        self._known = {name: np.zeros(size, np.float32) for name in (*_HISTORY, *_LATEST)}
        self._latest = np.zeros((3, size), int)  # its mention's number, last word and sentence
        self._order = np.zeros(len(self._unread), int)  # the row of each mention
        self._read, self._was_new = 0, list[bool]()
        self._subject = RuledMention(0, "", -1, -1, False, None)
        self._last_read: RuledMention | None = None

    def read_to(self, place: int) -> list[tuple[int, list[str], Wording]]:
        """Take in the mentions that end before `place`. Returns each one's row and words."""
        found = []
        while self._unread and self._unread[0].last < place:
            mention = self._unread.popleft()
            self._was_new.append(mention.entity not in self.rows)
            row = self.rows.setdefault(mention.entity, len(self.rows) + 1)
            words = self.words[mention.first : mention.last + 1]
            found.append((row, words, wording_of(words)))
            self._take_in(mention, *found[-1])
            self._last_read = mention
        return found

    def _take_in(self, mention: RuledMention, row: int, words: list[str], wording: Wording) -> None:
        sentence, pronoun, subject = self._sentence[mention.first], wording.pronoun, self._subject
        # With no parser, a sentence's first phrase stands for its subject.
        if (
            not self._read
            or self._sentence[subject.first] < sentence
            or mention.first <= subject.first
        ):
            self._subject = mention
        is_nominative = words[0].lower() in ("i", "we", "he", "she", "they")
        # In "Mary confessed to John", John is the verb's object as much as in "Mary told John".
        is_object = bool(self.clause_subject(mention.first))
        before = self.words[mention.first - 1].lower() if mention.first else ""
        self._latest[:, row], self._order[self._read] = (self._read, mention.last, sentence), row
        self._read += 1
        count = np.count_nonzero(self._order == row)
        now = {
            "log_count": np.log(count),
            "once": count == 1,
            "first_entity": row == 1,
            "was_pronoun": bool(pronoun),
            "was_possessor": bool(pronoun and pronoun.case == "possessor"),
            "was_subject": self._subject is mention or is_nominative,
            "was_indefinite": wording.opening == "indefinite",
            "after_preposition": before in PREPOSITIONS and not is_object,
        }
        if pronoun:
            ever = {"speaker": pronoun.person in _SPEAKERS, "person": pronoun.person in _PEOPLE}
        else:
            now["plural"] = _is_plural(words, words[wording.head])
            ever = {"name": words[wording.head][:1].isupper(), "noun": True}
        for name, value in (now | {name: True for name in ever if ever[name]}).items():
            self._known[name][row] = value

    def clause_subject(self, place: int) -> int:
        """Return the row of the entity whose verb would take an object at `place`, or 0 for none.

        With no parser, that is the latest mention, if only a verb with its auxiliaries, adverbs
        and prepositions follows it, as in "John hurt" and "John did not want to talk to".
        """
        mention = self._last_read
        between = self.words[mention.last + 1 : place] if mention else []
        if not mention or not between or between[0].lower() in PREPOSITIONS - {"to"}:
            return 0
        verbs = [word for word in between if is_content(word)]
        if len(verbs) > _MOST_VERBS or not all(map(_may_be_in_a_verb_group, between)):
            return 0
        # In "the man who met John hurt" and "a friend of John hurt", the subject starts earlier.
        before = [word.lower() for word in self.words[max(0, mention.first - 2) : mention.first]]
        if before and (before[-1] in _INSIDE_A_PHRASE or before[0] in ("who", "which")):
            return 0
        return self.rows[mention.entity]

    def salience(self, place: int) -> np.ndarray:
        """[row, SALIENCE], once it has read to `place`."""
        size, read = 1 + len(self.rows), self._read
        sentence = self._sentence[place - 1] + ends_sentence(self.words, place) if place else 0
        mentions, words, sentences = (
            np.array([[read], [place], [sentence]]) - self._latest[:, 1:size]
        )
        decayed = np.bincount(self._order[:read], 1 / (read + 1 - np.arange(read)), size)[1:]
        found = np.zeros((size, len(SALIENCE)), np.float32)
        before = self.words[place - 1].lower() if place else ""
        is_comma = before in (",", "(", ":", "\u2014", "--")
        # The share of new mentions so far tells a story from a report, and one scheme from another.
        latest = self._was_new[-_RECENT_MENTIONS:]
        found[0, : len(NOVELTY)] = (
            *(1, np.log(size), _log_odds(size - 1, read), _log_odds(sum(latest), len(latest))),
            *(before in PREPOSITIONS, before in _COPULAS, is_comma, before in ("and", "or")),
            ends_sentence(self.words, place),
        )
        is_subject = np.arange(1, size) == self.clause_subject(place)
        found[1:, len(NOVELTY) :] = np.column_stack(
            [
                *(values[1:size] for values in self._known.values()),
                *(np.log(mentions), np.log(words), mentions == 1, sentences == 0, sentences == 1),
                np.log(decayed),
                (sentences == 0) * self._known["was_subject"][1:size],
                is_subject,
                (is_subject | ((mentions == 1) & (words == 2))) & (before in _COPULAS),
                (words == 2) & is_comma,  # so this mention may be in apposition to its latest
            ]
        )
        return found
