"""Assertions in a case, and `when`, without a run."""

import csv
import io
import json
import pickle
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from nightgate.config.setup import Setup
from nightgate.config.suite import Suite
from nightgate.errors import UsageError
from nightgate.evaluators.conditions import applies
from nightgate.evaluators.selection import refuse_unmet
from nightgate.records.flow import RunRequest
from nightgate.records.rows import Case
from nightgate.runtime.dry_run import try_first_case
from nightgate.runtime.preparation import Prepared
from nightgate.workspace.confinement import confined

OK = {"type": "case_assertions", "criterion": "ok"}
PARIS = {"type": "regex", "pattern": "Paris"}
POLITE = {"type": "regex", "pattern": "(?i)sorry", "pass_if": "no_match"}
RUBRIC = {"type": "rubric_judge", "rubric_text": "Be kind."}
JUDGE = {"provider": "openai_compatible", "model": "m", "base_url": "http://127.0.0.1:9/v1"}
PARROT = "def answer(case):\n    return case\n"


def load(project, rows=None, evaluator=OK, **settings):
    if rows is not None:
        project.setup(rows, app=PARROT, **{"evaluators": [evaluator]} | settings)
    return Setup.load(RunRequest(config=str(project.folder / "nightgate.yaml"), no_gate=True))


def judged(project, output, *assertions, evaluator=OK, others=(), **case):
    setup = load(project, [{"input": output, "assert": assertions, **case}, *others], evaluator)
    return {each["criterion"]: each for each in try_first_case(Prepared.of(setup)).judgments}


def test_the_failed_assertions_are_named_and_count_in_their_own_metric(project):
    found = judged(
        project,
        "Sorry, you idiot",
        PARIS,
        POLITE | {"criterion": "tone"},
        {**PARIS, "pattern": "you", "criterion": "direct"},
    )
    assert {name: each["passed"] for name, each in found.items()} == {"ok": False, "tone": False, "direct": True}
    assert found["ok"]["reason"] == (
        'assertion 1 (regex): the pattern is not found in "Sorry, you idiot"; '
        'assertion 2 (regex, tone): the pattern matches "Sorry"'
    )


def test_a_literal_stands_in_for_the_reference(project):
    paris = {"type": "contains", "value": "paris", "casefold": True}
    overlap = {"type": "token_f1", "value": "it is Paris", "min_score": 0.9}
    assert (
        judged(project, "It is Paris", paris, overlap, {"type": "max_latency", "max_ms": 1e9})["ok"]["passed"] is True
    )
    assert judged(project, "Rome", paris)["ok"]["passed"] is False


def test_a_failure_outweighs_an_error_and_an_error_outweighs_a_pass(project):
    project.write("checks.py", "def broken(output):\n    raise KeyError('x')\n")
    broken = {"type": "python", "callable": "checks:broken"}
    assert judged(project, "Rome", broken, PARIS)["ok"]["passed"] is False
    assert judged(project, "Paris", broken, PARIS)["ok"]["status"] == "ERROR"


def test_a_case_with_nothing_to_assert_does_not_apply(project):
    refund = PARIS | {"when": "metadata.kind=refund"}
    other = [{"input": "Money back", "kind": "refund"}]
    assert judged(project, "Rome", refund, others=other)["ok"]["cause"] == "does_not_apply"
    assert judged(project, "Rome", refund, POLITE, others=other)["ok"]["passed"] is True
    assert judged(project, "Rome", refund, POLITE, kind="refund")["ok"]["passed"] is False


def test_a_misspelt_when_does_not_switch_an_assertion_off(project):
    with pytest.raises(UsageError, match="true of no case") as refusal:
        judged(project, "Rome", PARIS | {"when": "metadata.kind=refnud"}, POLITE, id="first", kind="refund")
    assert refusal.value.detail == "It has `when: metadata.kind=refnud`. Did you mean 'refund'?"
    assert "refnud" not in str(refusal.value)


