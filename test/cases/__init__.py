"""The operator table. A case added here joins every test that is driven by it."""

from cases import elementwise, gather, masks, reductions, scatter, shapes

CASES = [
    case
    for family in (gather, scatter, masks, elementwise, reductions, shapes)
    for case in family.CASES
]
SMALL = [case for case in CASES if case.small]
LARGE = [case for case in CASES if case.large]
TYPICAL = [case for case in CASES if case.typical]
