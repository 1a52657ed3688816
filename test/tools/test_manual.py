"""The examples in the manual run, and what its other commands and links name is there."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness import child
from harness.releases import PYG_CAN_BE_IMPORTED, WITHOUT_PYG

_PAGES = [child.ROOT / "README.md", *sorted((child.ROOT / "docs").glob("*.md"))]


def _blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def _commands():
    """Each without the variables that are set before it."""
    lines = [
        line for page in _PAGES for block in _blocks(page, "sh") for line in block.splitlines()
    ]
    commands = (
        shlex.split(re.sub(r'^(\w+=("[^"]*"|\S*) )*', "", line), comments=True) for line in lines
    )
    return [list(each) for each in dict.fromkeys(map(tuple, commands)) if each]


def _runs_bten(command):
    return "-m bten " in " ".join(command)


@pytest.fixture(autouse=True)
def _on_loopback(at_the_root, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.mark.parametrize(
    "page", [each for each in _PAGES if _blocks(each, "python")], ids=lambda page: page.name
)
@pytest.mark.deselect_if(
    lambda page: page.name == "graphs.md" and not PYG_CAN_BE_IMPORTED, reason=WITHOUT_PYG
)
def test_the_python_of_a_page(page, tmp_path, monkeypatch):
    """Its blocks are one program. That of the page on several processes gets two."""
    script = tmp_path / "page.py"
    script.write_text("\n".join(_blocks(page, "python")))
    monkeypatch.chdir(tmp_path)
    launcher = [*child.TORCHRUN, "--nproc-per-node", "2"] if page.name == "distributed.md" else []
    child.output_of(*launcher, str(script))


@pytest.mark.parametrize("command", list(filter(_runs_bten, _commands())), ids=" ".join)
@pytest.mark.deselect_if(
    lambda command: "--pyg" in command and not PYG_CAN_BE_IMPORTED, reason=WITHOUT_PYG
)
def test_a_command_of_btens(command):
    program, *arguments = command
    if "compare" in arguments:
        arguments.insert(arguments.index("compare") + 1, "--runs=1")
    if arguments[-1] == "check":  # test_command_line.py runs every operator
        arguments += ["--op", "take"]
    child.output_of(*(child.TORCHRUN if program == "torchrun" else []), *arguments)


@pytest.mark.parametrize(
    "command",
    [each for each in _commands() if each[0] != "pip" and not _runs_bten(each)],
    ids=" ".join,
)
def test_any_other_command_exists(command):
    """These build, test or time for minutes."""
    if command[0] == "make":
        subprocess.run(
            ["make", "--dry-run", command[1], f"PYTHON={sys.executable}"],
            check=True,
            capture_output=True,
        )
    elif command[:2] == ["python", "-m"]:
        assert Path(*command[2].split(".")).with_suffix(".py").exists()
    else:
        assert command[0] == "apt-get" or Path(command[1]).exists()


def _headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", _PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not heading or heading in _headings(target), (file, heading)


def _figures(example):
    return [
        float(each) for each in re.findall(r"\d\.\d+", child.output_of(f"examples/{example}.py"))
    ]


@pytest.mark.parametrize("example", ["graph_training", "recommender"])
def test_an_example_learns(example):
    (score,) = _figures(example)
    assert score > 0.9


def test_finer_blocks_spare_the_other_rows_an_outlier():
    tensor, row, tile = _figures("float8")
    assert max(row, tile) < 0.03 < 0.1 < tensor
