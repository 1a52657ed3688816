"""Checksums of results, by which processes on different instruction sets are compared."""

import json
import platform
import sys
import zlib

import torch

import bten
from bten._check.agreement import kind_of
from bten._dtypes import DTYPES, INEXACT
from cases import CASES
from harness.blas import calls_blas, own_bfloat16_products
from harness.samples import samples
from harness.verify import result_bytes, verify

_MAY_DIFFER = ("math", "complex math", "fast math")
_FOLLOWS_ATEN = torch.float64, torch.float16  # a cast that it rounds once on Arm


def _digest(tensor, any_nan=False):
    """With `any_nan`, the sign and payload of a NaN do not count."""
    octets = result_bytes(tensor)
    if any_nan and tensor.dtype in INEXACT:
        parts = octets.view(tensor.dtype.to_real())
        is_nan = parts.float().isnan().repeat_interleave(parts.itemsize)
        octets = octets.masked_fill(is_nan, 0xFF)
    return zlib.crc32(octets.numpy())


def _variants(case):
    if case.op.startswith("empty"):
        return []
    return case.variants() if case.sweep else case.variants()[case.seed % 3 :: 3]


@own_bfloat16_products()
def digests(between_architectures=False):
    """Results whose bits may depend on the instruction set are verified here instead.

    x86-64 and Arm make different NaNs, so between them only those of a cast have to match.
    """
    found = {}
    for case in CASES:
        for variant in _variants(case):
            call = case.call(variant)
            result = call.on_bten()()
            takes_exp = call.name == "scatter_softmax"
            if kind_of(call, result.dtype) in _MAY_DIFFER or takes_exp or calls_blas(call):
                verify(case, variant)
            else:
                found[f"{case}: {variant}"] = _digest(result, between_architectures)
    for source in DTYPES:
        for target in DTYPES:
            if between_architectures and (source.to_real(), target.to_real()) == _FOLLOWS_ATEN:
                continue
            found[f"cast {source} to {target}"] = _digest(bten.cast(samples(source), target))
        for predicate in (bten.isnan, bten.isinf, bten.isfinite):
            found[f"{predicate.__name__} {source}"] = _digest(predicate(samples(source)))
    return found


if __name__ == "__main__":
    print(
        json.dumps(
            {
                "machine": platform.machine(),
                "instruction set": torch.ops.bten._cpu_isa(),
                "digests": digests("--between-architectures" in sys.argv),
            }
        )
    )
