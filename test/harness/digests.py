"""Checksums of results, by which processes on different instruction sets are compared."""

import json
import zlib

import torch

import bten
from bten._check.agreement import kind_of
from bten._dtypes import DTYPES
from cases import CASES
from harness.blas import calls_blas, own_bfloat16_products
from harness.samples import samples
from harness.verify import result_bytes, verify

_MAY_DIFFER = ("math", "complex math", "fast math")


def _digest(tensor):
    return zlib.crc32(result_bytes(tensor).numpy())


def _variants(case):
    if case.op.startswith("empty"):
        return []
    return case.variants() if case.sweep else case.variants()[case.seed % 3 :: 3]


@own_bfloat16_products()
def digests():
    """Results whose bits may depend on the instruction set are verified here instead."""
    found = {}
    for case in CASES:
        for variant in _variants(case):
            call = case.call(variant)
            result = call.on_bten()()
            takes_exp = call.name == "scatter_softmax"
            if kind_of(call, result.dtype) in _MAY_DIFFER or takes_exp or calls_blas(call):
                verify(case, variant)
            else:
                found[f"{case}: {variant}"] = _digest(result)
    for source in DTYPES:
        for target in DTYPES:
            found[f"cast {source} to {target}"] = _digest(bten.cast(samples(source), target))
        for predicate in (bten.isnan, bten.isinf, bten.isfinite):
            found[f"{predicate.__name__} {source}"] = _digest(predicate(samples(source)))
    return found


if __name__ == "__main__":
    print(json.dumps({"instruction set": torch.ops.bten._cpu_isa(), "digests": digests()}))
