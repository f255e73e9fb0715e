"""The values that a model takes and returns.

- A lane is a row of a batch, which holds one document at a time.
- A window is a stretch of tokens in every lane, which is scored at once with its gold labels.
- A step reads one token for several hypotheses, which are candidate labellings of the text so far.
- A referent is what a token refers to: NONE, a NEW entity, or the number of a known entity.
- The decisions about a word are whether it is in a mention (yes or no), its referent, and in some
  models the mention's length.

Shapes: B lanes, T tokens, N tokens of a window or hypotheses of a step, C referents, K referents
that are tried per hypothesis, M vectors in the memory's pool, H the size of a state, L the longest
mention, V the vocabulary.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from pipeline.backbones.core.base import Past, carry_over, pick_lanes
from pipeline.models.core.memory import Memory, pick_entries
from pipeline.tokens.encoding import NEW, NONE


@dataclass(frozen=True)
class TextState:
    """What the tokens read so far determine. All hypotheses about entities share it."""

    states: Tensor  # [B, T, H] after each token just read; T is 1 in a step
    mid_word: Tensor | None  # [B, T] whether the token's word goes on; None without pieces
    past: Past  # what the backbone keeps of all the tokens so far
    # [B, T, D + 1] a pretrained backbone's final state of size D, then its logits' log-sum-exp.
    final: Tensor | None = field(default=None, kw_only=True)
    # A pretrained backbone's frozen states for the tokens that come next, if they are stored.
    frozen_states: Tensor | None = field(default=None, kw_only=True)
    # [B, T, H] the state that predicted each of these tokens, if the model stores that one.
    before: Tensor | None = field(default=None, kw_only=True)

    @property
    def to_store(self) -> Tensor:
        """Return the hidden states [B, T, H] from which the tokens update their entities' vectors.

        They are the states after each token, or those before it if the model stores these.
        """
        return self.states if self.before is None else self.before

    def for_output(self, features: Tensor, lanes: Tensor | slice = slice(None)) -> Tensor:
        """Return `features` [B, T, H] in the form that the model's word softmax takes.

        That is `features` itself, but a pretrained backbone's last hidden state and its logits'
        log-sum-exp are appended. If the features are of some documents only, `lanes` says which.
        """
        return features if self.final is None else torch.cat([features, self.final[lanes]], dim=2)

    def lanes(self, index: Tensor | slice) -> Self:
        """Return the network's state for only the documents (batch rows) that `index` picks.

        `frozen_states`, a pretrained network's stored outputs for the next tokens, is left whole.
        """
        by_lane = {name: getattr(self, name) for name in ("states", "mid_word", "final", "before")}
        picked = {name: tensor[index] for name, tensor in by_lane.items() if tensor is not None}
        return replace(self, past=pick_lanes(self.past, index), **picked)

    def carried(self, starts_document: Tensor) -> Self:
        """Return the network's state after its last token, to start the next stretch of text from.

        It has no gradients. Batch rows where `starts_document` is True forget their past.
        """
        past = carry_over(self.past, starts_document)
        latest = self.states[:, -1:].detach()
        return replace(self, states=latest, past=past, final=None, before=None)

    def knowing(self, frozen_states: Tensor | None) -> Self:
        """Return the state with a pretrained backbone's stored outputs for the next tokens.

        These `frozen_states` spare the next read from computing them. None changes nothing.
        """
        return self if frozen_states is None else replace(self, frozen_states=frozen_states)


@dataclass(frozen=True)
class Decisions:
    """The distribution over what the next word refers to."""

    log_no: Tensor  # [B, N] log p(the word is in no mention)
    log_yes: Tensor  # [B, N] log p(the word is in a mention)
    referent: Tensor  # [B, N, C] log p(referent | yes); -inf at NONE
    says_yes: Tensor  # [B, N] whether the model's best guess is a mention

    @classmethod
    def in_two_steps(cls, mention_logit: Tensor, entity_scores: Tensor) -> Self:
        """Return the distribution over whether the next word is in a mention, and then of whom.

        p(mention) = sigmoid(`mention_logit` [document, token or hypothesis]). p(referent | mention)
        is the softmax of `entity_scores`, whose further axis must be -inf at NONE (no entity).
        """
        log_no, log_yes = logsigmoid(-mention_logit), logsigmoid(mention_logit)
        return cls(log_no, log_yes, entity_scores.log_softmax(2), mention_logit > 0)

    @classmethod
    def in_one_softmax(cls, scores: Tensor) -> Self:
        """Return the next word's referent distribution, from one softmax over all referents.

        `scores` [document, token or hypothesis, referent] rate no entity (NONE), a new one, and
        each known one. The best guess is a mention if any single referent outscores NONE.
        """
        none, entities = scores[..., NONE], scores.clone()
        entities[..., NONE] = -torch.inf
        referent = entities.log_softmax(2)
        # Any one entity's score minus its log-probability is the log-sum-exp of them all.
        logit = entities[..., NEW] - referent[..., NEW] - none
        says_yes = entities.detach().amax(2) > none
        return cls(logsigmoid(-logit), logsigmoid(logit), referent, says_yes)

    def settled(self, where: Tensor, referent: Tensor) -> Self:
        """Return this distribution over the next word's entity, made certain where `where` is True.

        There all mass goes to the id in `referent` [document, token or hypothesis]. The id NONE
        makes it certain that the word is in no mention.
        """
        yes, no = where & (referent != NONE), where & (referent == NONE)
        return type(self)(
            log_no=self.log_no.masked_fill(yes, -torch.inf).masked_fill(no, 0),
            log_yes=self.log_yes.masked_fill(yes, 0).masked_fill(no, -torch.inf),
            referent=certain_where(yes, referent, self.referent),
            says_yes=torch.where(where, yes, self.says_yes),
        )


def certain_where(condition: Tensor, outcome: Tensor, log_probs: Tensor) -> Tensor:
    """Return `log_probs`, but with all mass on the index `outcome` where `condition` is True.

    Each distribution lies along the last of three axes. Such a one becomes 0 at `outcome`, and -inf
    elsewhere.
    """
    is_outcome = torch.arange(log_probs.shape[2], device=outcome.device) == outcome[..., None]
    return torch.where(condition[..., None], torch.where(is_outcome, 0, -torch.inf), log_probs)


@dataclass(frozen=True)
class GoldDecisions:
    """The negative log-likelihoods of a window's gold decisions, and the predictions behind them.

    The losses are [B, T] in nats, and 0 where nothing is decided.
    """

    mention_nll: Tensor  # of the gold yes or no
    choice_nll: Tensor  # of the gold referent, given yes
    length_nll: Tensor  # of the gold length, given the referent
    free: Decisions  # what the model predicts at each token, as if no mention were in progress
    lengths: Tensor  # [B, T, L] log p(length | gold referent)
    # The loss of choosing the entity again at a mention's later words. The mention's start has
    # settled it, so this is a loss to train on and no part of p(words, decisions).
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
        """Return each token's losses for its gold labels: mention or not, referent, and length.

        They are negative log-likelihoods [document, token], and 0 where `decided` is False. `free`
        is the model's distribution over referents, and `lengths` [document, token, length] holds
        its log-probabilities of each mention length. Without `lengths` and `length`, the length
        costs nothing.
        """
        decides_yes = decided & (referent != NONE)
        if lengths is None or length is None:
            lengths = free.log_no.new_zeros(*referent.shape, 1)
            length_nll = lengths[..., 0]
        else:
            length_nll = -pick_entries(lengths, (length - 1).clamp_min(0)).where(decides_yes, 0)
        return cls(
            mention_nll=-torch.where(decides_yes, free.log_yes, free.log_no).where(decided, 0),
            choice_nll=-pick_entries(free.referent, referent).where(decides_yes, 0),
            length_nll=length_nll,
            free=free,
            lengths=lengths,
        )


@dataclass(frozen=True)
class WindowEnd:
    """What one window hands to the next."""

    text: TextState
    memory: Memory | None  # None for a model that keeps none

    def lanes(self, index: Tensor) -> Self:
        """Return the text's state and the memory of the documents that `index` picks."""
        memory = None if self.memory is None else self.memory.lanes(index)
        return type(self)(self.text.lanes(index), memory)


@dataclass(frozen=True)
class WindowScores:
    """What a model computes for one window."""

    features: Tensor  # [B, T, ...] from `for_output`, for `word_loss` and `word_nll`
    decisions: GoldDecisions | None  # None for a model without entities
    end: WindowEnd  # to pass as `carry` with the next window
