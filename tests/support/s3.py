"""An S3-compatible server on loopback. Import the fixtures `s3_server` and `bucket` to use it."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.support.project import eventually

SECRET = "s3-secret-for-the-tests"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*arguments, log, **options):
    """A Python module as a process."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *map(str, arguments)], stdout=output, stderr=output, **options
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    """Points the AWS variables at it, and gives its log of requests."""
    pytest.importorskip("s3fs")
    pytest.importorskip("moto")
    port, log = free_port(), tmp_path_factory.mktemp("s3") / "requests.log"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "nightgate-tests")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        with running("moto.server", "-H", "127.0.0.1", "-p", port, log=log):
            eventually(lambda: is_listening(port))
            yield log


@pytest.fixture
def bucket(s3_server):
    name = f"evidence-{secrets.token_hex(4)}"
    httpx.put(f"{os.environ['AWS_ENDPOINT_URL']}/{name}", trust_env=False, timeout=60).raise_for_status()
    return f"s3://{name}"
