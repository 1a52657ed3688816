"""Running Python in a fresh process, for what is decided once per process."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


def python(*arguments, under=(), **environment):
    """The child imports the same bten and harness as this process does."""
    return subprocess.run(
        [*under, sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment,
        capture_output=True,
        text=True,
        check=False,
        timeout=600,
    )


def output_of(*arguments, **environment):
    child = python(*arguments, **environment)
    assert child.returncode == 0, child.stderr
    return child.stdout
