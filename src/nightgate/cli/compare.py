"""`nightgate compare`."""

from typing import Any

import click

from nightgate.cli import options
from nightgate.cli.other_variants import name_blocked_variants
from nightgate.cli.results import deliver
from nightgate.config import locate
from nightgate.config.locate import Selection
from nightgate.runtime.candidate import Candidate


@click.command(epilog=options.example("compare latest latest~1 --policy compare.yaml"))
@click.argument("candidate")
@click.argument("baseline")
@options.selection
@options.policy
@options.no_gate
@options.reports
@options.as_json
def compare(
    candidate: str, baseline: str, config: Selection, policy: str | None, no_gate: bool, as_json: bool, **reports: Any
) -> int:
    """Compare two stored runs case by case, and decide the policy."""
    found = Candidate.named(locate.find_project(config), candidate)
    name_blocked_variants(config, candidate)
    policies = {} if no_gate else found.policies(policy)
    if not policies and not no_gate:
        locate.refuse_ungated_ci()
    return deliver(found.store, found.result(found.compared(policies, baseline)), as_json, comparing=True, **reports)
