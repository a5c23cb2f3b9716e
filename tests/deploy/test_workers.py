"""`deploy`, and `trigger` against one process worker."""

import contextlib
import shutil
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from prefect.events import ResourceSpecification
from prefect.states import Cancelling

from nightgate.deploy.trigger import Waiter, start
from nightgate.flows import heartbeat
from tests.deploy.site import FLOOR, Site, pause_and_resume, running
from tests.support.project import eventually

PREFECT = str(Path(sys.executable).with_name("prefect"))
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not on PATH")


@pytest.fixture(scope="module")
def pooled(tmp_path_factory, server, client):
    with contextlib.ExitStack() as stack:
        site = Site(tmp_path_factory.mktemp("pooled"), client, stack)
        deployed = site.project.run("deploy", "--pool", site.name)
        assert deployed.code == 0, deployed.err
        env = {
            "PREFECT_API_URL": server.api_url,
            "PREFECT_API_AUTH_STRING": server.password,
            "PREFECT_WORKER_QUERY_SECONDS": "0.5",
            "PREFECT_LOGGING_LEVEL": "WARNING",
        }
        worker = site.elsewhere.start("worker", "start", "-p", site.name, env=env, command=PREFECT)
        stack.enter_context(running(worker, signal.SIGKILL))
        yield site


@pytest.fixture
def site(pooled):
    pooled.reset()
    return pooled


@pytest.mark.parametrize(("right", "review", "code"), [(2, False, 1), (15, False, 3), (20, True, 4)])
def test_a_block_gives_the_gates_own_code(site, right, review, code):
    site.right = right
    site.project.policy(FLOOR | {"requires_manual_review": review})
    outcome = site.trigger("--json")
    assert (outcome.code, outcome.json["gate"], site.calls) == (code, {"action": "BLOCK", "exit_code": code}, 20)


def test_a_block_leaves_no_traceback_in_the_workers_log(tmp_path, server, client):
    with contextlib.ExitStack() as stack:
        site = Site(tmp_path, client, stack)
        site.right = 2
        assert site.project.run("deploy", "--pool", site.name).code == 0
        start(client, site.name, {})
        env = {"PREFECT_API_URL": server.api_url, "PREFECT_API_AUTH_STRING": server.password}
        outcome = site.elsewhere.shell("worker", "start", "-p", site.name, "--run-once", env=env, command=PREFECT)
    assert "Blocked: Gate: BLOCK (exit 1)" in outcome.out + outcome.err
    assert "Traceback" not in outcome.out + outcome.err


def test_a_policy_that_went_missing_is_exit_2(site):
    (site.project.folder / "release.yaml").unlink()
    outcome = site.trigger()
    assert (outcome.code, site.calls) == (2, 0)
    assert "release.yaml" in outcome.err


def test_a_cancel_in_the_ui_is_exit_5_with_the_partial_run(site):
    flow_run, joining = site.start_hanging()
    site.client.set_flow_run_state(flow_run.id, Cancelling())
    outcome = site.trigger(*joining)
    assert (outcome.code, outcome.json["status"], outcome.metric("correct")["n_missing"]) == (5, "CANCELLED", 5)
    assert site.flow_runs()[0].state_name == "Cancelled"


def test_a_paused_run_is_resumed_with_no_call_repeated(site):
    outcome = pause_and_resume(site)
    assert (outcome.code, outcome.json["cache"]["execution"]["hit"], site.calls) == (0, 20, 20)


def test_runs_take_turns_with_no_lease_for_a_restart_to_lose(site):
    first, _ = site.start_hanging()
    second = start(site.client, site.name, {})
    assert first.state.state_details.deployment_concurrency_lease_id is None

    # The server offers a worker nothing, and not because one has already taken the run.
    assert site.client.get_scheduled_flow_runs_for_work_pool(site.name) == []
    assert site.client.read_flow_run(second).state_type == "SCHEDULED"
    site.release.set()
    assert [Waiter(site.client, each).wait(100).gate.exit_code for each in (first.id, second)] == [0, 0]


def test_a_run_that_the_server_took_for_dead_is_still_decided(site):
    # The real automation, for this deployment alone, with a wait that is shorter than the pause between heartbeats.
    hasty = heartbeat.dead_runs(timedelta(seconds=10))
    hasty.name = site.name
    hasty.trigger.match_related = ResourceSpecification(
        {"prefect.resource.id": f"prefect.deployment.{site.deployment.id}"}
    )
    automation = site.client.create_automation(hasty)
    try:
        flow_run, _ = site.start_hanging()
        eventually(lambda: site.client.read_flow_run(flow_run.id).state_name == "Crashed", 100)
    finally:
        site.client.delete_automation(automation)
    site.release.set()
    eventually(lambda: site.client.read_flow_run(flow_run.id).state_name == "Allowed", 100)
    assert Waiter(site.client, flow_run.id).wait(100).gate.exit_code == 0


def test_a_run_finds_the_folder_at_its_workdir_and_gets_its_job_variables(site, tmp_path):
    there = tmp_path / "app"
    shutil.copytree(site.project.folder, there, ignore=shutil.ignore_patterns(".nightgate"))
    options = ["--workdir", there, "--job-variable", f"env.NIGHTGATE_HOME={tmp_path / 'store'}"]
    try:
        assert site.project.run("deploy", "--pool", site.name, *options).code == 0
        site.project.policy(FLOOR | {"requires_manual_review": True})  # The copy lacks this.
        outcome = site.trigger("--json")
    finally:
        assert site.project.run("deploy", "--pool", site.name, "--job-variable", "env.NIGHTGATE_HOME=").code == 0
    assert outcome.code == 0, outcome.err
    assert (tmp_path / "store" / site.name / "runs" / outcome.json["run_id"]).is_dir()


@needs_git
def test_a_repository_is_cloned_for_the_run_and_needs_a_store_that_stays(site, tmp_path):
    def deploy(store):
        site.project.configure(store=store)
        git = ["git", "-C", site.project.folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Change the store"]):
            subprocess.run([*git, *arguments], check=True, capture_output=True)
        return site.elsewhere.run("deploy", "--pool", site.name, "--repo", site.project.folder)

    for store in (None, "../beside"):
        refused = deploy(store)
        assert (refused.code, "would vanish" in refused.err) == (2, True)
    assert deploy(str(tmp_path)).code == 0
    site.project.policy(FLOOR | {"requires_manual_review": True})  # Not committed, so it does not count.
    outcome = site.trigger("--json")
    assert outcome.code == 0, outcome.err
    assert (tmp_path / site.name / "runs" / outcome.json["run_id"]).is_dir()
