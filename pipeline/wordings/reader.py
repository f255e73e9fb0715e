"""Asking a causal language model what it expects where a mention starts, and what fits a noun.

At each place the model gives two next-token distributions: one at the place itself, and one after
a "the" that we put there. The second stands for what follows any determiner. These two points
are called *nodes*. After "Mary met", node 0 gives P(" John") and P(" her"), and node 1 gives
P(" miller" | "Mary met the").

One token does not always tell two wordings apart. A *branch* is a few more tokens that we put at
the place, so that the model says how they go on. The branch " old" after "the" gives P(" man")
and P(" woman") after "Mary met the old".
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from pipeline.backbones._windows import ContextWindow, window_spans
from pipeline.base.terminal import progress
from pipeline.text.forms import FORM_WORDS, ends_sentence, is_content
from pipeline.text.texts import Text
from pipeline.wordings.steps import PlaceSize, plan_steps

if TYPE_CHECKING:
    from tqdm import tqdm

    from pipeline.backbones._cached_windows import CachedText
    from pipeline.backbones._network import Network

THIRD_PERSONS = ("he", "she", "it", "they")
_REFLEXIVES = ("himself", "herself", "itself", "themselves")
AT_PLACE, AFTER_THE = 0, 1  # the indices of the two nodes
# A word may follow one of these marks without a blank.
_OPENING_MARKS = (*"\"'([/-\u2013\u2014\u2018\u201c",)
_PHRASES_AT_ONCE = 256  # about one batch of tokens, after which the progress bar moves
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
_WindowStart = tuple[int, int]  # a text's index, and that of a window's first token in the text
# This is `Network.states`, or a function that yields the same.
_StatesOf = Callable[
    [Sequence[ContextWindow]], Iterator[tuple[np.ndarray, np.ndarray, torch.Tensor]]
]


class _WindowRequest(NamedTuple):
    """A window to be read, with a slot for each state that it asks for."""

    start: _WindowStart
    window: ContextWindow
    slots: Sequence[_Slot]


class _TokenisedText(NamedTuple):
    """A text as the language model reads it."""

    words: list[str]
    gaps: list[str]  # the blanks before each word
    ids: np.ndarray  # its tokens, without a start token
    word_of_token: np.ndarray


def has_pronoun_tokens(network: "Network") -> bool:
    """Return whether "he", "she", "it" and "they" are one token each in the network's vocabulary.

    If they are not, one next-token distribution cannot tell the forms of mentions apart.
    """
    gaps = ["", *(" " for _ in THIRD_PERSONS)]
    # The bracket is word 0, so the tokens of other words are those of the pronouns.
    word_of_token = network.vocabulary.split(["(", *THIRD_PERSONS], gaps).word
    return np.count_nonzero(word_of_token) == len(THIRD_PERSONS)


def _starts_line(words: Sequence[str], gaps: Sequence[str], place: int) -> bool:
    """Return whether a line break stands before the word at index `place`."""
    return place < len(words) and "\n" in gaps[place]


def _may_lack_blank(words: Sequence[str], gaps: Sequence[str], place: int) -> bool:
    """Return whether a word at `place` may stand without a blank, as after an opening bracket."""
    if not place or _starts_line(words, gaps, place):
        return True
    return words[place - 1].endswith(_OPENING_MARKS)


def blank_before(words: Sequence[str], gaps: Sequence[str], place: int) -> str:
    """Return the white space that a word at index `place` most likely has before it: " " or ""."""
    if _starts_line(words, gaps, place):
        return ""
    # A straight quote that touches the word before it is a closing one.
    after_closing_quote = place > 1 and words[place - 1] in "\"'" and not gaps[place - 1]
    return "" if _may_lack_blank(words, gaps, place) and not after_closing_quote else " "


def needs_capital(words: Sequence[str], gaps: Sequence[str], place: int) -> bool:
    """Return whether the word at index `place` starts a line or a sentence."""
    return _starts_line(words, gaps, place) or ends_sentence(words, place)


def _steady_progress(total: float, doing: str) -> "tqdm[Any]":
    """Return a progress bar that estimates the time left from the mean speed since its start."""
    bar = progress(math.ceil(total), doing)
    bar.smoothing = 0  # by default, the latest update would count most
    return bar


class FormReader:
    """A language model, with tables that say which of its tokens can start which form."""

    def __init__(self, network: "Network") -> None:
        # This loads transformers, which models of our own must be able to do without.
        from pipeline.backbones._cached_windows import ContextSharing

        self._network, self._vocabulary = network, network.vocabulary
        self._start = [] if self._vocabulary.start is None else [self._vocabulary.start]
        self._start_size = len(network.with_start(np.array(self._start)))  # some have several
        self._sharing = ContextSharing(network)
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
        """Return the token ids of `text` after the white space `gap` in a longer text."""
        ids, word_of_token = self._vocabulary.split(["(", text], ["", gap])
        return tuple(ids[word_of_token == 1].tolist())

    def expected(
        self,
        texts: Sequence[Text],
        places: Sequence[tuple[int, int]],
        wanted: Mapping[int, WantedTokens],
    ) -> Iterator[PlaceProbabilities]:
        """Yield the language model's probabilities of how a mention could start, one per place.

        `places` are sorted pairs of a text's index and a word's. Each record has the next-token
        probability there of each pronoun and determiner, of content words in total, and of the
        tokens that `wanted` lists under the text's index. The last two are also given after an
        added "the".
        """
        tokenised = {number: self._tokenised(texts[number]) for number in wanted}
        sizes = [self._place_size(n, tokenised[n], place, wanted[n]) for n, place in places]
        steps = plan_steps(sizes, self._sharing)
        unread = iter(places)
        caches: dict[_WindowStart, CachedText] = {}
        with _steady_progress(sum(step.cost for step in steps), "Reading mentions") as bar:
            for step in steps:
                results, requests = [], []
                for number, place in islice(unread, step.size):
                    result, place_requests = self._requests(
                        number, tokenised[number], place, wanted[number]
                    )
                    results.append(result)
                    requests += place_requests
                if step.uses_cache:
                    self._read_with_caches(requests, caches)
                else:
                    self._fill_slots(requests, self._network.states)
                yield from results
                # The bar moves only now, so that the caller's time on these places counts too.
                bar.update(step.cost)

    def _tokenised(self, text: Text) -> _TokenisedText:
        """Return the text in the language model's tokens.

        The fields are its words, the white space before each, its token ids, and the index of each
        token's word.
        """
        words, gaps = text.plain_words(), text.gaps()
        return _TokenisedText(words, gaps, *self._vocabulary.split(words, gaps))

    def _place_size(
        self, number: int, text: _TokenisedText, place: int, wanted: WantedTokens
    ) -> PlaceSize:
        """Return about how many tokens must be read to predict a mention at word index `place`.

        The text's own tokens of context are counted apart from those that we append, which are
        "the" and any ambiguous prefixes in `wanted`, such as " old". The result also has the text's
        index `number`, where the context starts, and how many windows of tokens are to be read.
        """
        before = self._start_size + int(text.word_of_token.searchsorted(place))
        # This is the window of the article, which is nearly always one token.
        ((start, _, _),) = window_spans(
            before, before + 1, self._network.context, self._network.stride
        )
        branches = wanted.branches.get(place, ())
        added = 1 + sum(len(branch.tokens) for branch in branches)
        return PlaceSize(number, start, before - start, added, 1 + len(branches))

    def _requests(
        self, number: int, text: _TokenisedText, place: int, wanted: WantedTokens
    ) -> tuple[PlaceProbabilities, list[_WindowRequest]]:
        """Return an unfilled record of probabilities at word `place`, and the requests to fill it.

        The record is for the next-token probabilities of how a mention could start there. Each
        request is a window of tokens for the model to read, with where in the record its results
        go. One appends "the" to the context, and each other an ambiguous prefix from `wanted`, such
        as " old". `number` is the text's index.
        """
        words, gaps = text.words, text.gaps
        first_tokens, next_tokens, branches = wanted
        context = self._tokens_before(*text, place)
        article = self.tokens_of(
            "The" if needs_capital(words, gaps, place) else "the", blank_before(words, gaps, place)
        )
        result = PlaceProbabilities(
            form_words=np.zeros(len(FORM_WORDS), np.float32),
            content=np.zeros((2, 2), np.float32),
            first_tokens=np.zeros((2, len(first_tokens)), np.float32),
            next_tokens={},
        )

        # One window gives both nodes: the state before the article, and the one after it.
        needs_blank = not _may_lack_blank(words, gaps, place)
        node_slots = [
            _NodeSlot(result, AT_PLACE, needs_blank, first_tokens),
            *(None for _ in article[:-1]),
            _NodeSlot(result, AFTER_THE, True, first_tokens),
        ]
        requests = [self._request(number, context, article, node_slots)]
        for after_article, tokens in branches.get(place, ()):
            prefixes = (tokens[:size] for size in range(1, len(tokens) + 1))
            slots = [_BranchSlot(result, prefix, next_tokens[prefix]) for prefix in prefixes]
            added = article + tokens if after_article else tokens
            requests.append(self._request(number, context, added, slots))
        return result, requests

    def _tokens_before(
        self,
        words: list[str],
        gaps: list[str],
        ids: np.ndarray,
        word_of_token: np.ndarray,
        place: int,
    ) -> np.ndarray:
        """Return the text's tokens as if it ended before word index `place`, with any start token.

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

    def _request(
        self, number: int, context: np.ndarray, added: Tokens, slots: Sequence[_Slot]
    ) -> _WindowRequest:
        """Return a request that the language model read the token ids `context` and then `added`.

        It is to predict the next token after each of the last `len(slots)` tokens, and `slots` say
        where those probabilities are to be stored. The context is cut to what the network would
        read for the last token. `number` is the index of the text.
        """
        tokens = self._network.with_start(np.append(context, added))
        ((start, _, _),) = window_spans(
            len(tokens) - 1, len(tokens), self._network.context, self._network.stride
        )
        start = min(start, len(tokens) - len(slots))
        window = ContextWindow(tokens[start:].copy(), len(slots))
        return _WindowRequest((number, start), window, slots)

    def _read_with_caches(
        self, requests: Sequence[_WindowRequest], caches: dict[_WindowStart, "CachedText"]
    ) -> None:
        """Run the language model on each request's tokens, and store its next-token probabilities.

        They go into the `PlaceProbabilities` that the request points to. Requests that start at the
        same token of a text share an attention cache in `caches`, which is left with those that
        later requests may need.
        """
        for start in sorted({request.start for request in requests}):
            if start not in caches:
                caches[start] = self._sharing.empty_cache()
            starting_here = [request for request in requests if request.start == start]
            self._fill_slots(starting_here, caches[start].states)
            # Near a window's end, a long branch already needs the next window, while a short one
            # at a later place still needs this one. So the latest two are kept.
            for earlier in sorted(caches)[:-2]:
                del caches[earlier]

    @torch.inference_mode()
    def _fill_slots(self, requests: Sequence[_WindowRequest], read: _StatesOf) -> None:
        """Compute the next-token probabilities that `requests` ask for, and store them in place.

        `read` gives the hidden states of their windows of tokens. A request's slots say which
        probabilities to keep after each of its last tokens, and in which `PlaceProbabilities`.
        """
        slots = [slot for request in requests for slot in request.slots]
        for slot_indices, rows, states in read([request.window for request in requests]):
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
        """Return the log probability that "he", "she", "it" or "they" fits a phrase: [phrase, 4].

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
        with _steady_progress(sum(len(w.tokens) for w in windows), "Reading noun phrases") as bar:
            for first in range(0, len(windows), _PHRASES_AT_ONCE):
                batch = windows[first : first + _PHRASES_AT_ONCE]
                for indices, rows, states in self._network.states(batch):
                    logits = self._network.logits(states)[:, reflexives]
                    log_probs[first + indices] = logits.log_softmax(1).cpu().numpy()[rows]
                bar.update(sum(len(window.tokens) for window in batch))
        return log_probs
