"""A memory without vectors: an entity is the earlier tokens that refer to it."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.models.core.memory import Memory, take_rows
from pipeline.models.core.window import Window
from pipeline.tokens.encoding import FIRST_ENTITY, NEW

SALIENCE_FEATURES = 7


@dataclass(frozen=True)
class EntityTokens(Memory):
    """Of `Memory`'s own fields it keeps `known`, and in `last` the referent of the latest token."""

    owners: Tensor  # [B, N or 1, L] the referent of each place in the history
    tokens: Tensor  # [B, N, C] how many each referent has had in the document
    mentions: Tensor  # [B, N, C] likewise, counting a run of tokens as one
    age: Tensor  # [B, N, C] tokens since its latest

    @classmethod
    def of(cls, empty: Memory, places: int) -> Self:
        zeros = torch.zeros_like(empty.slots)
        owners = zeros.new_zeros(*empty.known.shape, places)
        return cls(**vars(empty), owners=owners, tokens=zeros, mentions=zeros, age=zeros)

    def hypotheses(self, index: Tensor) -> Self:
        names = "owners", "tokens", "mentions", "age"
        picked = {name: take_rows(getattr(self, name), index) for name in names}
        return replace(super().hypotheses(index), **picked)

    # Reading

    def current(self) -> Tensor:
        return self.last

    def by_referent(self, weights: Tensor) -> Tensor:
        """`weights` [B, N or 1, L], summed for each referent: [B, N, C]."""
        owners, weights = torch.broadcast_tensors(self.owners, weights)
        return weights.new_zeros(self.age.shape).scatter_add(2, owners, weights)

    def salience(self, dtype: torch.dtype) -> Tensor:
        """[B, N, C, feature]: how often and how lately each entity was mentioned."""
        slot = torch.arange(self.age.shape[2], device=self.age.device)
        is_entity = (slot >= FIRST_ENTITY) & (slot < self.known[..., None])
        latest_first = self.age.where(is_entity, torch.iinfo(self.age.dtype).max).argsort(2)
        rank = torch.empty_like(latest_first).scatter_(2, latest_first, slot.expand_as(self.age))
        amounts = torch.stack([self.mentions, self.tokens, self.age, rank], dim=3)
        flags = torch.stack([self.mentions == 1, self.age == 0, rank == 0], dim=3)
        return torch.cat([amounts.to(dtype).log1p(), flags], dim=3)

    # Writing

    def after_token(self, referent: Tensor, places: int) -> Self:
        """Each hypothesis reads a token with its `referent` [B, N]. The history has `places`."""
        entity, known = self.known.where(referent == NEW, referent), self.known + (referent == NEW)
        return self._after(entity[..., None], known, int(known.max()), places)

    def through(self, window: Window, places: int) -> Self:
        """The memory at each token of a window. `self` is what `carried` returned."""
        entity, old = window.input_entity, ~window.starts_document[:, None]
        names = "owners", "tokens", "mentions"
        emptied = {name: getattr(self, name) * old[..., None] for name in names}
        before = replace(self, last=self.last * old, **emptied)
        known = (self.known * old).clamp_min(FIRST_ENTITY).maximum(entity.cummax(1).values + 1)
        return before._after(entity[:, None], known, window.referents, places)

    def _after(self, entity: Tensor, known: Tensor, referents: int, places: int) -> Self:
        """N memories each read T tokens, `entity` [B, N, T]. Either N or T is 1."""
        tokens, mentions, age = (
            functional.pad(tally, (0, referents - tally.shape[2]))[:, :, None]
            for tally in (self.tokens, self.mentions, self.age)
        )
        is_own = entity[..., None] == torch.arange(referents, device=entity.device)
        starts = entity != torch.cat([self.last[..., None], entity[..., :-1]], dim=2)
        time = torch.arange(1, entity.shape[2] + 1, device=entity.device)[:, None]
        return replace(
            self,
            known=known,
            last=entity.flatten(1),
            owners=torch.cat([self.owners, entity], dim=2)[..., -places:],
            tokens=(tokens + is_own.cumsum(2)).flatten(1, 2),
            mentions=(mentions + (is_own & starts[..., None]).cumsum(2)).flatten(1, 2),
            age=(time - time.where(is_own, -age).cummax(2).values).flatten(1, 2),
        )

    def carried(self) -> Self:
        names = "known", "last", "tokens", "mentions", "age"
        return replace(self, **{name: getattr(self, name)[:, -1:] for name in names})
