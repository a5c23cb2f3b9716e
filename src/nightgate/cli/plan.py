"""`nightgate plan`."""

from collections.abc import Iterator

import click

from nightgate.assessment import plans
from nightgate.cli import console, options
from nightgate.cli.other_variants import name_blocked_variants
from nightgate.config import layers, locate
from nightgate.config.locate import Selection
from nightgate.errors import within
from nightgate.runtime.candidate import Candidate, policies_of


@click.command(epilog=options.example("plan", "plan latest --policy compare.yaml --baseline latest~1"))
@click.argument("run", required=False)
@options.selection
@options.policy
@options.baseline
@options.as_json
def plan(run: str | None, config: Selection, policy: str | None, baseline: str | None, as_json: bool) -> None:
    """Say what the suite can decide, and how many cases an undecided rule needs."""
    if run:
        candidate = Candidate.named(locate.find_project(config), run)
        name_blocked_variants(config, run)
        project, run, suites = candidate.project, candidate.id, candidate.suites() if candidate.release else {}
    else:
        project = locate.require_project(config)
        suites = layers.each_suite(project)
    policies = policies_of(project, bool(suites), policy, required=True)
    found = {} if suites else {"": plans.plan_for(project, run, policies[""], baseline)}
    for name, document in suites.items():
        with within("suite", name):
            found[name] = plans.plan_for(document, run, policies[name], locate.store_of(project).pinned(baseline))
    console.say_each(found, as_json, lambda each: each.model_dump(mode="json"), _lines)


def _lines(found: plans.Plan) -> Iterator[str]:
    for text, indent in found.paragraphs():
        yield from [*console.screen().wrap(text, indent)] or [""]
