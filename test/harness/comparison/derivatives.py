"""A call's derivatives of first and second order, backward and forward, along seeded directions."""

from torch.autograd import forward_ad, grad

from bten._dtypes import INEXACT
from harness.operands import Operands


def leaves(call):
    return [t.clone().requires_grad_() for t in call.tensors if t.dtype in INEXACT]


def with_inputs(call, inputs):
    remaining = iter(inputs)
    return call.map(lambda t: next(remaining) if t.dtype in INEXACT else t)


def direction(tensor, seed):
    operands = Operands(tensor.dtype, device=tensor.device, seed=seed, tame=True)
    return operands.finite(*tensor.shape)


def derivatives(call, bind):
    inputs = leaves(call)
    output = bind(with_inputs(call, inputs))()
    weights = direction(output, 1).requires_grad_()
    first = grad(output, inputs, weights, create_graph=True, materialize_grads=True)
    # The term in `weights` keeps the sum differentiable where the first derivative is constant.
    energy = sum((g * direction(g, 2)).real.sum() for g in first) + weights.real.sum()
    second = grad(energy, [*inputs, weights], materialize_grads=True)
    with forward_ad.dual_level():
        duals = [
            forward_ad.make_dual(t.detach(), direction(t, 3 + i)) for i, t in enumerate(inputs)
        ]
        tangent = forward_ad.unpack_dual(bind(with_inputs(call, duals))()).tangent
    return {"first": first, "second": second, "forward": tangent}
