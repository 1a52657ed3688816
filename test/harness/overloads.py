"""Every public overload, written out so that one which is not registered is noticed."""

# Functional overloads that have an in-place form.
_WITH_IN_PLACE = """
    index_put index_fill.int_Scalar index_fill.int_Tensor index_copy put index_add scatter_add
    masked_fill.Scalar masked_fill.Tensor masked_scatter exp log log1p tan
    add.Tensor add.Scalar sub.Tensor sub.Scalar mul.Tensor mul.Scalar
    div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode
"""
_WITH_OUT = "exp log log1p tan add.Tensor sub.Tensor mul.Tensor div.Tensor"
_WITH_SCALAR_OUT = "add.Scalar sub.Scalar mul.Scalar div.Scalar div.Scalar_mode"
_FUNCTIONAL_ONLY = """
    index.Tensor take flip masked_select isnan isinf isfinite conj_physical
    index_select gather nonzero
    sum sum.dim_IntList mean mean.dim dot matmul
    cat reshape flatten.using_ints empty.memory_format empty_like full full_like
"""

LOSS_SCALING = (
    "_amp_update_scale",
    "_amp_update_scale_",
    "_amp_update_scale.out",
    "_amp_foreach_non_finite_check_and_unscale_",
)
WITHOUT_TWIN = ("cast", "fast_exp", "fast_log", "fast_log1p", "fast_tan")

IN_PLACE = {op: op.replace(".", "_.") if "." in op else op + "_" for op in _WITH_IN_PLACE.split()}
OUT = {op: op.partition(".")[0] + ".out" for op in _WITH_OUT.split()}
OUT["div.Tensor_mode"] = "div.out_mode"
OUT |= {op: op + "_out" for op in _WITH_SCALAR_OUT.split()}
FUNCTIONAL = (*IN_PLACE, *_FUNCTIONAL_ONLY.split(), *WITHOUT_TWIN)
ALL = (*FUNCTIONAL, *IN_PLACE.values(), *OUT.values(), *LOSS_SCALING)
