"""One update after another: the loss, the gradients and Adam."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from pipeline.config import TrainSettings
from pipeline.inference.gold import WindowMaker, schedule
from pipeline.models.core.language_model import LanguageModel, WindowEnd
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import NONE, EncodedDocument
from pipeline.training.process_group import ProcessGroup

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}  # Kingma and Ba's


class Trainer:
    def __init__(self, model: LanguageModel, settings: TrainSettings, group: ProcessGroup) -> None:
        self.model, self._settings, self._group = model, settings, group
        if settings.softmax_precision == "bfloat16":
            model.output.training_precision = torch.bfloat16
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        self.moments = {
            "mean": [torch.zeros_like(each) for each in self._parameters],
            "square": [torch.zeros_like(each) for each in self._parameters],
            "steps": [each.new_zeros(()) for each in self._parameters],
        }
        if settings.average_updates:
            self.moments["average"] = [each.detach().clone() for each in self._parameters]

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within the block the model has its averaged weights, if the settings ask for any."""
        self._swap_with_average()
        try:
            yield
        finally:
            self._swap_with_average()

    @torch.no_grad()
    def _swap_with_average(self) -> None:
        for weights, average in zip(
            self._parameters, self.moments.get("average", ()), strict=False
        ):
            held = weights.clone()
            weights.copy_(average)
            average.copy_(held)

    def updates(self, documents: Sequence[EncodedDocument]) -> Iterator[tuple[int, Tensor]]:
        """Train on the documents in order. Yield each update's tokens and this member's loss."""
        for tokens, word_loss in self.gradients(documents):
            self._apply_gradients()
            yield tokens, word_loss

    def gradients(self, documents: Sequence[EncodedDocument]) -> Iterator[tuple[int, Tensor]]:
        """Like `updates`, but leaves each step's gradients on the model, unapplied."""
        settings, group = self._settings, self._group
        self.model.train()
        maker, carry = WindowMaker(documents, settings.window, group.device), None
        sizes = [len(document) for document in documents]
        for pieces in schedule(sizes, settings.batch_size, settings.window):
            tokens = sum(piece.stop - piece.start for piece in pieces)
            word_loss = torch.zeros((), device=group.device)
            for parameter in self._parameters:
                parameter.grad = None
            if own := [piece for piece in pieces if piece.lane % group.size == group.rank]:
                loss, word_loss, carry = self._loss(maker.make(own), carry)
                # Divided by the whole group's tokens, the gradients add up to one process's.
                (loss / tokens).backward()
            group.add_up_gradients(self._parameters)
            yield tokens, word_loss.detach()

    def _loss(self, window: Window, carry: WindowEnd | None) -> tuple[Tensor, Tensor, WindowEnd]:
        scores = self.model(window, carry)
        loss = word_loss = self.model.word_loss(scores, window)
        if gold := scores.decisions:
            mention_nll = gold.mention_nll
            if (weight := self._settings.yes_weight) != 1:
                mention_nll = mention_nll.where(window.referent == NONE, weight * mention_nll)
            if missed_weight := self._settings.missed_weight:
                missed = (window.referent != NONE) & ~gold.free.says_yes
                mention_nll = mention_nll.where(~missed, missed_weight * mention_nll)
            loss = loss + self._settings.mention_weight * mention_nll.sum()
            loss = loss + self._settings.choice_weight * gold.choice_nll.sum()
            if gold.repeated_choice_nll is not None:
                loss = loss + self._settings.choice_weight * gold.repeated_choice_nll.sum()
            loss = loss + self._settings.length_weight * gold.length_nll.sum()
        return loss, word_loss, scores.end

    @torch.no_grad()
    def _apply_gradients(self) -> None:
        # The functional form spares each stage the two seconds in which torch.optim.Adam
        # imports the compiler, and its `grad_scale` clips within the same pass.
        grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        excess = torch.nn.utils.get_total_norm(grads) / self._settings.clip_norm
        adam(
            [*self._parameters],
            grads,
            self.moments["mean"],
            self.moments["square"],
            [],
            self.moments["steps"],
            fused=True,
            grad_scale=excess.clamp_min(1).float(),
            amsgrad=False,
            lr=self._settings.learning_rate,
            weight_decay=self._settings.weight_decay,
            decoupled_weight_decay=True,
            maximize=False,
            **_ADAM,
        )
        if span := self._settings.average_updates:
            share = 1 / self.moments["steps"][0].clamp_max(span)  # a plain mean at first
            for average, weights in zip(self.moments["average"], self._parameters, strict=True):
                average.lerp_(weights, share)
