"""EntityNLM's update of an entity's vector through a window (thesis eq. 4.15), and its gradients.

Shapes: B documents, T tokens, C slots (one per referent), H the size of a state. `pool`
[B, C + T, H] holds each slot's vector before the window, and then a row per token.
"""

import numpy as np

from pipeline.kernels.compiled.jit import Floats3, Ints2, Kernel
from pipeline.kernels.compiled.products import add_scaled, dot, set_scaled


@Kernel
def forward(pool: Floats3, queries: Floats3, entity: Ints2, source: Ints2, kept: Floats3) -> None:
    """Blend each token's state into its entity's vector by a gate, in order and in place.

    `pool` [document, referent + token, H] holds the entities' starting vectors and then the tokens'
    states. Each state is replaced by its entity's unit vector after that token, unless its `entity`
    is 0. For `backward`, note the row that each token updated in `source` [B, T], and its gate and
    norm in `kept` [B, T, 2].
    """
    slots = pool.shape[1] - entity.shape[1]
    for lane in range(len(pool)):
        # For each slot, the row that holds its latest vector.
        latest = np.arange(slots)
        for token in range(entity.shape[1]):
            slot = entity[lane, token]
            if slot:
                old, new = pool[lane, latest[slot]], pool[lane, slots + token]
                keep = 1 / (1 + np.exp(-np.float64(dot(queries[lane, token], old))))
                set_scaled(new, 1 - keep, new)
                add_scaled(new, keep, old)
                norm = np.sqrt(dot(new, new))
                set_scaled(new, 1 / norm, new)
                source[lane, token] = latest[slot]
                latest[slot] = slots + token
                kept[lane, token, 0], kept[lane, token, 1] = keep, norm


@Kernel
def backward(
    pool: Floats3,
    states: Floats3,
    queries: Floats3,
    source: Ints2,
    kept: Floats3,
    pool_grad: Floats3,
    query_grad: Floats3,
) -> None:
    """Backpropagate through the gated updates of entity vectors that `forward` made.

    `pool_grad` turns, in place, from the gradient of the updated vectors into that of the starting
    vectors and the tokens' states. `query_grad` gets that of the gates' `queries`. `pool`, `source`
    and `kept` are as `forward` left them.
    """
    slots = pool.shape[1] - source.shape[1]
    for lane in range(len(pool)):
        for token in range(source.shape[1] - 1, -1, -1):
            row = source[lane, token]
            if row:
                keep, norm = kept[lane, token, 0], kept[lane, token, 1]
                old, new = pool[lane, row], pool[lane, slots + token]
                grad = pool_grad[lane, slots + token]
                # Normalising removes the part of the gradient that lies along the result.
                add_scaled(grad, -dot(grad, new), new)
                gate_logit_grad = (
                    (dot(grad, old) - dot(grad, states[lane, token])) * keep * (1 - keep) / norm
                )
                add_scaled(pool_grad[lane, row], keep / norm, grad)
                add_scaled(pool_grad[lane, row], gate_logit_grad, queries[lane, token])
                set_scaled(query_grad[lane, token], gate_logit_grad, old)
                set_scaled(grad, (1 - keep) / norm, grad)
