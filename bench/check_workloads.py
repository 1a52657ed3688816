"""Check and time the workloads of `python -m bten check`, with a log that outlives a crash."""

import argparse
import sys
from functools import partial

import row_log

from bten._check import report
from bten._check.measure import measure
from bten._check.workloads import WORKLOADS, Workload


def _row(label: report.Label, workload: Workload, options: argparse.Namespace) -> row_log.Fields:
    call = workload.call(workload.dtype, options.device)
    return report.row_as_dict(label.with_result(measure(call, options.device, options.seconds)))


def main() -> int:
    options = row_log.parse(row_log.parser(__doc__, seconds=0.1))
    labelled = [
        (report.Label.of_workload(family, workload, workload.dtype), workload)
        for family, workloads in WORKLOADS.items()
        for workload in workloads
    ]
    jobs = [(label, partial(_row, label, workload, options)) for label, workload in labelled]
    return row_log.print_json(row_log.measured(jobs, options), options)


if __name__ == "__main__":
    sys.exit(main())
