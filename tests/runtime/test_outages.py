"""A service that is down, against cases that always fail."""

import json
import socket
import threading
import time
from collections import Counter

import pytest

from nightgate.calls import attempts, outages
from nightgate.flows import monitor, progress_log
from tests.support.prefect_api import api, flow_run, task_states
from tests.support.project import CORRECT, cases, eventually
from tests.support.providers import chat, error, rubric_judge, says_yes
from tests.support.races import set_up_race
from tests.support.service import HANG_UP, Response, Service
from tests.support.suites import with_suites
from tests.systems.trying import model_at

DOWN = Response("upstream-words", 503)
YES = {"label": "yes"}


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(attempts, "FIRST_BACKOFF_S", 0.002)
    monkeypatch.setattr(outages, "LONGEST_PROBE_S", 0.05)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(outages, "PATIENCE_S", 30)


def hang(service):
    service.closing.wait()
    return HANG_UP


def down_for(answer, after, n_failures):
    """A handler that answers `after` requests, fails the next `n_failures`, and then answers again."""
    return lambda request: DOWN if after < request.number <= after + n_failures else answer(request)


def artifact(run):
    wanted = {"flow_run_id": {"any_": [run["id"]]}, "type": {"any_": ["markdown"]}}
    return api("/artifacts/filter", {"artifacts": wanted})[0]["data"]


def flow_run_that_says(words):
    runs = api("/flow_runs/filter", {"sort": "START_TIME_DESC", "limit": 100})
    return next(each for each in runs if words in (each["state"]["message"] or ""))


def assert_whole(done, n_observed, n_missing=0):
    assert done.code != 2, done.out
    assert done.json["completeness"] == "COMPLETE", done.json["stop_reason"]
    assert (done.metric("correct")["n_observed"], done.metric("correct")["n_missing"]) == (n_observed, n_missing), (
        done.json["errors"]
    )


@pytest.mark.parametrize("n_cases", [1, 1000])
@pytest.mark.parametrize(("hangs", "cause"), [(False, "(HTTP 503)"), (True, "(timed out after 0.2 s)")])
def test_a_service_that_is_down_from_the_start_ends_the_run_as_an_error(project, echo, n_cases, hangs, cause):
    echo.handler = lambda request: hang(echo) if hangs else DOWN
    done = project.setup(cases(n_cases), echo.url, http={"retries": 3, "timeout_s": 0.2 if hangs else 60}).run(
        "run", "--json"
    )
    assert (done.code, done.json["status"], done.metric("correct")["n_missing"]) == (5, "RUN_ERROR", n_cases)
    assert f" to 127.0.0.1:{echo.port} failed in " in done.json["stop_reason"]
    assert done.json["stop_reason"].endswith(cause)
    assert len(echo.requests) < 50


def test_prefect_says_first_that_the_system_could_not_be_reached(project, echo):
    echo.handler = lambda request: DOWN
    done = project.setup(cases(40), echo.url).run("run", "--json")
    run = flow_run(project, done.json["run_id"])
    said = f"The system could not be reached: {len(echo.requests)} calls to 127.0.0.1:{echo.port} failed"
    assert (run["state_name"], run["state"]["message"][: len(said)]) == ("Failed", said)
    assert "INSUFFICIENT_EVIDENCE" not in run["state"]["message"]
    assert artifact(run).startswith(f"## {said}")
    assert "upstream-words" in done.err
    assert "upstream-words" not in done.out + artifact(run) + str(api("/logs/filter", {}))
    eventually(lambda: task_states(run["id"]).get("wait for the service") == "Failed")


def test_a_service_that_refuses_the_login_is_blocked_and_prefect_says_why_first(project, echo):
    echo.handler = lambda request: Response(status=401)
    assert project.setup(cases(80), echo.url).run("run").code == 3
    done = project.setup(cases(30), echo.url).run("run", "--json")
    run = flow_run(project, done.json["run_id"])
    assert (done.code, run["state_name"]) == (3, "Blocked")
    assert run["state"]["message"].startswith("Most calls to the system failed (30: system returned HTTP 401); Gate")


@pytest.mark.parametrize(
    "layers",
    [{"run_all_variants": True, "variants": {"a": {}, "b": {}}}, {"suites": {"only": {}}}],
    ids=["variants", "release"],
)
def test_several_runs_that_a_service_refuses_say_why_first_and_once(project, echo, layers):
    echo.handler = lambda request: Response(status=401)
    assert project.setup(cases(30), echo.url, **layers).run("run").code == 3
    runs = api("/flow_runs/filter", {"sort": "END_TIME_DESC", "limit": 200})
    stored = project.run("runs", "--json").out
    whole = next(
        run
        for run in runs
        if run["state_name"] == "Blocked"
        and not run["parent_task_run_id"]
        and run["state"]["message"].rpartition("; ")[2] in stored
    )
    said = "Most calls to the system failed (30: system returned HTTP 401); Gate"
    assert whole["state"]["message"].startswith(said)


