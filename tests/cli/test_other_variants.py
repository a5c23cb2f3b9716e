"""Reading the runs of a project with `run_all_variants`."""

import pytest

import nightgate
from nightgate.errors import UsageError
from tests.support.project import cases

NEVER = {"type": "exact_match", "criterion": "correct", "field": "label", "value": "never"}


@pytest.fixture
def gated(project):
    return project.setup(cases(12), run_all_variants=True, variants={"strict": {"evaluators": [NEVER]}, "usual": {}})


@pytest.mark.parametrize("suites", [{}, {"suites": {"only": {}}}], ids=["plain", "suites"])
def test_reading_the_last_variant_names_the_one_that_blocked(gated, suites):
    gated.configure(**suites)
    assert gated.run("run").code == 1
    export = ["export", *(["--suite", "only"] if suites else [])]
    signoff = ["signoff", "latest", "--by", "Ada", "--reason", "Read"]
    decided = (["plan", "latest"], ["compare", "latest", "latest~1"], signoff)
    for command in (["explain"], ["inspect", "--failures"], ["report"], export, *decided):
        assert "To read one that blocked, give --variant: strict." in " ".join(gated.run(*command).err.split())
        assert "To read one" not in gated.run(*command, "--variant", "strict").err


def test_the_sdk_warns_of_the_variant_that_blocked(gated, recwarn):
    gated.run("run")
    gated.run("run")
    nightgate.explain(config=gated.folder, variant="usual")
    assert not [each for each in recwarn if "one variant's run" in str(each.message)]
    with pytest.warns(UserWarning, match="give `variant`: strict"):
        nightgate.explain(config=gated.folder)
    with pytest.warns(UserWarning, match="give `variant`: strict"):
        nightgate.compare("latest", "latest~2", config=gated.folder)


def test_history_asks_which_variant(gated):
    asked = gated.run("history")
    assert (asked.code, "Choose one with --variant: strict, usual." in asked.err) == (2, True)
    assert gated.run("history", "--variant", "usual").code == 0
    with pytest.raises(UsageError, match="has its own history"):
        nightgate.history(config=gated.folder)
