"""The Arm build gives this build's bits. `make test-arm` builds it, and runs it under qemu-user."""

import json
import os
import subprocess

import pytest

from harness.digests import digests

_PYTHON = os.environ.get("BTEN_ARM_PYTHON")


@pytest.mark.deselect_if(not _PYTHON, reason="left to make test-arm")
def test_arm_gives_the_same_bits():
    command = [_PYTHON, "-m", "harness.digests", "--between-architectures"]
    paths = os.pathsep.join([os.path.join(os.path.dirname(_PYTHON), "lib"), "test"])
    with subprocess.Popen(
        command, env=os.environ | {"PYTHONPATH": paths}, stdout=subprocess.PIPE
    ) as arm:
        own = digests(between_architectures=True)
        theirs = json.loads(arm.communicate()[0])
    assert theirs["machine"] == "aarch64"
    assert [key for key, digest in own.items() if theirs["digests"][key] != digest] == []