def test_a_real_block_gives_the_metric_and_its_threshold(project, echo):
    project.setup(cases(5, 15), echo.url)
    project.policy(
        {"id": "floor", "metric": "correct", "min": 0.7},
        {"id": "few", "metric": "correct", "kind": "observed_count", "max_failures": 2},
    )
    message = flow_run(project, project.run("run", "--json").json["run_id"])["state"]["message"]
    assert "floor: FAIL (correct 25.0% [8.6%, 49.2%], needs at least 70%)" in message
    assert "few: FAIL (correct 15 failures, needs at most 2 failures)" in message


@pytest.mark.parametrize(("concurrency", "retries"), [(1, 0), (1, 3), (64, 0), (64, 3)])
def test_an_outage_loses_no_case_and_is_probed_one_call_at_a_time(project, echo, patient, concurrency, retries):
    began, answered, at_once = threading.Event(), Counter(), []
    n_failures = 3 * concurrency + 10

    def handler(request):
        if request.number > 100:
            began.set()
        if concurrency > 1 and 80 < request.number <= 100:
            began.wait(30)  # In flight as it begins.
            return HANG_UP
        if 100 < request.number <= 100 + n_failures:
            at_once.append(echo.in_flight)
            return DOWN
        answered[request.json["n"]] += 1
        return YES

    echo.handler = handler
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outages, "LONGEST_PROBE_S", 0.002)
        project.setup(cases(400), echo.url, http={"retries": retries}, concurrency={"system": concurrency})
        assert_whole(project.run("run", "--json"), 400)
    assert set(answered.values()) == {1}
    assert set(at_once[-8:]) == {1}


def test_a_service_that_finishes_its_calls_as_it_goes_down_is_not_back(project, echo, patient):
    held = range(61, 71)

    def handler(request):
        if request.number in held:
            eventually(lambda: len(echo.requests) >= 80 + 8 * held.index(request.number))
        return DOWN if held.stop <= request.number < 180 else YES

    echo.handler = handler
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outages, "LONGEST_PROBE_S", 0.01)
        project.setup(cases(300), echo.url, concurrency={"system": 14})
        assert_whole(project.run("run", "--json"), 300)


def test_a_pause_is_not_latency_and_its_timeouts_are_not_the_cases(project, echo, patient):
    echo.handler = lambda request: hang(echo) if 20 < request.number <= 24 else YES
    done = project.setup(cases(40), echo.url, http={"timeout_s": 0.4}, concurrency={"system": 1}).run("run", "--json")
    assert_whole(done, 40)
    assert done.json["latency"]["p95_ms"] < 400
    assert not any("'timed_out': True" in text for text in project.stored_text())


def test_a_long_outage_is_missing_evidence_even_where_errors_fail(project, echo):
    echo.handler = lambda request: YES if request.number <= 30 else DOWN
    project.setup(cases(60), echo.url, evaluators=[CORRECT | {"on_execution_error": "fail"}], concurrency={"system": 1})
    done = project.run("run", "--json")
    assert (done.code, done.metric("correct")["n_failed"], done.metric("correct")["n_missing"]) == (5, 0, 30)
    echo.handler = lambda request: YES
    again = project.run("run", "--json")
    assert (again.code, again.json["cache"]["execution"]) == (0, {"hit": 30, "miss": 30})


def test_a_refused_connection_is_an_outage_at_once(project):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        done = project.setup(cases(5), f"http://127.0.0.1:{unheard.getsockname()[1]}").run("run", "--case", "c1")
    assert (done.code, "could not be reached" in done.out + done.err) == (5, True)


@pytest.mark.parametrize(
    ("n_cases", "n_failing", "concurrency", "fault"),
    [
        (100, 4, 8, 500),
        (100, 4, 8, "hang"),
        (100, 4, 1, 503),
        (16, 8, 16, 503),
        (16, 8, 16, "hang"),
        (10, 1, 1, "hang"),
    ],
)
def test_cases_that_always_fail_are_no_outage(project, echo, n_cases, n_failing, concurrency, fault):
    def handler(request):
        if request.json["n"] >= n_failing:
            return YES
        return hang(echo) if fault == "hang" else Response(status=fault)

    echo.handler = handler
    http = {"retries": 1, "timeout_s": 0.5 if fault == "hang" else 60}
    project.setup(cases(n_cases), echo.url, http=http, concurrency={"system": concurrency})
    assert_whole(project.run("run", "--json"), n_cases - n_failing, n_failing)
    echo.requests.clear()
    assert_whole(project.run("run", "--json"), n_cases - n_failing, n_failing)
    assert len(echo.requests) == 2 * n_failing


