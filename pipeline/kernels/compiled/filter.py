"""The particle filter's loop over a chunk of tokens.

inference/marginal.py has its equivalent in torch. filter_state.py explains the terms and shapes.
"""

from typing import Annotated

import numpy as np
from numba import types

from pipeline.kernels.compiled.filter_state import (
    CURRENT,
    KNOWN,
    LAST,
    NEW,
    NONE,
    REMAINING,
    Chunk,
    Equations,
    Factors,
    FilterOutputs,
    Particles,
    Pool,
)
from pipeline.kernels.compiled.filter_words import by_factors, by_softmax, update_factors
from pipeline.kernels.compiled.jit import Doubles, Ints, Kernel, jit, jit_once, jit_sums
from pipeline.kernels.compiled.products import add_scaled, aligned, dot, set_scaled
from pipeline.kernels.compiled.softmax import empty_block

Doubles2 = Annotated[np.ndarray, types.float64[:, ::1]]
# After this many tokens, the pool's unused rows are freed.
_STEPS_BETWEEN_SWEEPS = 8


@jit_once
def _attend(model: Equations, chunk: Chunk, token: int, pool: Pool, odds: Doubles2) -> None:
    """Fill `odds` [row, 2] with unnormalised attention on each entity vector, at this `token`.

    The vectors are the rows in use of `pool`, which all particles share. Column 0 is exp(a row's
    score minus a new entity's). Column 1 is that times what the row adds to the logit that the
    token is in a mention.
    """
    query, buckets = chunk.queries[token], len(model.distance)
    new_score = dot(query, pool.vectors[NEW]) + (model.distance[0] if buckets else 0.0)
    for row in pool.order[: pool.in_use[0]]:
        score = dot(query, pool.vectors[row]) - new_score
        if row != NONE and row != NEW:
            # NEW counts as written at time 0, so a row is nearer than NEW by its own time.
            score += model.distance_slope * pool.written_at[row]
        if buckets and row != NONE:
            distance = 0 if row == NEW else chunk.first + token - pool.written_at[row] + 1
            # The bucket is floor(log2(distance)) + 1, as in `DistanceFeature`, and 0 for NEW.
            bucket = 0
            while distance >> bucket and bucket < buckets - 1:
                bucket += 1
            score += model.distance[bucket]
        # The clamp keeps the odds and their sums within float64's range.
        odds[row, 0] = np.exp(min(max(score, -600.0), 600.0))
        odds[row, 1] = odds[row, 0] * pool.vectors[row, 2 * len(query)]


