import pytest

from tests.learning.rows import as_table, as_text, made_up


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("methods") / "flows.csv"
    path.write_text(as_text(as_table(made_up(3_000, seed=1))))
    return path
