"""The word's probability under each of a token's distinct entity vectors, and their mixture."""

import numpy as np

from pipeline.kernels.compiled.filter_state import NONE, Chunk, Equations, Factors, Pool
from pipeline.kernels.compiled.jit import Floats, Floats2, Ints, jit, jit_once
from pipeline.kernels.compiled.products import PANEL, add_scaled, dot, multiply_ahead, set_scaled
from pipeline.kernels.compiled.softmax import ROWS, SUM, SoftmaxBlock, block_nll
from pipeline.kernels.compiled.vectors import WIDTH, exp, load, log, spread, store, tanh, total


@jit_once
def _add_product(out: Floats, matrix: Floats2, column: Floats) -> None:
    for row in range(len(matrix)):
        some = spread(0)
        for at in range(0, len(column), WIDTH):
            some += load(matrix, (row, at)) * load(column, at)
        out[row] += total(some)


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
    """Fills `nll` for the pool's `rows`, and adds their distributions to `mixture`, if any."""
    size, targets = features.shape[1], np.full(ROWS, chunk.words[token])
    for place, row in enumerate(rows):
        for at in range(0, size, WIDTH):
            both = load(chunk.for_word, (token, at)) + load(pool.vectors, (row, size + at))
            if not model.additive:
                both = load(chunk.states, (token, at)) if row == NONE else tanh(both)
            store(features, (place, at), both)
    for top in range(0, len(rows), ROWS):
        end = min(top + ROWS, len(rows))
        width = block_nll(features[top:end], model.output, model.bias, targets, nll[top:], block)
        if len(mixture):
            scales = block.sums[SUM, :width]
            for column in range(width):
                scales[column] = shares[top + column] / scales[column] if top + column < end else 0
            _add_product(mixture, block.exps, scales)


@jit
def _claim(factors: Factors, pool: Pool, row: int, now: int) -> int:
    """A place for the factors of the pool's `row`, taken from one that was not needed lately."""
    place = factors.next_free[0]
    while factors.needed_at[place] == now:
        place = (place + 1) % len(factors.owner)
    factors.next_free[0] = (place + 1) % len(factors.owner)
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
    """`by_softmax`, for an additive model."""
    size, now, of_state = features.shape[1], chunk.first + token, factors.of_states[token]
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
        own = factors.of_entities[_claim(factors, pool, missing[place], now)]
        for at in range(0, len(own), WIDTH):
            store(own, at, exp(load(logits, (place, at))))
    for place, row in enumerate(rows):
        own = factors.of_entities[pool.factors_at[row]]
        whole = dot(own, of_state)
        nll[place] = np.log(whole / own[chunk.words[token]]) - factors.of_targets[token]
        add_scaled(mixture, shares[place] / whole, own)
    for at in range(0, len(mixture), WIDTH):
        store(mixture, at, load(mixture, at) * load(of_state, at))


@jit
def update_factors(
    factors: Factors, chunk: Chunk, token: int, pool: Pool, old: int, new: int, weights: tuple
) -> None:
    """For the pool's row `new`: the `weights` times row `old`, just used, and the new state."""
    before = factors.of_entities[pool.factors_at[old]]
    after = factors.of_entities[_claim(factors, pool, new, chunk.first + token)]
    for at in range(0, len(after), WIDTH):
        written = load(factors.written_logits, (token, at))
        store(after, at, exp(weights[0] * log(load(before, at)) + weights[1] * written))
