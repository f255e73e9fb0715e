"""Data-parallel training under torchrun. Without torchrun, a group of one."""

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
    """Each member reads every `size`-th lane of one shared schedule."""

    rank: int
    size: int
    device: torch.device

    @property
    def is_rank_zero(self) -> bool:
        """That process alone reads checkpoints, scores the dev split and writes files."""
        return self.rank == 0

    def add_up(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def add_up_gradients(self, parameters: list[nn.Parameter]) -> None:
        if self.size == 1:
            return
        grads = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        flat = self.add_up(torch.cat([grad.flatten() for grad in grads]))
        for each, grad in zip(parameters, flat.split([g.numel() for g in grads]), strict=True):
            each.grad = grad.view(each.shape)

    def from_rank_zero(self, value: T) -> T:
        box: list[Any] = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box, src=0)
        return box[0]


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


@contextmanager
def join_group(device: torch.device) -> Iterator[ProcessGroup]:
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
    """Run `python -m pipeline ARGUMENTS` in several processes that share this machine's cores."""
    threads = str(max(1, torch.get_num_threads() // processes))
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *meeting, "-m", "pipeline", *arguments]
    if subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": threads}).returncode:
        raise UserError("A training process failed; its message is above.")
