"""`nightgate signoff`."""

import click

from nightgate.cli import console, options
from nightgate.cli.other_variants import name_blocked_variants
from nightgate.config import locate
from nightgate.config.locate import Selection
from nightgate.errors import UsageError
from nightgate.json_text import storable
from nightgate.redaction import scrub
from nightgate.runtime.candidate import Candidate


@click.command(epilog=options.example('signoff 01M4 --by "$USER" --reason "Read the 3 failures; none is harmful"'))
@click.argument("run")
@click.option("--by", metavar="NAME", required=True, help="Who reviewed it.")
@click.option("--reason", metavar="TEXT", required=True, help="What they found.")
@options.selection
@options.policy
@options.baseline
def signoff(run: str, by: str, reason: str, config: Selection, policy: str | None, baseline: str | None) -> None:
    """Record a review, which lifts policy_requires_review for this evidence and policy."""
    if not (by.strip() and reason.strip()):
        raise click.UsageError("--by and --reason cannot be empty.")
    candidate = Candidate.named(locate.find_project(config), run)
    name_blocked_variants(config, run)
    suites = candidate.gated(candidate.policies(policy, required=True), baseline)
    found = [each for each in suites.values() if each]
    if len(found) < len(suites):
        raise UsageError(f"{candidate.id} did not run every suite, and only a complete run can be signed off")
    for assessment in [each for each in found if each.asks_for_review] or found:
        assessment.sign_off(storable(by), scrub(storable(reason)))
    console.say([f"Signed off {candidate.id}. Decide it again with `nightgate gate {candidate.id}`."])
