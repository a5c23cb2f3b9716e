"""Receives an HTTP reply in each of its formats."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from functools import partial
from typing import Any

from nightgate import error_reports, json_paths
from nightgate.calls import templates
from nightgate.calls.failures import CallFailed
from nightgate.calls.http.replies import Reply
from nightgate.calls.http.streams import Event, JsonLines, ServerSentEvents
from nightgate.json_text import ABSENT
from nightgate.systems.http.settings import HttpSettings, ResponseSettings
from nightgate.systems.reader import Received, text_reply

MAX_STREAM_MB = 32  # Streams wrap each token in an event of a few hundred bytes.
_FORMATS = {"text/event-stream": "sse", "application/x-ndjson": "ndjson", "text/plain": "text"}


class Receiver:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        previous = [slot.name for slot in templates.slots(settings.templates()) if slot.source == "previous"]
        self._paths = [*settings.usage.model_dump(exclude_none=True).values(), *settings.artifacts.values(), *previous]

    async def read(self, reply: Reply) -> Received:
        """Raises CallFailed."""
        response = self._settings.response
        if reply.status == 204:
            raise reply.unusable("is empty", "")
        if response.streams:
            return await self._read_stream(reply)
        text = await reply.text()
        describe = partial(reply.describe, text)
        if response.format == "text":
            return text_reply(text, describe, self._settings)
        try:
            return Received(reply.parse(text), describe)
        except CallFailed as failure:
            fitting = _FORMATS.get(reply.headers.get("content-type", "").partition(";")[0].strip().lower())
            if not fitting:
                raise
            fix = f"To read this kind of reply, add `response: {{format: {fitting}}}`."
            raise CallFailed(failure.error, f"{failure.detail}\n{fix}") from None

    async def _read_stream(self, reply: Reply) -> Received:
        stream = _Stream(self._settings.response, reply, self._paths)
        text = await stream.read()
        describe = partial(reply.describe, text)
        is_raw = not self._settings.response.chunk_path
        received = text_reply(text, describe, self._settings) if is_raw else Received(text, describe)
        if stream.saw_error and error_reports.is_blank(text):
            received = received._replace(error=error_reports.REPORTED_ERROR)
        return received._replace(found=stream.found, amounts={"first_token_ms": stream.first_token_ms})


class _Stream:
    """Joins a stream's pieces of text, and keeps the last value that it gave for each wanted path."""

    def __init__(self, settings: ResponseSettings, reply: Reply, wanted: Iterable[str]) -> None:
        self._settings, self._reply = settings, reply
        self._pieces: list[str] = []
        self._start = ""
        self._ended = False
        self.found: dict[str, Any] = dict.fromkeys(wanted, ABSENT)
        self.first_token_ms: float | None = None
        self.saw_error = False

    async def read(self) -> str:
        chunk_path = self._settings.chunk_path
        async with aclosing(self._events()) as events:
            async for event in events:
                if self._take(event):
                    break
            else:
                if self._settings.end:
                    raise CallFailed("system stream ended before its end marker", self._describe(), retry=True)
        if not self._pieces:
            problem = f"missing chunk path '{chunk_path}'" if chunk_path else "system stream has no data"
            raise CallFailed(problem, self._describe())
        # Services that count in UTF-16 can split a surrogate pair across two pieces.
        return "".join(self._pieces).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def _describe(self) -> str:
        # Quote nothing once text has begun: a secret split across events would escape redaction.
        return self._reply.describe(f"{len(self._pieces)} pieces of text" if self._pieces else self._start)

    async def _events(self) -> AsyncGenerator[Event, None]:
        parser = ServerSentEvents() if self._settings.format == "sse" else JsonLines()
        try:
            async with aclosing(self._reply.pieces(MAX_STREAM_MB)) as pieces:
                async for piece in pieces:
                    if len(self._start) < 4096:
                        self._start += piece.decode(errors="replace")
                    for event in parser.feed(piece):
                        yield event
            self._ended = True
            for event in parser.finish():
                yield event
        except UnicodeDecodeError:
            raise CallFailed("system reply is not valid text", self._describe()) from None

    def _take(self, event: Event) -> bool:
        """Use one event, and say whether it is the last."""
        end, chunk_path = self._settings.end, self._settings.chunk_path
        if end and event.data.strip() == end.data:
            return True
        last = bool(end and event.name == end.event)
        maybe_cut = self._ended and end is not None
        body = self._parse(event, lenient=last or maybe_cut or event.name in ("error", "ping") or not chunk_path)
        if event.name == "error" or self._breaks_off(body):
            raise CallFailed("system reported an error in its stream", self._reply.describe(event.data))
        self.saw_error |= error_reports.has_error(body)
        for path, known in self.found.items():
            value = json_paths.lookup(body, path)
            if known is ABSENT or json_paths.items_of(value, path):
                self.found[path] = value
        if end and end.path:
            mark = json_paths.lookup(body, end.path)
            if mark is not ABSENT:
                marks = json_paths.items_of(mark, end.path)
                last = any(marks) if end.equals is None else end.equals in marks
        if chunk_path:
            for piece in json_paths.items_of(json_paths.lookup(body, chunk_path), chunk_path):
                self._add(piece, event)
        elif not last and event.name != "ping":
            self._add(event.data, event)
        return last

    def _breaks_off(self, body: Any) -> bool:
        """Whether an event says that the answer will not be finished."""
        if not self._settings.chunk_path:
            # The events are the text, so the first may be an answer that is judged as JSON.
            return bool(self._pieces) and error_reports.failed_within(body, [None])
        errors = [json_paths.lookup(body, path) for path in ("error", "choices.0.error", "response.error")]
        return (
            error_reports.is_set(errors)
            or error_reports.was_aborted(body)
            or json_paths.lookup(body, "type") == "error"
        )

    def _parse(self, event: Event, lenient: bool) -> Any:
        try:
            return self._reply.parse(event.data) if event.data else ABSENT
        except CallFailed:
            if lenient:
                return ABSENT
            raise

    def _add(self, piece: Any, event: Event) -> None:
        if not isinstance(piece, str):
            problem = f"chunk path '{self._settings.chunk_path}' does not hold text"
            raise CallFailed(problem, self._reply.describe(event.data))
        self._pieces.append(piece)
        if piece and self.first_token_ms is None:
            self.first_token_ms = self._reply.elapsed_ms()
