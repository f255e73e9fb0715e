"""What a causal language model expects where a mention starts, and which pronoun fits a noun."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from pipeline.backbones._windows import Window
from pipeline.base.terminal import progress
from pipeline.text.forms import FORM_WORDS, ends_sentence, is_content
from pipeline.text.texts import Text

if TYPE_CHECKING:
    from pipeline.backbones._network import Network

THIRD_PERSONS = ("he", "she", "it", "they")
_OPENING_MARKS = (*"\"'([/-\u2013\u2014\u2018\u201c",)
# Texts that are read together attend over one another's tokens in vain, so only short ones are.
_WORDS_AT_ONCE, _PLACES_AT_ONCE = 500, 2000
_MARGIN = 8  # words that are split again, so that their last is cut as in a text that ends there


class Expected(NamedTuple):
    """Probabilities of the next token. A node is the place itself, or the place and then "the"."""

    form_words: np.ndarray  # [FORM_WORDS], at the place itself
    content: np.ndarray  # [node, (lower case, capital)]: of all content words
    pieces: np.ndarray  # [node, (lower case, capital), piece]: of those that were asked for


def has_pronoun_tokens(network: "Network") -> bool:
    """Without them, one next-token distribution cannot tell the forms of mentions apart."""
    owners = network.vocabulary.split(["(", *THIRD_PERSONS], ["", *" " * len(THIRD_PERSONS)]).word
    return np.count_nonzero(owners) == len(THIRD_PERSONS)


class FormReader:
    def __init__(self, network: "Network") -> None:
        self._network, self._tokens = network, network.vocabulary
        self._start = [] if self._tokens.start is None else [self._tokens.start]
        # A piece is a token's spelling, whatever its letter case and its blank.
        spellings = [each.strip() for each in self._tokens.spellings]
        self._piece_of_token = [each.lower() for each in spellings]
        pieces = list(dict.fromkeys([*FORM_WORDS, *self._piece_of_token]))
        self._column = {piece: column for column, piece in enumerate(pieces)}
        columns = np.array([self._column[piece] for piece in self._piece_of_token])
        is_capital = np.array([not each[:1].islower() for each in spellings])
        self._cell = torch.from_numpy(columns + len(pieces) * is_capital)
        self._is_content = torch.tensor([is_content(piece) for piece in pieces]).float()
        self._has_blank = torch.from_numpy(self._tokens.starts_with_blank)

    def first_piece(self, word: str) -> str | None:
        """None if a function word starts so too."""
        tokens = self._tokens_of(word, " ")
        piece = self._piece_of_token[tokens[0]] if len(tokens) else ""
        return piece if is_content(piece) else None

    def _tokens_of(self, word: str, gap: str) -> np.ndarray:
        ids, owner = self._tokens.split(["(", word], ["", gap])
        return ids[owner == 1]

    def expected(
        self,
        texts: Sequence[Text],
        places: Sequence[tuple[int, int]],
        pieces: Mapping[int, Sequence[str]],
    ) -> Iterator[Expected]:
        """Before each (text, word) of the sorted `places`, with each text's own `pieces`."""
        batch_of = np.cumsum([0, *(len(each.document.words) for each in texts)]) // _WORDS_AT_ONCE
        with progress(len(places), "Reading mentions") as bar:
            for _, batch in groupby(places, lambda place: batch_of[place[0]]):
                for found in self._of_batch(texts, list(batch), pieces):
                    yield found
                    bar.update()

    def _of_batch(
        self,
        texts: Sequence[Text],
        places: list[tuple[int, int]],
        pieces: Mapping[int, Sequence[str]],
    ) -> Iterator[Expected]:
        written = {n: (texts[n].plain_words(), texts[n].gaps()) for n in {n for n, _ in places}}
        split = {n: self._tokens.split(*each) for n, each in written.items()}
        columns = {n: [self._column[piece] for piece in pieces[n]] for n in written}
        for start in range(0, len(places), _PLACES_AT_ONCE):
            some = places[start : start + _PLACES_AT_ONCE]
            framed = (self._window(*written[n], *split[n], word) for n, word in some)
            windows, opens = zip(*framed, strict=True)
            yield from self._read(windows, opens, [columns[n] for n, _ in some])

    def _window(
        self, words: list[str], gaps: list[str], ids: np.ndarray, owner: np.ndarray, place: int
    ) -> tuple[Window, bool]:
        """The text before `place` and then "the"; and whether a word may follow without a blank."""
        gap = gaps[place] if place < len(words) else ""
        starts_line = "\n" in gap
        read = ids[: owner.searchsorted(place)]
        if place and (starts_line or not gap):  # one token may reach over into the mention
            first = max(0, place - _MARGIN)
            tail = [*words[first : place - 1], words[place - 1] + gap]
            again, own = self._tokens.split(tail, gaps[first:place])
            kept = first + (_MARGIN // 2 if first else 0)
            read = np.append(ids[: owner.searchsorted(kept)], again[first + own >= kept])
        opens = not place or starts_line or words[place - 1].endswith(_OPENING_MARKS)
        # A straight quote that touches the word before it closes.
        closes = place > 1 and words[place - 1] in "\"'" and not gaps[place - 1]
        article = "The" if starts_line or ends_sentence(words, place) else "the"
        the = self._tokens_of(article, " " * (not opens or (closes and not starts_line)))
        if not (self._start or len(read)):  # nothing else can stand before a first word
            read = self._tokens_of("\n", "")
        tokens = np.concatenate([self._start, read, the]).astype(np.int32)
        last = self._network.windows(tokens, len(tokens) - 1)[-1].tokens
        if len(last) <= len(the):
            last = tokens[-len(the) - 1 :]
        return Window(last.copy(), len(the) + 1), opens

    @torch.inference_mode()
    def _read(
        self, windows: Sequence[Window], opens: Sequence[bool], columns: Sequence[list[int]]
    ) -> list[Expected]:
        found = [
            Expected(np.zeros(len(FORM_WORDS)), np.zeros((2, 2)), np.zeros((2, 2, len(own)), "f"))
            for own in columns
        ]
        wanted = [(n, step) for n, each in enumerate(windows) for step in range(each.wanted)]
        for places, rows, states in self._network.states(windows):
            probs = self._network.logits(states).softmax(1).cpu()
            for place, row in zip(places, rows, strict=True):
                index, step = wanted[place]
                if step not in (0, windows[index].wanted - 1):
                    continue
                own = probs[row] if opens[index] and not step else probs[row] * self._has_blank
                cells = self._cell.bincount(own, 2 * len(self._column)).view(2, -1)
                node, (form_words, content, pieces) = int(step > 0), found[index]
                content[node] = (cells @ self._is_content).numpy()
                pieces[node] = cells.numpy()[:, columns[index]]
                if not step:
                    form_words[:] = cells[:, : len(FORM_WORDS)].sum(0).numpy()
        return found

    @torch.inference_mode()
    def agreement(self, nouns: Sequence[str]) -> np.ndarray:
        """[noun, THIRD_PERSONS]: log probabilities among those, after "As for NOUN,"."""
        pronouns = [int(self._tokens_of(word, " ")[0]) for word in THIRD_PERSONS]
        windows = []
        for noun in nouns:
            ids = self._tokens.split([f"As for {noun},"], [""]).ids
            tokens = np.append(self._start, ids).astype(np.int32)
            windows += self._network.windows(tokens, len(tokens) - 1)
        found = np.zeros((len(nouns), len(pronouns)), np.float32)
        for places, rows, states in self._network.states(windows):
            logits = self._network.logits(states)[:, pronouns]
            found[places] = logits.log_softmax(1).cpu().numpy()[rows]
        return found
