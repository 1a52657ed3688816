"""What only a GPU can show: streams, graphs, waits, devices, device asserts and huge tensors."""

import pytest
import torch

import bten
from bten._check.call import Call, tensors_in
from cases import LARGE, TYPICAL
from harness import child
from harness.case import Variant
from harness.devices import NEEDS_GPU, deterministic
from harness.every_call import has_a_mask, size_depends_on_values
from harness.verify import assert_same

pytestmark = NEEDS_GPU


def _may_wait(call):
    return has_a_mask(call) if call.name == "index_put" else size_depends_on_values(call)


def _call(case, device="cuda"):
    dtype = torch.float32 if torch.float32 in case.dtypes else case.dtypes[0]
    return case.call(Variant(dtype, n=100_003), device)


CASES = [case for case in (*TYPICAL, *LARGE) if not case.op.startswith("empty")]


@pytest.fixture(params=CASES, ids=str)
def call(request):
    with deterministic():
        yield _call(request.param)


def _waits_in(run, warned):
    torch.cuda.set_sync_debug_mode("warn")
    try:
        run()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return warned().count("called a synchronizing CUDA operation")


def test_size_that_depends_on_data_waits_once(warned):
    x = torch.ones(9, device="cuda")
    assert _waits_in(Call("masked_select", (x, x > 0)).on_bten(), warned) == 1


def test_waits_at_most_once_and_only_for_a_mask(call, warned):
    assert _waits_in(call.on_bten(), warned) <= _may_wait(call)


def test_runs_on_the_current_stream(call):
    """The operands are zero until a slow side stream fills them."""
    late, side = call.map(torch.clone), torch.cuda.Stream()
    want = late.on_bten()().clone()
    for tensor in late.tensors:
        tensor.zero_()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(20_000_000)
        for tensor, source in zip(late.tensors, call.tensors, strict=True):
            tensor.copy_(source)
        got = late.on_bten()()
    side.synchronize()
    assert_same(got, want)


def _is_a_view(call):
    results = tensors_in(call.on_bten()())
    return any(torch._C._is_alias_of(results[0], tensor) for tensor in call.tensors)


