"""Asking a causal language model what it expects where a mention starts, and what fits a noun.

At each place the model gives two next-token distributions: one at the place itself, and one after
a "the" that we put there. The second stands for what follows any determiner. These two points
are called *nodes*. After "Mary met", node 0 gives P(" John") and P(" her"), and node 1 gives
P(" miller" | "Mary met the").

One token does not always tell two wordings apart. A *branch* is a few more tokens that we put at
the place, so that the model says how they go on. The branch " old" after "the" gives P(" man")
and P(" woman") after "Mary met the old".
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from pipeline.backbones._windows import ContextWindow
from pipeline.base.terminal import progress
from pipeline.text.forms import FORM_WORDS, ends_sentence, is_content
from pipeline.text.texts import Text

if TYPE_CHECKING:
    from pipeline.backbones._network import Network

THIRD_PERSONS = ("he", "she", "it", "they")
_REFLEXIVES = ("himself", "herself", "itself", "themselves")
AT_PLACE, AFTER_THE = 0, 1  # the indices of the two nodes
# A word may follow one of these marks without a blank.
_OPENING_MARKS = (*"\"'([/-\u2013\u2014\u2018\u201c",)
# Texts that are read together attend over one another's tokens in vain, so only short ones are.
_WORDS_AT_ONCE = 500
_PLACES_AT_ONCE = 2000
_RESPLIT_WORDS = 8  # how many words before a place are tokenised again, as the end of a text

Tokens = tuple[int, ...]  # ids in the language model's vocabulary


class WordingPrefix(NamedTuple):
    """The first tokens of a wording's core, or all of them. A branch is given as one of these."""

    after_article: bool  # whether they follow "the"
    tokens: Tokens


class WantedTokens(NamedTuple):
    """The tokens whose probabilities are needed in one text."""

    first_tokens: np.ndarray  # the sorted first tokens of its entities' aliases
    next_tokens: Mapping[Tokens, Sequence[int]]  # the tokens that follow each prefix of an alias
    branches: Mapping[int, Sequence[WordingPrefix]]  # the branches to read at each place


class PlaceProbabilities(NamedTuple):
    """The language model's next-token probabilities at one place."""

    form_words: np.ndarray  # [FORM_WORDS]: of each pronoun and determiner, at the place itself
    content: np.ndarray  # [node, (lower case, capital)]: summed over all content words
    first_tokens: np.ndarray  # [node, token]: of the first tokens that were asked for
    next_tokens: dict[Tokens, dict[int, float]]  # P(token | prefix), for each prefix of a branch


class _NodeSlot(NamedTuple):
    """Where the probabilities at one node are to be stored."""

    result: PlaceProbabilities
    node: int
    needs_blank: bool  # whether only tokens that start with a blank count
    first_tokens: np.ndarray


class _BranchSlot(NamedTuple):
    """Where the probabilities after one prefix of a branch are to be stored."""

    result: PlaceProbabilities
    prefix: Tokens
    next_tokens: Sequence[int]


_Slot = _NodeSlot | _BranchSlot | None  # None is for a state whose probabilities are not needed


def has_pronoun_tokens(network: "Network") -> bool:
    """Return whether "he", "she", "it" and "they" are one token each in the network's vocabulary.

    If they are not, one next-token distribution cannot tell the forms of mentions apart.
    """
    gaps = ["", *(" " for _ in THIRD_PERSONS)]
    # The bracket is word 0, so the tokens of other words are those of the pronouns.
    word_of_token = network.vocabulary.split(["(", *THIRD_PERSONS], gaps).word
    return np.count_nonzero(word_of_token) == len(THIRD_PERSONS)


def _starts_line(words: Sequence[str], gaps: Sequence[str], place: int) -> bool:
    """Return whether a line break stands before the word at `place`."""
    return place < len(words) and "\n" in gaps[place]


def _may_lack_blank(words: Sequence[str], gaps: Sequence[str], place: int) -> bool:
    """Return whether a word at `place` may stand without a blank, as after an opening bracket."""
    if not place or _starts_line(words, gaps, place):
        return True
    return words[place - 1].endswith(_OPENING_MARKS)


def blank_before(words: Sequence[str], gaps: Sequence[str], place: int) -> str:
    """Return what a word at `place` most likely has before it: " " or ""."""
    if _starts_line(words, gaps, place):
        return ""
    # A straight quote that touches the word before it is a closing one.
    after_closing_quote = place > 1 and words[place - 1] in "\"'" and not gaps[place - 1]
    return "" if _may_lack_blank(words, gaps, place) and not after_closing_quote else " "


