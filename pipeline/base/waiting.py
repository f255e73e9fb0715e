"""How PyTorch's OpenMP threads wait for each other.

By default they spin: they wait in a busy loop. That is fastest on an idle machine, and twenty times
slower if another program keeps one core busy. So we let them spin only until this process is seen
to wait for a core. Only Linux reports such waiting, so elsewhere they always go to sleep soon.
"""

import ctypes
import os
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

# OpenMP reads these environment variables once, when torch loads.
_SLEEP_SOON = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "1000"}
_SECONDS_BETWEEN_LOOKS = 0.5
# The machine counts as busy if our threads wait for a core for more than this share of the time.
_MOST_WAITING = 0.25


@cache
def yield_to_other_work() -> None:
    """Arrange that OpenMP's threads do not spin while other programs need the cores.

    Call it before torch is imported. It does nothing if the user has set OpenMP's own variables.
    """
    if _SLEEP_SOON.keys() & os.environ.keys():
        return
    if Path("/proc/self/schedstat").exists():
        threading.Thread(target=_watch, daemon=True).start()
    else:
        os.environ.update(_SLEEP_SOON)


def _seconds_waited() -> float:
    """Return the seconds that this process's living threads have spent waiting for a core."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError, IndexError):  # The thread has ended meanwhile.
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9


def _watch() -> None:
    """Watch how long this process waits for cores, and end OpenMP's busy-waiting if too long.

    It never returns.
    """
    waited = _seconds_waited()
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        before, waited = waited, _seconds_waited()
        if waited - before > _MOST_WAITING * _SECONDS_BETWEEN_LOOKS and _stop_spinning():
            threading.Event().wait()  # The idle threads last only as long as this one does.


def _stop_spinning() -> bool:
    """Make GNU's OpenMP stop spinning, and return False if it is not loaded.

    It hardly spins while it has more threads than there are CPUs, so we start that many idle ones.
    """
    try:
        runtime = ctypes.CDLL("libgomp.so.1", mode=os.RTLD_NOLOAD)
    except OSError:  # Torch has not loaded GNU's OpenMP, or not yet.
        return False
    # Each new thread calls `getpid`, which does no harm, and then stays idle.
    runtime.GOMP_parallel(ctypes.CDLL(None).getpid, None, (os.cpu_count() or 1) + 1, 0)
    return True
