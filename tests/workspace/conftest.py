"""Set NIGHTGATE_TEST_POSTGRES to a server's URL to run these tests there, each in a database of its own."""

import os
import secrets

import pytest

pytest.importorskip("itsdangerous")
pytest.importorskip("psycopg")

import psycopg

from tests.workspace.hosted import hosted


@pytest.fixture
def database():
    if not (server := os.environ.get("NIGHTGATE_TEST_POSTGRES")):
        yield None
        return
    name = f"nightgate_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield f"{server.rpartition('/')[0]}/{name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def site(tmp_path, database, monkeypatch):
    """A served workspace, which the command reaches as its admin."""
    with hosted(tmp_path / "workspace", database) as served:
        monkeypatch.setenv("NIGHTGATE_URL", served.url)
        monkeypatch.setenv("NIGHTGATE_TOKEN", served.admin)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
        for name in ("NIGHTGATE_RUNNER_KEY", "NIGHTGATE_SALT"):
            monkeypatch.delenv(name, raising=False)
        yield served
