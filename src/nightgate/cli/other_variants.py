"""With `run_all_variants`, `latest` is the last variant's run, which may not be the one that blocked."""

from nightgate.assessment.variants import blocked_besides
from nightgate.cli import console
from nightgate.config.locate import Selection


def name_blocked_variants(config: Selection, reference: str) -> None:
    if blocked := blocked_besides(config, reference):
        console.note(f"`latest` is one variant's run. To read one that blocked, give --variant: {', '.join(blocked)}.")
