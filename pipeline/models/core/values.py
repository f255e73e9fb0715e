"""What a model takes and returns.

Shapes: B documents (the lanes of a batch), T tokens, N tokens of a window or hypotheses of a
step, C referents, H the size of a state, L the longest mention, V the vocabulary.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from pipeline.backbones.core.base import Past, carry_over, pick_lanes
from pipeline.models.core.memory import Memory, at
from pipeline.tokens.encoding import NEW, NONE


@dataclass(frozen=True)
class TextState:
    """What the tokens alone determine, so that all hypotheses about entities share it."""

    states: Tensor  # [B, T, H] after each token just read; T is 1 in a step
    mid_word: Tensor | None  # [B, T] whether its word goes on; None if each token is a word
    past: Past  # the backbone's own
    # Of a pretrained backbone: what its output layer reads [B, T, D + 1], and its stored
    # readings of the tokens that come next.
    final: Tensor | None = field(default=None, kw_only=True)
    readings: Tensor | None = field(default=None, kw_only=True)
    # [B, T, H] the state that predicted each of these tokens, if the model stores that one.
    before: Tensor | None = field(default=None, kw_only=True)

    @property
    def to_store(self) -> Tensor:
        """[B, T, H]: what each token would write to its entity's vector."""
        return self.states if self.before is None else self.before

    def for_output(self, features: Tensor, lanes: Tensor | slice = slice(None)) -> Tensor:
        """What `model.output` takes for `features` [B, T, H], or those of some `lanes`."""
        return features if self.final is None else torch.cat([features, self.final[lanes]], dim=2)

    def lanes(self, index: Tensor | slice) -> Self:
        by_lane = {name: getattr(self, name) for name in ("states", "mid_word", "final", "before")}
        picked = {name: each[index] for name, each in by_lane.items() if each is not None}
        return replace(self, past=pick_lanes(self.past, index), **picked)

    def carried(self, starts_document: Tensor) -> Self:
        """For the next window: cut off from the graph, and empty where `starts_document` [B]."""
        past = carry_over(self.past, starts_document)
        latest = self.states[:, -1:].detach()
        return replace(self, states=latest, past=past, final=None, before=None)

    def knowing(self, readings: Tensor | None) -> Self:
        return self if readings is None else replace(self, readings=readings)


@dataclass(frozen=True)
class Decisions:
    """The distribution over what the next word refers to."""

    log_no: Tensor  # [B, N] it is in no mention
    log_yes: Tensor  # [B, N]
    referent: Tensor  # [B, N, C] log p(referent | yes); -inf at NONE
    says_yes: Tensor  # [B, N] the model's best guess

    @classmethod
    def in_two_steps(cls, mention_logit: Tensor, entity_scores: Tensor) -> Self:
        """p(yes) = sigmoid(`mention_logit` [B, N]), then a softmax of `entity_scores` [B, N, C]."""
        log_no, log_yes = logsigmoid(-mention_logit), logsigmoid(mention_logit)
        return cls(log_no, log_yes, entity_scores.log_softmax(2), mention_logit > 0)

    @classmethod
    def in_one_softmax(cls, scores: Tensor) -> Self:
        """softmax(`scores` [B, N, C]) over none, new and the known entities."""
        none, entities = scores[..., NONE], scores.clone()
        entities[..., NONE] = -torch.inf
        referent = entities.log_softmax(2)
        # Any one entity's score minus its log-probability is the log-sum-exp of them all.
        logit = entities[..., NEW] - referent[..., NEW] - none
        return cls(
            logsigmoid(-logit), logsigmoid(logit), referent, entities.detach().amax(2) > none
        )

    def settled(self, where: Tensor, referent: Tensor) -> Self:
        """With `referent` [B, N], which may be NONE, certain `where` [B, N] holds."""
        yes, no = where & (referent != NONE), where & (referent == NONE)
        return type(self)(
            log_no=self.log_no.masked_fill(yes, -torch.inf).masked_fill(no, 0),
            log_yes=self.log_yes.masked_fill(yes, 0).masked_fill(no, -torch.inf),
            referent=certain_where(yes, referent, self.referent),
            says_yes=torch.where(where, yes, self.says_yes),
        )


def certain_where(condition: Tensor, outcome: Tensor, log_probs: Tensor) -> Tensor:
    """`log_probs` [B, N, C], with all mass on `outcome` [B, N] where `condition` holds."""
    is_outcome = torch.arange(log_probs.shape[2], device=outcome.device) == outcome[..., None]
    return torch.where(condition[..., None], torch.where(is_outcome, 0, -torch.inf), log_probs)


@dataclass(frozen=True)
class GoldDecisions:
    """How a window's gold decisions fare. The losses are [B, T], and 0 where nothing is decided."""

    mention_nll: Tensor
    choice_nll: Tensor
    length_nll: Tensor
    free: Decisions  # as if no mention were in progress
    lengths: Tensor  # [B, T, L] log p(length | gold referent)
    # Of choosing the entity again at a mention's later words. The mention's start has settled
    # it, so this is a loss to train on and no part of p(words, decisions).
    repeated_choice_nll: Tensor | None = None

    @classmethod
    def of(
        cls,
        free: Decisions,
        referent: Tensor,
        decided: Tensor,
        lengths: Tensor | None = None,
        length: Tensor | None = None,
    ) -> Self:
        """The gold `referent` and `length` [B, T], paid for where they are `decided`."""
        chosen = decided & (referent != NONE)
        if lengths is None or length is None:
            lengths = free.log_no.new_zeros(*referent.shape, 1)
            length_nll = lengths[..., 0]
        else:
            length_nll = -at(lengths, (length - 1).clamp_min(0)).where(chosen, 0)
        return cls(
            mention_nll=-torch.where(chosen, free.log_yes, free.log_no).where(decided, 0),
            choice_nll=-at(free.referent, referent).where(chosen, 0),
            length_nll=length_nll,
            free=free,
            lengths=lengths,
        )


@dataclass(frozen=True)
class WindowEnd:
    """What one window hands to the next."""

    text: TextState
    memory: Memory | None

    def lanes(self, index: Tensor) -> Self:
        return type(self)(self.text.lanes(index), self.memory and self.memory.lanes(index))


@dataclass(frozen=True)
class WindowScores:
    features: Tensor  # [B, T, ...] from `for_output`, for `word_loss` and `word_nll`
    decisions: GoldDecisions | None
    end: WindowEnd
