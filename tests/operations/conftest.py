import pytest

from nightgate.server.connection import connected


@pytest.fixture(scope="module")
def server():
    with connected() as found:
        yield found


@pytest.fixture(scope="module")
def client(server):
    from prefect import get_client

    with get_client(sync_client=True) as opened:
        yield opened
