import contextlib
import socket
import sqlite3
import stat
import sys

import httpx
import pytest
from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED, temporary_settings

from nightgate.errors import NightgateError
from nightgate.prefect_server import private
from nightgate.prefect_server.connection import connected
from tests.deploy.site import unreliable
from tests.support.project import cases
from tests.support.service import Response


def test_the_private_server_is_behind_a_password_that_only_its_user_can_read():
    address = private.ensure(print)
    assert httpx.post(f"{address.url}/api/flow_runs/filter", trust_env=False).status_code == 401
    assert stat.S_IMODE((private.home() / "address.json").stat().st_mode) == 0o600


def test_the_users_own_server_is_used_and_named(project, tmp_path):
    address = private.ensure(print)
    profile = f'active = "own"\n[profiles.own]\nPREFECT_API_URL = "{address.url}/api"\n'
    (tmp_path / "profiles.toml").write_text(profile)
    env = {"PREFECT_HOME": str(tmp_path), "PREFECT_API_AUTH_STRING": address.auth}
    outcome = project.setup(cases(20)).shell("run", env=env | {"NIGHTGATE_SERVER_HOME": str(tmp_path / "unused")})
    assert (outcome.code, outcome.err) == (0, f"Prefect server: {address.url}/api\n")
    assert not (tmp_path / "unused").exists()


def test_an_unreachable_server_is_exit_5_before_any_call(project, echo):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        env = {"PREFECT_API_URL": f"http://127.0.0.1:{unused.getsockname()[1]}/api"}
        outcome = project.setup(cases(3), echo.url).shell("run", env=env)
    assert (outcome.code, echo.requests) == (5, [])
    assert "cannot reach the Prefect server" in outcome.err


def test_a_proxy_gets_the_systems_calls_and_none_of_prefects(project, echo):
    private.ensure(print)
    env = {"HTTP_PROXY": echo.url, "http_proxy": echo.url, "no_proxy": "", "NO_PROXY": ""}
    outcome = project.setup(cases(20), f"{echo.url}/system").shell("run", env=env)
    assert (outcome.code, outcome.err) == (0, "")
    assert {request.target for request in echo.requests} == {f"{echo.url}/system"}


def test_a_server_that_is_stopped_right_after_a_run_keeps_its_tasks(project, echo, tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTGATE_SERVER_HOME", str(tmp_path / "server"))
    try:
        assert project.setup(cases(20), echo.url).shell("run").code == 0
    finally:
        private.stop()
    with contextlib.closing(sqlite3.connect(private.home() / "prefect.db")) as database:
        states = dict(database.execute("SELECT name, state_name FROM task_run"))
    assert "decide the gate" in states
    assert set(states.values()) == {"Completed"}


def test_the_private_server_exits_when_nothing_uses_it(project, tmp_path):
    script = "from nightgate.prefect_server.daemon import main; main(idle_limit_s=1)"
    outcome = project.shell("-c", script, command=sys.executable, env={"NIGHTGATE_SERVER_HOME": str(tmp_path)})
    assert (outcome.code, (tmp_path / "address.json").exists()) == (0, True), outcome.err


@pytest.mark.parametrize(
    ("version", "warns"), [("3.6.13", True), ("3.0.0rc1", True), ("3.6.14", False), ("3.10.0", False)]
)
def test_a_server_that_drops_events_is_named_once(version, warns, caplog):
    with reporting(version):
        for _ in range(2):
            with connected():
                pass
    said = [each for each in caplog.messages if f"is version {version}," in each and "3.6.14 or later" in each]
    assert len(said) == warns


def test_a_server_of_another_major_version_is_exit_5_before_any_call(project, echo):
    with reporting("2.20.1"):
        outcome = project.setup(cases(3), echo.url).run("run")
    assert (outcome.code, echo.requests) == (5, [])
    assert "is version 2.20.1\nNightgate needs Prefect 3, from 3.6.14 on." in outcome.err


@contextlib.contextmanager
def reporting(version):
    """Point Prefect at a server that says it has this version."""
    with (
        connected() as server,
        unreliable(server, lambda request: request.path.endswith("/version") and Response(version)) as proxy,
        temporary_settings({PREFECT_API_URL: f"{proxy.url}/api", PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: True}),
    ):
        yield


def test_a_server_that_fails_to_start_says_why_and_keeps_its_log(tmp_path, monkeypatch):
    (tmp_path / "uvicorn.py").write_text("raise ImportError('this library is too old')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("NIGHTGATE_SERVER_HOME", str(tmp_path / "server"))
    notes = []
    for _ in range(2):
        with pytest.raises(NightgateError, match="did not start: ImportError: this library is too old"):
            private.ensure(notes.append)
    assert notes == ["Starting Nightgate's private Prefect server."] * 2
    assert (private.home() / "server.log").read_text().count("ImportError: this") == 4
    assert not private.is_up()


def test_a_home_that_cannot_be_written_gives_no_raw_warning(project, tmp_path):
    # Under a file, so that root cannot write there either.
    home = project.setup(cases(20)).folder / "cases.jsonl/home"
    env = {"HOME": str(home), "PREFECT_HOME": str(home / ".prefect"), "XDG_STATE_HOME": ""}
    private.ensure(print)
    outcome = project.shell("run", env=env)
    assert (outcome.code, outcome.err) == (0, "")
    outcome = project.shell("run", env=env | {"NIGHTGATE_SERVER_HOME": ""})
    assert (outcome.code, "Warning" in outcome.err, "Set NIGHTGATE_SERVER_HOME" in outcome.err) == (5, False, True)


@pytest.mark.parametrize("command", [["run"], ["serve"], ["deploy", "--pool", "any"]])
@pytest.mark.parametrize("dataset", ["not JSON\n", cases(1) * 2, ""])
def test_a_refused_dataset_starts_no_server(project, tmp_path, monkeypatch, command, dataset):
    monkeypatch.setenv("NIGHTGATE_SERVER_HOME", str(tmp_path / "server"))
    outcome = project.setup(dataset).run(*command)
    assert (outcome.code, "cases.jsonl" in outcome.err, private.home().exists()) == (2, True, False), outcome.err
