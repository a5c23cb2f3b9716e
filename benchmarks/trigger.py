"""`trigger` on an idle `serve`, beside a local run of the same suite: alternating runs, and medians.

Usage: trigger.py [CASES] [ROUNDS]. It fails if `trigger` takes over 5 s longer.
"""

import statistics
import subprocess
import sys
import time

from harness import HERE, NIGHTGATE, scratch, serving, timed, write_project

ALLOWANCE_S, IDLE_S = 5, 8


def main(n_cases=200, rounds=5):
    commands = {"run": ["run", "--fresh"], "trigger": ["trigger", "benchmark"]}
    seconds = {name: [] for name in commands}
    with scratch() as folder, serving(HERE / "service.py") as url:
        write_project(project := folder / "project", n_cases, f"{url}/50")
        serve = [NIGHTGATE, "serve", "--name", "benchmark"]
        with subprocess.Popen(serve, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as served:
            try:
                served.stdout.readline()
                for _ in range(rounds):
                    time.sleep(IDLE_S)
                    for name, command in commands.items():
                        seconds[name].append(timed([NIGHTGATE, *command], project).seconds)
            finally:
                served.terminate()
    for name, times in seconds.items():
        print(f"{name:<8} {statistics.median(times):.2f} s (from {min(times):.2f} to {max(times):.2f})")
    extra = statistics.median(seconds["trigger"]) - statistics.median(seconds["run"])
    print(f"trigger takes {extra:+.2f} s on {n_cases} cases, and may take +{ALLOWANCE_S} s")
    return extra > ALLOWANCE_S


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
