"""The places where kernels run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    name: str
    holds_tensors_on: str
    computes_like: str  # the column of the tolerance table
    runs_large_cases: bool = True


CPU = Device("cpu", holds_tensors_on="cpu", computes_like="cpu")
DEVICES = [CPU]
