"""Where training runs: one process, or several under torchrun; on CUDA when present."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as distributed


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


@contextmanager
def joined_workers() -> Iterator[Workers]:
    """Join torchrun's group, if there is one. It may be nested."""
    cuda = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if cuda else "cpu")
    count = int(os.environ.get("WORLD_SIZE", 1))
    joins = count > 1 and not distributed.is_initialized()
    if joins:
        if cuda:
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if cuda else "gloo")
    try:
        yield Workers(distributed.get_rank() if count > 1 else 0, count, device)
    finally:
        if joins:
            distributed.destroy_process_group()