def test_the_replicates_of_one_case_are_one_witness(project, echo):
    project.setup(cases(12), echo.url, concurrency={"system": 1}, replicates=5)
    echo.handler = lambda request: YES if request.number <= 55 else DOWN
    assert_whole(project.run("run", "--json"), 11, 1)


def test_new_cases_that_always_fail_are_no_outage(project, echo):
    project.setup(cases(40), echo.url).run("run")
    echo.handler = lambda request: DOWN
    project.write("cases.jsonl", cases(44))
    assert_whole(project.run("run", "--json"), 40, 4)


@pytest.mark.parametrize(
    ("refusal", "status", "said"),
    [
        (error(429, "Check your plan", code="insufficient_quota"), "CANCELLED", "the quota of the system is used up"),
        (Response(status=429, headers={"retry-after": 86400}), "CANCELLED", "the quota of the system is used up"),
        (Response(status=503, headers={"retry-after": 86400}), "RUN_ERROR", "asked for a wait of 86,400 s"),
    ],
)
def test_a_spent_quota_stops_the_run_at_once(project, echo, refusal, status, said):
    echo.handler = lambda request: refusal
    done = project.setup(cases(60), echo.url, http={"retries": 3}).run("run", "--json")
    assert (done.code, done.json["status"], done.json["completeness"]) == (5, status, "PARTIAL")
    assert said in done.json["stop_reason"]
    assert len(echo.requests) <= 8


@pytest.mark.parametrize("status", [401, 403])
def test_a_key_that_expires_ends_the_run_as_an_error_until_it_is_renewed(project, echo, status):
    echo.handler = lambda request: YES if request.number <= 10 else Response("upstream-words", status)
    done = project.setup(cases(200), echo.url, concurrency={"system": 1}).run("run", "--json")
    run = flow_run(project, done.json["run_id"])
    assert (done.code, run["state_name"], len(echo.requests)) == (5, "Failed", 60)
    assert run["state"]["message"].startswith(
        f"The system no longer takes the login: 50 calls in a row to 127.0.0.1:{echo.port}"
    )
    assert ("upstream-words" in done.err, "upstream-words" in done.out + artifact(run)) == (True, False)
    echo.handler = lambda request: YES
    again = project.run("run", "--json")
    assert (again.code, again.json["cache"]["execution"]) == (0, {"hit": 10, "miss": 190})


def test_without_a_terminal_progress_goes_to_the_log_and_to_prefect(project, echo, patient, monkeypatch):
    monkeypatch.setattr(monitor, "_POLL_S", 0.05)
    monkeypatch.setattr(progress_log, "EVERY_S", 0.05)
    monkeypatch.setattr(progress_log.os, "isatty", lambda descriptor: False)
    started = time.time()

    def logs():
        (manifest,) = project.folder.glob(".nightgate/*/runs/*/run.json")
        wanted = {"flow_run_id": {"any_": [json.loads(manifest.read_text())["flow_run_id"]]}}
        return "\n".join(each["message"] for each in api("/logs/filter", {"logs": wanted}))

    def handler(request):
        if request.number <= 20:
            return Response(status=422) if request.number <= 2 else YES
        return YES if "HTTP 422. Paused" in logs() or time.time() > started + 25 else DOWN

    echo.handler = handler
    done = project.setup(cases(40), echo.url, concurrency={"system": 1}).run("run")
    for text in (done.err, logs()):
        assert f" calls to 127.0.0.1:{echo.port} failed in " in text
        assert "20 of 40 calls in " in text
        assert "2 errors: 2 system returned HTTP 422. Paused until the system answers: " in text


def test_a_judge_is_waited_for_and_then_given_up(project, provider, monkeypatch):
    project.setup(cases(60), evaluators=[rubric_judge(provider)], concurrency={"judge": 1})
    provider.handler = down_for(says_yes, 10, 10**6)
    stopped = project.run("run", "--json")
    assert stopped.json["stop_reason"].startswith("the judge 'correct' could not be reached")
    assert stopped.json["errors"] == []
    monkeypatch.setattr(outages, "PATIENCE_S", 30)
    provider.handler = down_for(says_yes, len(provider.requests) + 10, 12)
    assert_whole(project.run("run", "--json"), 60)