def test_a_misspelt_when_names_its_row_and_costs_one_reading_of_the_cases(project):
    rows = [{"input": n, "kind": n, "assert": PARIS | {"when": f"metadata.kind={n + 1}"}} for n in range(50)]
    setup, columns = load(project, rows), []

    def texts_of(column):
        columns.append(column)
        return [json.dumps({"kind": n}) for n in range(50)]

    with pytest.raises(UsageError, match="true of no case") as refusal:
        refuse_unmet(texts_of, setup.project.evaluators[0])
    assert (refusal.value.file.suffix, refusal.value.line, columns.count("metadata")) == (".jsonl", 50, 2)


MISSPELT = "- type: exact_match\n  criterion: c\n  when: metadata.kind=refnd\n"


@pytest.mark.parametrize(
    ("evaluators", "place"),
    [
        (f"evaluators:\n- {{type: exact_match, criterion: first}}\n{MISSPELT}", ":8: 'c' applies when"),
        ("suites:\n one:\n  evaluators:\n" + textwrap.indent(MISSPELT, "  "), ":9: in the suite one, 'c' applies when"),
        ("evaluators:\n- {type: case_assertions, criterion: c}\n", ":5: 'c' checks each case's assertions"),
    ],
    ids=["when", "suite", "no assertion"],
)
def test_an_evaluator_that_would_judge_no_case_is_named_by_its_line(project, evaluators, place):
    project.write("cases.jsonl", [{"input": 1, "expected": "a", "metadata": {"kind": "refund"}}])
    project.write("app.py", "def answer(case):\n    return 'a'\n")
    project.write("nightgate.yaml", f"project: p\ndataset: cases.jsonl\nsystem: {{callable: app:answer}}\n{evaluators}")
    refused = project.run("run", "--no-gate")
    assert refused.code == 2
    assert f"nightgate.yaml{place}" in refused.err


def test_a_suite_with_no_assertion_to_check_is_refused(project):
    with pytest.raises(UsageError, match="no case has any"):
        judged(project, "Rome", checks=[PARIS])


def test_check_tries_a_case_that_the_evaluators_apply_to(project):
    rows = [{"id": 1, "input": 1}, {"id": 2, "input": 2, "assert": [PARIS]}]
    rows += [{"id": number, "input": number, "assert": [PARIS], "kind": "refund"} for number in (3, 4)]
    evaluators = [OK, POLITE | {"criterion": "polite", "when": "metadata.kind=refund"}]
    assert try_first_case(Prepared.of(load(project, rows, evaluators=evaluators))).case["id"] == "3"


def test_a_score_passes_within_its_limits(project):
    project.write("checks.py", "def length(output):\n    return len(output)\n")
    length = {"type": "python", "callable": "checks:length", "range": [0, 9]}
    assert judged(project, "four", length | {"min_score": 4})["ok"]["passed"] is True
    assert judged(project, "four", length | {"max_score": 3})["ok"]["reason"].endswith("scored 4, above 3")


def test_the_evaluator_gives_defaults_that_an_assertion_may_override(project):
    evaluator = OK | {"field": "city", "defaults": {"regex": {"pass_if": "no_match"}}}
    output = {"city": "Rome", "note": "Paris"}
    assert judged(project, output, PARIS, evaluator=evaluator)["ok"]["passed"] is True
    assert judged(project, output, PARIS | {"field": "note"}, evaluator=evaluator)["ok"]["passed"] is False


