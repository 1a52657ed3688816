"""Several gloo processes on loopback."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist


def _process(rank, count, store, body):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group(
        "gloo", store.as_uri(), timedelta(minutes=2), world_size=count, rank=rank
    )
    body(rank)
    dist.barrier()
    dist.destroy_process_group()


def on_processes(count, body, folder):
    """Calls body(rank) in each. Starting them takes seconds, so one body makes many checks."""
    torch.multiprocessing.spawn(_process, (count, folder / "store", body), nprocs=count)
