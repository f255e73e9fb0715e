"""A softmax layer's cross-entropy and its gradients, for one block of rows after another.

A block's exponentials are held as [word, row], so the weights are read as they are stored. A row of
the features is thus a column of the block.

Shapes: R rows, H the size of a state, V the vocabulary.
"""

from typing import NamedTuple

import numpy as np

from pipeline.kernels.compiled.jit import Floats, Floats2, Ints, Kernel, jit
from pipeline.kernels.compiled.products import aligned, dot, multiply_ahead, set_scaled
from pipeline.kernels.compiled.vectors import WIDTH, exp, load, maximum, spread, store, total

# How many rows of features a block holds.
ROWS = 64
# How many words are taken at a time, so that their weights and exponentials stay in the first-level
# cache.
_WORDS = 48
# How far a row's highest logit may lie from its shift before the exponentials are computed again.
_SAFE_EXPONENT = 30
# The rows of `SoftmaxBlock.sums`. For each column, they hold what is subtracted from its logits,
# its highest logit, and the sum of its exponentials.
_SHIFT, _HIGHEST, SUM = range(3)


@jit
def _exponentials(
    columns: Floats2, weight: Floats2, bias: Floats, exps: Floats2, sums: Floats2, mean: Floats2
) -> None:
    """Fill `exps` [word, row] with a softmax's numerators, exp(logit - shift).

    The logits are `weight @ columns + bias`, for the features `columns` [H, row]. The shifts are
    read from the first row of `sums`, whose other two get the highest logits and the sums of the
    numerators. Unless `mean` is empty, it gets `weight.T @ exps`.
    """
    sums[_HIGHEST], sums[SUM] = -np.inf, 0
    for first in range(0, len(weight), _WORDS):
        last = first + _WORDS
        part, part_exps, biases = weight[first:last], exps[first:last], bias[first:last]
        multiply_ahead(part_exps, part, columns, False, weight[last : last + _WORDS])
        for offset in range(0, exps.shape[1], WIDTH):
            shift, highest, exp_sum = (
                load(sums, (_SHIFT, offset)),
                load(sums, (_HIGHEST, offset)),
                spread(0),
            )
            for word in range(len(part)):
                logits = load(part_exps, (word, offset)) + biases[word]
                exponentials = exp(logits - shift)
                store(part_exps, (word, offset), exponentials)
                highest, exp_sum = maximum(highest, logits), exp_sum + exponentials
            store(sums, (_HIGHEST, offset), highest)
            store(sums, (SUM, offset), load(sums, (SUM, offset)) + exp_sum)
        if len(mean):
            multiply_ahead(mean, part.T, part_exps, first > 0, exps[last : last + _WORDS])


class SoftmaxBlock(NamedTuple):
    """Scratch space for the softmaxes of `ROWS` rows."""

    exps: Floats2  # [V, R] exp(logit - shift) of each word
    columns: Floats2  # [H, R] the features, transposed
    sums: Floats2  # [3, R] in the rows `_SHIFT`, `_HIGHEST` and `SUM`
    mean: Floats2  # [H, R] `weight.T @ exps`, or empty where no gradient is needed


@jit
def empty_block(weight: Floats2, with_mean: bool) -> SoftmaxBlock:
    """Return uninitialised scratch arrays for computing `ROWS` softmaxes at once.

    They fit an output layer with `weight` [vocabulary, hidden]. Only if `with_mean` is True is
    there room for `mean`, the weights summed by exp(logit), which the gradients need.
    """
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
    """Fill `nll` with a softmax layer's -log p(target) for at most `ROWS` rows of `features`.

    The scratch `block` is left with the softmax's numerators and their sums, in a column per row.
    Return how many columns are used: the number of rows, rounded up to a multiple of `WIDTH`, the
    size of a vector register.
    """
    exps, columns, sums, mean = block
    rows, size = features.shape
    width = -(-rows // WIDTH) * WIDTH
    # Shifting by the target's logit spares a pass for the highest, unless that is far above.
    for column in range(width):
        row = min(column, rows - 1)  # spare columns repeat the last row
        for dimension in range(size):
            columns[dimension, column] = features[row, dimension]
        # Until the last loop, `nll` holds the target's logit.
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
    """Fill `nll` with a softmax layer's -log p(target) for each row of `features`.

    The three `_grad` arrays get the gradients of the summed loss with respect to the features, the
    weight and the bias. If `feature_grad` is empty, no gradient is computed.
    """
    words, size = weight.shape
    block, inverse_sums = empty_block(weight, len(feature_grad) > 0), aligned(1, ROWS)[0]
    exps, _, sums, mean = block
    # The rows are padded, since rows a power of two apart would share cache sets.
    scaled = aligned(ROWS, size + 16)[:, :size]
    bias_grad[:] = 0
    for top in range(0, len(features), ROWS):
        rows = min(ROWS, len(features) - top)
        width = block_nll(features[top : top + rows], weight, bias, targets[top:], nll[top:], block)
        if not len(feature_grad):
            continue

        inverse_sums[:] = 0
        for column in range(rows):
            row, word = top + column, targets[top + column]
            inverse_sums[column] = 1 / sums[SUM, column]
            # Now `exps` over its sum is the logits' gradient: the softmax, minus 1 at the target.
            exps[word, column] -= sums[SUM, column]
            set_scaled(scaled[column], inverse_sums[column], features[row])
            for offset in range(size):
                feature_grad[row, offset] = (
                    mean[offset, column] * inverse_sums[column] - weight[word, offset]
                )
        # The words are taken backwards, since the last ones' exponentials are still in the cache.
        for first in range((words - 1) // _WORDS * _WORDS, -1, -_WORDS):
            last, upcoming = first + _WORDS, weight_grad[max(first - _WORDS, 0) : first]
            part_exps = exps[first:last, :rows]
            multiply_ahead(weight_grad[first:last], part_exps, scaled, top > 0, upcoming)
            for word in range(first, first + len(part_exps)):
                partial_sums = spread(0)
                for offset in range(0, width, WIDTH):
                    partial_sums += load(exps, (word, offset)) * load(inverse_sums, offset)
                bias_grad[word] += total(partial_sums)
