"""The manual's examples of an agent's config are valid, and no key is left undescribed."""

import re

import msgspec
import pytest

from edgedetect_agent.config import AgentConfig, agent_config
from tests.manual.pages import DOCS, blocks

# configuration.md names these sections, and links to the pages that list their keys.
DESCRIBED_ELSEWHERE = "page", "notify", "home_assistant", "metrics", "power", "fleet"


@pytest.mark.parametrize("page", ["configuration.md", "allow-lists.md", "threat-lists.md"])
def test_the_example_is_a_valid_config(page, tmp_path):
    (example,) = blocks(page, language="yaml")
    (tmp_path / "agent.yaml").write_text(example)
    assert agent_config(tmp_path / "agent.yaml") != AgentConfig()


def keys_of(field):
    kinds = getattr(field.type, "types", [field.type])
    sections = [kind for kind in kinds if isinstance(kind, msgspec.inspect.StructType)]
    if not sections or field.name in DESCRIBED_ELSEWHERE:
        return [field.name]
    return [f"{field.name}.{inner.name}" for inner in sections[0].fields]


def test_the_tables_list_exactly_the_keys_that_exist():
    first_cells = re.findall(r"^\| (`[^|]+)", (DOCS / "configuration.md").read_text(), re.M)
    fields = msgspec.inspect.type_info(AgentConfig).fields
    assert sorted(re.findall(r"`(.+?)`", "".join(first_cells))) == sorted(
        key for field in fields for key in keys_of(field)
    )
