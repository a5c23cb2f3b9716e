"""Calls a user's function, and turns whatever it does into a frame."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from time import perf_counter
from types import ModuleType
from typing import Any, Final, NamedTuple

from nightgate.calls.workers.frames import PROBLEM, RESULT, Frame
from nightgate.calls.workers.values import to_json

_MAX_RESULT_MB: Final = 32
_MAX_MESSAGE: Final = 100_000
_OUR_FOLDER: Final = __file__.rpartition("/")[0] + "/"


class Unfinished(NamedTuple):
    """What an async function returns at first."""

    awaitable: Awaitable[Any]
    seconds: float


class Function:
    def __init__(self, function: Callable[..., Any], root: str, keywords: bool) -> None:
        """With `keywords`, each request is an object of keyword arguments, and otherwise the only argument."""
        self._function, self._root, self._keywords = function, root, keywords

    def parameters(self, import_module: Callable[[str], ModuleType]) -> Frame:
        """With `keywords`: whether each parameter is required, by name. `**` stands for any keyword."""
        try:
            found = import_module("inspect").signature(self._function).parameters.values() if self._keywords else ()
        except (TypeError, ValueError) as error:
            return raised(error, self._root)
        required = {each.name: each.default is each.empty for each in found if not str(each).startswith("*")}
        if any(each.kind is each.VAR_KEYWORD for each in found):
            required["**"] = False
        return Frame(RESULT, to_json(required))

    def begin(self, request: str) -> Frame | Unfinished:
        argument = json.loads(request)
        started = perf_counter()
        try:
            result = self._function(**argument) if self._keywords else self._function(argument)
        except BaseException as error:
            return self._raised(error, perf_counter() - started)
        seconds = perf_counter() - started
        return Unfinished(result, seconds) if is_awaitable(result) else _returned(result, seconds)

    async def finish(self, call: Unfinished, passing: tuple[type[BaseException], ...] = ()) -> Frame:
        """`passing` names exceptions that are not the call's own."""
        started = perf_counter() - call.seconds
        try:
            result = await call.awaitable
        except passing:
            raise
        except BaseException as error:
            return self._raised(error, perf_counter() - started)
        return _returned(result, perf_counter() - started)

    def _raised(self, error: BaseException, seconds: float) -> Frame:
        # Only an evaluator takes keywords. Its failed check is a verdict, whichever class reports it.
        if self._keywords and _is_failed_check(error):
            return raised(error, self._root, seconds, name="AssertionError")
        return raised(error, self._root, seconds)


def is_awaitable(value: Any) -> bool:
    """`inspect` has this too, but is slow to import."""
    return hasattr(type(value), "__await__")


def _is_failed_check(error: BaseException) -> bool:
    """pytest's failure is known by its name, since a worker imports only the standard library."""
    names = [kind.__name__ for kind in type(error).__mro__]
    return isinstance(error, AssertionError) or names[:2] == ["Failed", "OutcomeException"]


def _returned(result: Any, seconds: float) -> Frame:
    try:
        text = to_json(result)
    except Exception as error:
        return Frame(PROBLEM, f"returned a value that is not JSON\n{error}", seconds)
    if len(text.encode("utf-8", "surrogatepass")) > _MAX_RESULT_MB << 20:
        return Frame(PROBLEM, f"returned more than {_MAX_RESULT_MB} MB\n", seconds)
    return Frame(RESULT, text, seconds)


def raised(error: BaseException, root: str, seconds: float = 0.0, name: str = "") -> Frame:
    name = name or type(error).__name__
    try:
        message = str(error)[:_MAX_MESSAGE]
    except Exception:
        message = ""
    place, trace = "", error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if file.startswith(f"{root}/") and "-packages/" not in file and not file.startswith(_OUR_FOLDER):
            place = f"{file.removeprefix(f'{root}/')}:{trace.tb_lineno}: "
        trace = trace.tb_next
    cause = f"raised {name[:80] if name.isidentifier() else 'an exception'}"
    return Frame(PROBLEM, f"{cause}\n{place}{name}: {message}", seconds)
