"""The public overloads of `torch.ops.bten`, from their declarations. public_api.txt pins them."""

from bten._check.formulas import FORMULAS
from bten._declarations import DECLARATIONS

_PUBLIC = [each for each in DECLARATIONS if each.namespace == "bten" and each.is_public]
_PURE = [each for each in _PUBLIC if not each.name.startswith("_amp")]

FUNCTIONAL = tuple(each.name for each in _PURE)
IN_PLACE = {each.name: each.in_place for each in _PURE if each.in_place}
OUT = {each.name: each.out for each in _PURE if each.out}
ALL = tuple(form for each in _PUBLIC for form in each.forms)
WITHOUT_TWIN = tuple(op for op in FUNCTIONAL if op in FORMULAS)
