"""EntityPointer with `long_pointer.py`'s memory of words, and a memory of entities as long.

An entity is remembered by its words. A token in a mention is credited to itself. One that refers
back is also credited to the tokens that the antecedent pointer attended to, so a name grows in
weight for as long as pronouns keep its entity in play. Coreference teaches both judgements, but
the model makes them itself, from the words alone. So `marginal` stays exact.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ModelSettings
from pipeline.models import entity_pointer, long_pointer
from pipeline.models.core.memory import Memory, at
from pipeline.models.core.values import TextState, WindowScores
from pipeline.models.core.window import Window
from pipeline.models.long_pointer import LongText
from pipeline.tokens.encoding import NONE

_CONTROL_SCALE = 0.25


@dataclass(frozen=True)
class TextWithEntities(LongText):
    credit: Tensor  # [B, T, V] how much each word has stood for an entity so far
    attended: Tensor  # [B, 1, V] the words that the next token refers to, if it refers back

    def lanes(self, index: Tensor | slice) -> Self:
        return replace(
            super().lanes(index), credit=self.credit[index], attended=self.attended[index]
        )

    def carried(self, starts_document: Tensor) -> Self:
        old = ~starts_document[:, None, None]
        credit, attended = self.credit[:, -1:] * old, self.attended * old
        return replace(super().carried(starts_document), credit=credit, attended=attended)


class Model(entity_pointer.Model, long_pointer.Model):
    title = "Long EntityPointer"
    baseline = "long_pointer"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.judgements = nn.Linear(settings.hidden, 2)  # is in a mention; refers back
        self.credit_control = nn.Linear(settings.hidden, 1)
        for weights in self.credit_control.parameters():
            nn.init.zeros_(weights)

    def _no_text(self, lanes: int) -> TextWithEntities:
        text = super()._no_text(lanes)
        nothing = text.states.new_zeros(lanes, 1, self.vocabulary_size)
        return TextWithEntities(**vars(text), credit=nothing, attended=nothing)

    def read(self, text: TextState, words: Tensor) -> TextWithEntities:
        old, new = cast(TextWithEntities, text), super().read(text, words)
        with torch.no_grad():  # credit pays off long after the window in which it is given
            in_mention, refers_back = self.judgements(new.states).sigmoid().split(1, dim=2)
            attention = self.antecedent_scores(new.states, new.history).softmax(2)
            attention *= ~new.history.empty[:, None] & (new.history.distance(words.shape[1]) > 0)
            attended = new.history.by_word(attention, self.vocabulary_size)
            credit = torch.cat([old.attended, attended[:, :-1]], dim=1).mul_(refers_back)
            credit.scatter_add_(2, words[..., None], in_mention)
            credit[:, :1] += old.credit
        return TextWithEntities(**vars(new), credit=credit.cumsum_(1), attended=attended[:, -1:])

    def logits(self, text: LongText) -> Tensor:
        weight = _CONTROL_SCALE * self.credit_control(text.states)
        return super().logits(text).addcmul(weight, cast(TextWithEntities, text).credit.log1p())

    def judgement_loss(self, scores: WindowScores, window: Window) -> Tensor:
        """[B, T]. It is about the token just read, so it is no part of the likelihood."""
        entity, memory = window.input_entity, cast(entity_pointer.EntityScores, scores).memory
        mentions = at(memory.mentions, entity)
        truth = torch.stack([entity != NONE, (entity != NONE) & (mentions > 1)], dim=2)
        logits = self.judgements(scores.end.text.states)
        losses = functional.binary_cross_entropy_with_logits(
            logits, truth.to(logits.dtype), reduction="none"
        )
        return losses.sum(2) * window.mask

    def _score_window(
        self, text: TextState, memory: Memory | None, window: Window
    ) -> entity_pointer.EntityScores:
        scores = super()._score_window(text, memory, window)
        if not (self.training and scores.decisions):
            return scores
        taught = scores.decisions.mention_nll + self.judgement_loss(scores, window)
        return replace(scores, decisions=replace(scores.decisions, mention_nll=taught))