def test_a_model_is_waited_for(project, provider, patient):
    provider.handler = down_for(lambda request: chat("yes"), 20, 20)
    check = {"type": "regex", "criterion": "correct", "pattern": "yes"}
    assert_whole(
        project.setup(cases(80), system={"model": model_at(provider, prompt="{{input.n}}")}, evaluators=[check]).run(
            "run", "--json"
        ),
        80,
    )


def test_a_conversation_goes_on_from_its_turn_when_either_side_returns(project, echo, provider, patient):
    echo.handler = down_for(lambda request: YES, 31, 12)
    provider.handler = down_for(lambda request: chat("And then?"), 30, 12)
    user = {
        "provider": "openai_compatible",
        "model": "m",
        "base_url": provider.url,
        "persona": "input.persona",
        "retries": 0,
    }
    rows = [row | {"input": row["input"] | {"persona": "A buyer"}} for row in cases(60)]
    project.setup(rows, echo.url, http={"body": {"text": "{{turn}}"}}, concurrency={"system": 2})
    project.configure(system=project.settings["system"] | {"conversation": {"user": user, "max_turns": 2}})
    assert_whole(project.run("run", "--json"), 60)
    assert (len(echo.requests), len(provider.requests)) == (120 + 12, 120 + 12)


def test_a_token_endpoint_is_waited_for_only_if_it_has_answered(project, echo, patient, monkeypatch):
    monkeypatch.setenv("CLIENT_SECRET", "secret-0123456789")
    with Service(lambda request: DOWN) as tokens:
        auth = {"type": "oauth2", "token_url": tokens.url, "client_id": "a", "client_secret": "${CLIENT_SECRET}"}
        stopped = project.setup(cases(20), echo.url, http={"auth": auth}).run("run", "--json")
        assert f"could not be reached: 1 call to 127.0.0.1:{tokens.port}" in stopped.json["stop_reason"]
        tokens.handler = down_for(lambda request: {"access_token": f"token-{request.number}-0123456789"}, 2, 6)
        echo.handler = lambda request: Response(status=401) if request.number == 10 else YES
        assert_whole(project.run("run", "--json"), 20)
        assert len(tokens.requests) == 9


def test_a_version_url_is_waited_for_only_if_it_has_answered(project, echo, patient, monkeypatch):
    monkeypatch.setattr(attempts, "LONE_CALL_S", 0.7)
    with Service(lambda request: hang(versions)) as versions:
        http = {"version_from": {"url": versions.url}, "retries": 3, "timeout_s": 0.5}
        stopped = project.setup(cases(20), echo.url, http=http).run("run")
        said = f"The system's version endpoint could not be reached: 1 call to 127.0.0.1:{versions.port} failed"
        assert (stopped.code, flow_run_that_says(said)["state_name"]) == (5, "Failed")
        versions.handler = down_for(lambda request: Response(b"v7"), 2, 15)
        assert_whole(project.setup(cases(20), echo.url, http=http | {"timeout_s": 60}).run("run", "--json"), 20)


@pytest.mark.parametrize("system", [{"callable": "app:answer"}, {"command": ["sleep", "60"]}])
def test_local_code_whose_every_call_times_out_is_given_up(project, system):
    app = "import asyncio\nasync def answer(case):\n    await asyncio.sleep(60)\n"
    done = project.setup(cases(500), app=app, system=system | {"timeout_s": 0.3}).run("run", "--json")
    assert (done.code, done.metric("correct")["n_missing"]) == (5, 500)
    assert done.json["stop_reason"].startswith("the system could not be reached")


def test_a_release_ends_as_an_error(project, echo):
    echo.handler = lambda request: YES if request.number <= 40 else DOWN
    done = with_suites(project, echo.url).run("run", "--json")
    run = flow_run_that_says(done.json["run_id"])
    assert (done.code, run["state_name"]) == (5, "Failed")
    assert run["state"]["message"].startswith("The system could not be reached")
    assert artifact(run).startswith("## The system could not be reached")


def test_a_race_ends_as_an_error_that_names_the_variant(project, echo):
    echo.handler = lambda request: DOWN if request.query["level"] == "50" else YES
    done = set_up_race(project, echo, 100, good=90, broken=50).run("choose")
    run = flow_run_that_says(f"127.0.0.1:{echo.port} failed")
    assert (done.code, run["state_name"]) == (5, "Failed")
    assert run["state"]["message"].startswith("The system of the variant broken could not be reached")
