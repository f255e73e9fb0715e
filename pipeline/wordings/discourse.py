"""What the mentions before a place say of each entity. Only a mention that has ended counts."""

from collections import deque

import numpy as np

from pipeline.text.forms import PERSONS, PREPOSITIONS, Wording, ends_sentence, wording_of
from pipeline.text.rules import RuledMention
from pipeline.text.texts import Text

# Of the row for a new entity, which has no other features
NOVELTY = ("new", "new_by_log_entities")
# Of an entity's mentions so far, and of the latest one
_HISTORY = ("log_count", "once", "first_entity", "name", "plural", "noun", "speaker", "person")
_LATEST = ("was_pronoun", "was_possessor", "was_subject", "was_indefinite", "after_preposition")
_RECENCY = ("log_mentions_back", "log_words_back", "latest", "same_sentence", "sentence_before")
SALIENCE = (*NOVELTY, *_HISTORY, *_LATEST, *_RECENCY, "log_decayed_count", "current_subject")
_SPEAKERS, _PEOPLE = PERSONS[:3], PERSONS[:5]


def _is_plural(words: list[str], head: str) -> bool:
    has_ending = head.islower() and head.endswith("s") and not head.endswith(("ss", "us", "is"))
    return has_ending or "and" in words or head.lower() in ("people", "men", "women", "children")


class Discourse:
    """It reads a text's kept mentions from left to right. Row 0 stands for a new entity."""

    def __init__(self, text: Text) -> None:
        self.words, self.rows = text.document.words, dict[int, int]()
        self._sentence = list(text.document.sentence_numbers())
        self._unread = deque(sorted(text.kept, key=lambda each: (each.last, -each.first)))
        size = 1 + len({each.entity for each in text.kept})
        self._known = {name: np.zeros(size, np.float32) for name in (*_HISTORY, *_LATEST)}
        self._latest = np.zeros((3, size), int)  # its mention's number, last word and sentence
        self._order = np.zeros(len(self._unread), int)  # the row of each mention
        self._read = 0
        self._subject = RuledMention(0, "", -1, -1, False, None)

    def read_to(self, place: int) -> list[tuple[int, list[str], Wording]]:
        """Take in the mentions that end before `place`. Returns each one's row and words."""
        found = []
        while self._unread and self._unread[0].last < place:
            mention = self._unread.popleft()
            row = self.rows.setdefault(mention.entity, len(self.rows) + 1)
            words = self.words[mention.first : mention.last + 1]
            found.append((row, words, wording_of(words)))
            self._take_in(mention, *found[-1])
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
            "after_preposition": mention.first > 0
            and self.words[mention.first - 1].lower() in PREPOSITIONS,
        }
        if pronoun:
            ever = {"speaker": pronoun.person in _SPEAKERS, "person": pronoun.person in _PEOPLE}
        else:
            now["plural"] = _is_plural(words, words[wording.head])
            ever = {"name": words[wording.head][:1].isupper(), "noun": True}
        for name, value in (now | {name: True for name in ever if ever[name]}).items():
            self._known[name][row] = value

    def salience(self, place: int) -> np.ndarray:
        """[row, SALIENCE], once it has read to `place`."""
        size, read = 1 + len(self.rows), self._read
        sentence = self._sentence[place - 1] + ends_sentence(self.words, place) if place else 0
        mentions, words, sentences = (
            np.array([[read], [place], [sentence]]) - self._latest[:, 1:size]
        )
        decayed = np.bincount(self._order[:read], 1 / (read + 1 - np.arange(read)), size)[1:]
        found = np.zeros((size, len(SALIENCE)), np.float32)
        found[0, : len(NOVELTY)] = 1, np.log(size)
        found[1:, len(NOVELTY) :] = np.column_stack(
            [
                *(values[1:size] for values in self._known.values()),
                *(np.log(mentions), np.log(words), mentions == 1, sentences == 0, sentences == 1),
                np.log(decayed),
                (sentences == 0) * self._known["was_subject"][1:size],
            ]
        )
        return found
