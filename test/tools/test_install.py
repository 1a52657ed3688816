"""What a user meets when the build or the import cannot work. tools/check_install.sh installs."""

import shutil
import tarfile

import pytest
import torch

from bten import _build_record, _library
from harness import child
from harness.child import ROOT

# Other workers may be writing to the caches meanwhile.
_NOT_SOURCE = shutil.ignore_patterns(".*", "build", "*.so", "*-info", "__pycache__")


@pytest.fixture
def import_with(tmp_path):
    """Import a copy of the package whose library holds the given bytes, and give its complaint."""
    package = tmp_path / "bten"
    shutil.copytree(_library.PATH.parent, package, ignore=_NOT_SOURCE)

    def complaint(content):
        if content is not None:
            (package / _library.PATH.name).write_bytes(content)
        failed = child.python("-c", "import bten", PYTHONPATH=str(tmp_path))
        assert "ImportError" in failed.stderr and "pip install --no-build" in failed.stderr
        return failed.stderr

    return complaint


def test_the_library_records_this_torch():
    record = _build_record.read(_library.PATH)
    assert bool(record.pop(_build_record.ARCHITECTURES, None)) == torch.ops.bten._has_cuda()
    assert record == _build_record.of_this_torch()
    assert list(record) == ["torch", "CUDA", "C++ ABI"]


@pytest.mark.parametrize("field", ["torch", "CUDA", "C++ ABI"])
def test_a_mismatch_is_explained_before_the_library_is_loaded(field, import_with):
    """The file is no library, so loading it would fail in another way."""
    running = _build_record.of_this_torch()
    text = _build_record.as_text(running | {field: "1.0"})
    complaint = import_with(f"not a library\0{text}\0".encode())
    assert f"{field} 1.0" in complaint and _build_record.describe(running) in complaint


@pytest.mark.parametrize(("content", "says"), [(None, "is missing"), (b"", "old or damaged")])
def test_a_missing_or_empty_library_is_explained(content, says, import_with):
    assert says in import_with(content)


def test_an_isolated_build_prints_the_command_that_works():
    hide_torch = "import runpy, sys; sys.modules['torch'] = None; runpy.run_path(sys.argv[1])"
    failed = child.python("-c", hide_torch, str(ROOT / "setup.py"))
    assert failed.returncode == 1
    assert "pip install --no-build-isolation ." in failed.stderr
    assert "Traceback" not in failed.stderr


def test_the_source_archive_is_complete(tmp_path, monkeypatch):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=_NOT_SOURCE)
    monkeypatch.chdir(source)
    child.output_of("-m", "build", "--sdist", "--no-isolation", "--skip-dependency-check")
    with tarfile.open(next(source.glob("dist/*.tar.gz"))) as archive:
        shipped = {name.partition("/")[2] for name in archive.getnames()}
    code = [*source.glob("csrc/**/*.*"), *source.glob("python/bten/**/*.py")]
    needed = {"LICENSE", "python/bten/py.typed", *(str(p.relative_to(source)) for p in code)}
    assert needed - shipped == set()
