import pytest

from tests.reports.samples import HOSTILE, SECRET_OF_A_CASE, answer
from tests.support.project import Project, cases
from tests.support.service import Service


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """Two runs of 60 cases, to be read and not changed.

    v1 is wrong on c0 alone. v2 mends c0, is wrong on c1 to c3, and gives HTTP 500 on c4.
    """
    rows = [row | {"metadata": {"half": "odd" if n % 2 else "even"}} for n, row in enumerate(cases(60))]
    rows[2]["input"] |= {"note": SECRET_OF_A_CASE, "large": 2**53 + 1}
    project = Project(tmp_path_factory.mktemp("shop"))
    with Service(lambda request: answer(request, wrong={0})) as service:
        project.setup(rows, service.url, slices=["metadata.half"])
        project.policy({"id": "floor", "metric": "correct", "min": 0.9}, {"id": "low", "metric": "correct", "min": 0.5})
        assert project.run("run").code == 0
        service.handler = lambda request: answer(request, wrong={1, 2, 3}, broken={4})
        project.settings["system"]["http"]["version"] = "v2"
        project.configure()
        assert project.run("run").code == 3
    return project


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """Two runs with hostile text in every place that a user or a service can put it."""
    text = " ".join(HOSTILE)
    rows = [
        {"id": each, "input": {"say": each}, "expected": {"label": "yes"}, "metadata": {"kind": text}}
        for each in HOSTILE
    ]
    project = Project(tmp_path_factory.mktemp("hostile"))
    with Service(lambda request: {"label": "yes"}) as service:
        project.setup(rows, service.url, slices=["metadata.kind"], min_slice_support=1)
        project.policy({"id": HOSTILE[0], "metric": "correct", "min": 0.9})
        assert project.run("run").code == 3
        service.handler = lambda request: {"label": request.json["say"]}
        assert project.run("run", "--system-version", text.replace("\x1b", "")).code == 1
    return project
