"""Whether other work is taking the processors that a timing needs."""

import time

import torch

_SECONDS, _ELEMENTS_EACH, _ENOUGH = 0.2, 1 << 18, 0.8


def share_of_processors() -> float:
    """Keeps all of torch's threads at work for a moment, and says how much of it they could run."""
    threads = torch.get_num_threads()
    angles = torch.full([threads * _ELEMENTS_EACH], 0.5, dtype=torch.float64, device="cpu")
    results = angles.erfinv()
    started, used = time.perf_counter(), time.process_time()
    while (elapsed := time.perf_counter() - started) < _SECONDS:
        torch.erfinv(angles, out=results)
    return min(1.0, (time.process_time() - used) / (elapsed * threads))


def complaint(share: float) -> str | None:
    if share >= _ENOUGH:
        return None
    return (
        "This machine is too busy for these timings to mean much: torch's threads could run for "
        f"only {share:.0%} of the time. That has no effect on whether results agree. Wait until it "
        "is idle, or set OMP_NUM_THREADS to the number of free cores."
    )
