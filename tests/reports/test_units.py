"""A figure is printed with its unit, and never as inf or nan."""

import re

from nightgate.records.results import Usage
from nightgate.reports import figures
from nightgate.reports.tables import spending_lines
from tests.reports.samples import result
from tests.support.project import cases


def test_a_latency_and_its_limit_are_in_milliseconds(project, echo):
    slow = {"id": "slow", "type": "quantile", "source": "latency_ms", "quantile": 0.5}
    project.setup(cases(20), echo.url, metrics=[slow]).policy({"id": "quick", "metric": "slow", "max": 900_000})
    said = " ".join(project.run("run").out.split())
    assert re.search(r"slow is [0-9.]+ ms \[[0-9., ]+\], and all of that interval is at most 900000 ms\.", said)
    metrics = project.run("gate", "--json").json["metrics"]
    assert {each["id"]: each["unit"] for each in metrics if "unit" in each} == {"slow": "ms"}


def test_one_token_is_singular():
    spent = result(system_usage=Usage(input_tokens=1200, output_tokens=1))
    assert spending_lines(spent) == ["System: 1,200 tokens in, 1 token out"]


def test_an_end_that_nothing_bounds_is_said_in_words():
    metric = result().metrics[0]
    assert figures.interval(metric.model_copy(update={"lower": 0.5, "upper": None})) == "[50.0%, unbounded]"
    assert figures.interval(metric.model_copy(update={"lower": None, "upper": 0.5})) == "[unbounded, 50.0%]"


def test_a_roc_auc_of_one_class_has_no_interval(project):
    rows = [{"input": n / 20, "expected": {"label": n > 9}, "metadata": {"high": n > 9}} for n in range(20)]
    project.write("cases.jsonl", rows)
    project.write("app.py", "def answer(case):\n    return {'score': case}\n")
    settings = {"project": "p", "dataset": "cases.jsonl", "system": {"callable": "app:answer"}}
    settings["evaluators"] = [{"type": "predictive_ranking", "criterion": "rank"}]
    settings["metrics"] = [{"id": "auc", "type": "ranking", "criterion": "rank", "statistic": "roc_auc"}]
    project.write("nightgate.yaml", settings)
    shown = project.run("run", "--where", "metadata.high=true").out
    assert re.search(r"auc +n/a +no interval", shown)
