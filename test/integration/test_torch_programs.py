"""torch's ModuleInfo samples, and the OpInfo samples of all its other operators, with bten enabled.

They reach bten from inside aten's composites and backward formulas.
"""

import copy
from functools import partial

import pytest
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from bten._dtypes import DTYPES, dtype_name
from harness.call_paths import rerouted, rerouted_calls
from harness.case import naming
from harness.comparison.chains import assert_chains_agree
from harness.comparison.derivatives import direction
from harness.comparison.torch_samples import MODULE_INFOS, OP_INFOS, label

pytestmark = [pytest.mark.usefixtures("aten_beside_drop_in"), pytest.mark.filterwarnings("ignore")]

_QUICK_SAMPLES = 2


def _needing_grad(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor) and leaf.requires_grad]


def _with_gradients(result, inputs):
    outputs = [output for output in _needing_grad(result) if output.layout == torch.strided]
    inputs = _needing_grad(inputs)
    if not outputs or not inputs:
        return result, ()
    weights = [direction(output, seed) for seed, output in enumerate(outputs)]
    return result, torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def _seeded(run):
    torch.default_generator.manual_seed(0)
    return run()


def _compare(run, tally):
    want, before = _seeded(run), rerouted_calls()
    got = rerouted(partial(_seeded, run))
    tally["samples"] += 1
    if calls := rerouted_calls() - before:
        assert_chains_agree(got, want)
        tally.update({"samples that reach bten": 1, "calls of bten": calls})


def _train_step(module, arguments):
    module = copy.deepcopy(module)
    # Some modules write to their input, which a leaf does not allow.
    args, kwargs = tree_map_only(Tensor, Tensor.clone, arguments)
    result = module(*args, **kwargs)
    return _with_gradients(result, (arguments, [*module.parameters()])), [*module.buffers()]


@pytest.mark.parametrize("info", MODULE_INFOS, ids=lambda info: info.name)
def test_modules(info, tally, full):
    for dtype in (torch.float64, torch.float32) if full else (torch.float32,):
        for training in (True, False) if full and info.train_and_eval_differ else (True,):
            torch.manual_seed(0)
            samples = info.module_inputs_func(
                info, device="cpu", dtype=dtype, requires_grad=True, training=training
            )
            for number, sample in enumerate(samples if full else samples[:_QUICK_SAMPLES]):
                built, given = sample.constructor_input, sample.forward_input
                if given is not None:
                    module = info.module_cls(*built.args, **built.kwargs).to(dtype).train(training)
                    with naming(dtype_name(dtype), f"{training=}", f"sample {number}", sample.desc):
                        _compare(partial(_train_step, module, (given.args, given.kwargs)), tally)
    assert tally["samples"]
    tally["ModuleInfos"] += 1


def _differentiated(info, sample):
    leaves = (sample.input, sample.args, sample.kwargs)
    # Some operators write to an argument, such as a running mean.
    first, args, kwargs = tree_map_only(
        Tensor, lambda x: x if x.requires_grad else x.clone(), leaves
    )
    result = sample.output_process_fn_grad(info.op(first, *args, **kwargs))
    return _with_gradients(result, leaves)


def _is_repeatable(info):
    return "empty" not in info.name and info.supported_dtypes("cpu")


@pytest.mark.full
@pytest.mark.parametrize("info", list(filter(_is_repeatable, OP_INFOS)), ids=label)
def test_operators(info, tally):
    preferred = (torch.float64, torch.float32, torch.complex128, torch.int64)
    dtype = next(d for d in (*preferred, *DTYPES) if info.supports_dtype(d, "cpu"))
    has_gradient = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    for number, sample in enumerate(info.sample_inputs("cpu", dtype, requires_grad=has_gradient)):
        with naming(dtype_name(dtype), f"sample {number}"):
            _compare(partial(_differentiated, info, sample), tally)
    tally["OpInfos"] += 1
