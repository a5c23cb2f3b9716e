"""What the fuzzers of paths, templates and streams share."""

import argparse
import random
import time
from collections import Counter


def joined(chance, pieces, most=12):
    return "".join(chance.choices([*pieces, chr(chance.randrange(0x110000))], k=chance.randint(0, most)))


def json_value(chance, depth=3):
    kind = chance.randrange(4 if depth else 2)
    if kind == 2:
        return [json_value(chance, depth - 1) for _ in range(chance.randrange(3))]
    if kind == 3:
        return {key: json_value(chance, depth - 1) for key in chance.sample(["a", "b", "0"], chance.randrange(4))}
    return chance.choice([None, True, -1, 1.5, 2**70]) if kind else joined(chance, [*"a./?#%\n\ud800", "{{input}}"], 3)


def fuzz(attempt, description):
    """Call `attempt(chance)`, which names its outcome, for as long as the command line says."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--seed", type=int, default=0, help="the first input's seed; each next one adds 1")
    options = parser.parse_args()
    counts, seed, deadline = Counter(), options.seed, time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        try:
            counts[attempt(random.Random(seed))] += 1
        except Exception as error:
            error.add_note(f"Repeat it with --seed {seed}")
            raise
        seed += 1
    print(f"{counts.total()} inputs: {', '.join(f'{n} {name}' for name, n in counts.most_common())}, no other error")
