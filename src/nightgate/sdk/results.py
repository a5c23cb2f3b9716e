"""The SDK's functions that work on stored runs."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Sequence
from functools import partial

from nightgate.assessment.explanations import explain_named
from nightgate.assessment.variants import blocked_besides, by_variant, in_turn
from nightgate.config import locate
from nightgate.errors import NightgateError, UsageError
from nightgate.redaction import scrub
from nightgate.reports.formats import variants
from nightgate.reports.headlines import gate_line
from nightgate.reports.text import plain_lines
from nightgate.runtime.candidate import Candidate, Policies
from nightgate.runtime.rejudge import rejudge_with
from nightgate.sdk.arguments import Arguments, File, PolicyGiven, base_file, find_project, named, policy_file
from nightgate.sdk.digests import state_digest
from nightgate.sdk.evaluation import Evaluation
from nightgate.sdk.explanation import Explanation
from nightgate.sdk.releases import evaluation_of
from nightgate.sdk.variables import exported
from nightgate.sdk.variants import VariantsEvaluation
from nightgate.store.project import is_latest
from nightgate.store.run import Run


def load_run(
    run: str = "latest",
    *,
    policy: PolicyGiven = None,
    baseline: File | None = None,
    base_policy: PolicyGiven = None,
    config: File | None = None,
    suite: str | None = None,
    variant: str | None = None,
    no_gate: bool = False,
) -> Evaluation:
    """Load a stored run, and decide it as `nightgate gate` does.

    Args:
        run: An id, a unique prefix or suffix of one, a tag, `latest` or `latest~N`.
        policy: A file, a mapping or a list of rules. The default is the project's policy. With no policy at all, the
            run keeps the decision that it was stored with.
        baseline: The run to compare it with, named as `run` is, or a bundle's path.
        base_policy: The policy, or the project's folder, from before a change. If it would block, so does the gate.
        config: The project file. The default is the one that commands in the working folder find.
        suite: One of the project's suites, in place of its release.
        variant: With `latest`, the variant whose runs count.
        no_gate: Measure the run, and decide no policy.

    Raises:
        UsageError: There is no such run, the policy does not fit it, or the project has changed since `latest`.

    Example:
        >>> run = nightgate.load_run("production", policy=[{"id": "floor", "metric": "correct", "min": 0.9}])
        >>> run.decisions()
    """
    with with_details():
        baseline, base = named(baseline), base_file(base_policy)
        if base and no_gate:
            raise UsageError("base_policy and no_gate do not go together")
        names = locate.gated_variants(locate.Selection(named(config), suite, variant)) if is_latest(run) else []
        if names:
            load = partial(load_run, run, policy=policy, baseline=baseline, base_policy=base_policy, config=config)
            loaded = by_variant(names, lambda name: load(suite=suite, variant=name, no_gate=no_gate))
            return VariantsEvaluation(in_turn(names, lambda name: loaded[name].result), loaded)
        candidate = Candidate.named(find_project(config, suite, variant), run)
        candidate = candidate.by_id() if no_gate else candidate
        policies = _policies(candidate, policy, no_gate)
        result = None if policies or baseline or base or no_gate else candidate.as_decided()
        result = result or candidate.result(candidate.gated(policies, baseline, base))
        return evaluation_of(result, candidate.store, candidate.project)


def compare(
    candidate: Evaluation | str,
    baseline: Evaluation | File,
    *,
    policy: PolicyGiven = None,
    config: File | None = None,
    suite: str | None = None,
    variant: str | None = None,
    no_gate: bool = False,
) -> Evaluation:
    """Compare two stored runs case by case, as `nightgate compare` does.

    Args:
        candidate: The run to decide: an Evaluation, or a name as for `load_run`.
        baseline: The run to compare it with, given in the same way, or a bundle's path.
        policy: A file, a mapping or a list of rules. The default is the project's policy.
        config: The project file. It is not used if `candidate` is an Evaluation, which knows its project.
        suite: One of the project's suites, in place of its release.
        variant: With `latest`, the variant whose runs count.
        no_gate: Measure the differences, and decide no policy.

    Returns:
        An Evaluation whose `metrics()` and `slices()` are the paired differences, candidate minus baseline.

    Example:
        >>> holds = {"id": "holds", "metric": "correct", "kind": "non_inferiority", "margin": 0.03}
        >>> nightgate.compare("latest", "production", policy=[holds]).allowed
    """
    with with_details():
        project = candidate._project if isinstance(candidate, Evaluation) else find_project(config, suite, variant)
        ours, theirs = (
            each.run_id if isinstance(each, Evaluation) else os.fspath(each) for each in (candidate, baseline)
        )
        arguments = candidate._arguments if isinstance(candidate, Evaluation) else None
        found, rejudge = Candidate.named(project, ours), partial(_rejudge, arguments) if arguments else None
        _warn_of_blocked_variants(locate.Selection(named(config), suite, variant), ours)
        result = found.result(found.compared(_policies(found, policy, no_gate), theirs, rejudge))
        return evaluation_of(result, found.store, found.project, comparing=True)


def explain(
    run: Evaluation | str = "latest",
    *,
    baseline: Evaluation | str | None = None,
    no_baseline: bool = False,
    metric: str | None = None,
    config: File | None = None,
    suite: str | None = None,
    variant: str | None = None,
) -> Explanation:
    """Say where a stored run got worse or fails, how, and whether that is real or flaky, as `nightgate explain` does.

    Args:
        run: An Evaluation, or a name as for `load_run`.
        baseline: The run to hold it against, given in the same way. The default is the one that it was decided on.
        no_baseline: Explain the run's failures, and not what changed.
        metric: The one metric to look at, which may be a latency or a cost. The default is every criterion.
        config: The project file. It is not used if `run` is an Evaluation, which knows its project.
        suite: One of the project's suites, in place of its release.
        variant: With `latest`, the variant whose runs count.

    Example:
        >>> nightgate.explain("latest", baseline="production").findings()
    """
    with with_details():
        other = baseline.run_id if isinstance(baseline, Evaluation) else baseline
        if isinstance(run, Evaluation):
            return run.explain(other, no_baseline=no_baseline, metric=metric)
        store = locate.store_of(find_project(config, suite, variant))
        _warn_of_blocked_variants(locate.Selection(named(config), suite, variant), run)
        return Explanation(explain_named(store, run, other, no_baseline, metric))


def assert_gate(evaluation: Evaluation) -> None:
    """Print the summary, and fail a test unless a policy allows a complete run.

    Args:
        evaluation: What `evaluate`, `load_run` or `compare` returned.

    Raises:
        AssertionError: The gate blocked, a run is partial, or there is no policy. It names the first failing cases.

    Example:
        >>> def test_release():
        ...     nightgate.assert_gate(nightgate.evaluate("nightgate.yaml"))
    """
    __tracebackhide__ = True  # pytest then points at the caller
    if not isinstance(evaluation, Evaluation):
        fix = "Await it first, if it comes from aevaluate."
        raise UsageError(f"assert_gate takes an Evaluation, not a {type(evaluation).__name__}", fix=fix)
    print(evaluation)
    if evaluation.allowed:
        return
    if isinstance(evaluation, VariantsEvaluation):
        headline = variants.gate_line(evaluation.result)
    else:
        headline = f"{gate_line(evaluation.result)} for {evaluation.run_id}"
    raise AssertionError(plain_lines("\n".join([headline, *evaluation._objections()])))


@contextlib.contextmanager
def with_details() -> Iterator[None]:
    """Show in a traceback what the command would print beneath the message."""
    try:
        yield
    except NightgateError as error:
        if error.detail:
            error.add_note(scrub(error.detail))
        raise


def _warn_of_blocked_variants(config: locate.Selection, reference: str) -> None:
    if blocked := blocked_besides(config, reference):
        message = f"`latest` is one variant's run. To read one that blocked, give `variant`: {', '.join(blocked)}."
        warnings.warn(message, stacklevel=3)


def _rejudge(arguments: Arguments, run: Run, baseline: Run, names: Sequence[str]) -> None:
    """It does nothing if a function has changed since `run`, and the comparison is then refused."""
    if all(state_digest(each.function) == each.digest for each in arguments.unversioned()):
        for each in arguments.function_objects():
            each.loop = None  # The caller's loop has closed, or is waiting for this comparison.
        with exported(arguments.setup.vars):
            rejudge_with(arguments.setup, run, baseline, names)


def _policies(candidate: Candidate, given: PolicyGiven, no_gate: bool) -> Policies:
    document = policy_file(given, no_gate)
    return candidate.policies(document) if document or (not no_gate and _is_the_projects(candidate)) else {}


def _is_the_projects(candidate: Candidate) -> bool:
    """Whether the project's policy applies by default. It does not to a function's run, an import or a subset."""
    if candidate.is_subset:
        return False
    if candidate.release:
        return True
    origin = candidate.run.manifest.origin
    return bool(origin.dataset_file) if origin else candidate.project is None
