"""EntityNLM's update of an entity's vector through a window, and its gradients.

`pool` [B, C + T, H] holds each slot's vector before the window, and then a row per token.
"""

import numpy as np

from pipeline.kernels.compiled.jit import Floats3, Ints2, Kernel
from pipeline.kernels.compiled.products import add_scaled, dot, set_scaled


@Kernel
def forward(pool: Floats3, queries: Floats3, entity: Ints2, source: Ints2, kept: Floats3) -> None:
    """Turns the states in the tokens' rows into vectors. Notes the row that each updates in
    `source`, and its gate and norm in `kept` [B, T, 2].
    """
    slots = pool.shape[1] - entity.shape[1]
    for lane in range(len(pool)):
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
    of_pool: Floats3,
    of_queries: Floats3,
) -> None:
    """Turns `of_pool`, the gradient of the results, into that of the inputs."""
    slots = pool.shape[1] - source.shape[1]
    for lane in range(len(pool)):
        for token in range(source.shape[1] - 1, -1, -1):
            row = source[lane, token]
            if row:
                keep, norm = kept[lane, token, 0], kept[lane, token, 1]
                old, new = pool[lane, row], pool[lane, slots + token]
                grad = of_pool[lane, slots + token]
                add_scaled(grad, -dot(grad, new), new)
                of_gate = (
                    (dot(grad, old) - dot(grad, states[lane, token])) * keep * (1 - keep) / norm
                )
                add_scaled(of_pool[lane, row], keep / norm, grad)
                add_scaled(of_pool[lane, row], of_gate, queries[lane, token])
                set_scaled(of_queries[lane, token], of_gate, old)
                set_scaled(grad, (1 - keep) / norm, grad)
