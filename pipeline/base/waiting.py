"""How OpenMP's threads wait for each other.

By default they spin, which is fastest on an idle machine and twenty times slower beside one busy
core. So they spin only until this process is seen to wait for a core. Where the system does
not tell that, they always sleep soon.
"""

import ctypes
import os
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_SLEEP_SOON = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "1000"}  # read when torch loads
_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_WAITING = 0.25  # seconds a second that this process's threads may wait for a core


@cache
def yield_to_other_work() -> None:
    if _SLEEP_SOON.keys() & os.environ.keys():
        return
    if Path("/proc/self/schedstat").exists():
        threading.Thread(target=_watch, daemon=True).start()
    else:
        os.environ.update(_SLEEP_SOON)


def _seconds_waited() -> float:
    total = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError, IndexError):  # the thread has ended
            total += int(path.read_text().split()[1])
    return total / 1e9


def _watch() -> None:
    waited = _seconds_waited()
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        before, waited = waited, _seconds_waited()
        if waited - before > _MOST_WAITING * _SECONDS_BETWEEN_LOOKS and _stop_spinning():
            threading.Event().wait()  # the idle team lasts as long as this thread


def _stop_spinning() -> bool:
    """GNU's runtime hardly spins while it has more threads than CPUs, so give it an idle team."""
    try:
        runtime = ctypes.CDLL("libgomp.so.1", mode=os.RTLD_NOLOAD)
    except OSError:  # torch is not loaded
        return False
    runtime.GOMP_parallel(ctypes.CDLL(None).getpid, None, (os.cpu_count() or 1) + 1, 0)
    return True
