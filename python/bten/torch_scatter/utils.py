"""How an index is matched with the values that it groups."""

from torch import Tensor


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expand the index `src` to the shape of `other`.

    A vector lies along `dim`. Any other index lines up with the first dimensions of `other`.
    """
    before = dim % other.dim() if src.dim() == 1 and other.dim() else 0
    after = other.dim() - before - src.dim()
    return src[(None,) * before + (...,) + (None,) * after].expand_as(other)
