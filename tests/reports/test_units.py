"""A figure is printed with its unit."""

import re

from nightgate.records.results import Usage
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
