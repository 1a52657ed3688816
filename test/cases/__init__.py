"""The operator table. A case added here joins every test that is driven by it."""

from cases import along_dimension, gather, masks, pointwise, reduce, scatter, shape

CASES = [
    case
    for family in (gather, scatter, along_dimension, masks, pointwise, reduce, shape)
    for case in family.CASES
]
SMALL = [case for case in CASES if case.small]
LARGE = [case for case in CASES if case.large]
TYPICAL = [case for case in CASES if case.typical]
