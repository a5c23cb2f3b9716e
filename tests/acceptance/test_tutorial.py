"""The tutorial's page, typed into a shell, with Nightgate installed as users install it."""

import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def install(source, folder):
    """Nightgate alone goes into a new environment, which borrows the libraries of this one."""
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, source], check=True)
    subprocess.run([*pip, "--python", folder / "bin/python", "install", "--no-deps", *folder.glob("*.whl")], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


def steps():
    """Each command of the page, with the output shown under it."""
    blocks = re.findall(r"```console\n(.*?)```", (CHECKOUT / "docs/tutorial.md").read_text(), re.DOTALL)
    return [step.partition("\n")[::2] for step in re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]]


def script_for(commands, port):
    """The page's commands on a free port, in a project with its own `flows/` and `tasks.py`."""
    after = {
        "cd intake": f"sed -i.bak s/8765/{port}/ nightgate.yaml *.py; mkdir flows\n"
        "echo 'raise SystemExit(9)' | tee tasks.py > flows/__init__.py",
        "python server.py": f"until (: < /dev/tcp/127.0.0.1/{port}) 2> /dev/null; do sleep 0.05; done",
    }
    lines = ["exec 2>&1"]
    for command in commands:
        lines += [command, 'echo "=== $?"', *(more for start, more in after.items() if command.startswith(start))]
    return "\n".join(lines)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_tutorial(source, project, tmp_path):
    if source == "git" and not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    programs = install(CHECKOUT if source == "wheel" else f"git+{CHECKOUT.as_uri()}", tmp_path / "env")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    commands, shown = zip(*steps(), strict=True)
    env = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    shell = project.start("-c", script_for(commands, port), command="bash", env=env)
    try:
        printed = re.findall(r"(.*?)=== (\d+)\n", shell.communicate(timeout=220)[0], re.DOTALL)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    for command, expected, (output, code) in zip(commands, shown, printed, strict=True):
        pattern = ".*".join(re.escape(part.strip()) for part in expected.replace("01M4", "").split("..."))
        assert re.search(pattern, output, re.DOTALL), f"$ {command}\n{output}"
        assert code == (re.findall(r"\(exit (\d)\)", expected) or ["0"])[0], command
    project.folder /= "intake"
    stored = list(project.stored_text())
    assert any("where_is_order" in text for text in stored)
    assert not any("tutorial-token-4821" in text for text in stored)


def test_the_demo_leaves_nothing_behind(project):
    outcome = project.shell("demo")
    gates = re.findall("Gate: .*", outcome.out)
    assert (outcome.code, gates) == (0, ["Gate: BLOCK (exit 3)", "Gate: ALLOW (exit 0)", "Gate: BLOCK (exit 3)"])
    assert not list(project.folder.iterdir())
