"""How long ago each mention's entity was last seen."""

from collections.abc import Mapping

import numpy as np


def distances(rows: Mapping[str, np.ndarray]) -> np.ndarray:
    """At each mention token, the tokens since its entity's last one; 0 if there was none."""
    result = np.zeros(len(rows["token"]), dtype=int)
    latest: dict[tuple[int, int], int] = {}
    for index in np.flatnonzero(rows["entity"]).tolist():
        entity = rows["document"][index], rows["entity"][index]
        result[index] = index - latest.get(entity, index)
        latest[entity] = index
    return result
