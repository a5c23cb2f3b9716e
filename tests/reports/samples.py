"""Text and results for tests of the formats."""

from datetime import UTC, datetime

from nightgate.records.manifest import SystemRecord
from nightgate.records.results import Decision, ErrorGroup, Gate, Metric, Result
from tests.support.service import Response

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    '"><img src=x onerror=alert(1)>',
    "[/bold] :smile: @team #12",
    "\x1b[31mred",
    "a|b `c` *d* ]]>",
    "![](x)",
    "=1+1",
]
SECRET_OF_A_CASE = "purple-giraffe"


def answer(request, wrong=(), broken=()):
    number = request.json["n"]
    return Response(status=500) if number in broken else {"label": "nope" if number in wrong else "yes"}


def metric(**changes):
    counts = {"n_total": 20, "n_eligible": 20, "n_observed": 20, "n_missing": 0}
    found = {"estimate": 0.75, "lower": 0.5089, "upper": 0.9134, "method": "clopper_pearson@1", "range": (0, 1)}
    return Metric(**{"id": "correct", "kind": "rate", "confidence": 0.95, **counts, **found, **changes})


def decision(state="INSUFFICIENT_EVIDENCE", **changes):
    rule = {"rule": "floor", "metric": "correct", "kind": "interval_threshold", "passes_within": (0.7, None)}
    return Decision(
        **{**rule, "state": state, "blocks": state != "PASS", "reasons": ["interval_overlaps_threshold"], **changes}
    )


def result(**changes):
    run = {"run_id": "run_1", "project": "sample", "status": "DECIDED", "completeness": "COMPLETE", "n_cases": 20}
    run |= {"system": SystemRecord(name="sample"), "started_at": datetime(2027, 1, 1, tzinfo=UTC)}
    run |= {"gate": Gate(action="BLOCK", exit_code=3), "metrics": [metric()], "decisions": [decision()]}
    return Result(**run | changes)


def saying(text, times=1):
    """A result with this text in every field that can hold a user's."""
    return result(
        project=text,
        system=SystemRecord(name=text, version=text),
        metrics=[metric(id=text, exclusions={text: 1})] * times,
        slices=[metric(id=text, scope=text)] * times,
        differences=[metric(id=text, paired=True)] * times,
        decisions=[decision(rule=text, metric=text, message=text, advice=text)] * times,
        errors=[ErrorGroup(criterion=text, cause=text, count=1)] * times,
        notes=[text] * times,
    )
