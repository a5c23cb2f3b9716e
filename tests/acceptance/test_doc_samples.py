"""Every Python block of the README and the docs runs: a page's blocks in order, as one script in one folder."""

import re
import sys
import textwrap
from pathlib import Path

import pytest

from nightgate.server import private

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/-]+\.\w+)\n")
CALL_TESTS = "[test() for name, test in list(globals().items()) if name.startswith('test_')]"


def blocks(page):
    return [(language, textwrap.dedent(text)) for language, text in BLOCK.findall(page.read_text(encoding="utf-8"))]


def python_of(page):
    return [text for language, text in blocks(page) if language in ("python", "py")]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if python_of(page)]


def test_the_samples_are_found():
    assert len(python_of(ROOT / "docs/sdk.md")) >= 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, project):
    # A block that opens with a file's name, in any language, is also saved under it.
    for _, text in blocks(page):
        if named := FILE_NAME.match(text):
            project.write(named[1], text)
    project.write("page.py", "\n".join([*python_of(page), CALL_TESTS]))
    # A sample's own flow would otherwise start a temporary server.
    server = private.ensure(print)
    settings = {"PREFECT_API_URL": f"{server.url}/api", "PREFECT_API_AUTH_STRING": server.auth}
    outcome = project.shell("page.py", command=sys.executable, env=settings)
    assert outcome.code == 0, outcome.err
