"""Scoring with the gold decisions: one row per word. Each epoch and `evaluate` use it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pipeline.models.core.language_model import LanguageModel, WindowScores
from pipeline.models.core.memory import pick_entries
from pipeline.models.core.values import GoldDecisions
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import FIRST_ENTITY, NONE, EncodedDocument, Labels, by_decision


# MERGED: Cutting documents into windows. A lane takes the next document as soon as its own ends.
class WindowSpan(NamedTuple):
    """Tokens `start` up to `stop` of a document, which is given by its place in the list."""

    lane: int
    document: int
    start: int
    stop: int


def schedule(sizes: Sequence[int], lanes: int, window: int) -> Iterator[list[WindowSpan]]:
    """For each step, what each busy lane reads. Documents start in the order given."""
    waiting = iter(range(len(sizes)))
    positions = {lane: (index, 0) for lane, index in zip(range(lanes), waiting, strict=False)}
    while positions:
        pieces = [
            WindowSpan(lane, index, start, min(start + window, sizes[index]))
            for lane, (index, start) in positions.items()
        ]
        yield pieces
        for lane, index, _, stop in pieces:
            if stop < sizes[index]:
                positions[lane] = index, stop
            elif (following := next(waiting, None)) is not None:
                positions[lane] = following, 0
            else:
                del positions[lane]


def _token_table(document: EncodedDocument) -> np.ndarray:
    """[field, token], in the order that `WindowMaker.make` unpacks."""
    labels = document.labels()
    input_entity = np.concatenate([[0], labels.entity[:-1]])
    return np.stack(
        [
            np.concatenate([[document.roles.start], document.tokens[:-1]]),
            input_entity,
            document.tokens,
            labels.referent,
            labels.length,
            labels.offset,
            np.ones(len(document), dtype=np.int64),
            np.maximum.accumulate(np.maximum(input_entity + 1, FIRST_ENTITY)),
        ]
    )


class WindowMaker:
    """Turns the steps of a schedule, in order, into tensors."""

    def __init__(self, documents: Sequence[EncodedDocument], window: int, device: torch.device):
        self._documents, self._window, self._device = documents, window, device
        self._tables: dict[int, np.ndarray] = {}
        self._frozen_states: dict[int, np.ndarray] = {}
        self._lanes: list[int] = []

    def make(self, pieces: list[WindowSpan]) -> Window:
        for piece in pieces:
            if piece.start == 0:
                self._tables[piece.lane] = _token_table(document := self._documents[piece.document])
                if document.frozen_states:
                    self._frozen_states[piece.lane] = document.frozen_states()
        batch = np.zeros((8, len(pieces), self._window), dtype=np.int64)
        for row, (lane, _, start, stop) in enumerate(pieces):
            batch[:, row, : stop - start] = self._tables[lane][:, start:stop]
        before, self._lanes = self._lanes, [piece.lane for piece in pieces]
        previous_lane = None
        if len(before) > len(pieces):
            previous_lane = torch.tensor(list(map(before.index, self._lanes)), device=self._device)

        tensors = torch.from_numpy(batch[:-1]).to(self._device)
        inputs, input_entity, targets, referent, length, offset, mask = tensors
        return Window(
            inputs=inputs,
            input_entity=input_entity,
            targets=targets,
            referent=referent,
            length=length,
            continues=offset > 0,
            mask=mask > 0,
            starts_document=torch.tensor(
                [piece.start == 0 for piece in pieces], device=self._device
            ),
            previous_lane=previous_lane,
            referents=int(batch[-1].max()),
            frozen_states=self._stored(pieces) if self._frozen_states else None,
        )

    def _stored(self, pieces: list[WindowSpan]) -> torch.Tensor:
        parts = [self._frozen_states[lane][start:stop] for lane, _, start, stop in pieces]
        batch = np.zeros((len(parts), self._window, parts[0].shape[1]), parts[0].dtype)
        for row, part in zip(batch, parts, strict=True):
            row[: len(part)] = part
        return torch.from_numpy(batch).to(self._device)


@runtime_checkable
class SumsOutItself(Protocol):
    def marginal_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """[B, T]: each word's exact loss, given the earlier words alone."""


def read_windows(
    model: LanguageModel, documents: Sequence[EncodedDocument], lanes: int = 32, window: int = 64
) -> Iterator[tuple[list[WindowSpan], Window, WindowScores]]:
    """Pass the documents through the model's window view, without dropout."""
    model.eval()
    maker, carry = WindowMaker(documents, window, model.device), None
    for pieces in schedule([len(document) for document in documents], lanes, window):
        batch = maker.make(pieces)
        scores = model(batch, carry)
        carry = scores.end
        yield pieces, batch, scores


class ColumnFiller:
    """Columns with a row per token, which are filled one stretch of rows at a time.

    Each column is allocated once. Many small arrays that are kept between a model's large,
    short-lived ones would fragment the heap.
    """

    def __init__(self, token_count: int) -> None:
        self._token_count = token_count
        self.columns: dict[str, np.ndarray] = {}

    def fill(self, first_row: int, stretch: Mapping[str, np.ndarray]) -> None:
        """Copy each array of `stretch` into the column of its name, from `first_row` on."""
        for name, values in stretch.items():
            if name not in self.columns:
                self.columns[name] = np.empty((self._token_count, *values.shape[1:]), values.dtype)
            self.columns[name][first_row : first_row + len(values)] = values


