"""A graph is grouped once, is never stale, and is forgotten with its memory."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import bten
from harness import child
from harness.profiling import largest_allocation

NODES, EDGES = 50, 5000
X = torch.arange(NODES * 3.0).view(NODES, 3)


def _edges(seed=0, dtype=torch.int64):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(NODES, (2, EDGES), generator=generator, dtype=dtype)


def _assert_right(edges, size=NODES):
    want = torch.zeros(size, 3).index_add_(0, edges[1], X[edges[0]])
    assert torch.equal(bten.gather_reduce(X, *edges, size), want)


def _known():
    gc.collect()
    return torch.ops.bten._known_indices()


def test_a_graph_that_is_used_again_is_not_grouped_again():
    edges = _edges()
    assert largest_allocation(lambda: bten.gather_reduce(X, *edges, NODES)) >= 4 * EDGES
    for again in (edges, edges.clone(), edges.int()):
        assert largest_allocation(lambda e=again: bten.gather_reduce(X, *e, NODES)) < EDGES


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32], ids=str)
@pytest.mark.parametrize("place", [(0, 0), (1, 0), (0, EDGES - 1), (1, EDGES // 2)], ids=str)
def test_a_write_that_torch_does_not_see_is_noticed(place, dtype):
    edges = _edges(dtype=dtype)
    _assert_right(edges)
    version = edges._version
    edges.numpy()[place] = (edges[place] + 1) % NODES
    assert edges._version == version
    _assert_right(edges)
    edges.numpy()[place] += 2**32 if dtype == torch.int64 else NODES
    with pytest.raises(IndexError, match=f"position {place[1]} of"):
        bten.gather_reduce(X, *edges, NODES)


def test_a_known_graph_is_checked_against_other_sizes():
    edges = _edges()
    _assert_right(edges)
    _assert_right(edges, NODES + 9)
    for x, size in ((X, NODES - 1), (X[1:], NODES)):
        with pytest.raises(IndexError):
            bten.gather_reduce(x, *edges, size)


def test_what_is_kept_goes_with_the_graph():
    _assert_right(_edges(1))  # which drops what is left of graphs in memory that torch does not own
    before, edges = _known(), _edges(2)
    _assert_right(edges)
    assert _known() == before + 2
    del edges
    assert _known() == before


def test_what_is_kept_is_bounded():
    graphs = [_edges(seed) for seed in range(50)]
    for edges in graphs:
        _assert_right(edges)
    assert _known() == 64


def test_a_known_graph_can_be_shared_resized_and_copied_lazily():
    for change in (torch.Tensor.share_memory_, torch._lazy_clone, lambda e: e.resize_(3, EDGES)):
        edges = _edges(3)
        _assert_right(edges)
        changed = change(edges)[:2]
        changed[1] = changed[1].flip(0)
        _assert_right(changed)
        _assert_right(edges[:2])


def test_threads_share_and_free_graphs():
    shared = _edges()

    def work(seed):
        for turn in range(20):
            _assert_right(shared if turn % 2 else _edges(seed % 3 + turn), NODES + seed % 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


_FORK_AND_EXIT = """
import os, torch, bten
torch.set_num_threads(1)
edges = torch.arange(1000) % 4
total = lambda: bten.gather_reduce(torch.ones(4), edges, edges, 4).tolist()
total()
if pid := os.fork():
    print(os.waitpid(pid, 0)[1], total())
else:
    edges[0] = 1
    is_right = total() == [249, 251, 250, 250]
    del edges
    os._exit(not is_right)
"""


def test_a_known_graph_survives_a_fork_and_the_exit():
    assert child.output_of("-c", _FORK_AND_EXIT) == "0 [250.0, 250.0, 250.0, 250.0]\n"


def test_weights_that_stay_the_same_are_remembered_but_never_stale():
    edges, weight = _edges(), torch.arange(EDGES).float() % 5
    for turn in range(12):
        if turn % 4 == 3:
            weight.numpy()[-turn] += 1
        given = weight.view(torch.int32) % 3 if turn == 10 else weight
        want = torch.zeros_like(X).index_add_(0, edges[1], X[edges[0]] * given[:, None])
        assert torch.equal(bten.gather_reduce(X, *edges, NODES, given), want)


def test_dot_products_of_a_repeated_graph_keep_their_order_and_bits():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(2100, 2, 64, generator=generator)
    i, j = torch.randint(len(x), (2, 9000), generator=generator)
    first = bten.gather_dot(x, i, x, j)
    torch.testing.assert_close(first, (x[i] * x[j]).sum(-1))
    assert torch.equal(bten.gather_dot(x, i, x, j), first)
    i.numpy()[-1], j.numpy()[-1] = i[0], j[0]
    first[-1] = first[0]
    for _ in range(2):
        assert torch.equal(bten.gather_dot(x, i, x, j), first)
