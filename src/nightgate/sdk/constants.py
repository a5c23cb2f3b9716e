"""A worker imports a function's module from disk, so it must be told of `app.MODEL = "new"`. Workers import this."""

import dis
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from nightgate import jsontext


class WithConstants:
    """Unpickles as the function, with the plain data that it reads from its module as the caller has it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.func = getattr(function, "func", function)  # as a partial has it, to say whose module this is
        self.__qualname__ = getattr(self.func, "__qualname__", type(self.func).__name__)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._function, _constants(_inner(self._function)))


def _restored(function: Callable[..., Any], constants: dict[str, Any]) -> Callable[..., Any]:
    for name, value in constants.items():
        module = _inner(function).__globals__
        if _text(module.get(name, ...)) != _text(value):
            module[name] = value
    return function


def _inner(function: Any) -> Any:
    return inspect.unwrap(getattr(function, "func", function))


def _constants(function: Any) -> dict[str, Any]:
    """Through the module's other functions too. A name that the code itself assigns is its own state."""
    if not isinstance(function, FunctionType):
        return {}
    module, read, assigned, codes = function.__globals__, set(), set(), [function.__code__]
    for step in (step for code in codes for step in _steps(code)):
        if step.opname == "STORE_GLOBAL":
            assigned.add(step.argval)
        elif step.opname == "LOAD_GLOBAL" and step.argval not in read:
            read.add(step.argval)
            if isinstance(helper := module.get(step.argval), FunctionType) and helper.__globals__ is module:
                codes.append(helper.__code__)
    return {name: module[name] for name in sorted(read - assigned) if _text(module.get(name, ...))}


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        yield from _steps(inner) if isinstance(inner, CodeType) else ()


def _text(value: Any) -> str | None:
    try:
        return jsontext.dump(value)
    except (TypeError, ValueError, RecursionError):
        return None
