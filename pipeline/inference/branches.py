"""Scoring many continuations of a document, each from the model's state where it forks.

A *branch* is such a continuation. The *trunk* is the document up to its last fork, and is read only
once. B counts the branches or documents that are read side by side.
"""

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
    """A continuation that leaves a document at some place."""

    place: int  # how many of the document's tokens come before it
    tokens: np.ndarray
    referent: int | None = None  # what it mentions; with None, its labels are summed out
    # A frozen backbone's states for the tokens. The first row is not read.
    frozen_states: np.ndarray | None = None


class BranchScores(NamedTuple):
    """The scores of one branch. Its logarithms are natural ones."""

    log_probability: float  # of its tokens, given its referent if it has one
    log_referent: float  # given that a mention comes; NaN if it has none
    is_likeliest: bool  # whether each token was the model's best guess, if that was asked


@dataclass(frozen=True)
class BranchOptions:
    """The settings for scoring branches."""

    filter: FilterSettings
    labelled: bool  # whether the documents' mentions are given, or summed out
    likeliest: bool  # whether to find out if each token is the model's best guess
    start_token: bool = True  # only a pretrained model as it is can do without


def score_branches(
    model: LanguageModel,
    documents: Sequence[EncodedDocument],
    branches: Sequence[Sequence[Branch]],
    options: BranchOptions,
) -> list[list[BranchScores]]:
    """Return the log probability of each continuation (branch) of each document, in their order.

    Each `BranchScores` also has the log probability of the branch's referent, if it names one.
    Every document must have at least one branch.
    """
    scores_by_document: list[dict[int, BranchScores]] = [{} for _ in documents]
    trunks = []
    for number, (document, of_document) in enumerate(zip(documents, branches, strict=True)):
        # The walk must reach the token at the last fork, since branches are scored just before it.
        last_fork = max(branch.place for branch in of_document)
        trunks.append(replace(document.before(last_fork + 1), number=number))
    is_filtered = needs_filter(model) and not options.labelled

    def policy(group: list[EncodedDocument]) -> Policy:
        """Return the policy that follows these trunks, and scores the branches at each fork."""
        follow = (
            ParticleFilter(model, group, options.filter)
            if is_filtered
            else _label_policy(model, group)
        )
        # For each place, this lists the lanes that fork there, with their branches' indices.
        forks: dict[int, list[tuple[int, list[int]]]] = {}
        for lane, trunk in enumerate(group):
            for (place, _), indices in _batchable_groups(branches[trunk.number]):
                forks.setdefault(place, []).append((lane, indices))

        def step(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
            """Return the trunks' next step, after scoring the branches that fork before it."""
            for lane, indices in forks.get(token, ()):
                number, copies = group[lane].number, words.new_full((len(indices),), lane)
                weights = follow.log_weights[copies] if isinstance(follow, ParticleFilter) else None
                forking = [branches[number][index] for index in indices]
                state = text.lanes(copies), memory.lanes(copies)
                scores = _score_from(model, forking, *state, weights, options)
                scores_by_document[number].update(zip(indices, scores, strict=True))
            return replace(follow(text, memory, words, token), outputs={})

        return step

    walk(model, trunks, options.filter.particles if is_filtered else 1, policy)
    return [[scores[index] for index in range(len(scores))] for scores in scores_by_document]


def _batchable_groups(branches: Sequence[Branch]) -> list[tuple[tuple[int, bool], list[int]]]:
    """Return the groups of one document's continuations (branches) that can share a batch.

    Each is ((the token index at which they leave the document, whether they lack a referent), their
    indices with the longest branch first).
    """

    def kind(index: int) -> tuple[int, bool]:
        """Return the branch's place, and whether it lacks a referent."""
        return branches[index].place, branches[index].referent is None

    order = sorted(range(len(branches)), key=lambda i: (kind(i), -len(branches[i].tokens)))
    return [(key, list(indices)) for key, indices in groupby(order, kind)]


def _label_policy(model: LanguageModel, group: list[EncodedDocument]) -> Policy:
    """Return a function that feeds the model each token's annotated referent and mention length.

    `walk` calls such a function (a policy) at every token of the documents `group`, to get the
    entity decisions there. This one reports no scores.
    """
    table = torch.zeros(2, len(group[0]), len(group), 1, dtype=torch.long)
    for lane, document in enumerate(group if model.uses_mentions() else ()):
        labels = document.labels()
        table[:, : len(document), lane, 0] = torch.from_numpy(np.stack(labels[1:3]))
    referents, lengths = table.to(model.device)

    def step(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        """Return the step with the annotated referents and lengths at `token`."""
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
    """Return the log probabilities of continuations (`branches`) that start at the same point.

    `text` and `memory` are the model's states there, with a batch row per branch. The longest
    branch comes first. `log_weights` [branch, 1, particle] are the particle filter's there, or None
    if the text before was read without one.
    """
    documents = [
        EncodedDocument(
            0,
            branch.tokens,
            np.empty((0, 3), int),
            model.roles,
            states_getter(branch.frozen_states),
        )
        for branch in branches
    ]
    policy: Policy
    if model.has_entities and branches[0].referent is not None:
        policy = _mention_policy(model, branches, memory)
    elif needs_filter(model):
        summarise = summariser(model, 1) if options.likeliest else None
        policy = sampler = ParticleFilter(model, documents, options.filter, summarise=summarise)
        if log_weights is None:
            # The trunk had one memory, from its labels. Every particle starts as a copy of it.
            parents = memory.known.new_zeros(len(branches), options.filter.particles)
            memory = memory.hypotheses(parents)
        else:
            sampler.log_weights = log_weights
    else:
        policy = _exact_policy(model, options.likeliest)
    outputs, scores = walk_from(model, documents, policy, text, memory), []
    for lane, (_, tokens, _, _) in enumerate(branches):
        of_branch = {name: values[: len(tokens), lane] for name, values in outputs.items()}
        is_best = "top_tokens" in of_branch and np.array_equal(
            of_branch["top_tokens"][:, 0], tokens
        )
        referent = of_branch["log_referent"][0] if "log_referent" in of_branch else np.nan
        scores.append(
            BranchScores(-float(of_branch["nll_marginal"].sum()), float(referent), is_best)
        )
    return scores


def states_getter(frozen_states: np.ndarray | None) -> Callable[[], np.ndarray] | None:
    """Return a function that gives `frozen_states`, or None if they are None.

    They are a pretrained network's hidden states, which an `EncodedDocument` holds in this form.
    """
    return None if frozen_states is None else lambda: frozen_states


def _exact_policy(model: LanguageModel, likeliest: bool) -> Policy:
    """Return a function that gives each token's exact loss in nats, with no particle filter.

    `walk_from` calls such a function (a policy) at every token. The loss is its output
    `nll_marginal`. With `likeliest`, it also outputs the id of the model's likeliest token, as
    `top_tokens` [batch, 1].
    """

    def step(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        """Return the step that records no mention, with the exact loss of `words`."""
        none, wanted = torch.full_like(memory.known, NONE), None if likeliest else words
        if isinstance(model, CopyingModel) and model.has_entities:
            log_probs = model.marginal_log_probs(text, wanted)
        else:
            log_probs = model.word_log_probs(text, memory, none[..., None], wanted).flatten(1)
        outputs = {"top_tokens": log_probs.argmax(1, keepdim=True)} if likeliest else {}
        word_log_probs = log_probs.gather(1, words[:, None]) if likeliest else log_probs
        return Step(
            memory, words, none, none + 1, outputs | {"nll_marginal": -word_log_probs[:, 0]}
        )

    return step


def _mention_policy(model: LanguageModel, branches: list[Branch], before: Memory) -> Policy:
    """Return a function for `walk_from` (a policy) that scores continuations as whole mentions.

    Each of `branches` is read as one mention of its referent, and `before` is the entity memory
    where they start. The outputs are each token's loss given the referent, as `nll_marginal`, and
    at the first token `log_referent`, which is log p(referent | a mention).
    """
    first = before.known.new_tensor([[branch.referent] for branch in branches])
    # After its first token, a new entity is known by the first slot that was free.
    later = first.where(first != NEW, before.known)
    words_so_far = [np.cumsum(model.roles.starts_word(branch.tokens)) for branch in branches]

    def step(text: TextState, memory: Memory, words: Tensor, token: int) -> Step:
        """Return the step that puts `words` in each branch's mention, with their loss."""
        referent = (later if token else first)[: len(words)]
        words_left = [[counts[-1] - counts[token] + 1] for counts in words_so_far[: len(words)]]
        length = referent.new_tensor(words_left) if model.has_lengths else torch.ones_like(referent)
        log_probs = model.word_log_probs(text, memory, referent[..., None], words)
        outputs = {"nll_marginal": -log_probs[:, 0, 0]}
        if not token:
            outputs["log_referent"] = pick_entries(
                model.next_referent(text, memory).referent, referent
            )[:, 0]
        return Step(memory, words, referent, length, outputs)

    return step
