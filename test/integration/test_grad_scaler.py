"""`bten.GradScaler` beside `torch.amp.GradScaler`."""

import math
import pickle
import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import bten
from harness.devices import CPU

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.deselect_if(
        lambda device=CPU, **_: device.name != device.holds_tensors_on,
        reason="the scaler is Python, so the host executor adds nothing",
    ),
]

SCALERS = (bten.GradScaler, torch.amp.GradScaler)
OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.5),
    "adam": lambda weights: torch.optim.Adam(weights, lr=0.1),
    "fused sgd": lambda weights: torch.optim.SGD(weights, lr=0.1, fused=True),
    "fused adam": lambda weights: torch.optim.Adam(weights, lr=0.1, fused=True),
}


@pytest.fixture
def place(device):
    return device.name


def sgd_step(scaler, gradient, place="cpu"):
    """Returns a weight of 1 after a step at a learning rate of 0.5."""
    weight = torch.ones((), device=place, requires_grad=True)
    scaler.scale(weight * gradient).backward()
    scaler.step(torch.optim.SGD([weight], lr=0.5))
    scaler.update()
    return weight.item()


def train(scaler, make_optimizer, place, clip):
    torch.manual_seed(0)
    narrow = torch.bfloat16 if place == "cpu" else torch.float32  # aten's GPU kernel lacks it
    weights = [
        torch.randn(5, 7, device=place),
        torch.randn(4, 3, device=place).t(),
        torch.randn(70, device=place, dtype=torch.float64),
        torch.randn(3, device=place, dtype=narrow),
    ]
    unused = torch.ones(2, device=place, requires_grad=True)
    optimizers = [make_optimizer([*weights[:2], unused]), make_optimizer(weights[2:])]
    faults, history = random.Random(0), []
    for _ in range(30):
        factors = [faults.choice([math.inf, math.nan, *[1.0] * 20]) for _ in weights]
        losses = [w.requires_grad_().sin().sum() * f for w, f in zip(weights, factors, strict=True)]
        torch.autograd.backward(scaler.scale(losses))
        for optimizer in optimizers:
            if clip:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_value_(optimizer.param_groups[0]["params"], 0.5)
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update()
        history.append(scaler.state_dict())
    return weights, history


@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_matches_torch(place, optimizer, clip):
    settings = {"init_scale": 100.0, "growth_factor": 1.7, "growth_interval": 2}
    (ours, our_history), (theirs, their_history) = (
        train(scaler(place, **settings), OPTIMIZERS[optimizer], place, clip) for scaler in SCALERS
    )
    scales = [state["scale"] for state in our_history]
    assert scales not in (sorted(scales), sorted(scales, reverse=True))
    assert our_history == their_history
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize(("gradient", "row", "scale"), [(1.0, 0.0, 8.0), (math.inf, 1.0, 4.0)])
def test_sparse_gradients(place, gradient, row, scale):
    table = torch.nn.Embedding.from_pretrained(torch.ones(3, 1), freeze=False, sparse=True)
    scaler = bten.GradScaler(place, init_scale=8.0)
    scaler.scale(table.to(place)(torch.tensor([1, 1], device=place)).sum() * gradient).backward()
    scaler.step(torch.optim.SGD(table.parameters(), lr=0.5))
    scaler.update()
    assert table.weight.flatten().tolist() == [1.0, row, 1.0]
    assert scaler.get_scale() == scale


def test_half_gradients_are_refused():
    weight = torch.ones(1, dtype=torch.float16, requires_grad=True)
    scaler = bten.GradScaler("cpu", init_scale=2.0)
    scaler.scale(weight).backward()
    with pytest.raises(ValueError, match="FP16"):
        scaler.unscale_(torch.optim.SGD([weight]))


def test_runs_on_bten_operators():
    called = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if "amp" in func.name().split("_"):
                called.add(func.namespace)
            return func(*args, **kwargs or {})

    with Recorder():
        sgd_step(bten.GradScaler("cpu"), 1.0)
    assert called == {"bten"}


@pytest.mark.parametrize("settings", [{}, {"min_scale": 0.1}, {"min_scale": 2.0**-126}])
def test_recovers_from_any_number_of_bad_steps(place, settings):
    scaler = bten.GradScaler(place, growth_interval=1, **settings)
    with pytest.warns(RuntimeWarning, match="stuck at min_scale") as caught:
        weights = {sgd_step(scaler, math.nan, place) for _ in range(170)}
    assert (weights, len(caught)) == ({1.0}, 1)
    assert caught[0].filename == __file__
    assert scaler.get_scale() == pytest.approx(scaler.get_min_scale(), rel=1e-7, abs=0)
    assert sgd_step(scaler, 1.0, place) == 0.5
    assert scaler.get_scale() > 1.9 * scaler.get_min_scale()


def test_warns_once_for_each_run_of_bad_steps_at_the_floor():
    scaler = bten.GradScaler("cpu", init_scale=3.0, min_scale=2.0)
    sgd_step(scaler, math.inf)
    assert scaler.get_scale() == 2.0
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="min_scale=2.0"):
            sgd_step(scaler, math.inf)
        sgd_step(scaler, math.inf)
        sgd_step(scaler, 1.0)


@pytest.mark.parametrize(("given", "kept"), [(5.0, 5.0), (0.0, 1.0), (torch.tensor(7.0), 7.0)])
def test_a_scale_set_by_hand_respects_the_floor(given, kept):
    scaler = bten.GradScaler("cpu", min_scale=1.0)
    scaler.scale(torch.ones(()))
    scaler.update(given)
    assert scaler.get_scale() == kept


@pytest.mark.parametrize("min_scale", [0.0, -1.0, 2.0**-127, 2.0**17, math.nan])
def test_bad_floors_are_refused(min_scale):
    with pytest.raises(ValueError, match="min_scale"):
        bten.GradScaler("cpu", min_scale=min_scale)


@pytest.mark.parametrize(("saving", "loading"), [SCALERS, SCALERS[::-1]])
def test_state_dicts_are_interchangeable(saving, loading):
    source, target = saving("cpu", 48.0, 3.0, 0.25, 2), loading("cpu")
    sgd_step(source, 1.0)
    target.load_state_dict(source.state_dict())
    assert target.state_dict() == source.state_dict()
    sgd_step(target, 1.0)
    assert target.get_scale() == 144.0


def test_a_collapsed_checkpoint_is_lifted_to_the_floor():
    scaler = bten.GradScaler("cpu", min_scale=4.0)
    with pytest.warns(RuntimeWarning, match="saved loss scale"):
        scaler.load_state_dict(torch.amp.GradScaler("cpu", init_scale=0.0).state_dict())
    assert (sgd_step(scaler, 1.0), scaler.get_scale()) == (0.5, 4.0)


def test_pickling_keeps_the_floor():
    scaler = bten.GradScaler("cpu", init_scale=8.0, min_scale=3.0)
    sgd_step(scaler, math.inf)
    copy = pickle.loads(pickle.dumps(scaler))
    sgd_step(copy, math.inf)
    assert copy.get_scale() == 3.0


def test_disabled_scaler_only_steps():
    scaler = bten.GradScaler("cpu", enabled=False)
    scaler.load_state_dict({})
    assert (sgd_step(scaler, 1.0), scaler.get_scale(), scaler.state_dict()) == (0.5, 1.0, {})


def test_update_needs_a_step():
    scaler = bten.GradScaler("cpu")
    scaler.scale(torch.ones(()))
    with pytest.raises(AssertionError, match="No inf checks"):
        scaler.update()
