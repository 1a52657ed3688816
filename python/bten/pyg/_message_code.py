"""Proves from a `message` method's bytecode which arguments need not be tensors.

`DeferredRows` can stand for a tensor in arithmetic and as the owner of an attribute, but not as the
argument of an unknown function, nor after `message` has returned. So the proof follows an argument
down every path of the method, and fails at any instruction that might let it out. Bytecode, unlike
source, exists for a layer typed at a prompt and cannot be out of date.
"""

import dis
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from types import CodeType, FunctionType

import torch


class _Value(Enum):
    OTHER = auto()
    TORCH = auto()  # the module
    MULTIPLY = auto()  # `torch.mul`, or the `mul` method of deferred rows
    DEFERRED = auto()  # the argument, or its product with something


class _EscapeError(Exception):
    """Deferred rows might reach code that needs a tensor."""


_Stack = tuple[_Value, ...]
_Locals = frozenset[str]  # those that hold deferred rows

_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_IDLE = re.compile("RESUME|NOP|NOT_TAKEN|EXTENDED_ARG|PRECALL|KW_NAMES|JUMP_(FORW|BACKW|ABS).*")
_PUSHES = re.compile("LOAD_(CONST|SMALL_INT|GLOBAL|DEREF)|PUSH_NULL")
_POPS = re.compile("POP_TOP|POP_JUMP_.*")
_HARMLESS_POPS = re.compile("POP_TOP|POP_JUMP_.*_NONE")
_COMPUTES_ONE_VALUE = re.compile("(BINARY|UNARY|BUILD)_.*|(COMPARE|IS|CONTAINS)_OP|TO_BOOL")
_CALLEE_SLOTS = {
    **dict.fromkeys(("CALL", "CALL_KW", "CALL_METHOD"), 2),
    **dict.fromkeys(("CALL_FUNCTION", "CALL_FUNCTION_KW"), 1),
}
# Python 3.10 has an instruction for each operator.
_SYMBOLS = {
    "BINARY_MULTIPLY": "*",
    "BINARY_ADD": "+",
    "BINARY_SUBTRACT": "-",
    "BINARY_TRUE_DIVIDE": "/",
    "IS_OP": "is",
}
_WRITES_OR_CATCHES = re.compile("INPLACE_.*|STORE_(SUBSCR|SLICE)|SETUP_.*")
_WATCHES_GRADIENT = frozenset(("register_hook", "retain_grad"))
_SEES_LOCALS = frozenset(("locals", "vars", "eval", "exec", "breakpoint", "f_locals"))


def _symbol(instruction: dis.Instruction) -> str:
    is_generic = instruction.opname == "BINARY_OP"
    return instruction.argrepr if is_generic else _SYMBOLS.get(instruction.opname, "")


def _order_may_matter(code: CodeType) -> bool:
    """Work cannot be put off past a write in place, or out of a `try` or `with` block."""
    keywords = {word for const in code.co_consts if isinstance(const, tuple) for word in const}
    return (
        bool(getattr(code, "co_exceptiontable", None))
        or not keywords.isdisjoint(("out", "inplace"))
        or any(name.endswith("_") and not name.endswith("__") for name in code.co_names)
        or any(
            _WRITES_OR_CATCHES.fullmatch(each.opname) or _symbol(each).endswith("=")
            for each in dis.get_instructions(code)
        )
    )


def _require_ordinary(values: _Stack) -> None:
    if _Value.DEFERRED in values or _Value.MULTIPLY in values:
        raise _EscapeError


def _move(instruction: dis.Instruction, stack: _Stack, held: _Locals) -> tuple[_Stack, _Locals]:
    """Between the stack and local variables. Since Python 3.13, an instruction may move two."""
    names = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
    for action, name in zip(re.findall("LOAD|STORE", instruction.opname), names, strict=True):
        if action == "LOAD":
            stack = (*stack, _Value.DEFERRED if name in held else _Value.OTHER)
        elif stack[-1] is _Value.DEFERRED:
            stack, held = stack[:-1], held | {name}
        else:
            _require_ordinary(stack[-1:])
            stack, held = stack[:-1], held - {name}
    return stack, held


