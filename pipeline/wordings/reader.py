"""What a causal language model expects where a mention starts, and which pronoun fits a noun."""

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
_OPENING_MARKS = (*"\"'([/-\u2013\u2014\u2018\u201c",)
# Texts that are read together attend over one another's tokens in vain, so only short ones are.
_WORDS_AT_ONCE, _PLACES_AT_ONCE = 500, 2000
_MARGIN = 8  # words that are split again, so that their last is cut as in a text that ends there

Tokens = tuple[int, ...]


class WordingPrefix(NamedTuple):
    """The first tokens of a wording, which the model reads on to tell it from others."""

    after_article: bool
    tokens: Tokens


class Wanted(NamedTuple):
    """What is asked of the model in one text."""

    first_tokens: np.ndarray  # sorted, of the words by which its entities are called
    next_tokens: Mapping[Tokens, Sequence[int]]  # what may follow each start of such a wording
    branches: Mapping[int, Sequence[WordingPrefix]]  # by place


class Expected(NamedTuple):
    """Probabilities of the next token. A node is the place itself, or the place and then "the"."""

    form_words: np.ndarray  # [FORM_WORDS], at the place itself
    content: np.ndarray  # [node, (lower case, capital)]: of all content words
    first_tokens: np.ndarray  # [node, token]: of those that were asked for
    next_tokens: dict[Tokens, dict[int, float]]  # after each start of a branch


def needs_no_blank(words: Sequence[str], gaps: Sequence[str], place: int) -> bool:
    """Return whether a word at `place` may stand without a blank, as after an opening bracket."""
    starts_line = place < len(words) and "\n" in gaps[place]
    return not place or starts_line or words[place - 1].endswith(_OPENING_MARKS)


def blank_before(words: Sequence[str], gaps: Sequence[str], place: int) -> str:
    """Return the blank, if any, that a word at `place` most likely has before it."""
    starts_line = place < len(words) and "\n" in gaps[place]
    # A straight quote that touches the word before it closes.
    closes = place > 1 and words[place - 1] in "\"'" and not gaps[place - 1]
    return "" if needs_no_blank(words, gaps, place) and (starts_line or not closes) else " "


def needs_capital(words: Sequence[str], gaps: Sequence[str], place: int) -> bool:
    """Return whether `place` starts a line or a sentence."""
    return (place < len(words) and "\n" in gaps[place]) or ends_sentence(words, place)


def has_pronoun_tokens(network: "Network") -> bool:
    """Without them, one next-token distribution cannot tell the forms of mentions apart."""
    owners = network.vocabulary.split(["(", *THIRD_PERSONS], ["", *" " * len(THIRD_PERSONS)]).word
    return np.count_nonzero(owners) == len(THIRD_PERSONS)


