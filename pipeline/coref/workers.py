"""Sharing out the encoder's windows among the processor's cores.

PyTorch would split each operation among its threads, which then wait for each other at its end, and
may round differently when there are more of them. Here each *worker* is a thread that reads whole
windows by itself. So the result is the same for any number of workers, and they all share one copy
of the weights.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from pipeline.base.memory import available_memory

_Result = TypeVar("_Result")

_BYTES_PER_WORKER = 250_000_000  # This leaves room for encoders larger than RoBERTa's base model.
# With this many tasks in hand for each worker, none runs dry while the caller uses a result.
_TASKS_PER_WORKER = 3


def worker_count() -> int:
    """Return how many worker threads to run at once, which is at least 1.

    That is PyTorch's number of threads, or less if the cores or the free memory allow less.
    """
    import joblib

    room = available_memory() // _BYTES_PER_WORKER
    # Unlike PyTorch, joblib knows a container's share of the cores.
    limits = torch.get_num_threads(), joblib.cpu_count(), room
    return max(1, min(limits))


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Make PyTorch do each operation of the block, and of workers started in it, on one thread."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def results_in_order(
    tasks: Iterable[Callable[[], _Result]], workers: int
) -> Generator[_Result, None, None]:
    """Yield what each of `tasks` returns, in their order, while workers run the next few.

    A single worker is the caller's own thread. Closing the iterator drops the tasks that have not
    begun, and waits for the others.
    """
    if workers == 1:
        yield from (task() for task in tasks)
        return
    # Some of PyTorch's libraries keep their number of threads apart for each calling thread.
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    pending: deque[Future[_Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(task))
            if len(pending) >= _TASKS_PER_WORKER * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