def _result(instruction: dis.Instruction, operands: _Stack) -> _Value:
    if slots := _CALLEE_SLOTS.get(instruction.opname):
        if _Value.MULTIPLY in operands[:slots] and _Value.MULTIPLY not in operands[slots:]:
            return _Value.DEFERRED
    elif (symbol := _symbol(instruction)) in _SYMBOLS.values() and _Value.MULTIPLY not in operands:
        return _Value.DEFERRED if symbol == "*" and _Value.DEFERRED in operands else _Value.OTHER
    _require_ordinary(operands)
    return _Value.OTHER


def _compute(instruction: dis.Instruction, stack: _Stack, jump: bool, torches: _Locals) -> _Stack:
    name, argument = instruction.opname, instruction.argval
    # Python 3.11 counts a call's arguments against the PRECALL before it.
    is_call = name == "CALL"
    growth = (
        -1 - argument
        if is_call
        else dis.stack_effect(instruction.opcode, instruction.arg, jump=jump)
    )
    height = len(stack) + growth
    if _IDLE.fullmatch(name):
        return stack
    if _PUSHES.fullmatch(name):
        is_torch = name == "LOAD_GLOBAL" and argument in torches
        return stack + (_Value.TORCH if is_torch else _Value.OTHER,) * growth
    if _POPS.fullmatch(name):
        _require_ordinary(() if _HARMLESS_POPS.fullmatch(name) else stack[height:])
        return stack[:height]
    if name in ("LOAD_ATTR", "LOAD_METHOD"):
        if stack[-1] is _Value.MULTIPLY or (stack[-1] is _Value.DEFERRED and argument[0] == "_"):
            raise _EscapeError
        multiplies = stack[-1] is not _Value.OTHER and argument in ("mul", "multiply")
        return stack[:-1] + (_Value.MULTIPLY if multiplies else _Value.OTHER,) * (1 + growth)
    if name in _CALLEE_SLOTS or _COMPUTES_ONE_VALUE.fullmatch(name):
        return (*stack[: height - 1], _result(instruction, stack[height - 1 :]))
    _require_ordinary(stack)
    return (_Value.OTHER,) * height


def _returned_values(code: CodeType, argument: str, torches: _Locals) -> Iterator[_Value]:
    instructions = list(dis.get_instructions(code))
    position_of = {each.offset: position for position, each in enumerate(instructions)}
    pending: list[tuple[int, _Stack, _Locals]] = [(0, (), frozenset([argument]))]
    seen = set()
    while pending:
        position, stack, held = state = pending.pop()
        if state in seen:
            continue
        seen.add(state)
        instruction = instructions[position]
        name = instruction.opname
        if name == "RETURN_VALUE":
            yield stack[-1]
        elif name.startswith(("RETURN", "RAISE", "RERAISE")):
            _require_ordinary(stack)
        elif name.startswith(("LOAD_FAST", "STORE_FAST")):
            pending.append((position + 1, *_move(instruction, stack, held)))
        else:
            is_jump = instruction.opcode in _JUMPS
            if is_jump:
                target = position_of[instruction.argval]
                pending.append((target, _compute(instruction, stack, True, torches), held))
            if not (is_jump and _IDLE.fullmatch(name)):
                pending.append((position + 1, _compute(instruction, stack, False, torches), held))


@lru_cache(maxsize=1024)
def deferrable_arguments(message: FunctionType, code: CodeType) -> frozenset[str]:
    """The gathered arguments that `message` may return, alone or multiplied, and never lets out.

    `code` is the function's. It is part of the cache's key because reloading a notebook's module
    replaces it.
    """
    if _order_may_matter(code) or not (_SEES_LOCALS | _WATCHES_GRADIENT).isdisjoint(code.co_names):
        return frozenset()
    torches = frozenset(name for name in code.co_names if message.__globals__.get(name) is torch)

    def is_deferrable(name: str) -> bool:
        try:
            return _Value.DEFERRED in list(_returned_values(code, name, torches))
        except _EscapeError:
            return False

    names = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    gathered = (name for name in names - {*code.co_cellvars} if name.endswith(("_i", "_j")))
    return frozenset(filter(is_deferrable, gathered))
