"""How few cases a decision takes, beside Oloproof's default method, at 95% confidence.

    python benchmarks/power.py PEER_ENV/bin/oloproof DATA_FOLDER

Oloproof runs as a black box, through its public Python API in its own environment. Both tools go through the same
steps. The data folder holds humaneval-plus/results.jsonl.
"""

import argparse
import functools
import itertools
import json
import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.interpolate import RectBivariateSpline

from nightgate.stats.means import mean_interval

POWER = 0.8
COMPARISONS = [  # Name, margin, share of gains, share of losses.
    ("superiority, 15% gains and 5% losses", 0.0, 0.15, 0.05),
    ("non-inferiority, margin 5 points, 5% gains and 5% losses", 0.05, 0.05, 0.05),
    ("non-inferiority, margin 2 points, 1% gains and 1% losses", 0.02, 0.01, 0.01),
]
SCORES = np.repeat([1, 2, 3, 4, 5], [6, 10, 24, 70, 90])

# Reads one request a line, [values, whether they are paired differences], and answers with the interval.
PEER_SCRIPT = """
import json, sys
from pathlib import Path
import oloproof
from oloproof.evaluators import evaluator

@oloproof.system(name="candidate", version="1")
def candidate(case): return case["value"]

@oloproof.system(name="baseline", version="1")
def baseline(case): return -case["value"]

@evaluator(criterion="ok", reads=("output",))
def ok(case): return case.output >= 0

@evaluator(criterion="score", reads=("output",), value_type="score", score_range=(1, 5))
def score(case): return case.output

Path("policy.yaml").write_text("{version: 1, rules: [{id: better, kind: superiority, metric: ok}]}")
for line in sys.stdin:
    values, paired = json.loads(line)
    rows = ({"id": str(n), "input": {"n": n, "value": value}} for n, value in enumerate(values))
    Path("cases.jsonl").write_text("".join(json.dumps(row) + "\\n" for row in rows))
    if paired:
        metric = oloproof.evaluate_comparison(
            candidate_system=candidate, baseline_system=baseline, dataset="cases.jsonl", evaluators=[ok],
            policy="policy.yaml",
        ).comparison.differences[0]
    else:
        metric = oloproof.evaluate(system=candidate, dataset="cases.jsonl", evaluators=[score]).metrics[0]
    assert metric.n_observed == len(values)
    print(json.dumps([metric.interval.lower, metric.interval.upper]), flush=True)
"""


def nightgate(values, paired):
    values = values.astype(float)
    return mean_interval(values, values, (-1, 1) if paired else (1, 5), 0.95)


def ask(peer, values, paired):
    print(json.dumps([values.tolist(), paired]), file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())


def lower_bound(tool, n, gains, losses):
    return tool(np.repeat([1, -1, 0], [gains, losses, n - gains - losses]), True)[0]


def power(tool, n, margin, gain, loss):
    """The chance of a pass, summed over all counts of gains and losses.

    The bound is smooth in the counts, so it is interpolated from nine suites around the likely ones.
    """
    likely = [stats.binom.ppf([0.02, 0.5, 0.98], n, share).astype(int) for share in (gain, loss)]
    bounds = [[lower_bound(tool, n, gains, losses) for losses in likely[1]] for gains in likely[0]]
    gains, losses = (np.arange(stats.binom.isf(1e-6, n, share) + 1) for share in (gain, loss))
    surface = RectBivariateSpline(*likely, bounds, bbox=[0, gains[-1], 0, losses[-1]], kx=2, ky=2)
    chances = stats.binom.pmf(gains, n, gain)[:, None] * stats.binom.pmf(losses, n - gains[:, None], loss / (1 - gain))
    return chances[surface(gains, losses) > -margin].sum()


def cases_needed(tool, margin, gain, loss):
    """Step toward the size with 80% power, whose normal score is nearly linear in the root of the size."""
    slope = (gain - loss + margin) / np.sqrt(gain + loss - (gain - loss) ** 2)
    root = (stats.norm.ppf(0.975) + stats.norm.ppf(POWER)) / slope
    for _ in range(4):
        root += (stats.norm.ppf(POWER) - stats.norm.ppf(power(tool, round(root**2), margin, gain, loss))) / slope
    return round(root**2)


def model_pairs(data):
    """For each pair of models, the number of problems and the better model's gains and losses."""
    models = defaultdict(dict)
    for line in (data / "humaneval-plus/results.jsonl").read_text().splitlines():
        row = json.loads(line)
        models[row["model"]][row["example_id"]] = row["pass1"]
    for a, b in itertools.combinations(models.values(), 2):
        differences = [a[problem] - b[problem] for problem in a]
        yield len(a), *sorted([differences.count(1), differences.count(-1)], reverse=True)


def told_apart(tool, pairs):
    differs = {counts: lower_bound(tool, *counts) > 0 for counts in set(pairs)}
    return sum(differs[counts] for counts in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", type=Path, help="Oloproof's executable, or the environment that holds it")
    parser.add_argument("data", type=Path, help="the folder of public data")
    arguments = parser.parse_args()
    programs = arguments.peer / "bin" if arguments.peer.is_dir() else arguments.peer.resolve().parent
    pairs = list(model_pairs(arguments.data))

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "peer.py").write_text(PEER_SCRIPT)
        with subprocess.Popen(
            [programs.absolute() / "python", "peer.py"],
            cwd=folder,
            env={**os.environ, "DO_NOT_TRACK": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as peer:
            tools = (functools.partial(ask, peer), nightgate)
            widths = [np.ptp(tool(SCORES, False)) for tool in tools]
            print("| Work | Oloproof | Nightgate |\n|---|---|---|")
            for name, *comparison in COMPARISONS:
                row(f"Cases for 80% power: {name}", [cases_needed(tool, *comparison) for tool in tools])
            row("Width for 1-5 scores, 200 cases", [f"{width:.3f} ({width / widths[1]:.2f}x)" for width in widths])
            row(f"HumanEval+ model pairs told apart, of {len(pairs):,}", [told_apart(tool, pairs) for tool in tools])


def row(work, figures):
    print("|", " | ".join(map(str, [work, *figures])), "|", flush=True)


if __name__ == "__main__":
    main()
