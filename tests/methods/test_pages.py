"""The pages on the Python API and on own methods show code that runs."""

import subprocess
import sys

import pytest

import edgedetect
from edgedetect.api.options import FederationOptions
from tests.manual.pages import DOCS, Terminal, blocks, commands
from tests.methods.rules import EXAMPLES


def test_the_page_shows_the_example_as_it_is():
    shown = blocks("own-methods.md", language="python")
    assert shown == [(EXAMPLES / "compression_rule.py").read_text()]


def test_every_public_name_and_option_is_described():
    text = (DOCS / "python-api.md").read_text() + (DOCS / "own-methods.md").read_text()
    names = *edgedetect.__all__, *FederationOptions.__annotations__
    assert [name for name in names if f"`{name}" not in text and f".{name}`" not in text] == []


@pytest.mark.extended
def test_the_code_and_the_commands_run(table, tmp_path):
    for name, target in {
        "flows.csv": table,
        "other-flows.csv": table,
        "examples": EXAMPLES,
    }.items():
        (tmp_path / name).symlink_to(target)
    terminal = Terminal(tmp_path, replace={"flows.csv results": "flows.csv first"})
    for command in commands("own-methods.md"):
        terminal.run(command)
    script = "".join(blocks("python-api.md", language="python"))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for folder in ("first", "clipped", "report", "results"):
        assert (tmp_path / folder / "report.html").exists()
