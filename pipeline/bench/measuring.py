"""What the benchmarks share: contenders that take turns, and a process per measurement."""

import multiprocessing
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil

T = TypeVar("T")
BenchmarkFigures = dict[str, dict[str, float]]


def in_turns(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, np.ndarray]:
    """Each contender's seconds in every round, after one round that warms them up."""
    seconds = {name: np.zeros(1 + rounds) for name in contenders}
    for turn in range(1 + rounds):
        for name, run in contenders.items():
            start = clock()
            run()
            seconds[name][turn] = clock() - start
    return {name: own[1:] for name, own in seconds.items()}


def median_ratio(above: np.ndarray | float, below: np.ndarray) -> float:
    return round(float(np.median(above / below)), 2)


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    """So that a measurement's peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory_mb() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss starts from the parent's
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) // 1024
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset // 2**20
    import resource  # Windows has none

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // 2**20 if sys.platform == "darwin" else peak // 1024
