"""What conftest.py adds to pytest, shown on a small suite that two workers run."""

from textwrap import dedent

import pytest

from harness import child

_SUITE = """
    import pytest, torch, bten
    from harness.planting import planted

    def multiply(columns=3):
        with bten.enabled():
            return torch.mv(torch.ones(2, 3).long(), torch.ones(columns).long()).tolist()

    def multiply_despite_a_fault():
        with planted("_gemm", lambda right, a, b: right(a, b)[:1]):  # bten's matmul then raises
            assert multiply() == [3, 3]

    @pytest.fixture
    def faulty():
        multiply_despite_a_fault()

    def test_fault(): multiply_despite_a_fault()
    def test_fault_in_a_fixture(faulty): pass
    def test_sound(): assert multiply() == [3, 3]
    def test_error_of_both():
        with pytest.raises(RuntimeError):
            multiply(columns=4)

    @pytest.mark.deselect_if(lambda n: n > 2, reason="too many")
    @pytest.mark.deselect_if(False, reason="never")
    @pytest.mark.parametrize("n", range(1, 6))
    def test_counted(n, tally): tally["things"] += n

    @pytest.mark.full
    def test_slow(): pass
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    suite = tmp_path_factory.mktemp("suite") / "test_suite.py"
    suite.write_text(dedent(_SUITE))
    options = ("-p", "conftest", "-p", "xdist.plugin", "-n2", "-v")
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "COLUMNS": "200"}
    return child.python("-m", "pytest", *options, suite, **alone).stdout.splitlines()


def test_an_error_that_the_drop_in_hides_fails_its_test(printed):
    failures = sorted(line for line in printed if line.startswith(("FAILED", "ERROR")))
    assert [line.split()[1].partition("::")[2] for line in failures] == [
        "test_fault_in_a_fixture",
        "test_fault",
    ]
    assert all("aten answered 1 of the calls that bten refused" in line for line in failures)


def test_the_last_lines_say_what_was_deselected_and_why(printed):
    assert [line.strip() for line in printed[-3:-1]] == [
        "3 deselected: too many",
        "1 deselected: slow, and left to make test-full",
    ]
    assert "1 failed, 4 passed" in printed[-1]


def test_the_workers_counts_are_added_up(printed):
    assert "3  counted: things" in [line.strip() for line in printed]
