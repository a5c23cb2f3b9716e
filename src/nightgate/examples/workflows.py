"""The CI workflows that `nightgate init --ci` writes."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from nightgate.errors import UsageError
from nightgate.fingerprints import repository_of

SERVICES = ("github", "gitlab")
# The folder's name goes into YAML and shell, between double quotes.
_PLAIN_FOLDER = re.compile(r"[\w./ +@-]+")
_SET_SOURCE = "Set the variable NIGHTGATE_SOURCE to what pip installs, such as git+URL of Nightgate's repository."


class Workflow(NamedTuple):
    path: Path
    text: str
    steps: list[str]
    """What is left for a person to do."""


def workflow_for(service: str, project_file: Path) -> Workflow:
    """It goes at the top of the project's repository. A project that is in none is taken to become one."""
    folder = project_file.parent.resolve()
    root = repository_of(folder)
    inside = folder.relative_to(root).as_posix()
    if not _PLAIN_FOLDER.fullmatch(inside):
        raise UsageError(f"a workflow cannot name the folder {inside}", fix="Use letters, digits, dots and dashes.")
    # Each project of a repository has its own workflow, baseline and comment.
    name = "-".join(["nightgate", *re.findall(r"[A-Za-z0-9]+", inside)])
    text = Path(__file__).with_name(f"{service}.yml").read_text(encoding="utf-8")
    values = {"NAME": name, "FOLDER": inside, "PROJECT_FILE": project_file.name}
    text = re.sub(r"__(NAME|FOLDER|PROJECT_FILE)__", lambda found: values[found[1]], text)
    if service == "github":
        path, steps = root / f".github/workflows/{name}.yml", [_SET_SOURCE]
    else:
        path, steps = (
            root / ".gitlab-ci.yml",
            [_SET_SOURCE, "Set NIGHTGATE_GITLAB_TOKEN, as the file's first lines say."],
        )
        if os.path.lexists(path) and f"\n.{name}:" not in path.read_text(encoding="utf-8", errors="replace"):
            path = root / f".gitlab/{name}.yml"
            steps.insert(0, f"Add `- local: .gitlab/{name}.yml` under `include:` in .gitlab-ci.yml.")
    return Workflow(Path(os.path.relpath(path)), text, [*steps, "Push to the main branch, which makes the baseline."])
