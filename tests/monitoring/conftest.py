import pytest

from tests.monitoring.desk import Desk
from tests.monitoring.receivers import Webhook


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path)
    yield made
    made.close()


@pytest.fixture
def webhook():
    with Webhook() as made:
        yield made
