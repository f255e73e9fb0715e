"""Scoring whole windows of text, with the entity decisions taken from the annotation.

A *window* is a stretch of a document that the model reads in one pass. A *lane* is a row of the
batch, which takes the next document as soon as its own ends. Training cuts its batches the same
way. B counts lanes, and T the tokens of a window. The losses, in nats, are

    nll_gold  = -log p(word | earlier text, gold decisions)
    nll_joint = nll_gold - log p(mention or not) - log p(referent) - log p(length)
"""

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


class WindowSpan(NamedTuple):
    """Tokens `start` up to `stop` of a document, which is given by its place in the list."""

    lane: int
    document: int
    start: int
    stop: int


def schedule(sizes: Sequence[int], lanes: int, window: int) -> Iterator[list[WindowSpan]]:
    """Yield, batch by batch, which stretch of which document each row of the batch reads.

    A batch has up to `lanes` rows. Each reads one document, at most `window` tokens at a time, and
    then takes the next that waits. `sizes` are the documents' lengths in tokens. Documents start in
    the order given.
    """
    waiting = iter(range(len(sizes)))
    positions = {lane: (index, 0) for lane, index in zip(range(lanes), waiting, strict=False)}
    while positions:
        spans = [
            WindowSpan(lane, index, start, min(start + window, sizes[index]))
            for lane, (index, start) in positions.items()
        ]
        yield spans
        for lane, index, _, stop in spans:
            if stop < sizes[index]:
                positions[lane] = index, stop
            elif (following := next(waiting, None)) is not None:
                positions[lane] = following, 0
            else:
                del positions[lane]


def _token_table(document: EncodedDocument) -> np.ndarray:
    """Return a document's inputs and labels as [8, token], for `WindowMaker.make` to cut up.

    The eight rows are the previous token's id and entity, the token's id and referent, the words
    left in its mention and those before it there, a mask of ones, and the size that the model's
    memory of entities needs so far.
    """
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
    """A builder of the batches of a `schedule`, which must be asked for in order."""

    def __init__(self, documents: Sequence[EncodedDocument], window: int, device: torch.device):
        self._documents, self._window, self._device = documents, window, device
        self._tables: dict[int, np.ndarray] = {}
        self._frozen_states: dict[int, np.ndarray] = {}
        self._lanes: list[int] = []

    def make(self, spans: list[WindowSpan]) -> Window:
        """Return the tokens and entity labels of `spans`, which are stretches of documents.

        The batch's tensors are [span, token], padded with zeros.
        """
        for span in spans:
            if span.start == 0:
                document = self._documents[span.document]
                self._tables[span.lane] = _token_table(document)
                if document.frozen_states:
                    self._frozen_states[span.lane] = document.frozen_states()
        batch = np.zeros((8, len(spans), self._window), dtype=np.int64)
        for row, (lane, _, start, stop) in enumerate(spans):
            batch[:, row, : stop - start] = self._tables[lane][:, start:stop]
        earlier_lanes, self._lanes = self._lanes, [span.lane for span in spans]
        # When a lane runs out of documents the rows close up, so each must be told which row of the
        # last batch it continues.
        previous_lane = None
        if len(earlier_lanes) > len(spans):
            previous_lane = torch.tensor(
                list(map(earlier_lanes.index, self._lanes)), device=self._device
            )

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
            starts_document=torch.tensor([span.start == 0 for span in spans], device=self._device),
            previous_lane=previous_lane,
            referents=int(batch[-1].max()),
            frozen_states=self._frozen_states_of(spans) if self._frozen_states else None,
        )

    def _frozen_states_of(self, spans: list[WindowSpan]) -> torch.Tensor:
        """Return a pretrained network's stored hidden states for these stretches of documents.

        The shape is [span, token, width], padded with zeros.
        """
        parts = [self._frozen_states[lane][start:stop] for lane, _, start, stop in spans]
        batch = np.zeros((len(parts), self._window, parts[0].shape[1]), parts[0].dtype)
        for row, part in zip(batch, parts, strict=True):
            row[: len(part)] = part
        return torch.from_numpy(batch).to(self._device)


@runtime_checkable
class SumsOutItself(Protocol):
    """A model that can sum over its entity decisions exactly, without a particle filter."""

    def marginal_nll(self, scores: WindowScores, window: Window) -> Tensor:
        """Return each token's exact loss [batch, token] in nats, with entities summed out."""


def read_windows(
    model: LanguageModel, documents: Sequence[EncodedDocument], lanes: int = 32, window: int = 64
) -> Iterator[tuple[list[WindowSpan], Window, WindowScores]]:
    """Run the model over `documents`, and yield (spans, batch, the model's scores) for each batch.

    A batch holds up to `window` tokens of each of up to `lanes` documents, and the spans say which.
    The model is put in evaluation mode, and its state carries over from batch to batch.
    """
    model.eval()
    maker, carry = WindowMaker(documents, window, model.device), None
    for spans in schedule([len(document) for document in documents], lanes, window):
        batch = maker.make(spans)
        scores = model(batch, carry)
        carry = scores.end
        yield spans, batch, scores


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
    """Return each word's losses in nats and entity predictions, given the annotated mentions.

    `nll_gold` is the word's loss given its entity labels, and `nll_joint` adds the loss of
    predicting those. Each column has a row per word and per sentence end, in the order of
    `documents`. `lanes` (the batch size) and `window` (tokens at a time) set only the speed.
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
    """Return the columns of all `parts`, each concatenated in order."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _decision_columns(gold: GoldDecisions, window: Window, has_lengths: bool) -> dict[str, Tensor]:
    """Return the model's predictions of mentions and referents by name, each [batch, token].

    `p_mention` and `says_mention` are about whether the token is in a mention. `choice` is the
    likeliest referent. `p_referent` and `referent_rank` are those of the gold one, and the rank
    counts from 1, or is 0 outside mentions. A model that predicts a mention's length L adds
    `predicted_length`, and `p_going_on` [batch, token, length], whose entry k - 1 is p(L > k | L >=
    k).
    """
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
        # Summing from the longest length down gives log p(L >= k).
        at_least = gold.lengths.flip(2).logcumsumexp(2).flip(2)
        columns["p_going_on"] = functional.pad(
            (at_least[..., 1:] - at_least[..., :-1]).exp(), (0, 1)
        )
    return columns


def _document_rows(
    model: LanguageModel, document: EncodedDocument, rows: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return one document's entity labels and scores as named columns with a row per word.

    `rows` has the model's losses and predictions with a row per token, and a word may be several
    tokens. The columns `document` (its number) and `token` (the row's index) are added.
    """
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
    """Rewrite the predictions of being in a mention, for a model that predicts mention lengths.

    `rows` holds one document's columns of predictions, and is changed in place. At a gold mention's
    later words, `says_mention` becomes whether the length predicted at its start reaches that far.
    `predicted_length` becomes 0 except at a mention's start. `p_mention` takes in the chance that
    the mention goes on, whose column `p_going_on` is removed.
    """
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
    """Mark the predicted referent as correct, with probability 1, after each mention's first word.

    `rows` holds one document's columns of predictions, and is changed in place. This is for a model
    that chooses the referent only once, at the mention's start.
    """
    for name, certain in (
        ("choice", labels.referent),
        ("p_referent", 1),
        ("referent_rank", 1),
        ("referent_entropy", 0),
    ):
        rows[name] = np.where(labels.offset > 0, certain, rows[name])
