"""Automations that post to a webhook. The server posts, because a dead or unstarted run cannot."""

import asyncio
import contextlib
import json
from datetime import timedelta
from functools import partial
from typing import Final
from urllib.parse import parse_qsl, quote, urlencode, urlsplit
from uuid import UUID

from prefect.blocks.notifications import SlackWebhook
from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import SyncPrefectClient
from prefect.events.actions import SendNotification
from prefect.events.schemas.automations import Automation, AutomationCore, EventTrigger, Posture

from nightgate.calls.context import CallContext
from nightgate.calls.http.transport import checked_url
from nightgate.calls.secrets import expand
from nightgate.config.project import Alarm, Notify, Project
from nightgate.config.setup import Setup
from nightgate.errors import UsageError
from nightgate.prefect_server.connection import read_block
from nightgate.records.flow import BLOCKED, REFUSED, STATE_OF_ACTION, STOPPED
from nightgate.redaction import remember

_STATES: Final[dict[Alarm, list[str]]] = {
    "blocked": [BLOCKED],
    "warned": [STATE_OF_ACTION["WARN"], STATE_OF_ACTION[None]],
    "error": ["Failed", REFUSED, STOPPED],
    "dead": ["Crashed"],
    "late": ["Late", "AwaitingConcurrencySlot", "Resuming"],
}
_MOVED_ON: Final = (
    "Pending",
    "Running",
    "Cancelling",
    "Cancelled",
    "Crashed",
    "Failed",
    "Completed",
    "deleted",
)
_ENDED = (
    # A run's name starts with its project's, which is usually the deployment's too.
    "('' if flow_run.name.split(' ')[0].rstrip(':,') == deployment.name else deployment.name ~ ': ') ~ "
    "flow_run.name ~ ' is ' ~ event.resource['prefect.state-name'] ~ '. ' ~ event.resource['prefect.state-message']"
)
_OVERDUE = (
    "deployment.name ~ ': The run due at ' ~ "
    "flow_run.expected_start_time.strftime('%Y-%m-%d %H:%M %Z') ~ ' has not started.'"
)
# Slack reads these three as markup, as in <!channel>.
_AS_TEXT = "replace('&', '&amp;') | replace('<', '&lt;') | replace('>', '&gt;')"


def webhook_url(setup: Setup) -> str | None:
    if not setup.project.notify:
        return None
    context = CallContext(setup.root, 1, read_block=read_block)
    url = asyncio.run(expand(setup.project.notify.webhook, context))
    checked_url(url, "notify.webhook")
    parts = urlsplit(url)
    query = parse_qsl(parts.query, keep_blank_values=True)
    if "//" in parts.path or ";" in parts.path or len(dict(query)) < len(query):
        raise UsageError(
            "notify.webhook has // or ; in its path, or repeats a parameter, so Prefect would post to another URL",
            fix="Remove the repeat. If the character belongs there, write it as %2F or %3B.",
        )
    remember(url)
    return url


def alarms_of(client: SyncPrefectClient, name: str) -> list[Automation]:
    return [each for alarm in _STATES for each in client.read_automations_by_name(_title(name, alarm))]


def _title(deployment: str, alarm: Alarm) -> str:
    return f"nightgate {deployment}: {alarm}"


def set_alarms(client: SyncPrefectClient, deployment: UUID, name: str, project: Project, url: str | None) -> None:
    """Replace the deployment's automations, so that an alarm removed from the project file stops.

    One that someone turned off stays off.
    """
    notify = project.notify
    titles = {alarm: _title(name, alarm) for alarm in _STATES}
    old = alarms_of(client, name)
    block_name = f"nightgate-{deployment}"
    if notify and url:
        # A block is the one place where Prefect encrypts a value and hides it in the UI.
        block = SlackWebhook.model_validate({"url": _for_apprise(url)}).save(block_name, overwrite=True)
        for alarm in set(notify.when):
            action = SendNotification(block_document_id=block, subject="", body=_body(alarm, project.about()))
            trigger = _trigger(alarm, deployment, notify)
            is_on = all(each.enabled for each in old if each.name == titles[alarm])
            automation = AutomationCore(name=titles[alarm], trigger=trigger, actions=[action], enabled=is_on)
            client.create_automation(automation)
    elif old:
        with contextlib.suppress(ValueError):
            SlackWebhook.delete(block_name)
    for automation in old:
        client.delete_automation(automation.id)
    if old:
        with contextlib.suppress(ValueError):
            Webhook.delete(block_name)  # An earlier release kept the URL in this kind of block.


def _for_apprise(url: str) -> str:
    """The address at which Apprise, which sends the block's posts, posts `{"text": ...}` to this URL.

    Prefect's plain Webhook block ignores proxy variables, and takes any reply for a success.
    """
    parts = urlsplit(url)
    query = [(f"-{name}", value) for name, value in parse_qsl(parts.query, keep_blank_values=True)]
    fields = ":message=text&:title=&:version=&:type=&:attachments="
    # A redirect, as to a login page, would turn the post into a GET that succeeds.
    options = "&".join(filter(None, [urlencode(query, quote_via=quote), fields, "redirect=no"]))
    return f"{'jsons' if parts.scheme == 'https' else 'json'}://{parts.netloc}{parts.path}?{options}"


def _trigger(alarm: Alarm, deployment: UUID, notify: Notify) -> EventTrigger:
    events = {f"prefect.flow-run.{state}" for state in _STATES[alarm]}
    for_each_run = partial(
        EventTrigger,
        match={"prefect.resource.id": "prefect.flow-run.*"},
        match_related={"prefect.resource.id": f"prefect.deployment.{deployment}"},
        for_each={"prefect.resource.id"},
    )
    if alarm == "late":
        # Prefect marks a run Late after only 15 seconds, so give it `late_after` to stop waiting.
        wait = timedelta(seconds=notify.late_after)
        moved_on = {f"prefect.flow-run.{state}" for state in _MOVED_ON}
        return for_each_run(posture=Posture.Proactive, after=events, expect=moved_on, within=wait)
    return for_each_run(posture=Posture.Reactive, expect=events)


def _body(alarm: Alarm, about: list[str]) -> str:
    # A string literal, so that the server does not read the project's words as a template.
    ending = json.dumps("\n".join(["", *about, ""]) if about else " ", ensure_ascii=False)
    news = _OVERDUE if alarm == "late" else _ENDED
    text = f"('Nightgate ' ~ {news} ~ {ending}) | {_AS_TEXT}"
    return "{{ " + text + " }}{{ flow_run | ui_url or '' }}"
