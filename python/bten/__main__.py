"""Run, audit or time a program with bten, check bten's operators, or describe this build."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import track

import bten
from bten._audit.auditor import auditing
from bten._audit.last_words import LastWords
from bten._audit.publishing import Outlet, publish
from bten._check import contention, report
from bten._check.measure import measure
from bten._check.workloads import WORKLOADS
from bten._compare.comparison import compared, print_comparison
from bten._compare.turns import ProgramFailedError, take_turns
from bten._drop_in import REROUTABLE, routing_of
from bten._dtype_names import DTYPE_NAMES
from bten._environment import print_environment
from bten._library import require_cuda_kernels
from bten._names import DEVICE_TYPES, Vocabulary, device_named, operator_names
from bten._program import (
    Program,
    ProgramNotFoundError,
    finish,
    flush_standard_streams,
    keeping_main_module,
)

_OPERATORS = operator_names(
    "there is no workload for an operator named",
    {workload.name for family in WORKLOADS.values() for workload in family},
)
_ROUTING_FLAGS = {
    "--only": (REROUTABLE, f"only these operators: {', '.join(REROUTABLE)}"),
    "--exclude": (REROUTABLE, "all operators but these"),
    "--devices": (DEVICE_TYPES, "cpu (the default), cuda or cpu,cuda"),
}
_SECONDS_PER_ROW = 0.25
_SECONDS_IN_ALL = 15.0


class UsageError(Exception):
    """The arguments ask for something that cannot be run here."""


def _available_device(name: str) -> torch.device:
    with _blaming_arguments():
        device = device_named(name)
        DEVICE_TYPES.read(device)
    if device.type == "cpu":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"{name} is absent: torch sees {torch.cuda.device_count()} CUDA devices")
    with _blaming_arguments():
        require_cuda_kernels([device.index or 0])
    torch.cuda.set_device(device.index or 0)
    return device


def _check(options: argparse.Namespace) -> int:
    device = _available_device(options.device)
    operators, dtypes = _OPERATORS.read(options.op), DTYPE_NAMES.read(options.dtype)
    selected = [
        (family, workload, dtype)
        for family, workloads in WORKLOADS.items()
        for workload in workloads
        for dtype in [getattr(torch, name) for name in dtypes] or [workload.dtype]
        if workload.name in (operators or _OPERATORS) and dtype in workload.takes
    ]
    if not selected:
        raise UsageError(f"{', '.join(operators)} cannot take {', '.join(dtypes)}")

    budget = min(_SECONDS_PER_ROW, _SECONDS_IN_ALL / len(selected))
    # A bar that refreshed itself would do so from a thread that competes with the kernels.
    progress = track(
        selected, "Checking", console=Console(stderr=True), transient=True, auto_refresh=False
    )
    rows, errors, share = [], [], contention.share_of_processors()
    for family, workload, dtype in progress:
        label = report.Label.of_workload(family, workload, dtype)
        try:
            rows.append(label.with_result(measure(workload.call(dtype, device), device, budget)))
        except RuntimeError as error:
            errors.append(report.failure_as_dict(label, error))

    share = min(share, contention.share_of_processors())
    if options.json:
        results = [report.row_as_dict(row) for row in rows]
        report.print_json(
            device=str(device), results=results, errors=errors, share_of_processors=share
        )
    else:
        report.print_rows(rows, errors, device)
    if complaint := contention.complaint(share):
        print(complaint, file=sys.stderr)
    return int(bool(errors) or any(row.measured.mismatch for row in rows))


def _info(options: argparse.Namespace) -> int:
    if options.json:
        report.print_json()
    else:
        print_environment()
    return 0


@contextmanager
def _blaming_arguments() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(error) from None


def _program(options: argparse.Namespace) -> Program:
    words = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not words:
        raise UsageError(f"{options.command} needs a script, or -m and a module")
    return Program(words[0], words[1:], options.is_module)


def _routing(options: argparse.Namespace) -> dict[str, Any]:
    return {
        "only": options.only,
        "exclude": options.exclude or (),
        "devices": options.devices or "cpu",
    }


def _enable_pyg_if_asked(options: argparse.Namespace) -> None:
    if options.pyg:
        try:
            bten.pyg.enable(devices=options.devices or "cpu")
        except ImportError as error:
            raise UsageError(f"--pyg: {error}") from None


def _run(options: argparse.Namespace) -> int:
    program = _program(options)
    with _blaming_arguments():
        _enable_pyg_if_asked(options)
        bten.enable(**_routing(options), pool=options.pool)
    return program.run()


def _json_file(name: str) -> Path:
    """Checked now, so that a long run is not lost, and absolute, since a program may chdir."""
    path = Path(os.path.expanduser(name)).absolute()
    if path.suffix.lower() == ".py":
        raise argparse.ArgumentTypeError(f"{name} would be overwritten; name a file for the report")
    is_writable = os.access(path if os.path.exists(path) else path.parent, os.W_OK)
    if os.path.isdir(path) or not (os.path.isdir(path.parent) and is_writable):
        raise argparse.ArgumentTypeError(f"cannot write to {name}")
    return path


def _audit(options: argparse.Namespace) -> int:
    program, outlet = _program(options), Outlet(sys.stderr)
    with ExitStack() as running:
        running.callback(outlet.close)
        with _blaming_arguments():
            _enable_pyg_if_asked(options)
            auditor = running.enter_context(auditing(routing_of(**_routing(options)), options.save))
        last_words = LastWords(lambda: publish(auditor.report_so_far(), outlet, options.json))
        if options.ends_process:
            last_words.watch()
            running.callback(last_words.stop_watching)

        def conclude(status: int) -> int:
            if options.ends_process:
                finish()
            flush_standard_streams()
            return last_words.exit_status(status)

        try:
            status = program.run()
        except KeyboardInterrupt:
            conclude(1)
            raise
        return conclude(status)


def _compare(options: argparse.Namespace) -> int:
    program = _program(options)
    with _blaming_arguments():
        routing_of(**_routing(options))
        _enable_pyg_if_asked(options)
    if options.runs < 1:
        raise UsageError(f"--runs must be at least 1, but is {options.runs}")
    if not (program.is_module or os.path.exists(program.target)):
        raise UsageError(f"there is no script {program.target!r}")
    enable = _routing(options) | {"pool": options.pool}
    try:
        comparison = compared(take_turns(program, options.runs, enable, options.pyg))
    except ProgramFailedError as error:
        print(error, file=sys.stderr)
        return error.status
    if options.json_file:
        options.json_file.write_text(report.as_json(**comparison) + "\n")
    if options.json:
        report.print_json(**comparison)
    else:
        print_comparison(comparison)
    return 0


def _replay(options: argparse.Namespace) -> int:
    with _blaming_arguments():
        findings = bten.replay(options.file)
    return publish(findings, Outlet(sys.stdout), options.json)


def _add_program_arguments(command: argparse.ArgumentParser) -> None:
    for flag, (_, meaning) in _ROUTING_FLAGS.items():
        command.add_argument(flag, action="append", metavar="A,B", help=meaning)
    command.add_argument("--pyg", action="store_true", help="fuse torch_geometric's layers too")
    command.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    command.add_argument(
        "program", nargs=argparse.REMAINDER, help="a script or module, and its own arguments"
    )


def _add_drop_in_commands(add_command: Callable[..., argparse.ArgumentParser]) -> None:
    run = add_command("run", help="run a program with bten enabled", allow_abbrev=False)
    audit = add_command(
        "audit",
        help="run a program, comparing aten and bten on each of its calls",
        description="Report on standard error. Exits with the program's status if that is not 0, "
        "and otherwise 1 on a mismatch.",
        allow_abbrev=False,
    )
    replay = add_command("replay", help="audit again a call that `audit --save` kept")
    compare = add_command(
        "compare",
        help="time a program on aten and on bten, in separate processes",
        description="Print wall time, time after imports and peak memory, and whether the standard "
        "outputs were equal. Exits with the program's status if that is not 0.",
        allow_abbrev=False,
    )
    compare.add_argument("--runs", type=int, default=5, help="of each side (default: %(default)s)")
    compare.add_argument(
        "--json", action="store_true", help="print JSON, or write a NAME.json that follows"
    )
    compare.add_argument("--json-file", type=_json_file, help=argparse.SUPPRESS)
    for command, handler in ((run, _run), (audit, _audit), (replay, _replay), (compare, _compare)):
        command.set_defaults(run=handler)
    for command in (run, compare):
        command.add_argument(
            "--no-pool", dest="pool", action="store_false", help="leave large tensors to malloc"
        )
    for command in (run, audit, compare):
        _add_program_arguments(command)
    for command in (audit, replay):
        command.add_argument("--json", type=_json_file, metavar="FILE", help="also write JSON")
    audit.add_argument("--save", metavar="FOLDER", help="keep the inputs of mismatches here")
    replay.add_argument("file", help="the saved call")


def _names_in(vocabulary: Vocabulary, word: str) -> list[str]:
    try:
        # The shell makes a word of the comma in "index , sum".
        return [] if word == "," else vocabulary.read(word)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bten", description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(required=True, dest="command")
    _add_drop_in_commands(commands.add_parser)

    check = commands.add_parser(
        "check",
        help="compare results and times with aten's",
        description="Run each operator beside aten on realistic inputs. Exits 1 on a mismatch.",
    )
    check.set_defaults(run=_check)
    for flag, choices, meaning in (
        ("--op", _OPERATORS, "only these operators, in place or not"),
        ("--dtype", DTYPE_NAMES, "these dtypes, instead of each workload's usual one"),
    ):
        check.add_argument(
            flag,
            nargs="+",
            action="extend",
            default=[],
            type=partial(_names_in, choices),
            choices=choices,
            metavar="NAME",
            help=f"{meaning}: %(choices)s",
        )
    check.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")

    info = commands.add_parser("info", help="show versions, instruction set, threads and CUDA")
    info.set_defaults(run=_info)
    for command in (check, info):
        command.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """In `--only index, sum train.py` argparse takes `sum` for the program. Give it back."""
    options = parser.parse_args(words)
    program = getattr(options, "program", [])
    if options.command == "compare" and program and program[0].lower().endswith(".json"):
        *before, flag = words[: -len(program)]
        if flag == "--json":  # as `audit` takes it
            return _parse(parser, [*before, "--json-file", *program])
    if len(program) < 2 or Path(program[0]).is_file() or Path(program[0], "__main__.py").is_file():
        return options
    *before, names = words[: -len(program)]
    flag = names.partition("=")[0] if names.startswith("--") else "".join(before[-1:])
    if flag in _ROUTING_FLAGS and (program[0] == "," or program[0] in _ROUTING_FLAGS[flag][0]):
        return _parse(parser, [*before, f"{names},{program[0]}", *program[1:]])
    return options


def main(arguments: Sequence[str] | None = None, *, ends_process: bool = False) -> int:
    """With `ends_process`, a program keeps `__main__`, and its audit lasts to the very end."""
    parser = _parser()
    parser.set_defaults(ends_process=ends_process)
    options = _parse(parser, list(sys.argv[1:] if arguments is None else arguments))
    try:
        with nullcontext() if ends_process else keeping_main_module():
            return int(options.run(options))
    except UsageError as error:
        parser.error(str(error))
    except ProgramNotFoundError as error:
        parser.exit(error.status, f"{error}\n")


if __name__ == "__main__":
    sys.exit(main(ends_process=True))
