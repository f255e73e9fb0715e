"""How salient each entity is at a place, judged by the mentions before it.

Salience is a vector of features, such as how often and how lately an entity was mentioned, and
whether it was a subject. Only a mention that has ended counts, so no feature sees the future.
There is no parser, and subjects are guessed from the order of words.
"""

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

# The features' names are keys of weights.json. The first group belongs to the row for a new
# entity, which has no other features. It is zero for the known entities.
_NOVELTY = (
    "new",  # always 1
    "new_by_log_entities",  # log(1 + the number of known entities)
    "new_by_rate",  # the log odds that a mention so far was of a new entity
    "new_by_recent_rate",  # the same log odds among the latest mentions
    "new_after_preposition",  # this and the rest say what stands just before the place
    "new_after_copula",
    "new_after_comma",
    "new_after_conjunction",
    "new_after_sentence",
)
# These describe all of a known entity's mentions so far.
_HISTORY = (
    "log_count",
    "once",
    "first_entity",
    "name",  # it has had a head with a capital
    "plural",  # its latest noun phrase looks plural
    "noun",  # it has had a mention that is no pronoun
    "speaker",  # it has been "I", "we" or "you"
    "person",  # it has been one of those, or "he" or "she"
)
# These describe its latest mention, and how far back that is.
_LATEST = ("was_pronoun", "was_possessor", "was_subject", "was_indefinite", "after_preposition")
_RECENCY = ("log_mentions_back", "log_words_back", "latest", "same_sentence", "sentence_before")
# These describe its part in the sentence so far.
_SYNTAX = ("current_subject", "clause_subject", "copula_subject", "before_comma")
SALIENCE = (*_NOVELTY, *_HISTORY, *_LATEST, *_RECENCY, "log_decayed_count", *_SYNTAX)

_RECENT_MENTIONS = 10  # how many mentions `new_by_recent_rate` looks back on
_SPEAKERS = PERSONS[:3]  # I, we and you
_PEOPLE = PERSONS[:5]  # those three, he and she
_COPULAS = frozenset(("am", "is", "are", "was", "were", "be", "been", "being", "'s", "'re", "'m"))
_MOST_VERBS = 2  # the most content words in a verb group, such as "tried to hurt"
# A mention after one of these is inside a larger phrase, as in "a friend of John". The
# prepositions that are left out may open a clause instead, as in "after John hurt".
_INSIDE_A_PHRASE = PREPOSITIONS - {"after", "as", "before", "since", "until"}


