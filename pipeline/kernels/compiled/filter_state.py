"""The arrays that the compiled particle filter reads and keeps, for one document.

A particle is one guess at the labels so far, with a weight. A run is an independent filter with
particles of its own. A chunk is a stretch of tokens that is read in one call. Each particle has a
slot per referent, which points into a pool of entity vectors that all particles share.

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

# The first two slots, and the first two rows of the pool: no entity, and a new entity.
NONE, NEW = 0, 1
# The columns of `Particles.counters`: how many slots are in use, the slot mentioned last, the slot
# of the latest token (which may be NONE), and how many words its mention has left.
KNOWN, LAST, CURRENT, REMAINING = range(4)


class Equations(NamedTuple):
    """A model's weights for words and distances, and which of the paper's equations it has."""

    output: Floats2  # [V, H] the word softmax's weight W
    bias: Floats  # [V] the word softmax's bias b
    distance: Floats  # [buckets + 1] the score of NEW and of each bucket; empty without the feature
    distance_slope: float  # what each token of distance costs, as in `RawDistance`; else 0
    one_softmax: bool  # "no entity" competes with the entities, as in SetLM
    additive: bool  # words read h + W_e e, as in EntityNLM, and not tanh(W_2 [h, e]) or h
    sees_last: bool  # words outside mentions see the entity that was mentioned last
    gated: bool  # an entity's new vector blends the old one with the state (thesis eq. 4.15)


class Chunk(NamedTuple):
    """T consecutive tokens, with all that they determine whatever the particles decide."""

    first: int  # the index of its first token in the document
    words: Ints  # [T] the tokens to predict
    mid_word: Ints  # [T] 1 where the token goes on with a word
    states: Floats2  # [T, H] the state before each token
    queries: Floats2  # [T, H] the query of the attention over entities
    for_mention: Floats  # [T] the state's term in the logit of yes
    for_word: Floats2  # [T, H] the state's term in the word layer
    for_length: Floats2  # [T, L] the state's term in the logits of lengths, or [T, 0] without any
    written: Floats2  # [T, row size] the state that each token stores, as a row of the pool
    gate_queries: Floats2  # [T, H] the query of the gated update
    uniforms: Doubles3  # [T, 4, N] random numbers for referent, length, yes or no, and resampling


class Pool(NamedTuple):
    """The entity vectors that all particles share. A particle's slots point to its rows."""

    vectors: Floats2  # [M, row size] each vector, followed by its linear maps
    written_at: Ints  # [M] how many tokens had been read when each row was written
    order: Ints  # [M] the numbers of all rows, with those in use first
    in_use: Ints  # [1] how many rows are in use
    factors_at: Ints  # [M] each row's place in `Factors.of_entities`, or -1 if it has none


class Particles(NamedTuple):
    """The particles of all runs, one run after another."""

    slots: Indices2  # [N, C] for each referent, the row of the pool that holds its vector
    counters: Ints2  # [N, 4] in the columns KNOWN, LAST, CURRENT and REMAINING
    log_weights: Doubles  # [N] the logarithms of weights that sum to 1 within each run
    firsts: Ints  # [R + 1] the first particle of each run, and then N
    too_few: Doubles  # [R] the number of effective particles below which a run resamples


class Factors(NamedTuple):
    """An additive model's softmax, as a factor of the state times a factor of the entity.

    With the factors of the K latest entity vectors kept, a vector costs a dot product and no matrix
    product. V is padded to whole panels (see products.py). If `owner` is empty, none of it is used.
    """

    of_entities: Floats2  # [K, V] exp(W W_e e) of each kept vector e
    owner: Ints  # [K] the row of the pool that each belongs to, or -1
    needed_at: Ints  # [K] the index of the token at which each was last used
    next_free: Ints  # [1] where the search for a place to reuse starts
    output: Floats2  # W.T, in panels of columns, one below the other
    of_states: Floats2  # [T, V] softmax(W h + b)
    of_targets: Floats  # [T] the logarithm of that softmax at the token that comes
    written_logits: Floats2  # [T, V] W W_e h of the state that each token stores


class FilterOutputs(NamedTuple):
    """What the filter finds at each token of a chunk."""

    nll: Floats2  # [T, R] each run's estimate of -log p(token | earlier tokens), in nats
    p_mention: Floats2  # [T, R] p(the token is in a mention | earlier tokens)
    effective: Floats2  # [T, R] the effective number of particles, before any resampling
    mixture: Floats2  # [T, V] each token's distribution, averaged over runs; [0, V] if not wanted
