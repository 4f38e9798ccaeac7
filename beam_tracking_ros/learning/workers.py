"""Where training runs: one process, or several under torchrun; on CUDA when present."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed

from beam_tracking_ros.common.errors import InputError

PATIENCE = timedelta(hours=2)  # workers wait while the slowest reads its bags; torchrun tells of deaths


@dataclass(frozen=True)
class Workers:
    rank: int
    count: int
    device: torch.device

    @property
    def leads(self) -> bool:
        """Only the leader writes files and prints."""
        return self.rank == 0

    def from_leader(self, value: Any) -> Any:
        """The leader's value on every worker, so that all take the same decision."""
        if self.count == 1:
            return value
        shared = [value]
        distributed.broadcast_object_list(shared)
        return shared[0]

    def agree(self, value: Any) -> bool:
        """Whether every worker has this value."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return all(each == value for each in values)

    @property
    def mixed_precision(self) -> bool:
        """bfloat16 needs no loss scaling, but GPUs before Ampere only emulate it."""
        return self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def joined_workers() -> Iterator[Workers]:
    """Join torchrun's group, if there is one. It may be nested."""
    cuda = torch.cuda.is_available()
    device = _own_gpu() if cuda else torch.device("cpu")
    count = int(os.environ.get("WORLD_SIZE", 1))
    joins = count > 1 and not distributed.is_initialized()
    if joins:
        if cuda:
            torch.cuda.set_device(device)
        shared, rank, _ = next(distributed.rendezvous("env://", timeout=PATIENCE))
        own = distributed.PrefixStore(_name_of_this_attempt(shared, rank, count), shared)
        backend = "nccl" if cuda else "gloo"
        distributed.init_process_group(backend, store=own, rank=rank, world_size=count, timeout=PATIENCE)
    try:
        # Each operation waits for its slowest thread, so one that must share a core holds up all the others.
        with at_most_threads((os.cpu_count() or 1) // 2):
            yield Workers(distributed.get_rank() if count > 1 else 0, count, device)
    finally:
        if joins:
            distributed.destroy_process_group()


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """Unless the user has set their number. It never follows the load, which would change the model."""
    before = torch.get_num_threads()
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(min(before, max(count, 1)))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _own_gpu() -> torch.device:
    """NCCL does not let two workers share one."""
    index, gpus = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    workers_here = max(int(os.environ.get("LOCAL_WORLD_SIZE", 1)), index + 1)
    if workers_here > gpus:
        raise InputError(
            f"{workers_here} workers on this machine need a GPU each, and it shows {gpus}: give torchrun "
            f"--nproc-per-node {gpus}, or train on the CPU with CUDA_VISIBLE_DEVICES=''"
        )
    return torch.device("cuda", index)


def _name_of_this_attempt(shared: distributed.Store, rank: int, count: int) -> str:
    """torchrun keeps its key-value store over restarts, so workers would dial their dead predecessors.

    Its count of restarts differs between machines. So each worker draws a ticket, and the leader answers it.
    """
    if rank:
        name = shared.get(f"beamtrack/ticket/{shared.add('beamtrack/tickets', 1)}").decode()
        shared.add(f"{name}/joined", 1)
        return name
    name, answered = f"beamtrack/{uuid.uuid4().hex}", 0
    deadline = time.monotonic() + PATIENCE.total_seconds()
    while shared.add(f"{name}/joined", 0) < count - 1:
        if time.monotonic() > deadline:
            raise InputError(f"not all of the {count} workers have joined: look at the other machines' logs")
        while answered < shared.add("beamtrack/tickets", 0):
            answered += 1
            shared.set(f"beamtrack/ticket/{answered}", name)
        time.sleep(0.02)
    return name
