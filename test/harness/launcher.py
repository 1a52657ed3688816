"""`python -m bten` in a process of its own, without paying for its imports each time.

Run as a program, it forks for each line that it reads. The child becomes the command, and ends as
any interpreter does.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import sys
import threading


def _serve():
    """Return only in a child, with its request."""
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        deadline = threading.Timer(300, os.kill, [child, signal.SIGKILL])
        deadline.start()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        deadline.cancel()
        deadline.join()
    os._exit(0)


if __name__ == "__main__":
    sys.modules["triton"] = None  # it would report its frozen objects as leaks
    for module in ("bten", "torch._dynamo", "harness.planting"):
        importlib.import_module(module)
    gc.freeze()
    folder, arguments = _serve()
    os.chdir(folder)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.path[0], sys.argv[1:] = folder, arguments
    runpy._run_module_as_main("bten")
