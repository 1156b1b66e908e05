import pytest

from tests.manual.pages import Terminal, blocks, commands

PAGE = """\
# A page

## First

```sh
# A comment is not a heading.
mkdir work && cd work    # and is left out
export NAME=EXAMPLE
```

```text
not a command
```

## Second

```sh
echo "$NAME in" \\
    "${PWD##*/}"
```

## Third

```sh
false | cat
```
"""


@pytest.fixture
def page(tmp_path):
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


def test_commands_are_read_by_heading(page):
    assert commands(page, "First") == ["mkdir work && cd work", "export NAME=EXAMPLE"]
    assert commands(page, "Second") == ['echo "$NAME in" "${PWD##*/}"']
    assert blocks(page, "First", language="text") == ["not a command\n"]
    with pytest.raises(AssertionError, match="Renamed"):
        commands(page, "Renamed")


def test_the_folder_and_variables_carry_over_and_a_failure_is_noticed(page, tmp_path):
    terminal = Terminal(tmp_path, replace={"EXAMPLE": "shed"})
    assert terminal.follow(page, "First", "Second") == "shed in work\n"
    assert terminal.not_run(page) == ["false | cat"]
    with pytest.raises(AssertionError, match="false"):
        terminal.follow(page, "Third")
