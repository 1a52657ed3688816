"""The operator table. A case added here joins every test that is driven by it."""

from cases import elementwise, gather, indexing_kin, masks, reductions, scatter, shapes

CASES = [
    case
    for family in (gather, scatter, indexing_kin, masks, elementwise, reductions, shapes)
    for case in family.CASES
]
SMALL = [case for case in CASES if case.small]
LARGE = [case for case in CASES if case.large]
TYPICAL = [case for case in CASES if case.typical]