class Discourse:
    """A text's kept mentions, read from left to right, with the salience of their entities.

    Call `read_to(place)` with rising places, and after each call ask about that place.
    """

    def __init__(self, text: Text) -> None:
        self.words = text.plain_words()
        self.rows: dict[int, int] = {}  # the row of each known entity; row 0 is for a new one
        self._sentence_of_word = list(text.document.sentence_numbers())
        # Mentions are read as they end, and an inner one before an outer one that ends with it.
        self._unread = deque(sorted(text.kept, key=lambda mention: (mention.last, -mention.first)))
        most_rows = 1 + len({mention.entity for mention in text.kept})
        self._features = {name: np.zeros(most_rows, np.float32) for name in (*_HISTORY, *_LATEST)}
        # [3, row]: the number, the last word and the sentence of each entity's latest mention
        self._latest = np.zeros((3, most_rows), int)
        self._row_of_mention = np.zeros(len(self._unread), int)
        self._mentions_read = 0
        self._was_new: list[bool] = []  # whether each mention read was its entity's first
        self._sentence_subject = RuledMention(0, "", -1, -1, False, None)  # a placeholder
        self._last_read: RuledMention | None = None

    def read_to(self, place: int) -> list[tuple[int, list[str], Wording]]:
        """Take in the unread mentions that end before word index `place`, and return them in order.

        Each is a triple: its entity's index, its words, and their parse as a pronoun or a noun
        phrase. Entities count from 1, in the order in which they are read.
        """
        newly_read = []
        while self._unread and self._unread[0].last < place:
            mention = self._unread.popleft()
            self._was_new.append(mention.entity not in self.rows)
            row = self.rows.setdefault(mention.entity, len(self.rows) + 1)
            words = self.words[mention.first : mention.last + 1]
            wording = wording_of(words)
            self._record(mention, row, words, wording)
            self._last_read = mention
            newly_read.append((row, words, wording))
        return newly_read

    def _record(self, mention: RuledMention, row: int, words: list[str], wording: Wording) -> None:
        """Update what is known of the entity with index `row`, given one more `mention` of it.

        That is such things as its count of mentions, where the latest stands, and whether that was
        a pronoun or a subject. The mention may also become its sentence's subject.
        """
        sentence = self._sentence_of_word[mention.first]
        # With no parser, a sentence's first phrase stands for its subject. A phrase that
        # contains the subject so far takes its place, as "Mary's dog" does that of "Mary".
        if (
            not self._mentions_read
            or self._sentence_of_word[self._sentence_subject.first] < sentence
            or mention.first <= self._sentence_subject.first
        ):
            self._sentence_subject = mention
        is_nominative = words[0].lower() in ("i", "we", "he", "she", "they")
        # In "Mary confessed to John", John is the verb's object as much as in "Mary told John".
        is_object = bool(self.clause_subject(mention.first))
        word_before = self.words[mention.first - 1].lower() if mention.first else ""

        self._latest[:, row] = self._mentions_read, mention.last, sentence
        self._row_of_mention[self._mentions_read] = row
        self._mentions_read += 1
        count = np.count_nonzero(self._row_of_mention == row)
        pronoun = wording.pronoun
        updates = {
            "log_count": np.log(count),
            "once": count == 1,
            "first_entity": row == 1,
            "was_pronoun": bool(pronoun),
            "was_possessor": bool(pronoun and pronoun.case == "possessor"),
            "was_subject": self._sentence_subject is mention or is_nominative,
            "was_indefinite": wording.opening == "indefinite",
            "after_preposition": word_before in PREPOSITIONS and not is_object,
        }
        # The features `speaker`, `person`, `noun` and `name` stay set once a mention sets them.
        if pronoun:
            if pronoun.person in _SPEAKERS:
                updates["speaker"] = True
            if pronoun.person in _PEOPLE:
                updates["person"] = True
        else:
            head = words[wording.head]
            updates["plural"] = _is_plural(words, head)
            updates["noun"] = True
            if head[:1].isupper():
                updates["name"] = True
        for name, value in updates.items():
            self._features[name][row] = value

    def clause_subject(self, place: int) -> int:
        """Return the index, from 1, of the entity that is the subject if word `place` is an object.

        So it is John's after "John hurt" or "John did not want to talk to", and 0 if there is no
        such subject. With no parser, the subject is the latest mention, if only a verb with its
        auxiliaries, adverbs and prepositions follows it.
        """
        mention = self._last_read
        if mention is None:
            return 0
        between = self.words[mention.last + 1 : place]
        if not between or between[0].lower() in PREPOSITIONS - {"to"}:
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
        """Return features of how prominent each entity is just before the word with index `place`.

        They are [1 + known entities, SALIENCE], and say such things as how often and how lately it
        was mentioned. Row 0 stands for a new entity. Call `read_to(place)` first.
        """
        row_count, mentions_read = 1 + len(self.rows), self._mentions_read
        starts_sentence = ends_sentence(self.words, place)
        sentence = 0
        if place:
            sentence = self._sentence_of_word[place - 1]
            if starts_sentence:
                sentence += 1
        word_before = self.words[place - 1].lower() if place else ""
        after_comma = word_before in (",", "(", ":", "\u2014", "--")
        after_copula = word_before in _COPULAS
        features = np.zeros((row_count, len(SALIENCE)), np.float32)

        # The share of new mentions so far tells a story from a report, and one annotation
        # scheme from another.
        recently_new = self._was_new[-_RECENT_MENTIONS:]
        features[0, : len(_NOVELTY)] = (
            1,
            np.log(row_count),
            _smoothed_log_odds(row_count - 1, mentions_read),
            _smoothed_log_odds(sum(recently_new), len(recently_new)),
            word_before in PREPOSITIONS,
            after_copula,
            after_comma,
            word_before in ("and", "or"),
            starts_sentence,
        )

        # Each of these is [known entity]. The latest mention is 1 mention back, and a mention
        # is 2 words back if one word stands between it and the place.
        mentions_back, words_back, sentences_back = (
            np.array([[mentions_read], [place], [sentence]]) - self._latest[:, 1:row_count]
        )
        # In the decayed count, a mention that is k mentions back counts 1 / (k + 1).
        decay = 1 / (mentions_read + 1 - np.arange(mentions_read))
        decayed_count = np.bincount(self._row_of_mention[:mentions_read], decay, row_count)[1:]
        is_clause_subject = np.arange(1, row_count) == self.clause_subject(place)
        is_one_word_before = (mentions_back == 1) & (words_back == 2)
        features[1:, len(_NOVELTY) :] = np.column_stack(
            [
                *(values[1:row_count] for values in self._features.values()),
                np.log(mentions_back),
                np.log(words_back),
                mentions_back == 1,
                sentences_back == 0,
                sentences_back == 1,
                np.log(decayed_count),
                (sentences_back == 0) * self._features["was_subject"][1:row_count],
                is_clause_subject,
                (is_clause_subject | is_one_word_before) & after_copula,  # as in "Mary was"
                (words_back == 2) & after_comma,  # as in "Mary,", where an apposition may follow
            ]
        )
        return features


def _may_be_in_a_verb_group(word: str) -> bool:
    """Return whether `word` could be part of a verb group, such as "did n't want to talk to".

    Clitics can, and so can any lower-case word but a conjunction, question word, pronoun or
    determiner.
    """
    is_clitic = word in ("n't", "'d", "'ll", "'ve", "'re", "'m")
    return is_clitic or (word.isalpha() and word.islower() and word not in CLAUSE_OPENERS)


def _smoothed_log_odds(count: int, total: int) -> float:
    """Return the log odds of `count` in `total`, with 2 added to each side to keep it finite."""
    return float(np.log((count + 2) / (total - count + 2)))


def _is_plural(words: list[str], head: str) -> bool:
    """Return whether a noun phrase looks plural, by its head or by an "and" among its words."""
    has_ending = head.islower() and head.endswith("s") and not head.endswith(("ss", "us", "is"))
    return has_ending or "and" in words or head.lower() in ("people", "men", "women", "children")
