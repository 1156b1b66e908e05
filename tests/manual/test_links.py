"""Links reach the heading that they name, and the README lists every page."""

import re

import pytest

from tests.manual.pages import DOCS, HEADING_OR_BLOCK

README = DOCS.parent / "README.md"
PAGES = sorted(DOCS.glob("*.md"))


def anchors(page):
    headings = (match["heading"] for match in HEADING_OR_BLOCK.finditer(page.read_text()))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings if each}


@pytest.mark.parametrize(
    "page", [README, README.with_name("CHANGELOG.md"), *PAGES], ids=lambda page: page.name
)
def test_links_name_headings_that_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links
        if anchor not in anchors(page.parent / (file or page.name))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES if f"](docs/{page.name})" not in README.read_text()] == []
