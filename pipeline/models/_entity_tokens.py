"""EntityPointer's memory, which has no vectors: an entity is the earlier tokens that refer to it.

An entity's salience is how often and how lately it was mentioned. L counts the places of the
history in _copying.py, and core/values.py explains the other shapes.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.models.core.memory import Memory, take_rows
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import FIRST_ENTITY, NEW

# How many numbers `EntityTokens.salience` gives for each entity.
SALIENCE_FEATURES = 7


@dataclass(frozen=True)
class EntityTokens(Memory):
    """Whom each token of the history refers to, and counts for each entity of the document.

    Of the fields of `Memory` it updates only `known`, and `last`, which here is the referent of the
    latest token even if that is NONE.
    """

    owners: Tensor  # [B, N or 1, L] the referent of each place in the history
    tokens: Tensor  # [B, N, C] how many tokens each referent has had in the document
    mentions: Tensor  # [B, N, C] how many mentions, where a run of its tokens counts as one
    age: Tensor  # [B, N, C] how many tokens have come since its latest

    @classmethod
    def of(cls, empty: Memory, places: int) -> Self:
        """Return a memory with no entities yet, in the shape of `empty`.

        All its counts are zero, and it has `places` earlier tokens, each marked as in no mention.
        """
        zeros = torch.zeros_like(empty.slots)
        owners = zeros.new_zeros(*empty.known.shape, places)
        return cls(**vars(empty), owners=owners, tokens=zeros, mentions=zeros, age=zeros)

    def hypotheses(self, index: Tensor) -> Self:
        """Return the memories of the hypotheses that `index` [document, pick] selects.

        A hypothesis is one candidate labelling of the text so far.
        """
        names = "owners", "tokens", "mentions", "age"
        picked = {name: take_rows(getattr(self, name), index) for name in names}
        return replace(super().hypotheses(index), **picked)

    # Reading

    def current(self) -> Tensor:
        """Return the id of the latest token's entity, or NONE if that token was in no mention.

        It is [document, N], for N tokens or N hypotheses (candidate labellings of the text).
        """
        return self.last

    def by_referent(self, weights: Tensor) -> Tensor:
        """Return the total attention on each referent's earlier tokens.

        `weights` is [document, N or 1, position] and the result [document, N, referent], where N
        counts tokens or hypotheses. Tokens outside mentions count for the referent NONE.
        """
        owners, weights = torch.broadcast_tensors(self.owners, weights)
        return weights.new_zeros(self.age.shape).scatter_add(2, owners, weights)

    def salience(self, dtype: torch.dtype) -> Tensor:
        """Return seven features of how often and how lately each entity was mentioned.

        They are [document, token or hypothesis, entity, 7]. The first four are log(1 + x) of its
        mentions, its tokens, the tokens since its latest, and its rank by recency from 0. The
        others are 1 if it has one mention, has the latest token, or ranks first.
        """
        slot = torch.arange(self.age.shape[2], device=self.age.device)
        is_entity = (slot >= FIRST_ENTITY) & (slot < self.known[..., None])
        latest_first = self.age.where(is_entity, torch.iinfo(self.age.dtype).max).argsort(2)
        rank = torch.empty_like(latest_first).scatter_(2, latest_first, slot.expand_as(self.age))
        amounts = torch.stack([self.mentions, self.tokens, self.age, rank], dim=3)
        flags = torch.stack([self.mentions == 1, self.age == 0, rank == 0], dim=3)
        return torch.cat([amounts.to(dtype).log1p(), flags], dim=3)

    # Writing

    def after_token(self, referent: Tensor, places: int) -> Self:
        """Return each entity's token count, mention count and recency after one more token.

        `referent` [document, hypothesis] is that token's entity id, NEW or NONE in each candidate
        labelling. The result also keeps the labels of the last `places` tokens, this one included.
        """
        is_new = referent == NEW
        entity = self.known.where(is_new, referent)  # a new entity takes the next free number
        known = self.known + is_new
        return self._after(entity[..., None], known, int(known.max()), places)

    def through(self, window: Window, places: int) -> Self:
        """Return the entities' counts after each token of `window`, by its gold labels.

        The result holds one memory per token. `self` is empty or comes from `carried`. `places` is
        how many of the latest tokens can be looked back at by the window's end.
        """
        entity, same_document = window.input_entity, ~window.starts_document[:, None]
        # A lane that starts a document forgets the entities of the one before.
        names = "owners", "tokens", "mentions"
        emptied = {name: getattr(self, name) * same_document[..., None] for name in names}
        before = replace(self, last=self.last * same_document, **emptied)
        known_before = (self.known * same_document).clamp_min(FIRST_ENTITY)
        known = known_before.maximum(entity.cummax(1).values + 1)
        return before._after(entity[:, None], known, window.referents, places)

    def _after(self, entity: Tensor, known: Tensor, referents: int, places: int) -> Self:
        """Return each entity's token count, mention count and age after each further token.

        `entity` [document, N, T] labels the T tokens that each of N memories reads. Either N or T
        is 1, and the result has N * T memories. Each has room for `referents` referents, of which
        `known` exist, and keeps the labels of the last `places` tokens.
        """
        tokens, mentions, age = (
            functional.pad(tally, (0, referents - tally.shape[2]))[:, :, None]
            for tally in (self.tokens, self.mentions, self.age)
        )
        is_its_token = entity[..., None] == torch.arange(referents, device=entity.device)
        starts_mention = entity != torch.cat([self.last[..., None], entity[..., :-1]], dim=2)
        time = torch.arange(1, entity.shape[2] + 1, device=entity.device)[:, None]
        # The time of each referent's latest token. One from before these tokens is at -age.
        latest_time = time.where(is_its_token, -age).cummax(2).values
        return replace(
            self,
            known=known,
            last=entity.flatten(1),
            owners=torch.cat([self.owners, entity], dim=2)[..., -places:],
            tokens=(tokens + is_its_token.cumsum(2)).flatten(1, 2),
            mentions=(mentions + (is_its_token & starts_mention[..., None]).cumsum(2)).flatten(
                1, 2
            ),
            age=(time - latest_time).flatten(1, 2),
        )

    def carried(self) -> Self:
        """Return the entities' counts as of the last token, to start the next stretch of text from.

        The entity labels of the recent tokens are kept too.
        """
        names = "known", "last", "tokens", "mentions", "age"
        return replace(self, **{name: getattr(self, name)[:, -1:] for name in names})
