"""One update after another: the loss, its gradients, and a step of Adam.

A batch has several lanes. Each reads one document after another, a window of tokens per update.
The model's state is carried from one window to the next, and gradients stop between them.
"""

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

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}  # Kingma and Ba's defaults


class Trainer:
    """Trains a model with AdamW and gradient clipping, as one process of a group.

    `optimiser_state` holds lists with a tensor per trainable parameter. "mean" and "square" are
    Adam's two moments, and "steps" counts the updates. "average" is the running average of the
    weights, and is there only if the settings ask for one.
    """

    def __init__(self, model: LanguageModel, settings: TrainSettings, group: ProcessGroup) -> None:
        self.model, self._settings, self._group = model, settings, group
        if settings.softmax_precision == "bfloat16":
            model.output.training_precision = torch.bfloat16
        self._parameters = [weights for weights in model.parameters() if weights.requires_grad]
        self.optimiser_state = {
            "mean": [torch.zeros_like(weights) for weights in self._parameters],
            "square": [torch.zeros_like(weights) for weights in self._parameters],
            "steps": [weights.new_zeros(()) for weights in self._parameters],
        }
        if settings.average_updates:
            self.optimiser_state["average"] = [
                weights.detach().clone() for weights in self._parameters
            ]

    def updates(self, documents: Sequence[EncodedDocument]) -> Iterator[tuple[int, Tensor]]:
        """Train on the documents in their order, and yield (tokens, word loss) after each update.

        `tokens` is the number that the whole group has read in the update. The word loss is a
        scalar: the summed negative log-likelihood of this process's tokens, in nats.
        """
        for tokens, word_loss in self.gradients(documents):
            self._apply_gradients()
            yield tokens, word_loss

    def gradients(self, documents: Sequence[EncodedDocument]) -> Iterator[tuple[int, Tensor]]:
        """Put each batch's gradients on the model, and yield (token count, word loss) for it.

        The gradients and the count are summed over all training processes, and no weight changes.
        The word loss is the summed negative log-likelihood of this process's tokens, in nats.
        """
        settings, group = self._settings, self._group
        self.model.train()
        maker = WindowMaker(documents, settings.window, group.device)
        carry = None
        sizes = [len(document) for document in documents]
        for spans in schedule(sizes, settings.batch_size, settings.window):
            tokens = sum(span.stop - span.start for span in spans)
            word_loss = torch.zeros((), device=group.device)
            for parameter in self._parameters:
                parameter.grad = None
            # Near an epoch's end a process may have no lane left. It must still join in the sum.
            local_spans = [span for span in spans if span.lane % group.size == group.rank]
            if local_spans:
                loss, word_loss, carry = self._loss(maker.make(local_spans), carry)
                # Each process divides by the whole group's tokens, so that the gradients add up to
                # those that a single process would get.
                (loss / tokens).backward()
            group.add_up_gradients(self._parameters)
            yield tokens, word_loss.detach()

    def _loss(self, window: Window, carry: WindowEnd | None) -> tuple[Tensor, Tensor, WindowEnd]:
        """Return (whole loss, words' part of it, state to carry on) for one batch of text.

        Both losses are scalars, summed over tokens. The terms are the negative log-likelihoods of
        the words, of whether each is in a mention, of the choice of referent and of the mention's
        length:

            loss = words + mention_weight * mention + choice_weight * choice
                   + length_weight * length.

        Within the mention term, `yes_weight` and `missed_weight` can reweight tokens in mentions.
        """
        settings = self._settings
        scores = self.model(window, carry)
        loss = word_loss = self.model.word_loss(scores, window)
        if gold := scores.decisions:
            # `a.where(condition, b)` keeps a where the condition holds, and takes b elsewhere.
            mention_nll = gold.mention_nll
            if settings.yes_weight != 1:
                is_outside = window.referent == NONE
                mention_nll = mention_nll.where(is_outside, settings.yes_weight * mention_nll)
            if settings.missed_weight:
                is_missed = (window.referent != NONE) & ~gold.free.says_yes
                mention_nll = mention_nll.where(~is_missed, settings.missed_weight * mention_nll)
            loss = loss + settings.mention_weight * mention_nll.sum()
            loss = loss + settings.choice_weight * gold.choice_nll.sum()
            if gold.repeated_choice_nll is not None:
                loss = loss + settings.choice_weight * gold.repeated_choice_nll.sum()
            loss = loss + settings.length_weight * gold.length_nll.sum()
        return loss, word_loss, scores.end

    @torch.no_grad()
    def _apply_gradients(self) -> None:
        """Clip the gradients, take one step of AdamW, and update the weights' running average."""
        settings, state = self._settings, self.optimiser_state
        gradients = [
            torch.zeros_like(weights) if weights.grad is None else weights.grad
            for weights in self._parameters
        ]
        norm_over_limit = torch.nn.utils.get_total_norm(gradients) / settings.clip_norm
        # The functional form spares each stage the two seconds in which torch.optim.Adam imports
        # the compiler. It divides the gradients by `grad_scale`, and so clips in the same pass.
        adam(
            [*self._parameters],
            gradients,
            state["mean"],
            state["square"],
            [],  # Only AMSGrad keeps maxima here.
            state["steps"],
            fused=True,
            grad_scale=norm_over_limit.clamp_min(1).float(),
            amsgrad=False,
            lr=settings.learning_rate,
            weight_decay=settings.weight_decay,
            decoupled_weight_decay=True,
            maximize=False,
            **_ADAM,
        )
        if settings.average_updates:
            # average += (weights - average) / min(steps, average_updates). That is a plain mean at
            # first, and an exponential moving average from then on.
            rate = 1 / state["steps"][0].clamp_max(settings.average_updates)
            for average, weights in zip(state["average"], self._parameters, strict=True):
                average.lerp_(weights, rate)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the model its averaged weights during the block, if the settings ask for any."""
        self._swap_with_average()
        try:
            yield
        finally:
            self._swap_with_average()

    @torch.no_grad()
    def _swap_with_average(self) -> None:
        """Exchange the model's weights with their running average, if one is kept."""
        if "average" not in self.optimiser_state:
            return
        for weights, average in zip(self._parameters, self.optimiser_state["average"], strict=True):
            former_weights = weights.clone()
            weights.copy_(average)
            average.copy_(former_weights)
