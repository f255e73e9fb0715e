"""The arrays that the compiled particle filter reads and keeps, for one document.

Shapes: T tokens of a chunk, N particles of R runs, C slots, M entity vectors, V words, H the size
of a state and L the longest mention. A row of the pool is an entity's vector followed by the linear
maps of it that the model reads: [H for the word layer], [1 for yes or no], [L for the length].
Every update is linear in the vector, so the whole row is updated alike and nothing is mapped again.
"""

from typing import NamedTuple

from pipeline.kernels.compiled.jit import (
    Doubles,
    Doubles3,
    Floats,
    Floats2,
    Indices2,
    Ints,
    Ints2,
)

NONE, NEW = 0, 1  # the first two slots, and the first two rows of the pool
KNOWN, LAST, CURRENT, REMAINING = range(4)  # the columns of `Particles.counters`


class Equations(NamedTuple):
    output: Floats2  # [V, H]
    bias: Floats  # [V]
    distance: Floats  # [buckets + 1], or empty
    one_softmax: bool  # "no entity" competes with the entities, as in SetLM
    additive: bool  # words read h + W e, as in EntityNLM, and not tanh(W [h, e]) or h
    sees_last: bool  # words outside mentions see the entity that was mentioned last
    gated: bool


class Chunk(NamedTuple):
    """What the tokens alone determine."""

    first: int  # its place in the document
    words: Ints  # [T]
    mid_word: Ints  # [T] 1 where the token goes on with a word
    states: Floats2  # [T, H] before each token
    queries: Floats2  # [T, H] of the attention over entities
    for_mention: Floats  # [T] the state's term in the logit of yes
    for_word: Floats2  # [T, H] and in the word layer
    for_length: Floats2  # [T, L], or [T, 0]
    written: Floats2  # [T, a row of the pool] from the state after each token
    gate_queries: Floats2  # [T, H]
    uniforms: Doubles3  # [T, 4, N] for the referent, the length, yes or no, and resampling


class Pool(NamedTuple):
    vectors: Floats2  # [M, a row]
    written_at: Ints  # [M]
    order: Ints  # [M] its rows, those in use first
    in_use: Ints  # [1]
    factors_at: Ints  # [M] a row of `Factors.of_entities`, or -1


class Particles(NamedTuple):
    slots: Indices2  # [N, C] rows of the pool
    counters: Ints2  # [N, 4]
    log_weights: Doubles  # [N]
    firsts: Ints  # [R + 1] where each run starts
    too_few: Doubles  # [R] effective particles, below which a run resamples


class Factors(NamedTuple):
    """An additive model's softmax is a factor of the state times a factor of the entity.

    With the latest entities' factors kept, a vector costs a dot product and no matrix product.
    V is padded to whole panels. Where `owner` is empty, none of this is used.
    """

    of_entities: Floats2  # [K, V] exp(W W_e e)
    owner: Ints  # [K] a row of the pool, or -1
    needed_at: Ints  # [K] the time of its latest use
    next_free: Ints  # [1]
    output: Floats2  # W.T, in panels of columns, one below the other
    of_states: Floats2  # [T, V] softmax(W h + b)
    of_targets: Floats  # [T] its logarithm at each token
    written_logits: Floats2  # [T, V] W W_e h of the state after each token


class FilterOutputs(NamedTuple):
    nll: Floats2  # [T, R]
    p_mention: Floats2  # [T, R]
    effective: Floats2  # [T, R]
    mixture: Floats2  # [T, V] the next token's distribution, or [0, V] if it is not asked for
