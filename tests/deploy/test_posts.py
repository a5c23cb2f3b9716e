"""What the people on call are told, by a real Prefect server."""

import re

import pytest
from prefect.blocks.webhook import Webhook
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.client.schemas.sorting import FlowRunSort
from prefect.flow_engine import run_flow
from prefect.states import Cancelling, Crashed, Pending

from nightgate.flows.deployed import deployed
from nightgate.prefect_server import private
from nightgate.reports.formats.markdown import escape
from tests.deploy.site import FLOOR, HOOK_PATH, running
from tests.deploy.test_releases import with_suites
from tests.support.prefect_api import api
from tests.support.project import eventually
from tests.support.service import Response, Service

SHAPES = {
    "plain": lambda site: None,
    "release": with_suites,
    "variants": lambda site: site.project.configure(run_all_variants=True, variants={"one": {}, "two": {}}),
}


@pytest.fixture(params=SHAPES)
def shaped(site, request):
    SHAPES[request.param](site)
    return site


def deploy(site, **settings):
    site.project.configure(**{"notify": {"webhook": site.hook.url + HOOK_PATH}} | settings)
    outcome = site.project.run("deploy", "--pool", "without-workers")
    assert outcome.code == 0, outcome.err


def test_the_owner_and_description_reach_the_deployment_the_artifact_and_the_post_as_text(shaped):
    words = """Reads {{ 6 * 7 }} {% if %} "it's" C:\\new ![](x) 注文 🚚"""
    deploy(shaped, description=f"{words}\n", owner="<!channel> & co")
    shaped.right = 0
    shaped.run_here()
    about = f"{escape(words)}\n\n{escape('Owner: <!channel> & co')}"
    assert shaped.deployment.description == about
    (flow_run,) = [each for each in shaped.flow_runs() if each.deployment_id]
    assert {each.data[: len(about)] for each in shaped.artifacts(flow_run, "markdown")} == {about}
    news, *rest, link = shaped.post_about("is Blocked").json["text"].split("\n")
    assert news.startswith(f"Nightgate {shaped.name}")
    assert news.partition(" is Blocked")[0].count(shaped.name) == 1
    assert rest == [words, "Owner: &lt;!channel&gt; &amp; co"]
    assert link.endswith(str(flow_run.id))


def test_a_post_names_a_deployment_that_is_not_named_after_its_project(site):
    project, site.name = site.name, f"{site.name}-nightly"
    site.project.configure(notify={"webhook": site.hook.url + HOOK_PATH})
    assert site.project.run("deploy", "--pool", "without-workers", "--name", site.name).code == 0
    site.right = 0
    site.run_here()
    assert site.post_about("is Blocked").json["text"].startswith(f"Nightgate {site.name}: {project}")


def test_an_owner_that_is_removed_leaves_the_deployment(site):
    deploy(site, owner="pay@team.test")
    assert site.deployment.description == "Owner: pay@team.test"
    deploy(site, owner=None)
    assert not site.deployment.description


def test_a_spent_budget_is_posted(shaped):
    deploy(shaped)
    shaped.project.settings["system"]["http"]["budget"] = {"calls": 5}
    shaped.project.configure()
    assert shaped.run_here().gate.exit_code == 5
    post = shaped.post_about("is Stopped").json["text"]
    assert re.search("is Stopped. The [^;]*budget of 5 calls is spent.*Retry in Prefect", post)
    runs = shaped.flow_runs()
    shown = "".join(each.data for run in runs for each in shaped.artifacts(run, "markdown"))
    assert (shown[:7], "Fix the errors" in shown, "\\n" in shown) == ("## The ", False, False)
    red = {"flow_runs": {"id": {"any_": [str(runs[-1].id)]}}, "task_runs": {"state": {"name": {"any_": ["Failed"]}}}}
    task = eventually(lambda: api("/task_runs/filter", red))[0]
    logs = eventually(lambda: api("/logs/filter", {"logs": {"task_run_id": {"any_": [task["id"]]}}}))
    assert (task["name"], "\\n" in logs[0]["message"]) == ("stay within the budget or quota", False)


def test_a_spent_quota_is_posted(shaped):
    deploy(shaped)
    shaped.service.handler = lambda request: Response({"error": {"code": "insufficient_quota"}}, 429)
    assert shaped.run_here().gate.exit_code == 5
    assert "is Stopped. The quota of the system" in shaped.post_about("is Stopped").json["text"]


