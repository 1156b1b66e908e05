"""docs/responding.md has advice for every class of incident, and its allow entries work."""

import re
import shlex

import pytest
from click.testing import CliRunner

from edgedetect.cli import edgedetect
from edgedetect_agent.detectors.registry import categories
from edgedetect_agent.storage.node_store import NodeStore
from tests.manual.pages import DOCS, commands

PAGE = "responding.md"
PARTS = "What it means", "How to confirm it", "Innocent causes", "What to do", "How to silence it"


@pytest.mark.parametrize("name", categories())
def test_every_class_has_all_of_its_advice(name):
    text = (DOCS / PAGE).read_text()
    section = re.search(rf"^## {name}\n(.*?)(?=^## |\Z)", text, re.M | re.S)
    assert section and f"[`{name}`](#{name.lower()})" in text
    assert tuple(re.findall(r"^\*\*(.*?)\.\*\*", section[1], re.M)) == PARTS


@pytest.mark.parametrize("name", categories())
def test_the_allow_entry_of_each_class_is_accepted(name, tmp_path):
    (command,) = commands(PAGE, name)
    # This node has seen no devices, so it knows none by name.
    arguments = shlex.split(command.replace("--device laptop", "--mac 02:00:00:00:00:02"))[2:]
    NodeStore(tmp_path).close()
    result = CliRunner().invoke(edgedetect, [*arguments, "--state-dir", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert name in result.output