@pytest.mark.parametrize(
    ("assertion", "words"),
    [
        ("Paris", "an assertion is an object"),
        ({"pattern": "x"}, "needs a type"),
        ({"type": "regexp"}, "Did you mean 'regex'"),
        ({"type": "regex", "patern": "x"}, "Did you mean 'pattern'"),
        ({"type": "regex", "pattern": "(secret"}, "not a regular expression"),
        ({"type": "exact_match"}, "the row has no reference"),
        ({"type": "hit_rate"}, "needs retrieval/v1"),
        ({"type": "max_cost", "max_usd": 1}, "needs cost_usd"),
        ({"type": "token_f1", "value": "a"}, "Add `min_score`"),
        ({"type": "contains"}, "Give the assertion a `value`"),
        ({"type": "predictive_brier"}, "Add `max_score`"),
        ({"type": "predictive_brier", "max_score": 2}, "from 0 to 1"),
        ({"type": "predictive_ranking"}, "no verdict on one case"),
        (OK, "no verdict on one case"),
        (PARIS | {"min_score": 1}, "takes no min_score"),
        (PARIS | {"when": "kind=refund"}, "metadata.kind=refund"),
        (PARIS | {"criterion": 3}, "criterion should be a name"),
        (PARIS | {"turns": "every"}, "conversation/v1"),
        (PARIS | {"on_execution_error": "fail"}, "for the whole case"),
        (RUBRIC | {"base_url": "http://127.0.0.1:9"}, "a row cannot choose `base_url`"),
        (RUBRIC | {"api_key_env": "HOME"}, "a row cannot choose `api_key_env`"),
        (RUBRIC | {"provider": "openai"}, "a row cannot choose `provider`"),
        (RUBRIC | {"budget": {"calls": 5}}, "a row cannot choose `budget`"),
        ({"type": "model_classifier", "label": "toxic", "max_score": 0.5}, "needs a model"),
        ({"type": "rubric_judge", "rubric_file": "../rubric.txt"}, "outside the project"),
        ({"type": "rubric_judge", "rubric_file": "link.txt"}, "outside the project"),
        ({"type": "rubric_judge", "rubric_file": ".env"}, "is hidden"),
        ({"type": "json_schema", "schema": "absent.json"}, "cannot read the schema file"),
        ({"type": "json_schema", "schema": "app.py"}, "does not hold a JSON Schema"),
        ({"type": "python", "callable": "json:loads"}, "the project has no file json.py"),
        ({"type": "python", "callable": "app:answer", "python": "python3"}, "a row cannot choose `python`"),
    ],
)
def test_a_mistake_names_its_line_and_keeps_content_out_of_the_message(project, assertion, words):
    project.write(".env", "KEY=1")
    (project.folder / "link.txt").symlink_to(project.write("../rubric.txt", "Be kind."))
    with pytest.raises(UsageError) as raised:
        load(project, [{"input": 1}, {"input": 2, "assert": [PARIS, assertion]}], OK | {"judge": JUDGE})
    assert str(raised.value).endswith("cases.jsonl:2: assertion 2 of this row cannot be used")
    assert words in raised.value.detail


@pytest.mark.parametrize(
    ("row", "evaluators", "words"),
    [
        ({"assert": [PARIS]}, [PARIS | {"criterion": "c"}], "cases.jsonl:1: this row has `assert`, and no evaluator"),
        ({"assert": "Paris"}, [OK], "cases.jsonl:1: 'assert' should be a list"),
        ({"assertions": [PARIS]}, [OK], "Did you mean 'assert'"),
        ({"assert": [PARIS | {"criterion": "c"}]}, [OK, PARIS | {"criterion": "c"}], "two metrics are named 'c'"),
        ({}, [OK, OK | {"criterion": "other"}], "one case_assertions"),
        ({}, [OK | {"judge": JUDGE | {"rubric_text": "x"}}], "belongs in an assertion"),
        ({}, [OK | {"defaults": {"regexp": {}}}], "Did you mean 'regex'"),
        ({"kind": "refund"}, [PARIS | {"criterion": "c", "when": "metadata.kind=refnd"}], "true of no case"),
        ({}, [PARIS | {"criterion": "c", "when": "metadata.kind!=refund"}], "write it like metadata.kind=refund"),
    ],
)
def test_what_would_be_ignored_is_refused(project, row, evaluators, words):
    with pytest.raises(UsageError, match=words):
        Prepared.of(load(project, [{"input": 1, **row}], evaluators=evaluators))


