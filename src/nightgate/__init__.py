"""Nightgate, a release gate for AI systems."""

# Every worker process and `--help` imports this file, so it imports nothing, even `typing`, until a name is used.
TYPE_CHECKING = False
__version__ = "0.2.0"
__all__ = [
    "Evaluation",
    "Explanation",
    "History",
    "NightgateError",
    "Standings",
    "StoreError",
    "UsageError",
    "aevaluate",
    "assert_gate",
    "choose",
    "compare",
    "evaluate",
    "evaluator",
    "explain",
    "history",
    "load_run",
]

if TYPE_CHECKING:
    from nightgate.errors import NightgateError, StoreError, UsageError
    from nightgate.sdk.choose import Standings, choose
    from nightgate.sdk.decorator import evaluator
    from nightgate.sdk.evaluate import aevaluate, evaluate
    from nightgate.sdk.evaluation import Evaluation
    from nightgate.sdk.explanation import Explanation
    from nightgate.sdk.history import History, history
    from nightgate.sdk.results import assert_gate, compare, explain, load_run
else:
    _HOMES = {
        **dict.fromkeys(("NightgateError", "StoreError", "UsageError"), "errors"),
        **dict.fromkeys(("Standings", "choose"), "sdk.choose"),
        "evaluator": "sdk.decorator",
        **dict.fromkeys(("aevaluate", "evaluate"), "sdk.evaluate"),
        "Evaluation": "sdk.evaluation",
        "Explanation": "sdk.explanation",
        **dict.fromkeys(("History", "history"), "sdk.history"),
        **dict.fromkeys(("assert_gate", "compare", "explain", "load_run"), "sdk.results"),
    }

    def __getattr__(name):
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'nightgate' has no attribute '{name}'")
        return getattr(import_module(f"nightgate.{_HOMES[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]
