"""Listening."""

import socket

import uvicorn

from nightgate.errors import UsageError
from nightgate.workspace.app import application
from nightgate.workspace.state import Workspace


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}", fix="Give another --port.") from None


def server_for(workspace: Workspace, https: bool = False) -> uvicorn.Server:
    app = application(workspace, https)
    return uvicorn.Server(
        uvicorn.Config(app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=30)
    )