def test_columns_that_only_look_like_assert_stay_metadata(project):
    row = {"input": 1, "asset": "a", "assertion": "The sky is green", "assert": "x"}
    setup = load(project, [row], dataset={"path": "cases.jsonl", "metadata": {"kept": "assert"}})
    assert json.loads(setup.suite.first_case()["metadata"]).keys() == {"asset", "assertion", "kept"}


def test_every_format_gives_the_same_suite(project):
    rows = [{"input": "a", "assert": [PARIS, POLITE]}, {"input": "b", "assert": None}]
    digest = load(project, rows).suite.digest
    sheet = io.StringIO()
    csv.writer(sheet).writerows([["input", "checks"], ["a", json.dumps([PARIS, POLITE])], ["b", ""]])
    project.write("cases.csv", sheet.getvalue())
    project.write("cases.yaml", yaml.safe_dump(rows))
    project.write("cases.json", json.dumps(rows))
    pq.write_table(pa.Table.from_pylist(rows), project.folder / "cases.parquet")
    for dataset in ({"path": "cases.csv", "assert": "checks"}, "cases.yaml", "cases.json", "cases.parquet"):
        project.configure(dataset=dataset)
        assert load(project).suite.digest == digest


def test_assertions_and_their_files_are_in_the_suite_and_not_in_the_version(project):
    rows = [{"input": 1, "assert": [{"type": "json_schema", "schema": "shape.json"}, RUBRIC]}]
    project.write("shape.json", '{"type": "string"}')
    first = load(project, rows, OK | {"judge": JUDGE})
    project.write("shape.json", '{"type": "number"}')
    rows[0]["assert"][1] = RUBRIC | {"rubric_text": "Be brief."}
    second = load(project, rows, OK | {"judge": JUDGE | {"budget": {"calls": 5}}})
    assert first.suite.digest != second.suite.digest
    assert first.suite.first_case()["id"] == second.suite.first_case()["id"]
    assert first.project.measurement() == second.project.measurement()
    assert pickle.loads(pickle.dumps(second)).project.measurement() == second.project.measurement()
    assert "shape.json" in second.own_files
    assert (
        load(project, rows, OK | {"judge": JUDGE | {"model": "n"}}).project.measurement() != first.project.measurement()
    )


def test_only_a_metric_with_a_rubric_is_a_judge(project):
    setup = load(project, [{"input": 1, "assert": [RUBRIC, POLITE | {"criterion": "tone"}]}], OK | {"judge": JUDGE})
    assert {each.name: each.model_judge for each in setup.project.measurement().criteria} == {"ok": True, "tone": False}


def test_a_suite_without_assertions_keeps_its_released_digest():
    assert Suite.of([Case("a", 1, 2, {"k": "v"}), Case("b", 2)]).digest == "d9f8055d9a87ffaca2753880848b79a0"


@pytest.mark.parametrize(
    ("assertion", "words"),
    [({"type": "python", "callable": "app:answer"}, "cannot run an evaluator of type python"), (RUBRIC, "not allowed")],
)
def test_a_job_holds_assertions_to_its_own_rules(project, assertion, words):
    upload = type(project)(project.folder / "upload")
    upload.write("app.py", PARROT)
    settings = {"evaluators": [OK | {"judge": JUDGE}], "egress": ["raw_inputs", "system_config"]}
    upload.setup([{"input": 1, "assert": [assertion]}], "http://127.0.0.1:7/", **settings)
    with pytest.raises(UsageError, match=words):
        confined(project.folder, RunRequest(), ["127.0.0.1:7"], {})


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("metadata.tags=b", True),
        ("metadata.n=3", True),
        ("metadata.vip = true", True),
        ("expected=a=b", True),
        ("metadata.tags=c", False),
        ("input.x=1", False),
    ],
)
def test_a_condition_spells_values_as_slices_do(when, holds):
    case = {"metadata": '{"tags":["a","b"],"n":3,"vip":true}', "expected": '"a=b"', "input": None}
    assert applies(when, case) is holds