def test_an_allow_and_a_persons_cancel_are_not_posted_and_a_warning_is(site):
    deploy(site)
    assert site.run_here().gate.action == "ALLOW"
    answer = site.service.handler

    def cancel(request):
        if request.json["n"] == 19:
            site.client.set_flow_run_state(site.flow_runs()[0].id, Cancelling())
        return answer(request)

    site.hang_from, site.service.handler = 15, cancel
    assert site.run_here().status == "CANCELLED"
    site.reset()
    site.right, site.service.handler = 15, answer
    site.project.policy(FLOOR, block_on=["FAIL"])
    assert site.run_here().gate.action == "WARN"
    assert [site.post_about("is Warned")] == site.hook.requests
    assert [each.state_name for each in site.flow_runs()] == ["Warned", "Cancelled", "Allowed"]


def test_a_run_with_no_policy_is_posted(site):
    (site.project.folder / "release.yaml").unlink()
    deploy(site)
    site.run_here()
    assert site.post_about("is Measured")


def scheduled_runs(site):
    own = DeploymentFilter(id={"any_": [site.deployment.id]})
    runs = site.client.read_flow_runs(deployment_filter=own, sort=FlowRunSort.EXPECTED_START_TIME_ASC)
    return [each for each in runs if each.auto_scheduled]


def test_a_run_that_the_scheduler_started_is_posted_within_a_minute_and_through_the_proxy(site, tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTGATE_SERVER_HOME", str(tmp_path / "server"))
    site.right = 0
    with Service(lambda request: {}) as behind:
        url = f"{behind.url}{HOOK_PATH}?sig=a%2Bb%3D&api-version=1"
        site.project.configure(schedule={"every": "5s"}, notify={"webhook": url})
        proxied = {"http_proxy": site.hook.url, "no_proxy": site.service.url.removeprefix("http://")}
        try:
            with running(site.project.start("serve", env=proxied)):
                eventually(lambda: site.calls, 120)
                post = eventually(lambda: site.hook.requests, 60)[0]
        finally:
            private.stop()
    assert (post.target, list(post.json), behind.requests) == (url, ["text"], [])
    assert "is Blocked" in post.json["text"]


def test_a_run_that_was_scheduled_after_the_deploy_is_posted(site):
    deploy(site)
    site.right = 0
    site.client.create_deployment_schedules(site.deployment.id, [(CronSchedule(cron="0 2 * * *"), True)])
    site.client.request("POST", "/deployments/{id}/schedule", path_params={"id": site.deployment.id}, json={})
    due = scheduled_runs(site)[0].id
    site.client.set_flow_run_state(due, Pending(), force=True)  # Forced, so that it does not wait for its time.
    run_flow(deployed, site.client.read_flow_run(due), return_type="state")
    assert site.post_about("is Blocked")


def test_a_scheduled_run_that_crashes_before_its_flow_begins_is_posted(site):
    deploy(site, schedule={"cron": "0 2 * * *"})
    site.client.set_flow_run_state(scheduled_runs(site)[0].id, Crashed(message="The clone failed."))
    assert site.post_about("is Crashed. The clone failed.")


@pytest.mark.parametrize("status", [404, 302])
def test_a_post_that_the_webhook_refuses_is_a_failed_action_that_hides_the_url(site, status):
    site.hook.handler = lambda request: Response(status=status, headers={"location": "/login"})
    deploy(site)
    site.right = 0
    site.run_here()
    (automation,) = site.client.read_automations_by_name(f"nightgate {site.name}: blocked")
    wanted = {
        "event": {"name": ["prefect.automation.action.failed", "prefect.automation.action.executed"]},
        "resource": {"id": [f"prefect.automation.{automation.id}"]},
    }
    (event,) = eventually(
        lambda: site.client.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]
    )
    assert (event["event"], len(site.hook.requests)) == ("prefect.automation.action.failed", 1)
    assert str(status) in event["payload"]["notification_log"]
    assert HOOK_PATH not in str(event) + (private.home() / "server.log").read_text()


def test_a_block_of_the_released_kind_is_removed_with_its_url(site):
    deploy(site)
    name = f"nightgate-{site.deployment.id}"
    Webhook(url=site.hook.url).save(name)
    deploy(site, notify=None)
    assert name not in [each.name for each in site.client.read_block_documents()]
