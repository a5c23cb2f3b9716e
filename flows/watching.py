"""A thread beside the run that shows Prefect its progress and that it lives, and stops it on a cancel in the UI."""

import contextlib
import contextvars
import threading
import time
from typing import Any, Final, Self
from uuid import UUID

from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.events import emit_event
from prefect.exceptions import ObjectNotFound

from nightgate.flows.launch import Launch
from nightgate.flows.publishing import flow_context
from nightgate.records.states import FLOW_NAME

_POLL_S, _HEARTBEAT_S, _SILENCE_S = 1, 10, 90
_HEARTBEAT: Final = "prefect.flow-run.heartbeat"
DEAD_RUNS: Final[dict[str, Any]] = {
    "name": "nightgate: end runs whose process died",
    "trigger": {
        "type": "event",
        "posture": "Proactive",
        "match": {"prefect.resource.id": "prefect.flow-run.*"},
        "match_related": {"prefect.resource.role": "flow", "prefect.resource.name": FLOW_NAME},
        "for_each": ["prefect.resource.id"],
        "after": [_HEARTBEAT],
        # Events are named after states, so the usual list of ends would miss Allowed, Blocked and the rest.
        "expect": ["prefect.flow-run.*"],
        "within": _SILENCE_S,
    },
    "actions": [
        {
            "type": "change-flow-run-state",
            "state": "CRASHED",
            "message": f"The run's process gave no sign of life for {_SILENCE_S} s. Its finished cases are kept.",
        }
    ],
}


class Watcher:
    """A request that fails is made again a second later, and never holds up or fails the run."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._client, self._flow_run = flow_context()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=(self._watch,), daemon=True)
        self._artifact: UUID | None = None
        self._percent = -1
        self._next_heartbeat = time.monotonic() + _HEARTBEAT_S

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join(_POLL_S)

    def _watch(self) -> None:
        with contextlib.suppress(Exception):
            self._have_death_noticed()
        while not self._ended.wait(_POLL_S):
            for step in (self._beat, self._obey_cancel, self._show_progress):
                with contextlib.suppress(Exception):
                    step()
        if self._artifact:
            with contextlib.suppress(Exception):
                self._show_progress()

    def _have_death_noticed(self) -> None:
        named = {"automations": {"name": {"any_": [DEAD_RUNS["name"]]}}}
        if not self._client.request("POST", "/automations/filter", json=named).json():
            self._client.request("POST", "/automations/", json=DEAD_RUNS)
            # It has missed the heartbeat that Prefect sends at the start.
            self._next_heartbeat = 0

    def _beat(self) -> None:
        """Prefect's own heartbeats are three minutes apart."""
        if time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_S
            emit_event(_HEARTBEAT, {"prefect.resource.id": f"prefect.flow-run.{self._flow_run.id}"})

    def _obey_cancel(self) -> None:
        try:
            if self._client.read_flow_run(self._flow_run.id).state_type in ("CANCELLING", "CANCELLED"):
                self._launch.cancel("it was cancelled in Prefect")
        except ObjectNotFound:
            # The UI offers Cancel only for a deployment's run, and Delete for all.
            self._launch.cancel("its flow run was deleted in Prefect")

    def _show_progress(self) -> None:
        if not self._launch.progress:
            return
        done, total = self._launch.progress()
        percent, text = 100 * done // total, f"{done:,} of {total:,} calls"
        if self._artifact is None:
            created = ArtifactCreate(type="progress", flow_run_id=self._flow_run.id, data=percent, description=text)
            self._artifact = self._client.create_artifact(created).id
        elif percent != self._percent:
            self._client.update_artifact(self._artifact, ArtifactUpdate(data=percent, description=text))
        self._percent = percent
