"""EntityPointer with long_pointer.py's memory of words, and a memory of entities as long.

An entity is remembered by its words, through their credit: a running count of how much each word
has stood for an entity. A token in a mention credits its own word. One that refers back also
credits the words that the antecedent pointer attended to, so a name grows in weight for as long as
pronouns keep its entity in play. Coreference teaches both judgements, but the model makes them
itself, from the words alone. So `marginal` stays exact.

Shapes: B documents, T tokens just read, V the vocabulary.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config import ModelSettings
from pipeline.models import entity_pointer, long_pointer
from pipeline.models.core.memory import Memory, pick_entries
from pipeline.models.core.values import TextState, WindowScores
from pipeline.models.core.window import Window
from pipeline.models.long_pointer import LongText
from pipeline.tokens.encoding import NONE

# A factor that damps the weight of the credit, which multiplies a large logarithm.
_CONTROL_SCALE = 0.25


@dataclass(frozen=True)
class TextWithEntities(LongText):
    """A text's state and memory of words, with the credit of each word."""

    credit: Tensor  # [B, T, V] how much each word has stood for an entity so far
    attended: Tensor  # [B, 1, V] the words that the next token refers to, if it refers back

    def lanes(self, index: Tensor | slice) -> Self:
        """Return the reading state of only the documents (batch rows) that `index` picks.

        It includes their tallies of how much each word has stood for an entity.
        """
        return replace(
            super().lanes(index), credit=self.credit[index], attended=self.attended[index]
        )

    def carried(self, starts_document: Tensor) -> Self:
        """Return the reading state to start the next stretch of text from, without gradients.

        It keeps the latest tally of how much each word has stood for an entity (its credit). Batch
        rows where `starts_document` is True forget their past.
        """
        same_document = ~starts_document[:, None, None]
        credit = self.credit[:, -1:] * same_document
        attended = self.attended * same_document
        return replace(super().carried(starts_document), credit=credit, attended=attended)


class Model(entity_pointer.Model, long_pointer.Model):
    """EntityPointer, with a softmax that favours the document's words and its entities' words."""

    title = "Long EntityPointer"
    baseline = "long_pointer"

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        # The logits that the token just read is in a mention, and that it refers back.
        self.judgements = nn.Linear(settings.hidden, 2)
        # The weight of the credit in the word softmax. It starts at zero.
        self.credit_control = nn.Linear(settings.hidden, 1)
        for weights in self.credit_control.parameters():
            nn.init.zeros_(weights)

    def _no_text(self, lanes: int) -> TextWithEntities:
        """Return the initial state of a batch of `lanes` documents, before any token is read.

        Each word's tally of how much it has stood for an entity is zero.
        """
        text = super()._no_text(lanes)
        nothing = text.states.new_zeros(lanes, 1, self.vocabulary_size)
        return TextWithEntities(**vars(text), credit=nothing, attended=nothing)

    def read(self, text: TextState, words: Tensor) -> TextWithEntities:
        """Return the network's state after the token ids `words`, with each word's updated credit.

        Credit is a running tally of how much a word has stood for an entity. A token credits its
        own word by p(it is in a mention), and its likely antecedents' words by p(it refers back).
        """
        before, after = cast(TextWithEntities, text), super().read(text, words)
        history = after.history
        # Credit pays off long after the window in which it is given, so it gets no gradient.
        with torch.no_grad():
            in_mention, refers_back = self.judgements(after.states).sigmoid().split(1, dim=2)
            attention = self.antecedent_scores(after.states, history).softmax(2)
            # Where no place is open, the softmax spreads over closed ones, which get no credit.
            attention *= ~history.empty[:, None] & (history.distance(words.shape[1]) > 0)
            attended = history.by_word(attention, self.vocabulary_size)
            # A token refers back to what the pointer attended to just before it.
            credit = torch.cat([before.attended, attended[:, :-1]], dim=1).mul_(refers_back)
            credit.scatter_add_(2, words[..., None], in_mention)
            # The running sum over the tokens starts from the credit so far.
            credit[:, :1] += before.credit
        return TextWithEntities(**vars(after), credit=credit.cumsum_(1), attended=attended[:, -1:])

    def logits(self, text: LongText) -> Tensor:
        """Return next-word logits that favour words already used, and those used for entities.

        They are [document, token, vocabulary]. To the logits of long_pointer.py they add a weight
        times log(1 + credit), where credit tallies how much a word has stood for an entity.
        """
        weight = _CONTROL_SCALE * self.credit_control(text.states)
        return super().logits(text).addcmul(weight, cast(TextWithEntities, text).credit.log1p())

    def judgement_loss(self, scores: WindowScores, window: Window) -> Tensor:
        """Return the loss of classifying each input token as in a mention, and as referring back.

        It is [document, token], the sum of two binary cross-entropies, and 0 on padding. It is
        about the token just read, so it is no part of the likelihood.
        """
        entity, memory = window.input_entity, cast(entity_pointer.EntityScores, scores).memory
        mentions = pick_entries(memory.mentions, entity)
        in_mention = entity != NONE
        refers_back = in_mention & (mentions > 1)
        truth = torch.stack([in_mention, refers_back], dim=2)
        logits = self.judgements(scores.end.text.states)
        losses = functional.binary_cross_entropy_with_logits(
            logits, truth.to(logits.dtype), reduction="none"
        )
        return losses.sum(2) * window.mask

    def _score_window(
        self, text: TextState, memory: Memory | None, window: Window
    ) -> entity_pointer.EntityScores:
        """Return the gold entity labels' losses in a stretch of text, and its word predictions.

        The latter are what `word_nll` needs. In training, `mention_nll` also includes the loss of
        judging whether each token just read is in a mention and refers back.
        """
        scores = super()._score_window(text, memory, window)
        if not self.training or scores.decisions is None:
            return scores
        mention_nll = scores.decisions.mention_nll + self.judgement_loss(scores, window)
        return replace(scores, decisions=replace(scores.decisions, mention_nll=mention_nll))
