"""PyTorch operators that give aten's answers sooner, on every dtype, with the same bits each run.

Importing this package registers `torch.ops.bten`. The functions here call those operators;
`enable` puts them under aten's own, and `audit` compares the two on a running program.
"""

from bten import _library  # noqa: F401  (registers the operators, so it comes first)

# isort: split
from bten import _compiler_hook, _fakes, _tracing, _vmap, paddle, pyg, torch_scatter  # noqa: F401
from bten._audit.auditor import audit, replay
from bten._audit.report import AuditReport
from bten._drop_in import disable, enable, enabled, reroutable, rerouted
from bten._dtypes import accumulate_type, cast
from bten._functions.arithmetic import add, add_, conj_physical, div, div_, mul, mul_, sub, sub_
from bten._functions.indexing import (
    flip,
    gather,
    index,
    index_add,
    index_add_,
    index_copy,
    index_copy_,
    index_fill,
    index_fill_,
    index_put,
    index_put_,
    index_select,
    nonzero,
    put,
    put_,
    scatter_add,
    scatter_add_,
    take,
)
from bten._functions.loss_scaling import (
    _amp_foreach_non_finite_check_and_unscale_,
    _amp_update_scale,
    _amp_update_scale_,
)
from bten._functions.masks import (
    masked_fill,
    masked_fill_,
    masked_scatter,
    masked_scatter_,
    masked_select,
)
from bten._functions.math import (
    exp,
    exp_,
    fast_exp,
    fast_log,
    fast_log1p,
    fast_tan,
    log,
    log1p,
    log1p_,
    log_,
    tan,
    tan_,
)
from bten._functions.message_passing import gather_dot, gather_reduce, scatter_softmax
from bten._functions.predicates import isfinite, isinf, isnan
from bten._functions.reduce import amax, amin, dot, matmul, max, mean, min, sum
from bten._functions.segment import (
    embedding_bag,
    index_reduce,
    index_reduce_,
    scatter,
    scatter_,
    scatter_reduce,
    scatter_reduce_,
    segment_reduce,
)
from bten._functions.selection import where
from bten._functions.shape import cat, empty, empty_like, flatten, full, full_like, reshape
from bten.grad_scaler import GradScaler

__version__ = "0.1.0"

__all__ = [
    "AuditReport",
    "GradScaler",
    "_amp_foreach_non_finite_check_and_unscale_",
    "_amp_update_scale",
    "_amp_update_scale_",
    "accumulate_type",
    "add",
    "add_",
    "amax",
    "amin",
    "audit",
    "cast",
    "cat",
    "conj_physical",
    "disable",
    "div",
    "div_",
    "dot",
    "embedding_bag",
    "empty",
    "empty_like",
    "enable",
    "enabled",
    "exp",
    "exp_",
    "fast_exp",
    "fast_log",
    "fast_log1p",
    "fast_tan",
    "flatten",
    "flip",
    "full",
    "full_like",
    "gather",
    "gather_dot",
    "gather_reduce",
    "index",
    "index_add",
    "index_add_",
    "index_copy",
    "index_copy_",
    "index_fill",
    "index_fill_",
    "index_put",
    "index_put_",
    "index_reduce",
    "index_reduce_",
    "index_select",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "log1p_",
    "log_",
    "masked_fill",
    "masked_fill_",
    "masked_scatter",
    "masked_scatter_",
    "masked_select",
    "matmul",
    "max",
    "mean",
    "min",
    "mul",
    "mul_",
    "nonzero",
    "paddle",
    "put",
    "put_",
    "pyg",
    "replay",
    "reroutable",
    "rerouted",
    "reshape",
    "scatter",
    "scatter_",
    "scatter_add",
    "scatter_add_",
    "scatter_reduce",
    "scatter_reduce_",
    "scatter_softmax",
    "segment_reduce",
    "sub",
    "sub_",
    "sum",
    "take",
    "tan",
    "tan_",
    "torch_scatter",
    "where",
]