class FormReader:
    def __init__(self, network: "Network") -> None:
        self._network, self._tokens = network, network.vocabulary
        self._start = [] if self._tokens.start is None else [self._tokens.start]
        self.tokens_of = lru_cache(maxsize=1 << 16)(self._tokens_of)
        # Each is [V], and holds for a token whatever its letter case and its blank.
        self.spellings = [each.strip() for each in self._tokens.spellings]
        self.is_content = np.array(list(map(is_content, self.spellings)))
        self.is_capital = np.array([not each[:1].islower() for each in self.spellings])
        columns = {word: column for column, word in enumerate(FORM_WORDS)}
        self.form_word = np.array([columns.get(each.lower(), -1) for each in self.spellings])
        self._form_tokens = np.flatnonzero(self.form_word >= 0)
        self._content_by_case = torch.tensor(
            np.column_stack([~self.is_capital, self.is_capital]) * self.is_content[:, None]
        ).float()
        self._has_blank = torch.from_numpy(self._tokens.starts_with_blank).float()

    def _tokens_of(self, text: str, gap: str) -> Tokens:
        """Return the tokens of `text` where it follows `gap` inside a longer text."""
        ids, owner = self._tokens.split(["(", text], ["", gap])
        return tuple(ids[owner == 1].tolist())

    def expected(
        self, texts: Sequence[Text], places: Sequence[tuple[int, int]], wanted: Mapping[int, Wanted]
    ) -> Iterator[Expected]:
        """Yield what is expected before each (text, word) of the sorted `places`."""
        batch_of = np.cumsum([0, *(len(each.document.words) for each in texts)]) // _WORDS_AT_ONCE
        with progress(len(places), "Reading mentions") as bar:
            for _, batch in groupby(places, lambda place: batch_of[place[0]]):
                for found in self._of_batch(texts, list(batch), wanted):
                    yield found
                    bar.update()

    def _of_batch(
        self, texts: Sequence[Text], places: list[tuple[int, int]], wanted: Mapping[int, Wanted]
    ) -> Iterator[Expected]:
        written = {n: (texts[n].plain_words(), texts[n].gaps()) for n in {n for n, _ in places}}
        split = {n: self._tokens.split(*each) for n, each in written.items()}
        for start in range(0, len(places), _PLACES_AT_ONCE):
            found, windows, uses = list[Expected](), list[ContextWindow](), list[_Use]()
            for text, place in places[start : start + _PLACES_AT_ONCE]:
                (words, gaps), first_tokens = written[text], wanted[text].first_tokens
                before = self._tokens_before(words, gaps, *split[text], place)
                article = self.tokens_of(
                    "The" if needs_capital(words, gaps, place) else "the",
                    blank_before(words, gaps, place),
                )
                sizes = (len(FORM_WORDS),), (2, 2), (2, len(first_tokens))
                own = Expected._make([*(np.zeros(size, np.float32) for size in sizes), {}])
                found.append(own)
                windows.append(self._window(before, article, len(article) + 1))
                needs_blank = not needs_no_blank(words, gaps, place)
                uses.append(_AtNode(own, 0, needs_blank, first_tokens))
                uses += [None] * (len(article) - 1)
                uses.append(_AtNode(own, 1, True, first_tokens))
                for after_article, tokens in wanted[text].branches.get(place, ()):
                    read = article + tokens if after_article else tokens
                    windows.append(self._window(before, read, len(tokens)))
                    starts = (tokens[: size + 1] for size in range(len(tokens)))
                    uses += [
                        _InBranch(own, each, wanted[text].next_tokens[each]) for each in starts
                    ]
            self._fill(windows, uses)
            yield from found

    def _tokens_before(
        self, words: list[str], gaps: list[str], ids: np.ndarray, owner: np.ndarray, place: int
    ) -> np.ndarray:
        """Return the tokens of the text as if it ended before `place`, with any start token."""
        gap = gaps[place] if place < len(words) else ""
        read = ids[: owner.searchsorted(place)]
        if place and ("\n" in gap or not gap):  # one token may reach over into the mention
            first = max(0, place - _MARGIN)
            tail = [*words[first : place - 1], words[place - 1] + gap]
            again, own = self._tokens.split(tail, gaps[first:place])
            kept = first + (_MARGIN // 2 if first else 0)
            read = np.append(ids[: owner.searchsorted(kept)], again[first + own >= kept])
        if not (self._start or len(read)):  # nothing else can stand before a first word
            read = np.array(self.tokens_of("\n", ""))
        return np.append(self._start, read)

    def _window(self, before: np.ndarray, added: Tokens, wanted: int) -> ContextWindow:
        """Return the window that ends in `added`, and wants its last `wanted` states."""
        tokens = np.append(before, added).astype(np.int32)
        last = self._network.windows(tokens, len(tokens) - 1)[-1].tokens
        return ContextWindow((last if len(last) >= wanted else tokens[-wanted:]).copy(), wanted)

    @torch.inference_mode()
    def _fill(self, windows: Sequence[ContextWindow], uses: Sequence["_Use"]) -> None:
        """Read the windows, and put each wanted state's probabilities where its use says."""
        for places, rows, states in self._network.states(windows):
            all_probs = self._network.logits(states).softmax(1).cpu()
            for place, row in zip(places, rows, strict=True):
                match uses[place]:
                    case _InBranch(found, start, following):
                        probs = all_probs[row].numpy()[list(following)].tolist()
                        found.next_tokens[start] = dict(zip(following, probs, strict=True))
                    case _AtNode(found, node, needs_blank, first_tokens):
                        own = all_probs[row] * self._has_blank if needs_blank else all_probs[row]
                        found.content[node] = (own @ self._content_by_case).numpy()
                        found.first_tokens[node] = own.numpy()[first_tokens]
                        if not node:
                            columns = self.form_word[self._form_tokens]
                            np.add.at(found.form_words, columns, own.numpy()[self._form_tokens])

    @torch.inference_mode()
    def agreement(self, phrases: Sequence[str]) -> np.ndarray:
        """Return [phrase, THIRD_PERSONS]: log probabilities among the four pronouns.

        They are those of the reflexives after "Then PHRASE prided", which must agree with it.
        """
        pronouns = [self.tokens_of(word, " ")[0] for word in _REFLEXIVES]
        windows = []
        for phrase in phrases:
            ids = self._tokens.split([f"Then {phrase} prided"], [""]).ids
            tokens = np.append(self._start, ids).astype(np.int32)
            windows += self._network.windows(tokens, len(tokens) - 1)
        found = np.zeros((len(phrases), len(pronouns)), np.float32)
        for places, rows, states in self._network.states(windows):
            logits = self._network.logits(states)[:, pronouns]
            found[places] = logits.log_softmax(1).cpu().numpy()[rows]
        return found


class _AtNode(NamedTuple):
    found: Expected
    node: int
    needs_blank: bool
    first_tokens: np.ndarray


class _InBranch(NamedTuple):
    found: Expected
    start: Tokens
    following: Sequence[int]


_Use = _AtNode | _InBranch | None  # what one wanted state is for
