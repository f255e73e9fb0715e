"""A token's probability under each distinct entity vector, and the mixture of their softmaxes.

filter_state.py explains the terms and shapes.
"""

import numpy as np

from pipeline.kernels.compiled.filter_state import NONE, Chunk, Equations, Factors, Pool
from pipeline.kernels.compiled.jit import Floats, Floats2, Ints, jit, jit_once
from pipeline.kernels.compiled.products import PANEL, add_scaled, dot, multiply_ahead, set_scaled
from pipeline.kernels.compiled.softmax import ROWS, SUM, SoftmaxBlock, block_nll
from pipeline.kernels.compiled.vectors import WIDTH, exp, load, log, spread, store, tanh, total


@jit_once
def _add_product(out: Floats, matrix: Floats2, column: Floats) -> None:
    """Add the product of `matrix` and the vector `column` to `out`."""
    for row in range(len(matrix)):
        partial_sums = spread(0)
        for offset in range(0, len(column), WIDTH):
            partial_sums += load(matrix, (row, offset)) * load(column, offset)
        out[row] += total(partial_sums)


@jit
def by_softmax(
    model: Equations,
    chunk: Chunk,
    token: int,
    pool: Pool,
    rows: Ints,
    shares: Floats,
    nll: Floats,
    mixture: Floats,
    block: SoftmaxBlock,
    features: Floats2,
) -> None:
    """Fill `nll` with -log p(the token | entity) for each entity vector in `rows` of `pool`.

    Each gets a full softmax. Unless `mixture` [vocabulary] is empty, add each one's word
    distribution to it, weighted by `shares`. `block` and `features` are scratch space.
    """
    size, targets = features.shape[1], np.full(ROWS, chunk.words[token])
    # The softmax reads the state's term plus the entity's (thesis eq. 4.19). In YangLM and SetLM it
    # reads the tanh of that sum (eq. 4.11), or outside mentions the state (eq. 4.12).
    for place, row in enumerate(rows):
        for offset in range(0, size, WIDTH):
            feature = load(chunk.for_word, (token, offset)) + load(
                pool.vectors, (row, size + offset)
            )
            if not model.additive:
                feature = load(chunk.states, (token, offset)) if row == NONE else tanh(feature)
            store(features, (place, offset), feature)
    for top in range(0, len(rows), ROWS):
        end = min(top + ROWS, len(rows))
        width = block_nll(features[top:end], model.output, model.bias, targets, nll[top:], block)
        if len(mixture):
            # Each column of exponentials is divided by its sum, and multiplied by its share.
            scales = block.sums[SUM, :width]
            for column in range(width):
                scales[column] = shares[top + column] / scales[column] if top + column < end else 0
            _add_product(mixture, block.exps, scales)


@jit
def _claim(factors: Factors, pool: Pool, row: int, now: int) -> int:
    """Assign a row of the cache `factors.of_entities` to an entity vector, and return its index.

    The cache holds exp(the vector's word logits), and the vector is `row` of `pool`. Cache rows are
    reused in turn, but never one that is needed at the token `now`.
    """
    place = factors.next_free[0]
    while factors.needed_at[place] == now:
        place = (place + 1) % len(factors.owner)
    factors.next_free[0] = (place + 1) % len(factors.owner)
    # The row that had this place loses its factors.
    if factors.owner[place] >= 0 and pool.factors_at[factors.owner[place]] == place:
        pool.factors_at[factors.owner[place]] = -1
    factors.owner[place], factors.needed_at[place], pool.factors_at[row] = row, now, place
    return place


@jit
def by_factors(
    factors: Factors,
    chunk: Chunk,
    token: int,
    pool: Pool,
    rows: Ints,
    shares: Floats,
    nll: Floats,
    mixture: Floats,
    logits: Floats2,
    features: Floats2,
) -> None:
    """Fill `nll` with -log p(the token | entity) for each entity vector in `rows` of `pool`.

    It is for a model whose logits are a state's term plus an entity's, so that `factors` can cache
    their exponentials. Unless empty, `mixture` [vocabulary] goes from zeros to the sum of the word
    distributions, weighted by `shares`. `logits` and `features` are scratch space.
    """
    size, now, of_state = features.shape[1], chunk.first + token, factors.of_states[token]
    # Find the rows whose factors are not kept, and compute those in one matrix product.
    missing, count = np.empty_like(rows), 0
    for row in rows:
        if pool.factors_at[row] >= 0:
            factors.needed_at[pool.factors_at[row]] = now
        else:
            set_scaled(features[count], 1, pool.vectors[row, size:])
            missing[count], count = row, count + 1
    for panel in range(len(factors.output) // size if count else 0):
        part, ahead = logits[:count, panel * PANEL :][:, :PANEL], factors.output[panel * size :]
        multiply_ahead(part, features[:count], ahead, False, ahead[size : 2 * size])
    for place in range(count):
        of_entity = factors.of_entities[_claim(factors, pool, missing[place], now)]
        for offset in range(0, len(of_entity), WIDTH):
            store(of_entity, offset, exp(load(logits, (place, offset))))
    # p(word) is the entity's factor times the state's, over the dot product of the two.
    for place, row in enumerate(rows):
        of_entity = factors.of_entities[pool.factors_at[row]]
        normaliser = dot(of_entity, of_state)
        nll[place] = np.log(normaliser / of_entity[chunk.words[token]]) - factors.of_targets[token]
        add_scaled(mixture, shares[place] / normaliser, of_entity)
    # All rows share the state's factor, so it multiplies the mixture once.
    for offset in range(0, len(mixture), WIDTH):
        store(mixture, offset, load(mixture, offset) * load(of_state, offset))


@jit
def update_factors(
    factors: Factors, chunk: Chunk, token: int, pool: Pool, old: int, new: int, weights: tuple
) -> None:
    """Cache exp(word logits) of an updated entity vector, from those of its old vector.

    The two are the rows `new` and `old` of `pool`. The new vector is `weights[0]` times the old one
    plus `weights[1]` times the token's state, and so are its logits. Those of `old` are in the
    cache `factors`, since this token has just used them.
    """
    before = factors.of_entities[pool.factors_at[old]]
    after = factors.of_entities[_claim(factors, pool, new, chunk.first + token)]
    for offset in range(0, len(after), WIDTH):
        written = load(factors.written_logits, (token, offset))
        store(after, offset, exp(weights[0] * log(load(before, offset)) + weights[1] * written))
