import json
import time

import pytest

from tests.support.service import Response, in_turn
from tests.systems.http.calling import call, output

SSE = {"format": "sse", "chunk_path": "delta", "end": {"data": "[DONE]"}}
DONE = b"data: [DONE]\n\n"


def event(**data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")


def test_pieces_are_joined_with_time_to_the_first_and_usage_from_the_last(service):
    def chunks():
        yield b": comment\n\n" + event(delta="", usage=None)
        time.sleep(0.05)
        yield event(delta="Hel", hits=[1])
        time.sleep(0.2)
        yield event(delta="lo") + event(delta=None, usage={"out": 2}) + event(hits=None) + DONE
        service.closing.wait()

    service.handler = lambda request: Response(chunks=chunks())
    execution = call(service.url, response=SSE, usage={"output_tokens": "usage.out"}, artifacts={"r/v1": "hits"})
    assert (output(execution), execution.output_tokens, execution.artifacts) == ("Hello", 2, '{"r/v1":[1]}')
    assert 50 <= execution.first_token_ms < execution.latency_ms


def test_split_characters_and_line_separators_arrive_intact(service):
    body = event(delta="é\u2028\x85") + event(delta="\ud83d") + event(delta="\ude00") + DONE
    service.handler = in_turn(Response(chunks=[bytes([byte]) for byte in body]))
    assert output(call(service.url, response=SSE)) == "é\u2028\x85😀"


@pytest.mark.parametrize(
    ("response", "body"),
    [
        ({"format": "sse", "end": {"data": "[DONE]"}}, b"data: Hel\r\n\r\ndata:lo\r\n\r\ndata: [DONE]"),
        ({"format": "sse"}, b"data: Hel\n\nevent: ping\ndata: 1\n\ndata: lo\n\n"),
        ({**SSE, "end": {"event": "stop"}}, event(delta="Hello") + b"event: stop\n\n" + event(delta="!")),
        ({**SSE, "end": {"path": "t", "equals": "end"}}, event(delta="Hel", t="x") + event(delta="lo", t="end")),
        (
            {"format": "ndjson", "chunk_path": "d", "end": {"path": "e"}},
            b'{"d":"Hel","e":false}\n\n{"d":"lo","e":true}',
        ),
    ],
)
def test_each_form_of_stream_and_end_marker(service, response, body):
    service.handler = in_turn(Response(chunks=[body]))
    assert output(call(service.url, response=response)) == "Hello"


@pytest.mark.parametrize(
    ("reply", "error", "attempts"),
    [
        (Response(chunks=[event(delta="Hel")]), "system stream ended before its end marker", 2),
        (Response(chunks=[event(delta="Hel"), b'data: {"del']), "system stream ended before its end marker", 2),
        (Response(chunks=[event(delta="Hel")], cut=True), "system connection failed (ReadError)", 2),
        (Response(event(delta="Hel") + event(error={"code": 500}) + DONE), "system reported an error in its stream", 1),
        (Response(b"event: error\ndata: overloaded\n\n" + DONE), "system reported an error in its stream", 1),
        (Response(event(text="Hello") + DONE), "missing chunk path 'delta'", 1),
        (Response(event(delta={"text": "Hello"}) + DONE), "chunk path 'delta' does not hold text", 1),
        (Response(b"data: Hello\n\n" + DONE), "system reply is not JSON", 1),
        (Response(b"data: \xff\n\n" + DONE), "system reply is not valid text", 1),
        (Response(chunks=[b"data: " + b"a" * 2**20] * 40), "system reply is larger than 32 MB", 1),
    ],
)
def test_a_broken_stream_is_never_an_answer(service, reply, error, attempts):
    service.handler = in_turn(reply)
    execution = call(service.url, response=SSE, retries=1)
    assert (execution.status, execution.output, execution.error, execution.attempts) == ("ERROR", None, error, attempts)


@pytest.mark.parametrize(
    ("content_type", "fitting"),
    [("text/event-stream; charset=utf-8", "sse"), ("application/x-ndjson", "ndjson"), ("text/plain", "text")],
)
def test_a_reply_that_is_not_json_names_the_format_that_reads_it(service, content_type, fitting):
    service.handler = in_turn(Response(b"{}\n{}\n", headers={"content-type": content_type}))
    execution = call(service.url)
    assert execution.error == "system reply is not JSON"
    assert f"response: {{format: {fitting}}}" in execution.detail


def test_a_secret_split_between_events_is_removed_from_answers_and_errors(service):
    halves = event(delta="k3y-abcdef") + event(delta="-uvwxyz")
    service.handler = in_turn(Response(halves + DONE), Response(halves))
    settings = {"response": SSE, "retries": 0, "auth": {"type": "bearer", "token": "k3y-abcdef-uvwxyz"}}
    assert output(call(service.url, **settings)) == "[secret removed]"
    assert "abcdef" not in repr(call(service.url, **settings))


@pytest.mark.parametrize("end", [{"path": "parts.*.stop"}, {"path": "parts.*.stop", "equals": "done"}])
def test_paths_with_a_star_are_joined_and_summed_and_end_only_at_a_mark(service, end):
    body = (
        event(parts=[{"text": "H", "stop": None}, {"call": 1}, {"text": "el"}], steps=[{"n": 3}, {}, {"n": 4}])
        + event(parts=[], steps=[])
        + event(parts=[{"text": None}, {"text": "lo", "stop": "done"}], steps=[{"n": None}])
    )
    service.handler = in_turn(Response(chunks=[body]))
    response = {"format": "sse", "chunk_path": "parts.*.text", "end": end}
    execution = call(service.url, response=response, usage={"output_tokens": "steps.*.n"})
    assert (output(execution), execution.output_tokens) == ("Hello", 7)


@pytest.mark.parametrize(("path", "counts"), [("n.*", []), ("n.*", [1, "2"]), ("n.*", [5, -1]), ("n", [1, 2])])
def test_a_sum_with_no_part_or_a_bad_one_is_missing(service, path, counts):
    service.handler = in_turn(Response(chunks=[event(delta="Hello", n=counts) + DONE]))
    execution = call(service.url, response=SSE, usage={"output_tokens": path})
    assert (output(execution), execution.output_tokens) == ("Hello", None)
