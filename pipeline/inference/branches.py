"""Many continuations of a document, each from the state that the model had where it forks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.inference.expectations import needs_filter, summariser
from pipeline.inference.marginal import FilterSettings, ParticleFilter
from pipeline.inference.stepping import Policy, Step, walk, walk_from
from pipeline.models._copying import CopyingModel
from pipeline.models.core.language_model import LanguageModel, TextState
from pipeline.models.core.memory import Memory, pick_entries
from pipeline.tokens.encoding import NEW, NONE, EncodedDocument


class Branch(NamedTuple):
    place: int  # how many of the document's tokens come before it
    tokens: np.ndarray
    referent: int | None = None  # if it is a mention of that; else its labels are summed out
    frozen_states: np.ndarray | None = (
        None  # a frozen backbone's, with a first row that is not read
    )


class BranchScores(NamedTuple):
    log_probability: float  # of its tokens, given its referent if it has one
    log_referent: float  # given that a mention comes; NaN if it has none
    is_likeliest: bool  # whether each token was the model's best guess, if that was asked


@dataclass(frozen=True)
class BranchOptions:
    filter: FilterSettings
    labelled: bool  # whether the documents' mentions are given, or summed out
    likeliest: bool
    start_token: bool = True  # only a pretrained model as it is can do without


def score_branches(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    branches: Sequence[Sequence[Branch]],
    options: BranchOptions,
) -> list[list[BranchScores]]:
    found: list[dict[int, BranchScores]] = [{} for _ in documents]
    trunks = [
        replace(document.before(max(each.place for each in own) + 1), number=number)
        for number, (document, own) in enumerate(zip(documents, branches, strict=True))
    ]
    is_filtered = needs_filter(model) and not options.labelled

    def policy(group: list[EncodedDocument]) -> Policy:
        follow = (
            ParticleFilter(model, group, options.filter) if is_filtered else _given(model, group)
        )
        forks: dict[int, list[tuple[int, list[int]]]] = {}
        for lane, trunk in enumerate(group):
            for (place, _), indices in _alike(branches[trunk.number]):
                forks.setdefault(place, []).append((lane, indices))

        def step(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
            for lane, indices in forks.get(token, ()):
                number, copies = group[lane].number, words.new_full((len(indices),), lane)
                weights = follow.log_weights[copies] if isinstance(follow, ParticleFilter) else None
                own = [branches[number][index] for index in indices]
                state = text.lanes(copies), memory.lanes(copies)
                scores = _score_from(model, own, *state, weights, options)
                found[number].update(zip(indices, scores, strict=True))
            return replace(follow(text, memory, words, token), outputs={})

        return step

    walk(model, trunks, options.filter.particles if is_filtered else 1, policy)
    return [[own[index] for index in range(len(own))] for own in found]


def _alike(branches: Sequence[Branch]) -> list[tuple[tuple[int, bool], list[int]]]:
    """Those that can be read side by side, the longest first."""

    def kind(index: int) -> tuple[int, bool]:
        return branches[index].place, branches[index].referent is None

    order = sorted(range(len(branches)), key=lambda i: (kind(i), -len(branches[i].tokens)))
    return [(key, list(indices)) for key, indices in groupby(order, kind)]


def _given(model: LanguageModel, group: list[EncodedDocument]) -> Policy:
    """Follows the documents' own labels."""
    table = torch.zeros(2, len(group[0]), len(group), 1, dtype=torch.long)
    for lane, document in enumerate(group if model.uses_mentions() else ()):
        labels = document.labels()
        table[:, : len(document), lane, 0] = torch.from_numpy(np.stack(labels[1:3]))
    referents, lengths = table.to(model.device)

    def step(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        referent, length = referents[token, : len(words)], lengths[token, : len(words)]
        return Step(memory, words, referent, length.clamp(1, None if model.has_lengths else 1), {})

    return step


def _score_from(
    model: LanguageModel,
    branches: list[Branch],
    text: TextState,
    memory: Memory,
    log_weights: Tensor | None,
    options: BranchOptions,
) -> list[BranchScores]:
    documents = [
        EncodedDocument(
            0, each.tokens, np.empty((0, 3), int), model.roles, opener(each.frozen_states)
        )
        for each in branches
    ]
    policy: Policy
    if model.has_entities and branches[0].referent is not None:
        policy = _as_mentions(model, branches, memory)
    elif needs_filter(model):
        summarise = summariser(model, 1) if options.likeliest else None
        policy = sampler = ParticleFilter(model, documents, options.filter, summarise=summarise)
        if log_weights is None:
            alike = memory.known.new_zeros(len(branches), options.filter.particles)
            memory = memory.hypotheses(alike)
        else:
            sampler.log_weights = log_weights
    else:
        policy = _exact(model, options.likeliest)
    outputs, found = walk_from(model, documents, policy, text, memory), []
    for lane, (_, tokens, _, _) in enumerate(branches):
        own = {name: values[: len(tokens), lane] for name, values in outputs.items()}
        is_best = "top_tokens" in own and np.array_equal(own["top_tokens"][:, 0], tokens)
        referent = own["log_referent"][0] if "log_referent" in own else np.nan
        found.append(BranchScores(-float(own["nll_marginal"].sum()), float(referent), is_best))
    return found


def opener(frozen_states: np.ndarray | None) -> Callable[[], np.ndarray] | None:
    return None if frozen_states is None else lambda: frozen_states


def _exact(model: LanguageModel, likeliest: bool) -> Policy:
    def step(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        none, wanted = torch.full_like(memory.known, NONE), None if likeliest else words
        if isinstance(model, CopyingModel) and model.has_entities:
            log_probs = model.marginal_log_probs(text, wanted)
        else:
            log_probs = model.word_log_probs(text, memory, none[..., None], wanted).flatten(1)
        outputs = {"top_tokens": log_probs.argmax(1, keepdim=True)} if likeliest else {}
        own = log_probs.gather(1, words[:, None]) if likeliest else log_probs
        return Step(memory, words, none, none + 1, outputs | {"nll_marginal": -own[:, 0]})

    return step


def _as_mentions(model: LanguageModel, branches: list[Branch], before: Memory) -> Policy:
    first = before.known.new_tensor([[each.referent] for each in branches])
    later = first.where(first != NEW, before.known)
    words_so_far = [np.cumsum(model.roles.starts_word(each.tokens)) for each in branches]

    def step(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        referent = (later if token else first)[: len(words)]
        left = [[each[-1] - each[token] + 1] for each in words_so_far[: len(words)]]
        length = referent.new_tensor(left) if model.has_lengths else torch.ones_like(referent)
        log_probs = model.word_log_probs(text, memory, referent[..., None], words)
        outputs = {"nll_marginal": -log_probs[:, 0, 0]}
        if not token:
            outputs["log_referent"] = pick_entries(
                model.next_referent(text, memory).referent, referent
            )[:, 0]
        return Step(memory, words, referent, length, outputs)

    return step
