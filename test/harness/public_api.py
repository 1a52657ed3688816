"""The public interface as lines of text, and which changes to a line break a caller.

Run as a program, it adds what is new to test/public_api.txt. It never records a break.
"""

import argparse
import dataclasses
import inspect
import re
import sys
from pathlib import Path

import torch

import bten
from bten.__main__ import _parser
from bten._audit.report import Finding, OperatorTotals
from bten._audit.source_lines import Source
from bten._audit.verdict import Difference

PIN = Path(__file__).parents[1] / "public_api.txt"


def _schemas():
    """Exported programs hold private operators too, all but those that take no tensor."""
    for schema in torch._C._jit_get_all_schemas():
        space, _, name = schema.name.partition("::")
        takes_tensors = any("Tensor" in str(argument.type) for argument in schema.arguments)
        if space in ("bten", "bten_paddle") and (takes_tensors or not name.startswith("_")):
            yield str(schema)


def _signature(name, function):
    """Annotations are left out: they bind no caller, and print differently in each Python."""
    parameters = inspect.signature(function).parameters.values()
    return name + str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def _members(name, cls):
    bases = "".join(
        f" is a {base.__name__}" for base in cls.__bases__ if base not in (object, tuple)
    )
    yield f"class {name}{bases}"
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    if cls is bten.AuditReport:
        fields = vars(cls())
    for member in dict.fromkeys([*fields, *vars(cls)]):
        value = getattr(cls, member, None)
        if not member.startswith("_"):
            full_name = f"{name}.{member}"
            yield _signature(full_name, value) if inspect.isfunction(value) else full_name


def _python(module):
    for short_name in module.__all__:
        name, value = f"{module.__name__}.{short_name}", getattr(module, short_name)
        if inspect.ismodule(value):
            yield from _python(value)
            continue
        yield _signature(name, value) if callable(value) else name
        if inspect.isclass(value):
            yield from _members(name, value)


def _command_line(parser):
    """Each command is written as a function of what it requires."""
    actions = [a for a in parser._actions if not isinstance(a, argparse._HelpAction)]
    # Versions of Python disagree on whether a remainder is required.
    required = [a.dest for a in actions if a.required and a.nargs != argparse.REMAINDER]
    yield f"{parser.prog}({', '.join(required)})"
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _command_line(command)
            continue
        for flag in action.option_strings or [action.dest]:
            takes = "1" if action.nargs is None else action.nargs
            yield f"{parser.prog} {flag}: takes {takes}, defaults to {action.default}"
            yield from (f"{parser.prog} {flag} {choice}" for choice in action.choices or ())


def current():
    # A report hands these out, though no name in `bten` leads to them.
    records = (Finding, OperatorTotals, Source, Difference)
    return {
        *_schemas(),
        *_python(bten),
        *(line for record in records for line in _members(record.__name__, record)),
        *(f"bten reroutes {name}" for name in bten.reroutable()),
        *_command_line(_parser()),
    }


def pinned():
    return set(PIN.read_text().splitlines())


def _parts(line):
    """The name, the parameters before `*`, those after it, and what follows them."""
    call, _, returns = line.partition(" -> ")
    name, _, inside = call.removesuffix(")").partition("(")
    parameters = re.split(r", (?![^(\[]*[)\]])", inside) if inside else []
    star = parameters.index("*") if "*" in parameters else len(parameters)
    return name, parameters[:star], set(parameters[star + 1 :]), returns


def extends(old, new):
    """Whether `new` differs from `old` only by parameters that no existing call has to pass."""
    (name, ordered, named, returns), wider = _parts(old), _parts(new)
    new_name, new_ordered, new_named, new_returns = wider
    added = [*new_ordered[len(ordered) :], *(new_named - named)]
    return (
        (name, returns, "(" in old) == (new_name, new_returns, "(" in new)
        and new_ordered[: len(ordered)] == ordered
        and named <= new_named
        and all("=" in parameter for parameter in added)
    )


def breaks(before, now):
    return sorted(old for old in before - now if not any(extends(old, new) for new in now - before))


if __name__ == "__main__":
    if broken := breaks(pinned(), current()):
        sys.exit("These were removed or changed, which breaks callers:\n" + "\n".join(broken))
    PIN.write_text("".join(f"{line}\n" for line in sorted(current())))