@torch.inference_mode()
def per_token(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    columns_of: Callable[[WindowScores, Window], dict[str, Tensor]],
    lanes: int = 32,
    window: int = 64,
    advance: Callable[[int], object] | None = None,
) -> dict[str, np.ndarray]:
    """Return the columns that `columns_of` computes, with a row per token of all `documents`.

    The model reads `lanes` documents side by side, `window` tokens at a time. For each such batch,
    `columns_of` returns tensors of the shape [lane, token, ...]. Their padding is dropped here.
    `advance` is told after each batch how many more tokens are done.
    """
    first_rows = np.cumsum([0, *map(len, documents)])
    rows = ColumnFiller(first_rows[-1])
    for spans, batch, scores in read_windows(model, documents, lanes, window):
        arrays = {name: column.cpu().numpy() for name, column in columns_of(scores, batch).items()}
        for lane, span in enumerate(spans):
            size = span.stop - span.start
            stretch = {name: array[lane, :size] for name, array in arrays.items()}
            rows.fill(first_rows[span.document] + span.start, stretch)
        if advance:
            advance(sum(span.stop - span.start for span in spans))
    return rows.columns


def score_gold(
    model: LanguageModel, documents: Sequence[EncodedDocument], lanes: int = 32, window: int = 64
) -> dict[str, np.ndarray]:
    """Return the losses and forecasts that the model gives when it is told the annotation.

    Each column has a row per word and per sentence end, in the order of `documents`. `lanes` and
    `window` set the speed, not the scores.
    """

    def columns_of(scores: WindowScores, batch: Window) -> dict[str, Tensor]:
        nll = model.word_nll(scores, batch)
        columns = {"nll_gold": nll, "nll_joint": nll}
        if gold := scores.decisions:
            columns["nll_joint"] = nll + gold.mention_nll + gold.choice_nll + gold.length_nll
            columns |= _decision_columns(gold, batch, model.has_lengths)
        return columns

    token_rows = per_token(model, documents, columns_of, lanes, window)
    word_rows, start = [], 0
    for document in documents:
        stop = start + len(document)
        of_document = {name: column[start:stop] for name, column in token_rows.items()}
        word_rows.append(_document_rows(model, document, of_document))
        start = stop
    return _joined(word_rows)


def exact_losses(
    model: LanguageModel, documents: Sequence[EncodedDocument]
) -> dict[str, np.ndarray]:
    """Return the column `nll_marginal`: each token's loss in nats, with the labels summed out.

    The dict is empty for a model that cannot sum them out exactly.
    """
    if not isinstance(model, SumsOutItself):
        return {}

    def columns_of(scores: WindowScores, batch: Window) -> dict[str, Tensor]:
        return {"nll_marginal": model.marginal_nll(scores, batch).float()}

    return per_token(model, documents, columns_of)


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _decision_columns(gold: GoldDecisions, window: Window, has_lengths: bool) -> dict[str, Tensor]:
    choices = gold.free.referent
    log_true = pick_entries(choices, window.referent)
    columns = {
        "p_mention": gold.free.log_yes.exp(),
        "says_mention": gold.free.says_yes,
        "choice": choices.argmax(2),
        "p_referent": log_true.exp(),
        "referent_rank": ((choices > log_true[..., None]).sum(2) + 1) * (window.referent != NONE),
        "referent_entropy": torch.special.entr(choices.exp()).sum(2),
    }
    if has_lengths:
        columns["predicted_length"] = gold.lengths.argmax(2) + 1
        at_least = gold.lengths.flip(2).logcumsumexp(2).flip(2)
        columns["p_going_on"] = functional.pad(
            (at_least[..., 1:] - at_least[..., :-1]).exp(), (0, 1)
        )
    return columns


def _document_rows(
    model: LanguageModel, document: EncodedDocument, rows: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    rows = by_decision(document, document.labels()._asdict() | rows)
    if "predicted_length" in rows:
        labels = Labels(*(rows[name] for name in Labels._fields))
        _follow_predicted_lengths(rows, labels)
        if not model.repeats_choice:
            _settle_later_choices(rows, labels)
    rows = document.to_word_level(rows)
    size = len(rows["referent"])
    return {"document": np.full(size, document.number), "token": np.arange(size), **rows}


def _follow_predicted_lengths(rows: dict[str, np.ndarray], labels: Labels) -> None:
    """Inside a gold mention, a model with a length variable answers by the length it expected."""
    later, inside = labels.offset > 0, labels.referent != NONE
    start = np.arange(len(later)) - labels.offset
    expected = rows["predicted_length"][start]
    rows["says_mention"] = np.where(later, labels.offset < expected, rows["says_mention"])
    rows["predicted_length"] = np.where(inside & ~later, expected, 0)

    # After k words of a mention, either it goes on, p(L > k | L >= k), or another one starts.
    going_on = rows.pop("p_going_on")[start, labels.offset] * inside
    going_on = np.concatenate([[0], going_on[:-1]]).astype(going_on.dtype)
    rows["p_mention"] = going_on + (1 - going_on) * rows["p_mention"]


def _settle_later_choices(rows: dict[str, np.ndarray], labels: Labels) -> None:
    """A model that chooses once a mention is right about its later words."""
    for name, certain in (
        ("choice", labels.referent),
        ("p_referent", 1),
        ("referent_rank", 1),
        ("referent_entropy", 0),
    ):
        rows[name] = np.where(labels.offset > 0, certain, rows[name])
