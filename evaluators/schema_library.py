"""The jsonschema library, set up to fetch nothing, to limit patterns in time and to reuse its work."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, validators
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from nightgate.errors import closest
from nightgate.evaluators import patterns
from nightgate.evaluators.outcomes import PASSED, failed
from nightgate.records.rows import Judgment
from nightgate.redaction import MASK

_judging = ContextVar("judging", default=False)


class _Masked(Exception):
    """The pattern might have matched the secret that was removed."""


def _search(pattern: str, text: str) -> object:
    if not _judging.get():
        return re.search(pattern, text)
    found = patterns.search(pattern, text)
    if not found and MASK in text:
        raise _Masked
    return found


# Four keywords call `re`, which cannot be stopped, and the library has no setting for another engine.
# Everyone else in this process still gets `re`.
for _name in ("_keywords", "_legacy_keywords", "_utils"):
    vars(import_module(f"jsonschema.{_name}"))["re"] = SimpleNamespace(**{**vars(re), "search": _search})


def judge_for(schema: Any) -> Callable[[Any], Judgment]:
    """A function that judges answers by this schema. Raises ValueError for a schema that cannot be used."""
    validator = _reusing_validator(_checked_dialect(schema), schema)

    def judge(answer: Any) -> Judgment:
        token = _judging.set(True)
        try:
            error = next(validator.iter_errors(answer), None)
        except TimeoutError:
            return patterns.RUNAWAY
        except _Masked:
            return patterns.MASKED
        finally:
            _judging.reset(token)
        return PASSED if error is None else failed(f"{error.json_path}: {error.message[:300]}")

    return judge


def _checked_dialect(schema: Any) -> Any:
    named = isinstance(schema, dict) and isinstance(schema.get("$schema"), str)
    dialect: Any = validators.validator_for(schema, Draft202012Validator) if named else Draft202012Validator
    formats = FormatChecker(())
    formats.checks("regex", ValueError)(lambda value: not isinstance(value, str) or bool(patterns.compiled(value)))
    try:
        dialect.check_schema(schema, format_checker=formats)
    except SchemaError as error:
        fix = '; in YAML, write the type "null" in quotes' if error.path and error.path[-1] == "type" else ""
        fix = fix if "None" in error.message else ""
        raise ValueError(f"invalid schema at {error.json_path}: {error.cause or error.message}{fix}") from None
    root = specification_with(dialect.ID_OF(dialect.META_SCHEMA)).create_resource(schema)
    _check_parts(root, REGISTRY.resolver_with_root(root), set(dialect.VALIDATORS))
    return dialect


def _check_parts(part: Resource[Any], resolver: Any, keywords: set[str]) -> None:
    """Refuse a reference that leads nowhere, and a misspelt keyword, which would check nothing."""
    for key, value in part.contents.items() if isinstance(part.contents, dict) else ():
        if key in ("$ref", "$dynamicRef"):
            try:
                resolver.lookup(value)
            except Unresolvable:
                raise ValueError(
                    f"{key} '{value}' is not in this schema, and nothing is fetched; copy its target under $defs"
                ) from None
        elif key not in keywords and not key.startswith("x-") and (meant := closest(key, keywords, cutoff=0.85)):
            raise ValueError(f"unknown schema keyword '{key}'; did you mean '{meant}'?")
    for child in part.subresources():
        _check_parts(child, resolver.in_subresource(child), keywords)


def _reusing_validator(dialect: Any, schema: Any) -> Any:
    """The library builds a validator for every part of the schema on every visit. This one keeps them."""
    reusing = validators.extend(dialect)  # type: ignore[no-untyped-call]
    root = reusing(schema, registry=REGISTRY)
    build, built = reusing.evolve, dict[int, Any]()

    def evolve(validator: Any, **changes: Any) -> Any:
        if changes.get("_resolver", validator._resolver) is not root._resolver:
            return build(validator, **changes)
        key = id(changes["schema"])
        if key not in built:
            built[key] = build(validator, **changes)
        return built[key]

    reusing.evolve = evolve
    return root
