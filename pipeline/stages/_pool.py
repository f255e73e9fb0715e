"""Running jobs in processes side by side, as many as the cores and the memory allow."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

import joblib
import psutil

from pipeline.base.errors import UserError
from pipeline.base.snapshot import Snapshot, current_snapshot, use_snapshot
from pipeline.base.waiting import yield_to_other_work

log = logging.getLogger(__name__)

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # psutil sees only the host's memory


@dataclass(frozen=True)
class Job:
    name: str
    work: Callable[[], object]
    threads: int
    memory: int  # bytes
    then: "Job | None" = None  # joins the end of the queue when this one is done


def available_memory() -> int:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    available = psutil.virtual_memory().available
    return available if limit == "max" else min(available, int(limit))


def run_jobs(jobs: Sequence[Job]) -> None:
    """Start the jobs in their order. The first failure stops them all."""
    cores, total = joblib.cpu_count(), sum(1 + bool(job.then) for job in jobs)
    # A process keeps its memory between jobs, so each must have room for the largest.
    room = available_memory() // max(job.memory for job in jobs)
    processes = max(1, min(cores, room, len(jobs)))
    log.info("%d job(s), up to %d at a time", total, processes)
    waiting, finished = deque(jobs), 0
    running: dict[Future[object], Job] = {}

    def has_room_for(job: Job) -> bool:
        threads = job.threads + sum(each.threads for each in running.values())
        return not running or (len(running) < processes and threads <= cores)

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _start, (current_snapshot(),)) as pool:
        try:
            while waiting or running:
                while waiting and has_room_for(waiting[0]):
                    job = waiting.popleft()
                    running[pool.submit(job.work)] = job
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    future.result()
                    job, finished = running.pop(future), finished + 1
                    log.info("[%d/%d] %s is done", finished, total, job.name)
                    waiting += [job.then] if job.then else []
        except BrokenProcessPool:
            raise UserError(
                "A process was killed, perhaps for lack of memory. The same command goes on from "
                "here, and with LOKY_MAX_CPU_COUNT=1 in the environment it runs one at a time."
            ) from None
        finally:
            for process in multiprocessing.active_children() if finished < total else ():
                process.terminate()


def _start(snapshot: Snapshot) -> None:
    """Set a worker up as a command is, on its parent's code, and have it end with its parent."""
    use_snapshot(snapshot)
    gc.set_threshold(200_000)
    yield_to_other_work()
    logging.getLogger("pipeline").addHandler(logging.StreamHandler())
    logging.getLogger("pipeline").setLevel(logging.INFO)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