def needs_capital(words: Sequence[str], gaps: Sequence[str], place: int) -> bool:
    """Return whether `place` starts a line or a sentence."""
    return _starts_line(words, gaps, place) or ends_sentence(words, place)


class FormReader:
    """A language model, with tables that say which of its tokens can start which form."""

    def __init__(self, network: "Network") -> None:
        self._network, self._vocabulary = network, network.vocabulary
        self._start = [] if self._vocabulary.start is None else [self._vocabulary.start]
        self.tokens_of = lru_cache(maxsize=1 << 16)(self._tokens_of)
        # Each of these tables has an entry per token of the vocabulary, and ignores its blank.
        self.spellings = [spelling.strip() for spelling in self._vocabulary.spellings]
        self.is_content = np.array(list(map(is_content, self.spellings)))
        self.is_capital = np.array([not spelling[:1].islower() for spelling in self.spellings])
        # This one holds a token's index in FORM_WORDS, whatever its letter case, or else -1.
        index_of = {word: index for index, word in enumerate(FORM_WORDS)}
        self.form_word = np.array([index_of.get(text.lower(), -1) for text in self.spellings])
        self._form_tokens = np.flatnonzero(self.form_word >= 0)
        # [token, (lower case, capital)]: a product with it sums the content words of each case.
        self._content_by_case = torch.tensor(
            np.column_stack([~self.is_capital, self.is_capital]) * self.is_content[:, None]
        ).float()
        self._has_blank = torch.from_numpy(self._vocabulary.starts_with_blank).float()

    def _tokens_of(self, text: str, gap: str) -> Tokens:
        """Return the tokens of `text` where it follows `gap` inside a longer text."""
        ids, word_of_token = self._vocabulary.split(["(", text], ["", gap])
        return tuple(ids[word_of_token == 1].tolist())

    def expected(
        self,
        texts: Sequence[Text],
        places: Sequence[tuple[int, int]],
        wanted: Mapping[int, WantedTokens],
    ) -> Iterator[PlaceProbabilities]:
        """Yield the next-token probabilities at each of `places`, in their order.

        `places` are sorted pairs of a text's index and a word's. `wanted` is keyed by the text's.
        """
        words_before = np.cumsum([0, *(len(text.document.words) for text in texts)])
        batch_of_text = words_before // _WORDS_AT_ONCE
        with progress(len(places), "Reading mentions") as bar:
            for _, batch in groupby(places, lambda place: batch_of_text[place[0]]):
                for probabilities in self._read_batch(texts, list(batch), wanted):
                    yield probabilities
                    bar.update()

    def _read_batch(
        self,
        texts: Sequence[Text],
        places: list[tuple[int, int]],
        wanted: Mapping[int, WantedTokens],
    ) -> Iterator[PlaceProbabilities]:
        """Yield the probabilities at each (text, word) of `places`, which are read together."""
        numbers = {number for number, _ in places}
        written = {n: (texts[n].plain_words(), texts[n].gaps()) for n in numbers}
        tokenised = {n: self._vocabulary.split(words, gaps) for n, (words, gaps) in written.items()}
        for start in range(0, len(places), _PLACES_AT_ONCE):
            results: list[PlaceProbabilities] = []
            windows: list[ContextWindow] = []
            slots: list[_Slot] = []  # one for each state that the windows ask for, in order
            for number, place in places[start : start + _PLACES_AT_ONCE]:
                words, gaps = written[number]
                first_tokens, next_tokens, branches = wanted[number]
                context = self._tokens_before(words, gaps, *tokenised[number], place)
                article = self.tokens_of(
                    "The" if needs_capital(words, gaps, place) else "the",
                    blank_before(words, gaps, place),
                )
                result = PlaceProbabilities(
                    form_words=np.zeros(len(FORM_WORDS), np.float32),
                    content=np.zeros((2, 2), np.float32),
                    first_tokens=np.zeros((2, len(first_tokens)), np.float32),
                    next_tokens={},
                )
                results.append(result)

                # One window gives both nodes: the state before the article, and the one after it.
                windows.append(self._window(context, article, len(article) + 1))
                needs_blank = not _may_lack_blank(words, gaps, place)
                slots.append(_NodeSlot(result, AT_PLACE, needs_blank, first_tokens))
                slots += [None for _ in article[:-1]]
                slots.append(_NodeSlot(result, AFTER_THE, True, first_tokens))

                for after_article, tokens in branches.get(place, ()):
                    added = article + tokens if after_article else tokens
                    windows.append(self._window(context, added, len(tokens)))
                    for size in range(1, len(tokens) + 1):
                        prefix = tokens[:size]
                        slots.append(_BranchSlot(result, prefix, next_tokens[prefix]))
            self._fill_slots(windows, slots)
            yield from results

    def _tokens_before(
        self,
        words: list[str],
        gaps: list[str],
        ids: np.ndarray,
        word_of_token: np.ndarray,
        place: int,
    ) -> np.ndarray:
        """Return the tokens of the text as if it ended before `place`, with any start token.

        `ids` are the tokens of the whole text, and `word_of_token` gives each one's word.
        """
        gap = gaps[place] if place < len(words) else ""
        context = ids[: word_of_token.searchsorted(place)]
        if place and ("\n" in gap or not gap):
            # With no space before the mention, one token may reach over into it and give it
            # away. So the last few words are tokenised again, as the end of a text.
            first = max(0, place - _RESPLIT_WORDS)
            tail = [*words[first : place - 1], words[place - 1] + gap]
            tail_ids, tail_word_of_token = self._vocabulary.split(tail, gaps[first:place])
            # The tail's first words lack their left context, so they keep their earlier tokens.
            seam = first + _RESPLIT_WORDS // 2 if first else 0
            context = np.append(
                ids[: word_of_token.searchsorted(seam)],
                tail_ids[first + tail_word_of_token >= seam],
            )
        if not self._start and not len(context):
            # The model needs some token to predict a first word from.
            context = np.array(self.tokens_of("\n", ""))
        return np.append(self._start, context)

    def _window(self, context: np.ndarray, added: Tokens, states: int) -> ContextWindow:
        """Return a window that ends with `context` + `added`, and asks for its last `states`.

        It has as much of the context as the network would read for its last token.
        """
        tokens = np.append(context, added).astype(np.int32)
        visible = self._network.windows(tokens, len(tokens) - 1)[-1].tokens
        if len(visible) < states:
            visible = tokens[-states:]
        return ContextWindow(visible.copy(), states)

    @torch.inference_mode()
    def _fill_slots(self, windows: Sequence[ContextWindow], slots: Sequence[_Slot]) -> None:
        """Run the network on `windows`, and store each state's probabilities in its slot."""
        for slot_indices, rows, states in self._network.states(windows):
            all_probs = self._network.logits(states).softmax(1).cpu()  # [state, vocabulary]
            for index, row in zip(slot_indices, rows, strict=True):
                match slots[index]:
                    case _BranchSlot(result, prefix, next_tokens):
                        next_probs = all_probs[row].numpy()[list(next_tokens)].tolist()
                        result.next_tokens[prefix] = dict(zip(next_tokens, next_probs, strict=True))
                    case _NodeSlot(result, node, needs_blank, first_tokens):
                        probs = all_probs[row]
                        if needs_blank:  # any other token would only lengthen the word before
                            probs = probs * self._has_blank
                        result.content[node] = (probs @ self._content_by_case).numpy()
                        result.first_tokens[node] = probs.numpy()[first_tokens]
                        if node == AT_PLACE:
                            # Several tokens spell one form word, as " she" and " She" do.
                            columns = self.form_word[self._form_tokens]
                            np.add.at(result.form_words, columns, probs.numpy()[self._form_tokens])

    @torch.inference_mode()
    def agreement(self, phrases: Sequence[str]) -> np.ndarray:
        """Return [phrase, THIRD_PERSONS]: the log probability that each pronoun fits each phrase.

        They are the probabilities of the four reflexives after "Then PHRASE prided", normalised
        to sum to one. That verb needs a reflexive, which must agree with its subject.
        """
        reflexives = [self.tokens_of(word, " ")[0] for word in _REFLEXIVES]
        windows = []
        for phrase in phrases:
            ids = self._vocabulary.split([f"Then {phrase} prided"], [""]).ids
            tokens = np.append(self._start, ids).astype(np.int32)
            windows += self._network.windows(tokens, len(tokens) - 1)
        log_probs = np.zeros((len(phrases), len(reflexives)), np.float32)
        for phrase_indices, rows, states in self._network.states(windows):
            logits = self._network.logits(states)[:, reflexives]
            log_probs[phrase_indices] = logits.log_softmax(1).cpu().numpy()[rows]
        return log_probs
