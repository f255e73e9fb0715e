"""What the benchmarks share: contenders that take turns, and a process per measurement.

A *contender* is one way to do the work that is timed. Contenders take turns, so that other work on
the machine slows them all alike. A *round* is one turn of each.
"""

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
# What a benchmark prints: for each thing that it timed, some numbers under their names.
BenchmarkFigures = dict[str, dict[str, float]]


def in_turns(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, np.ndarray]:
    """Call the functions in turn, `rounds` times, and return by name the seconds of each call.

    One more round comes first to warm them up, and is not counted.
    """
    seconds = {name: np.zeros(1 + rounds) for name in contenders}
    for turn in range(1 + rounds):
        for name, run in contenders.items():
            start = clock()
            run()
            seconds[name][turn] = clock() - start
    return {name: all_rounds[1:] for name, all_rounds in seconds.items()}


def median_ratio(numerators: np.ndarray | float, denominators: np.ndarray) -> float:
    """Return the median of `numerators / denominators`, to two decimals."""
    return round(float(np.median(numerators / denominators)), 2)


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)`, called in a new process so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory_mb() -> int:
    """Return the most memory that this process has held at once so far, in units of 2^20 bytes."""
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, `ru_maxrss` would start from the parent's peak.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) // 1024
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset // 2**20
    import resource  # Windows lacks this module.

    # macOS counts in bytes, and other systems in kilobytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // 2**20 if sys.platform == "darwin" else peak // 1024
