"""What the tests share: operand builders, the case type, and the checks that a case gets."""
