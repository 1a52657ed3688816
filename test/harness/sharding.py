"""Compares a function of DTensors with the same function of whole tensors."""

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.testing import assert_close

import bten
from bten._dtypes import INEXACT
from harness.case import naming

WHOLE, ROWS, COLUMNS = Replicate(), Shard(0), Shard(1)


def place(mesh, tensor, *placements):
    placed = distribute_tensor(tensor.detach().clone(), mesh, placements, src_data_rank=None)
    return placed.requires_grad_(tensor.requires_grad)


def pending(mesh, parts, reduce="sum"):
    """A `Partial` DTensor, of which each process holds one of `parts`."""
    return DTensor.from_local(parts[mesh.get_local_rank()].clone(), mesh, [Partial(reduce)])


def compare(mesh, function, *operands, on_parts=None):
    """Each operand is a tensor and its placements. Returns the DTensors: result, then gradients."""
    plain = [tensor.clone().requires_grad_(tensor.dtype in INEXACT) for tensor, *_ in operands]
    placed = [
        place(mesh, tensor, *rest) for tensor, (_, *rest) in zip(plain, operands, strict=True)
    ]
    with naming(*(f"{list(each.shape)} {each.placements}" for each in placed)):
        want, got = function(*plain), (on_parts or function)(*placed)
        assert got.shape == want.shape
        assert_close(got.full_tensor(), want)
        for result in (want, got):
            bten.sum(bten.mul(result, result)).backward()
        gradients = [each.grad for each in placed if each.requires_grad]
        assert_close(
            [each.full_tensor() for each in gradients],
            [each.grad for each in plain if each.requires_grad],
        )
    return got, *gradients


def graph():
    """Features of 9 nodes, and 31 weighted edges to the first 7."""
    return (
        torch.randn(9, 6).double(),
        torch.randint(9, (31,)),
        torch.randint(7, (31,)),
        torch.rand(31).double(),
    )
