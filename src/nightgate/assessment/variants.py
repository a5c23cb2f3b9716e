"""One gate over all of a project's variants."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from nightgate.config.locate import Selection, gated_variants, store_at
from nightgate.errors import within
from nightgate.policy.gate import gate_for_release
from nightgate.records.releases import AnyResult
from nightgate.records.variants import VariantsResult
from nightgate.store.project import Store

T = TypeVar("T")


def by_variant(names: Iterable[str], make: Callable[[str], T]) -> dict[str, T]:
    """A mistake says which variant it showed in."""
    made = {}
    for name in names:
        with within("variant", name):
            made[name] = make(name)
    return made


def in_turn(names: Collection[str], result_of: Callable[[str], AnyResult]) -> VariantsResult:
    """A variant that blocks does not end it, but a run that was stopped does."""
    results: dict[str, AnyResult | None] = dict.fromkeys(names)
    for name in names:
        with within("variant", name):
            result = results[name] = result_of(name)
        if result.status == "CANCELLED":
            break
    gate = gate_for_release([each.gate if each else None for each in results.values()])
    return VariantsResult(gate=gate, variants=results)


def blocked_besides(config: Selection, reference: str) -> list[str]:
    """With `run_all_variants`, `latest` is the last variant's run. These others blocked in their own latest run."""
    names = gated_variants(config) if reference == "latest" else []
    newest = next(store_at(config).runs(), None) if names else None
    if newest is None:
        return []
    others = [name for name in names if name != newest.manifest.provenance.variant]
    return [name for name in others if _blocked(store_at(config._replace(variant=name)))]


def _blocked(store: Store) -> bool:
    release = store.find_release("latest")
    runs = store.runs_of(release).values() if release else [store.find("latest")]
    results = [run.result() for run in runs if run]
    return any(result.gate.exit_code for result in results if result)
