"""The samples of the README and the docs. A page's Python blocks run in order, as one script in one folder."""

import json
import re
import shlex
import sys
import textwrap
from pathlib import Path

import jsonschema
import pytest
import yaml

from nightgate.cli.main import load_command, nightgate
from nightgate.prefect_server import private

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/-]+\.\w+)\n")
CALL_TESTS = "[test() for name, test in list(globals().items()) if name.startswith('test_')]"


def blocks(page):
    return [(language, textwrap.dedent(text)) for language, text in BLOCK.findall(page.read_text(encoding="utf-8"))]


def python_of(page):
    return [text for language, text in blocks(page) if language in ("python", "py")]


ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in ALL_PAGES if python_of(page)]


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


def samples(*languages):
    return [pytest.param(text, id=page.name) for page in ALL_PAGES for kind, text in blocks(page) if kind in languages]


@pytest.mark.parametrize("text", samples("yaml"))
def test_a_yaml_sample_fits_the_schema_of_the_block_that_it_shows(text):
    project, policy = (json.loads((ROOT / f"docs/schemas/{kind}.json").read_text()) for kind in ("project", "policy"))
    parts = [
        project["$defs"][name] | {"$defs": project["$defs"]}
        for name in ("HttpSystem", "CallableSystem", "CommandSystem", "ModelSystem", "HttpSettings", "ModelSettings")
    ]
    del project["anyOf"]  # It only says which keys are required, and a sample shows a part.
    schemas = [schema | {"required": []} for schema in (project, policy, *parts)]
    schemas.append(project["properties"]["evaluators"] | {"$defs": project["$defs"]})
    assert any(jsonschema.Draft202012Validator(schema).is_valid(yaml.safe_load(text)) for schema in schemas), text


@pytest.mark.parametrize("text", samples("sh", "console"))
def test_a_shell_sample_names_real_commands_and_options(text):
    for line in re.findall(r"(?:^|[$|] )nightgate ([^#|>&\n]*)", text.replace("\\\n", " "), re.MULTILINE):
        name, *words = shlex.split(line)
        assert name in nightgate.commands, line
        command = load_command(name)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        usage = [option for parameter in command.params for option in parameter.opts]
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= {*usage, "--help"}, line


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_a_page_names_real_files_of_the_repository(page):
    named = re.findall(
        r"[` ]((?:tests|src|benchmarks|deployments|scripts)/[\w./-]*\w)", page.read_text(encoding="utf-8")
    )
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", [*ALL_PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
