import pytest

from tests.learning.rows import as_table, as_text, made_up


@pytest.fixture(scope="session")
def flows():
    """Rows to train on, and rows to score."""
    return made_up(12_000, seed=1), made_up(1_500, seed=2)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flows")
    for name, data in (("train.csv", made_up(2_000, seed=1)), ("test.csv", made_up(400, seed=2))):
        (folder / name).write_text(as_text(as_table(data)))
    return folder / "train.csv", folder / "test.csv"
