"""Makes one function of an object's `retrieve` and `generate`, and notes what passed between them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nightgate.calls.workers.function import is_awaitable
from nightgate.calls.workers.values import plain


def staged(given: Any, depth: int, top_k: int, token_budget: int | None) -> Callable[[Any], Any]:
    """`given` is the object, or its class. The function returns its `output` beside its `artifacts`."""
    system = given() if isinstance(given, type) else given
    for method in ("retrieve", "generate", *(["count_tokens"] if token_budget else [])):
        if not callable(getattr(system, method, None)):
            raise TypeError(f"it has no method {method}")

    def generate(case_input: Any, retrieved: Any) -> Any:
        candidates = list(getattr(retrieved, "candidates", retrieved))[:depth]
        kept, dropped, spent = [], [], 0
        for rank, passage in enumerate(candidates, 1):
            size = system.count_tokens(passage) if token_budget and rank <= top_k else 0
            if rank > top_k or (token_budget and spent + size > token_budget):
                dropped.append({"position": rank, "reason": "top_k" if rank > top_k else "token_budget"})
            else:
                kept.append(passage)
                spent += size
        # Written out now, since `generate` may change the passages.
        artifacts = plain(
            {"retrieval/v1": {"candidates": candidates}, "context/v1": {"items": kept, "dropped": dropped}}
        )
        return _then(system.generate(case_input, kept), lambda output: _reply(plain(output), artifacts))

    return lambda case_input: _then(system.retrieve(case_input, depth), lambda found: generate(case_input, found))


def _reply(output: Any, artifacts: dict[str, Any]) -> dict[str, Any]:
    if isinstance(output, dict) and "citations" in output:
        artifacts["citations/v1"] = output["citations"]
    return {"output": output, "artifacts": artifacts}


def _then(result: Any, step: Callable[[Any], Any]) -> Any:
    """The next step, at once or, where a stage is async, as something to await."""

    async def later() -> Any:
        following = step(await result)
        return await following if is_awaitable(following) else following

    return later() if is_awaitable(result) else step(result)