@jit_sums
def _sums(odds: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """Return the sums of column 0 and of column 1 of `odds`, over these `rows`.

    Column 0 is the unnormalised attention on each entity, so the first sum is its normaliser. The
    second divided by the first is what these entities add to the logit that a mention comes.
    """
    total_odds, for_yes = 0.0, 0.0
    for slot in range(len(rows)):
        total_odds += odds[rows[slot], 0]
        for_yes += odds[rows[slot], 1]
    return total_odds, for_yes


@jit
def _draw_referent(odds: np.ndarray, rows: np.ndarray, total_odds: float, uniform: float) -> int:
    """Return the number of a referent, new or known, sampled in proportion to its `odds`.

    `uniform` is the random number. `rows` holds each referent's row of `odds`, and `total_odds` is
    the sum of their odds from NEW on. The search runs from the last referent, where the likely
    entities are.
    """
    if uniform * total_odds < odds[NEW, 0]:
        return NEW
    slot, rest = len(rows) - 1, (1 - uniform) * total_odds
    while slot > NEW and rest > odds[rows[slot], 0]:
        slot, rest = slot - 1, rest - odds[rows[slot], 0]
    return slot


@jit_once
def _length_distribution(
    chunk: Chunk, token: int, pool: Pool, row: int, cumulative: Doubles
) -> None:
    """Fill `cumulative` with the unnormalised cumulative distribution of a mention's length.

    Entry k is for up to k + 1 words (thesis eq. 4.18). The mention starts at `token`, and is of the
    entity whose vector is in this `row` of `pool`.
    """
    entity_logits, highest, running_sum = (
        pool.vectors[row, 2 * chunk.states.shape[1] + 1 :],
        -np.inf,
        0.0,
    )
    for length in range(len(cumulative)):
        cumulative[length] = chunk.for_length[token, length] + entity_logits[length]
        highest = max(highest, cumulative[length])
    for length in range(len(cumulative)):
        running_sum += np.exp(cumulative[length] - highest)
        cumulative[length] = running_sum


@jit
def _place(row: int, places: Ints, rows: Ints, count: int) -> int:
    """Return the index of `row` among the first `count` of `rows`, after adding it if absent.

    An absent row gets the index `count`, and the caller then raises its count. `places` maps rows
    to indices. It need not be cleared, since each entry is checked against `rows`.
    """
    if not (0 <= places[row] < count and rows[places[row]] == row):
        places[row], rows[count] = count, row
    return places[row]


@jit
def _resample(particles: Particles, first: int, uniforms: Doubles, drawn: np.ndarray) -> None:
    """Resample one filter's particles by weight, in place, and make the weights equal.

    They start at the index `first`, and there is one of the ascending `uniforms` for each. Each
    copy takes over its parent's row of `drawn`, its sampled decisions, too.
    """
    count, end = len(uniforms), first + len(uniforms)
    parents, parent = np.empty(count, np.int64), first
    cumulative = np.exp(particles.log_weights[first])
    for child in range(count):
        while cumulative <= uniforms[child] and parent < end - 1:
            parent += 1
            cumulative += np.exp(particles.log_weights[parent])
        parents[child] = parent
    particles.log_weights[first:end] = -np.log(count)
    # Parents ascend too, so in this order none is overwritten before its children have read it.
    for turn in range(2 * count):
        child = first + turn if turn < count else end - 1 - (turn - count)
        parent = parents[child - first]
        if parent > child if turn < count else parent < child:
            for slot in range(particles.counters[parent, KNOWN]):
                particles.slots[child, slot] = particles.slots[parent, slot]
            for column in range(particles.counters.shape[1]):
                particles.counters[child, column] = particles.counters[parent, column]
            for column in range(drawn.shape[1]):
                drawn[child, column] = drawn[parent, column]


@jit
def _write(
    model: Equations, factors: Factors, chunk: Chunk, token: int, pool: Pool, old: int
) -> int:
    """Store an entity's vector as updated by this token, and return its new row in `pool`.

    `pool` is the table of entity vectors that all particles share, and `old` is the row of the
    vector so far. If `model.gated`, a gate blends that with the token's hidden state. Otherwise the
    new vector is just that state.
    """
    new, keep = pool.order[pool.in_use[0]], 0.0
    pool.in_use[0] += 1
    pool.written_at[new], pool.factors_at[new] = chunk.first + token + 1, -1
    vector, size = pool.vectors[new], chunk.states.shape[1]
    if model.gated:
        # Thesis eq. 4.15: e <- normalise(d e + (1 - d) h), where `keep` is the gate d.
        keep = 1 / (1 + np.exp(-np.float64(dot(chunk.gate_queries[token], pool.vectors[old]))))
    set_scaled(vector, 1 - keep, chunk.written[token])
    if model.gated:
        add_scaled(vector, keep, pool.vectors[old])
        scale = 1 / np.sqrt(dot(vector[:size], vector))
        set_scaled(vector, scale, vector)
        if len(factors.owner):
            weights = keep * scale, (1 - keep) * scale
            update_factors(factors, chunk, token, pool, old, new, weights)
    return new


@jit
def _sweep(pool: Pool, particles: Particles) -> None:
    """Free the entity vectors in `pool` that no particle uses any more, for reuse."""
    is_used, kept = np.zeros(len(pool.order), np.bool_), 0
    for particle in range(len(particles.slots)):
        for slot in range(particles.counters[particle, KNOWN]):
            is_used[particles.slots[particle, slot]] = True
    for place in range(pool.in_use[0]):
        if is_used[pool.order[place]]:
            pool.order[kept], pool.order[place] = pool.order[place], pool.order[kept]
            kept += 1
    pool.in_use[0] = kept


# The columns of `drawn`, which holds for each particle p(yes | the token), and the referent and
# length that it has drawn for the case of yes.
_P_YES, _REFERENT, _LENGTH = range(3)


@Kernel
def read_chunk(
    model: Equations,
    factors: Factors,
    chunk: Chunk,
    pool: Pool,
    particles: Particles,
    out: FilterOutputs,
) -> None:
    """Run the particle filter over a stretch of tokens, updating `particles` and `pool`.

    `pool` holds the particles' entity vectors. For each token and independent run, `out` gets -log
    p(token | earlier tokens), p(mention) and the effective number of particles. If it has room, it
    also gets each token's whole distribution, averaged over the runs.
    """
    slots, counters, log_weights, firsts, too_few = particles
    count, size, longest = len(slots), chunk.states.shape[1], chunk.for_length.shape[1]
    # These arrays are scratch space for one token. Per particle, `log_priors` holds log p(no) and
    # log p(yes), and `vector_index` says which of the distinct `rows` the word sees in each case.
    # Per distinct row, `shares` holds its weight in the mixture, and `nll` the token's loss.
    odds, places = np.empty((len(pool.order), 2)), np.empty(len(pool.order), np.int64)
    drawn, log_priors, joint = np.empty((count, 3)), np.empty((count, 2)), np.empty(count)
    vector_index, lengths = np.empty((count, 2), np.int64), np.empty((count, longest))
    rows, updated = np.empty(2 * count, np.int64), np.empty(count, np.int64)
    shares, nll, features = (
        aligned(1, 2 * count)[0],
        aligned(1, 2 * count)[0],
        aligned(2 * count, size),
    )
    logits, block = (
        aligned(2 * count, factors.of_entities.shape[1]),
        empty_block(model.output, False),
    )

    for token in range(len(chunk.words)):
        uniforms, mid_word = chunk.uniforms[token], chunk.mid_word[token]

        # Draw an entity and a length from the model. Inside a word or a mention, both are settled.
        if not mid_word:
            _attend(model, chunk, token, pool, odds)
        distinct = 0
        for particle in range(count):
            referent, length = counters[particle, CURRENT], counters[particle, REMAINING] + mid_word
            logit = -np.inf if referent == NONE else np.inf
            if not length:
                particle_rows, length = slots[particle, : counters[particle, KNOWN]], 1
                total, for_yes = _sums(odds, particle_rows[NEW:])
                referent = _draw_referent(odds, particle_rows, total, uniforms[0, particle])
                logit = chunk.for_mention[token] + for_yes / total
                if model.one_softmax:
                    logit = np.log(total) - np.log(odds[NONE, 0])
                if longest:
                    place = _place(particle_rows[referent], places, rows, distinct)
                    if place == distinct:
                        _length_distribution(
                            chunk, token, pool, particle_rows[referent], lengths[place]
                        )
                        distinct += 1
                    threshold = uniforms[1, particle] * lengths[place, -1]
                    while length < longest and lengths[place, length - 1] <= threshold:
                        length += 1
            log_priors[particle, 0], log_priors[particle, 1] = (
                -np.logaddexp(0, logit),
                -np.logaddexp(0, -logit),
            )
            drawn[particle, _REFERENT], drawn[particle, _LENGTH] = referent, length

        # One softmax serves all particles that look at the same vector.
        distinct, shares[:] = 0, 0
        for particle in range(count):
            for answer in range(2):
                slot = counters[particle, LAST] if model.sees_last else NONE
                if answer and log_priors[particle, 1] > -np.inf:
                    slot = int(drawn[particle, _REFERENT])
                place = vector_index[particle, answer] = _place(
                    slots[particle, slot], places, rows, distinct
                )
                distinct = max(distinct, place + 1)
                shares[place] += np.exp(log_weights[particle] + log_priors[particle, answer]) / len(
                    too_few
                )
        mixture = out.mixture[token] if len(out.mixture) else shares[:0]
        if len(factors.owner):
            by_factors(
                factors, chunk, token, pool, rows[:distinct], shares, nll, mixture, logits, features
            )
        else:
            by_softmax(
                model, chunk, token, pool, rows[:distinct], shares, nll, mixture, block, features
            )

        # Sum over yes and no exactly. Resampling comes before that draw, so copies can part ways.
        for run in range(len(too_few)):
            first, end = firsts[run], firsts[run + 1]
            highest, p_mention, total, squares = -np.inf, 0.0, 0.0, 0.0
            for particle in range(first, end):
                with_no = log_priors[particle, 0] - nll[vector_index[particle, 0]]
                with_yes = log_priors[particle, 1] - nll[vector_index[particle, 1]]
                drawn[particle, _P_YES] = 1 / (1 + np.exp(with_no - with_yes))
                p_mention += np.exp(log_weights[particle] + log_priors[particle, 1])
                joint[particle] = log_weights[particle] + np.logaddexp(with_no, with_yes)
                highest = max(highest, joint[particle])
            for particle in range(first, end):
                weight = np.exp(joint[particle] - highest)
                total, squares = total + weight, squares + weight * weight
            log_prob, effective = highest + np.log(total), total * total / squares
            for particle in range(first, end):
                log_weights[particle] = joint[particle] - log_prob
            out.nll[token, run], out.p_mention[token, run] = -log_prob, p_mention
            out.effective[token, run] = effective
            if effective < too_few[run]:
                _resample(particles, first, uniforms[3, first:end], drawn)

        # Particles that update the same vector share the result.
        distinct = 0
        for particle in range(count):
            counters[particle, CURRENT], counters[particle, REMAINING] = NONE, 0
            # Draw yes or no, now that the token is known.
            if uniforms[2, particle] < drawn[particle, _P_YES]:
                slot = int(drawn[particle, _REFERENT])
                old = np.int64(slots[particle, slot]) if model.gated else NEW
                place = _place(old, places, rows, distinct)
                if place == distinct:
                    updated[place] = _write(model, factors, chunk, token, pool, old)
                    distinct += 1
                if slot == NEW:
                    slot = counters[particle, KNOWN]
                    counters[particle, KNOWN] += 1
                slots[particle, slot] = updated[place]
                counters[particle, LAST] = counters[particle, CURRENT] = slot
                counters[particle, REMAINING] = drawn[particle, _LENGTH] - 1
        if (chunk.first + token + 1) % _STEPS_BETWEEN_SWEEPS == 0:
            _sweep(pool, particles)
