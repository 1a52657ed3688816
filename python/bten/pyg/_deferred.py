"""The rows that a layer would gather for its edges, left ungathered for as long as possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from bten._ops import ops
from bten.pyg._operands import is_features

_MULTIPLICATIONS = (torch.mul, torch.multiply, Tensor.mul, Tensor.__mul__)


def _version(tensor: Tensor | None) -> int:
    return 0 if tensor is None or tensor.is_inference() else tensor._version


def computed(value: Any) -> Any:
    return value._compute() if type(value) is DeferredRows else value


class DeferredRows:
    """Stands for `weight * x.index_select(dim, index)`, and computes that if it has to.

    Its own names start with an underscore, so that none hides an attribute of the tensor.
    """

    __slots__ = ("_dim", "_gather", "_index", "_tensor", "_versions", "_weight", "_x")
    __array_ufunc__ = None  # so that a NumPy number leaves its product to this class

    def __init__(
        self,
        gather: Callable[[Tensor, Tensor], Tensor],
        x: Tensor,
        dim: int,
        index: Tensor,
        weight: Tensor | None = None,
    ) -> None:
        self._gather, self._x, self._dim, self._index, self._weight = gather, x, dim, index, weight
        self._tensor: Tensor | None = None
        self._versions = _version(x), _version(weight)

    def _require_unchanged(self) -> None:
        if self._versions != (_version(self._x), _version(self._weight)):
            raise RuntimeError(
                "a function that `message` calls has overwritten the layer's features or weights "
                "before bten.pyg read them; have it write to a copy, or call bten.pyg.disable()"
            )

    def _compute(self) -> Tensor:
        if self._tensor is None:
            self._require_unchanged()
            rows = self._gather(self._x, self._index)
            self._tensor = rows if self._weight is None else self._weight * rows
        return self._tensor

    def _weight_by_edge(self, weight: Tensor) -> Tensor | None:
        """A view of `weight` as `gather_reduce` takes it, if it has one."""
        x, dim, edges = self._x, self._dim, len(self._index)
        if weight.ndim < x.ndim:
            weight = weight[(None,) * (x.ndim - weight.ndim)]
        if dim:
            x, weight = x.movedim(dim, 0), weight.movedim(dim, 0)
        count, *sizes = weight.shape
        while sizes and sizes[-1] == 1:
            sizes.pop()
        fits = count == edges and tuple(sizes) == x.shape[1 : 1 + len(sizes)]
        return weight.view(count, *sizes) if fits else None

    def _reduce(self, targets: Tensor, size: int, reduce: str) -> Tensor | None:
        """The rows' reduction by target, if it can be had without them."""
        x, weight = self._x, self._weight
        if self._tensor is not None or len(targets) != len(self._index):
            return None
        self._require_unchanged()
        if weight is not None:
            if weight.dtype != x.dtype:
                dtype = torch.promote_types(x.dtype, weight.dtype)
                x, weight = x.to(dtype), weight.to(dtype)
            if (weight := self._weight_by_edge(weight)) is None:
                return None
        if torch.is_grad_enabled() and (
            (weight is not None and weight.requires_grad)
            or (x.requires_grad and reduce in ("amax", "amin"))
        ):
            x = x.clone()  # which the gradient reads, after the program may have written to `x`
        with suppress(IndexError):  # torch_geometric has its own words for a bad index
            if self._dim == 0:
                return ops.gather_reduce.default(x, self._index, targets, size, weight, reduce)
            x = x.movedim(self._dim, 0)
            rows = ops.gather_reduce.default(x, self._index, targets, size, weight, reduce)
            return rows.movedim(0, self._dim).contiguous()
        return None

    def _times(self, factor: Any) -> "DeferredRows | None":
        x = self._x
        if self._tensor is not None or self._weight is not None:
            return None
        self._require_unchanged()
        if isinstance(factor, int | float):
            return DeferredRows(self._gather, x * factor, self._dim, self._index)
        if not is_features(factor) or factor.ndim > x.ndim or factor.device != x.device:
            return None
        edge_dim = self._dim - x.ndim
        if factor.ndim < -edge_dim or factor.size(edge_dim) == 1:  # the same for every edge
            if factor.requires_grad and torch.is_grad_enabled():
                try:
                    x = self._only_rows_in_use()
                except IndexError:
                    return None
            return DeferredRows(self._gather, x * factor, self._dim, self._index)
        if factor.is_inference():  # it has no version by which to notice a write
            factor = factor.clone()
        return DeferredRows(self._gather, x, self._dim, self._index, factor)

    def _only_rows_in_use(self) -> Tensor:
        """A copy for backward to read, in which a NaN of a node without edges does not count."""
        x, dim, index = self._x, self._dim, self._index
        is_used = index.new_zeros(x.size(dim), dtype=torch.bool).index_fill_(0, index.long(), True)
        return torch.where(is_used.view(-1, *[1] * (x.ndim - dim - 1)), x, 0)

    def __mul__(self, other: Any) -> Any:
        other = computed(other)
        product = self._times(other)
        return self._compute() * other if product is None else product

    def __rmul__(self, other: Any) -> Any:
        product = self._times(other)
        return other * self._compute() if product is None else product

    def mul(self, other: Any) -> Any:
        return self * other

    multiply = mul

    def __add__(self, other: Any) -> Any:
        return self._compute() + computed(other)

    def __radd__(self, other: Any) -> Any:
        return other + self._compute()

    def __sub__(self, other: Any) -> Any:
        return self._compute() - computed(other)

    def __rsub__(self, other: Any) -> Any:
        return other - self._compute()

    def __truediv__(self, other: Any) -> Any:
        return self._compute() / computed(other)

    def __rtruediv__(self, other: Any) -> Any:
        return other / self._compute()

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size", "dim", "ndim", "dtype", "device") and self._weight is None:
            sizes = list(self._x.shape)
            sizes[self._dim] = len(self._index)
            return getattr(self._x.new_empty(()).expand(sizes), name)
        return getattr(self._compute(), name)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function in _MULTIPLICATIONS and len(args) == 2 and not kwargs:
            left, right = args
            return left * right if type(left) is cls else right.__rmul__(left)
        named = {name: computed(value) for name, value in (kwargs or {}).items()}
        return function(*map(computed, args), **named)
