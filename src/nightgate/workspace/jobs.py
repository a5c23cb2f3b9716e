"""The queue of managed jobs. Each runs in a process of its own, and what it leaves is received like any push."""

import logging
import os
import secrets
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from nightgate.errors import NightgateError, UsageError
from nightgate.records.request import RunRequest
from nightgate.server.private import NO_TELEMETRY
from nightgate.workspace.confinement import Secret, confined, unpack
from nightgate.workspace.deciding import decide
from nightgate.workspace.receiving import receive
from nightgate.workspace.state import Workspace, audit, project_named
from nightgate.workspace.tables import AllowedHost, Credential, Job
from nightgate.workspace.worker import ERROR, PUSH, Order

_AT_ONCE, _MOST_WAITING = 2, 100
_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "PYTHONPATH", "SSL_CERT_", "XDG_STATE", "PREFECT_", "NIGHTGATE_SERVER_")


class Jobs:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._home = workspace, workspace.folder / "jobs"
        self._pool, self._lock = ThreadPoolExecutor(_AT_ONCE), threading.Lock()
        self._processes: dict[str, subprocess.Popen[bytes] | None] = {}
        """Of the jobs that are neither over nor cancelled."""
        shutil.rmtree(self._home, ignore_errors=True)
        with workspace.db() as db:
            unfinished = sa.update(Job).where(Job.state.in_(["QUEUED", "RUNNING"]))
            db.execute(unfinished.values(state="FAILED", error="the workspace stopped before the job ended"))

    def submit(self, file: IO[bytes], request: RunRequest, member: str) -> str:
        if len(self._processes) >= _MOST_WAITING:
            raise NightgateError(f"{_MOST_WAITING} jobs are waiting already", fix="Submit it again later.")
        job_id = f"job_{secrets.token_hex(8)}"
        try:
            unpack(file, self._home / job_id)
            project, _ = self._order(job_id, request)
            with self._workspace.db() as db:
                db.add(Job(id=job_id, project=project, submitted_by=member))
                audit(db, member, "submit job", f"{job_id} for {project}")
        except BaseException:
            shutil.rmtree(self._home / job_id, ignore_errors=True)
            raise
        self._processes[job_id] = None
        self._pool.submit(self._run, job_id, request, member)
        return job_id

    def cancel(self, job_id: str) -> None:
        """A run that has begun ends as a partial one."""
        with self._lock:
            if process := self._processes.pop(job_id, None):
                process.terminate()
        with self._workspace.db() as db:
            db.execute(sa.update(Job).filter_by(id=job_id, state="QUEUED").values(state="CANCELLED"))

    def close(self) -> None:
        for job_id in list(self._processes):
            self.cancel(job_id)
        self._pool.shutdown()

    def _order(self, job_id: str, request: RunRequest) -> tuple[str, Order]:
        """Checked on submission, and again at the start, since a host or a credential may have been taken away."""
        workspace, folder = self._workspace, self._home / job_id
        with workspace.db() as db:
            hosts = list(db.scalars(sa.select(AllowedHost.host)))
            stored = {row.name: Secret(row.host, workspace.unseal(row)) for row in db.scalars(sa.select(Credential))}
        setup, used = confined(folder, request, hosts, stored)
        with workspace.db() as db:
            project = project_named(db, setup.project.project)
        given = {"job_id": job_id, "folder": folder, "request": request, "hosts": hosts, "policy": project.policy}
        salt = workspace.key_for(f"salt {project.name}").hex()
        return project.name, Order.model_validate(
            given | {"secrets": {name: stored[name] for name in used}, "salt": salt}
        )

    def _run(self, job_id: str, request: RunRequest, member: str) -> None:
        folder, state, error, run_id = self._home / job_id, "FINISHED", None, None
        try:
            if self._work(folder, self._order(job_id, request)[1]):
                with (folder / PUSH).open("rb") as file:
                    run_id = receive(self._workspace, file, member, from_worker=True)
                decide(self._workspace, run_id)
        except NightgateError as failure:
            state, error = "REFUSED" if isinstance(failure, UsageError) else "FAILED", str(failure)
        except Exception as failure:
            logging.getLogger(__name__).exception("%s failed", job_id)
            state, error = "FAILED", f"the workspace failed with {type(failure).__name__}"
        shutil.rmtree(folder, ignore_errors=True)
        with self._lock, self._workspace.db() as db:
            state = state if job_id in self._processes else "CANCELLED"
            self._processes.pop(job_id, None)
            db.execute(sa.update(Job).filter_by(id=job_id).values(state=state, error=error, run_id=run_id))

    def _work(self, folder: Path, order: Order) -> bool:
        """False for a job that was cancelled before its run began."""
        environment = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_INHERITED) or name.lower().endswith("_proxy")
        }
        with self._lock, self._workspace.db() as db:
            if order.job_id not in self._processes:
                return False
            db.execute(sa.update(Job).filter_by(id=order.job_id).values(state="RUNNING"))
            # It starts beside the upload, where Prefect finds no settings file of the project's.
            process = self._processes[order.job_id] = subprocess.Popen(
                [sys.executable, "-P", "-m", "nightgate.workspace.worker"],
                cwd=folder,
                env=environment | NO_TELEMETRY,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        process.communicate(order.model_dump_json().encode())
        if (folder / ERROR).exists():
            raise (UsageError if process.returncode == 2 else NightgateError)((folder / ERROR).read_text("utf-8"))
        if not (folder / PUSH).exists() and order.job_id in self._processes:
            raise NightgateError(f"the job's process ended with code {process.returncode}")
        return (folder / PUSH).exists()
