import pytest

from tests.judges.providers import says_yes
from tests.support.service import Service


@pytest.fixture
def provider():
    with Service(says_yes) as service:
        yield service
