"""How much memory this process can have, on a whole machine or in a container."""

import math
from pathlib import Path

import psutil

# A container's limit must be read from this file, since psutil sees only the host's memory.
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def total_memory() -> int:
    """Return the machine's bytes of memory and swap space, or a container's limit if lower."""
    return int(min(psutil.virtual_memory().total + psutil.swap_memory().total, _container_limit()))


def available_memory() -> int:
    """Return how many more bytes this process and its children can take without swapping."""
    left_in_container = _container_limit() - psutil.Process().memory_info().rss
    return int(min(psutil.virtual_memory().available, left_in_container))


def _container_limit() -> float:
    """Return the bytes that the container may use, which is infinity if there is no limit."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return math.inf if limit == "max" else int(limit)
