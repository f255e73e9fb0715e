"""A softmax layer's cross-entropy and its gradients, for one block of rows after another.

A block's exponentials are held as [word, row], so the weights are read as they are stored.
"""

from typing import NamedTuple

import numpy as np

from pipeline.kernels.compiled.jit import Floats, Floats2, Ints, Kernel, jit
from pipeline.kernels.compiled.products import aligned, dot, multiply_ahead, set_scaled
from pipeline.kernels.compiled.vectors import WIDTH, exp, load, maximum, spread, store, total

ROWS = 64
_WORDS = 48  # at a time, so that their weights and exponentials stay in the first-level cache
_SAFE_EXPONENT = 30
_SHIFT, _HIGHEST, SUM = range(3)  # the rows of `sums`: of a column's logits, and exponentials


@jit
def _exponentials(
    columns: Floats2, weight: Floats2, bias: Floats, exps: Floats2, sums: Floats2, mean: Floats2
) -> None:
    """Fills `exps` [V, R] for the features `columns` [H, R], and `mean` with `weight.T @ exps`."""
    sums[_HIGHEST], sums[SUM] = -np.inf, 0
    for first in range(0, len(weight), _WORDS):
        last = first + _WORDS
        part, found, biases = weight[first:last], exps[first:last], bias[first:last]
        multiply_ahead(found, part, columns, False, weight[last : last + _WORDS])
        for at in range(0, exps.shape[1], WIDTH):
            shift, highest, some = load(sums, (_SHIFT, at)), load(sums, (_HIGHEST, at)), spread(0)
            for word in range(len(part)):
                logits = load(found, (word, at)) + biases[word]
                each = exp(logits - shift)
                store(found, (word, at), each)
                highest, some = maximum(highest, logits), some + each
            store(sums, (_HIGHEST, at), highest)
            store(sums, (SUM, at), load(sums, (SUM, at)) + some)
        if len(mean):
            multiply_ahead(mean, part.T, found, first > 0, exps[last : last + _WORDS])


class SoftmaxBlock(NamedTuple):
    """Room for the softmaxes of `ROWS` rows."""

    exps: Floats2  # [V, R]
    columns: Floats2  # [H, R] the features
    sums: Floats2
    mean: Floats2  # [H, R] `weight.T @ exps`, or empty where no gradient is needed


@jit
def empty_block(weight: Floats2, with_mean: bool) -> SoftmaxBlock:
    words, size = weight.shape
    mean = aligned(size if with_mean else 0, ROWS)
    return SoftmaxBlock(aligned(words, ROWS), aligned(size, ROWS), aligned(3, ROWS), mean)


@jit
def block_nll(
    features: Floats2,
    weight: Floats2,
    bias: Floats,
    targets: Ints,
    nll: Floats,
    block: SoftmaxBlock,
) -> int:
    """Fills `nll` and `block` for at most `ROWS` rows. Returns how many columns that takes."""
    exps, columns, sums, mean = block
    rows, size = features.shape
    width = -(-rows // WIDTH) * WIDTH
    # Shifting by the target's logit spares a pass for the highest, unless that is far above.
    for column in range(width):
        row = min(column, rows - 1)  # spare columns repeat the last row
        for at in range(size):
            columns[at, column] = features[row, at]
        nll[row] = dot(features[row], weight[targets[row]]) + bias[targets[row]]
        sums[_SHIFT, column] = nll[row]
    is_safe = False
    while not is_safe:
        _exponentials(columns[:, :width], weight, bias, exps[:, :width], sums, mean[:, :width])
        is_safe = True
        for column in range(width):
            if abs(sums[_HIGHEST, column] - sums[_SHIFT, column]) > _SAFE_EXPONENT:
                sums[_SHIFT, column], is_safe = sums[_HIGHEST, column], False
    for row in range(rows):
        loss = sums[_SHIFT, row] - nll[row] + np.log(sums[SUM, row])
        nll[row] = 0 if loss < 0 else loss
    return width


@Kernel
def cross_entropy(
    features: Floats2,
    weight: Floats2,
    bias: Floats,
    targets: Ints,
    nll: Floats,
    feature_grad: Floats2,
    weight_grad: Floats2,
    bias_grad: Floats,
) -> None:
    """Fills `nll` [R], and the gradients of its sum unless `feature_grad` is empty."""
    words, size = weight.shape
    block, inverse = empty_block(weight, len(feature_grad) > 0), aligned(1, ROWS)[0]
    exps, _, sums, mean = block
    scaled = aligned(ROWS, size + 16)[:, :size]  # rows a power of two apart would share cache sets
    bias_grad[:] = 0
    for top in range(0, len(features), ROWS):
        rows = min(ROWS, len(features) - top)
        width = block_nll(features[top : top + rows], weight, bias, targets[top:], nll[top:], block)
        if not len(feature_grad):
            continue

        inverse[:] = 0
        for column in range(rows):
            row, word = top + column, targets[top + column]
            inverse[column] = 1 / sums[SUM, column]
            exps[word, column] -= sums[SUM, column]
            set_scaled(scaled[column], inverse[column], features[row])
            for at in range(size):
                feature_grad[row, at] = mean[at, column] * inverse[column] - weight[word, at]
        # Backwards, since the last words' exponentials are still in the cache
        for first in range((words - 1) // _WORDS * _WORDS, -1, -_WORDS):
            last, upcoming = first + _WORDS, weight_grad[max(first - _WORDS, 0) : first]
            found = exps[first:last, :rows]
            multiply_ahead(weight_grad[first:last], found, scaled, top > 0, upcoming)
            for word in range(first, first + len(found)):
                some = spread(0)
                for at in range(0, width, WIDTH):
                    some += load(exps, (word, at)) * load(inverse, at)
                bias_grad[word] += total(some)
