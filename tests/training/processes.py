"""Running a test's function in processes of its own, without importing torch again."""

import multiprocessing
import os
import socket
import sys

import torch

# Neither CUDA nor macOS's libraries survive a fork.
_CAN_FORK = sys.platform == "linux" and not torch.cuda.is_available()
_CONTEXT = multiprocessing.get_context("fork" if _CAN_FORK else "spawn")


def _call(function, arguments, folder, variables):
    os.chdir(folder)
    os.environ.update(variables)
    torch.set_num_threads(1)  # a fork has none of its parent's threads
    function(*arguments)


def _exit_codes(function, arguments, places):
    processes = [_CONTEXT.Process(target=_call, args=(function, arguments, *at)) for at in places]
    for process in processes:
        process.start()
    try:
        for process in processes:
            process.join(180)
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            process.kill()


def run_apart(folder, function, *arguments):
    """Return the exit code."""
    return _exit_codes(function, arguments, [(folder, {})])[0]


def run_on_nodes(folders, function, *arguments):
    """A process in each folder, with the variables that torchrun gives to each node's."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "TORCHELASTIC_RUN_ID": "none"}
    shared |= {"WORLD_SIZE": str(len(folders)), "LOCAL_RANK": "0"}
    places = [(folder, shared | {"RANK": str(rank)}) for rank, folder in enumerate(folders)]
    assert _exit_codes(function, arguments, places) == [0] * len(folders)
