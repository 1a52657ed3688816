"""Running Python in a fresh process, for what is decided once per process."""

import os
import subprocess
import sys


def python(*arguments, **environment):
    """The child imports the same bten and harness as this process does."""
    return subprocess.run(
        [sys.executable, *arguments],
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
