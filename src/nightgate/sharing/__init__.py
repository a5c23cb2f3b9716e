"""The local side of a workspace: what may leave this machine, and how it travels."""

from typing import TYPE_CHECKING

from nightgate.errors import NightgateError

if TYPE_CHECKING:
    from nightgate.config.setup import Setup


def push_after_run(setup: "Setup", run_id: str) -> str:
    """Push a finished run, and give a line to log. It holds no content, and a failure leaves the run as it is."""
    try:
        from nightgate.sharing.client import Client
        from nightgate.sharing.pushing import push

        gate = push(Client.configured(), setup.store.get(run_id), setup.project.egress, setup).gate
    except Exception as error:
        cause = error.message if isinstance(error, NightgateError) else type(error).__name__
        return f"{run_id} was not pushed: {cause}. Try again with `nightgate push {run_id}`."
    return f"Pushed {run_id}. The workspace's gate: {gate.action} (exit {gate.exit_code})."