@pytest.mark.deselect_if(
    lambda call: _may_wait(_call(call, "cpu")), reason="a graph cannot hold a size read from data"
)
@pytest.mark.deselect_if(
    lambda call: _is_a_view(_call(call, "cpu")), reason="a view puts nothing in a graph"
)
def test_graph_replays_the_call(call):
    want, graph = call.on_bten()(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = call.on_bten()()
    for _ in range(2):
        got.fill_(1)
        graph.replay()
        assert_same(got, want)


def test_graph_holds_a_loss_scaling_step():
    with torch.device("cuda"):
        gradient, found_inf, scale = torch.ones(9), torch.zeros(()), torch.tensor(8.0)
        tracker, graph = torch.zeros((), dtype=torch.int32), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        bten._amp_foreach_non_finite_check_and_unscale_([gradient], found_inf, 1 / scale)
        bten._amp_update_scale_(scale, tracker, found_inf, 2.0, 0.5, 1)
    graph.replay()
    assert (gradient[0].item(), scale.item()) == (0.125, 16)
    gradient[3] = torch.nan
    graph.replay()
    assert (found_inf.item(), scale.item()) == (1, 8)


def _operands():
    x = torch.arange(12.0).view(4, 3)
    return x, x > 4, torch.tensor([3, 0]), torch.tensor(2.5)


ACCEPTED = {
    "add.Tensor": lambda x, mask, index, scalar: (x.cuda(), scalar),
    "div.Tensor": lambda x, mask, index, scalar: (scalar, x.cuda()),
    "masked_fill.Tensor": lambda x, mask, index, scalar: (x.cuda(), mask.cuda(), scalar),
    "index_fill.int_Tensor": lambda x, mask, index, scalar: (x.cuda(), 0, index.cuda(), scalar),
    "index.Tensor": lambda x, mask, index, scalar: (x.cuda(), [index]),
    "index_put": lambda x, mask, index, scalar: (x.cuda(), [index], scalar),
}
REFUSED = {
    "add.Tensor": lambda x, mask, index, scalar: (x.cuda(), x),
    "masked_select": lambda x, mask, index, scalar: (x.cuda(), mask),
    "masked_scatter": lambda x, mask, index, scalar: (x.cuda(), mask.cuda(), x),
    "index.Tensor": lambda x, mask, index, scalar: (x, [index.cuda()]),
    "index_put": lambda x, mask, index, scalar: (x.cuda(), [index.cuda()], x[:2]),
    "take": lambda x, mask, index, scalar: (x.cuda(), index),
    "cat": lambda x, mask, index, scalar: ([x.cuda(), x],),
    "matmul": lambda x, mask, index, scalar: (x.cuda(), x.t()),
}


@pytest.mark.parametrize("op", ACCEPTED)
def test_cpu_scalars_and_indices_are_accepted_as_in_aten(op):
    call = Call(op, ACCEPTED[op](*_operands()))
    got = call.on_bten()()
    assert got.device == call.on_aten()().device
    assert_same(got, call.map(torch.Tensor.cpu).on_aten()())


@pytest.mark.parametrize("op", REFUSED)
def test_mixed_devices_are_refused_as_in_aten(op):
    call = Call(op, REFUSED[op](*_operands()))
    with pytest.raises(RuntimeError):
        call.on_aten()()
    with pytest.raises(RuntimeError, match=f"{call.name}.*device"):
        call.on_bten()()


@pytest.mark.deselect_if(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_the_device_of_its_operands():
    x = torch.arange(5000.0, device="cuda:1")
    got = bten.masked_select(x, x < 3)
    assert (got.device, got.tolist(), torch.cuda.current_device()) == (x.device, [0, 1, 2], 0)
    with pytest.raises(RuntimeError, match="device"):
        bten.add(x, x.to("cuda:0"))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("bten.index(x, [bad])", "index out of bounds"),
        ("bten.index_put_(x, [-bad - 1], x[0].clone())", "index out of bounds"),
        ("bten.index_put_(x, [bad], x[0].clone(), accumulate=True)", "index out of bounds"),
        ("bten.masked_scatter(x, x == 0, x[:3])", "more elements than the source has"),
    ],
)
def test_bad_data_is_a_device_assert(statement, message):
    """In a child, because the assert ends all CUDA work in its process."""
    setup = "import torch, bten; x = torch.zeros(4).cuda(); bad = torch.tensor([0, 4]).cuda()"
    failed = child.python("-c", f"{setup}; {statement}; torch.cuda.synchronize()")
    assert "device-side assert triggered" in failed.stderr
    assert message in failed.stderr


def test_accumulation_is_repeatable_and_takes_scratch_from_torch():
    index = torch.randint(16, (2_000_000,), device="cuda")
    values, table = torch.randn(len(index), device="cuda"), torch.zeros(16, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    results = [bten.index_put(table, [index], values, accumulate=True) for _ in range(10)]
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    for result in results[1:]:
        assert_same(result, results[0])


def test_counts_past_2_to_the_32():
    rows, columns = 2**16 + 1, 2**16 + 1
    if torch.cuda.mem_get_info()[0] < 4 * rows * columns:
        pytest.skip("needs 16 GiB of GPU memory")
    x = bten.full([rows, columns], 1, dtype=torch.uint8, device="cuda")
    x[-1, -3:] = 5
    assert bten.sum(x).item() == rows * columns + 12
    assert bten.masked_select(x, x > 1).tolist() == [5] * 3
    assert bten.flip(x, [0, 1])[0, :4].tolist() == [5, 5, 5, 1]
    assert bten.add(x, x[-1])[-1, -4:].tolist() == [2, 10, 10, 10]
