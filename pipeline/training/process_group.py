"""Data-parallel training, in which several processes share each batch.

torchrun starts the processes. Without it, the same code runs in a group of one.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from pipeline.base.errors import UserError

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those that train one model together.

    All follow one schedule of batches, and each reads every `size`-th row of a batch. The methods
    wait for each other, so every process must call them in the same order.
    """

    rank: int  # this process's number, from 0
    size: int  # the number of processes
    device: torch.device

    @property
    def is_rank_zero(self) -> bool:
        """Return whether this is the process that scores the dev split and handles the files."""
        return self.rank == 0

    def add_up(self, tensor: Tensor) -> Tensor:
        """Replace `tensor`, in place, by its sum over all processes, and return it."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def add_up_gradients(self, parameters: list[nn.Parameter]) -> None:
        """Replace each parameter's gradient by its sum over all processes."""
        if self.size == 1:
            return
        gradients = [
            torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            for parameter in parameters
        ]
        # All gradients travel as one flat tensor, so that an update takes a single exchange.
        total = self.add_up(torch.cat([gradient.flatten() for gradient in gradients]))
        parts = total.split([gradient.numel() for gradient in gradients])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.grad = part.view(parameter.shape)

    def from_rank_zero(self, value: T) -> T:
        """Return, in every process, the `value` that the process of rank zero has passed."""
        box: list[Any] = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, src=0)
        return box[0]


def under_torchrun() -> bool:
    """Return whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


@contextmanager
def join_group(device: torch.device) -> Iterator[ProcessGroup]:
    """Yield this process's ProcessGroup, which is a group of one unless torchrun started it.

    Under torchrun with CUDA, each process takes the GPU with its number on its machine.
    """
    if not under_torchrun():
        yield ProcessGroup(0, 1, device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()


def launch_group(processes: int, arguments: list[str]) -> None:
    """Run `python -m pipeline ARGUMENTS` in several processes that share this machine's cores.

    It waits for them to end, and raises UserError if one fails.
    """
    threads = str(max(1, torch.get_num_threads() // processes))
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
    # Port 0 takes any free port, so that several groups can run on one machine.
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *rendezvous, "-m", "pipeline", *arguments]
    if subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": threads}).returncode:
        raise UserError("A training process failed; its message is above.")
