"""Reads the commands of a page of the manual, so that a test runs what the reader will type."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
HEADING_OR_BLOCK = re.compile(
    r"^#+ (?P<heading>.*?)$|^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.M | re.S
)


@dataclass(frozen=True)
class Block:
    heading: str
    language: str
    text: str


def read_blocks(page):
    """The fenced blocks of a page, which is a file name in docs/ or an absolute path."""
    heading, found = "", []
    for match in HEADING_OR_BLOCK.finditer((DOCS / page).read_text()):
        if match["heading"]:
            heading = match["heading"]
        else:
            found.append(Block(heading, match["language"], match["text"]))
    return found


def blocks(page, *headings, language="sh"):
    """The text of each block in that language, on the whole page or under these headings."""
    found = [block for block in read_blocks(page) if block.language == language]
    missing = set(headings) - {block.heading for block in found}
    assert not missing, f"{page} has no {language} block under {sorted(missing)}"
    return [block.text for block in found if not headings or block.heading in headings]


def commands(page, *headings):
    """The commands of the `sh` blocks: one for each line, with continued lines joined."""
    lines = re.sub(r"\s*\\\n\s*", " ", "".join(blocks(page, *headings))).splitlines()
    return [command for line in lines if (command := re.sub(r"(^|\s+)# .*", "", line).strip())]


class Terminal:
    """Runs commands as a reader's shell does: the folder and exported variables carry over.

    `replace` maps text of the page, such as an example address or "sudo ", to what the test needs.
    `edgedetect` is the one under test.
    """

    def __init__(self, folder, replace=None, **variables):
        self.replace = replace or {}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = {**os.environ, "PATH": path, "PWD": str(folder), **variables}
        self.printed = {}

    def run(self, command, status=0):
        """Run one command, check its exit status, and return its standard output."""
        typed = command
        for example, real in self.replace.items():
            typed = typed.replace(example, str(real))
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", f"trap 'printf \\\\0; env -0' EXIT\n{typed}"],
            cwd=self.variables["PWD"],
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        output, *variables, _ = result.stdout.split("\0")
        assert result.returncode == status, f"$ {typed}\n{output}{result.stderr}"
        assert "Traceback" not in result.stderr, result.stderr
        self.variables = dict(variable.split("=", 1) for variable in variables)
        self.printed[command] = output + result.stderr
        return output

    def follow(self, page, *headings):
        """Run the page's commands in order, and return their standard output together."""
        return "".join(self.run(command) for command in commands(page, *headings))

    def not_run(self, page):
        """The page's commands that this terminal has not run, so that a test can name them all."""
        return [command for command in commands(page) if command not in self.printed]
