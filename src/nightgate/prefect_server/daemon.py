"""The private server's process: Prefect's own API and UI, which exit after 15 idle minutes, or with their folder."""

import asyncio
import contextlib
import os
import socket
import threading
import time
from typing import Any

from nightgate import startup
from nightgate.prefect_server import database, private

IDLE_LIMIT_S = 15 * 60


def main(idle_limit_s: float = IDLE_LIMIT_S) -> None:
    lock = private.home() / "server.lock"
    lock.write_text(str(os.getpid()))
    own_lock = lock.stat()
    listener = _bind()
    address = private.publish(listener.getsockname()[1])
    os.environ.update(
        PREFECT_HOME=str(private.home()),
        PREFECT_API_URL=f"{address.url}/api",
        PREFECT_API_AUTH_STRING=address.auth,
        PREFECT_SERVER_API_AUTH_STRING=address.auth,
        PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=address.url,
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_STATIC_DIRECTORY=str(private.home() / "ui"),
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
        PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION="false",
        # By default each state of a task has its own transactions, which take CPU from the run.
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE="100",
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL="1",
    )
    database.create_if_empty(private.home() / "prefect.db")
    startup.collect_garbage_late()
    import uvicorn
    from prefect.server.api.server import create_app

    _queue_for_the_database()
    app, last_used = _with_blocks_on_demand(create_app()), time.monotonic()

    async def noting_use(scope: Any, receive: Any, send: Any) -> None:
        nonlocal last_used
        last_used = time.monotonic()
        await app(scope, receive, send)

    def exit_when_idle() -> None:
        # Once its lock is deleted, nothing can find this server to use it or to stop it.
        with contextlib.suppress(OSError):
            while time.monotonic() < last_used + idle_limit_s and os.path.samestat(lock.stat(), own_lock):
                time.sleep(1)
        server.should_exit = True

    config = uvicorn.Config(noting_use, log_level="warning", timeout_keep_alive=60, timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    threading.Thread(target=exit_when_idle, daemon=True).start()
    server.run([listener])


def _with_blocks_on_demand(app: Any) -> Any:
    """Register Prefect's types of block at the first request about blocks. It takes time, and few runs need them."""
    from prefect.server.database import provide_database_interface
    from prefect.server.models.block_registration import run_block_auto_registration

    registering, is_registered = asyncio.Lock(), False

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        nonlocal is_registered
        if scope.get("path", "").startswith("/api/block"):
            async with registering:
                if not is_registered:
                    async with await provide_database_interface().session() as session:
                        await run_block_auto_registration(session)
                    is_registered = True
        await app(scope, receive, send)

    return serve


def _queue_for_the_database() -> None:
    """Make each SQLite transaction take the write lock first, and so wait its turn.

    Otherwise one that reads and then writes gets a 503 if another wrote meanwhile. Prefect has no setting for this.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration

    begin = AioSqliteConfiguration.begin_transaction

    def begin_locked(self: Any, session: Any, with_for_update: bool = False) -> Any:
        return begin(self, session, with_for_update=True)

    AioSqliteConfiguration.begin_transaction = begin_locked  # type: ignore[method-assign]


def _bind() -> socket.socket:
    # Naming the protocol is what makes asyncio turn off Nagle's delay on each connection.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    last = private.last_address()
    try:
        listener.bind(("127.0.0.1", last.port if last else 0))
    except OSError:
        listener.bind(("127.0.0.1", 0))
    return listener


if __name__ == "__main__":
    # The parent exits at once, which detaches the server from the command that started it.
    if os.fork() == 0:
        main()
