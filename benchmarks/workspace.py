"""Pushes to a workspace, 20 at once and one large: python benchmarks/workspace.py [CASES [POSTGRESQL_URL]]."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from harness import HERE, NIGHTGATE, megabytes_in, print_row, scratch, serving, timed, write_project

from nightgate.store.project import Store

AT_ONCE, SMALL = 20, 1000


def nightgate(folder, *arguments):
    return timed([NIGHTGATE, *arguments], folder)


def is_whole(hosted, pushed, n_cases):
    """It is allowed, and every case, call and judgment is in the workspace's store."""
    result = json.loads(pushed.output[pushed.output.index("{") : pushed.output.rindex("}") + 1])
    counts = [sum(map(len, tables)) for tables in zip(*hosted.get(result["run_id"]).parts(), strict=True)]
    return counts == [n_cases, n_cases, 3 * n_cases] and result["gate"]["action"] == "ALLOW"


def main(n_cases=100_000, database=None):
    with scratch() as folder, serving(HERE / "service.py") as service:
        small, large = (
            write_project(folder / name, n, f"{service}/0") for name, n in (("small", SMALL), ("large", int(n_cases)))
        )
        nightgate(large, "run")
        for _ in range(AT_ONCE):
            nightgate(small, "run")
        options = ["--database", database] if database else []
        token = subprocess.check_output([NIGHTGATE, "workspace", "init", folder / "state", *options], text=True)
        hosted = Store.open(str(folder / "state/evidence"), "order-intake")
        with serving("-m", "nightgate", "workspace", "serve", folder / "state", "--port", 0) as url:
            os.environ.update(NIGHTGATE_URL=url, NIGHTGATE_TOKEN=token)
            nightgate(small, "workspace", "policy", "set", "release.yaml")
            print_row("Push", "Landed whole", "Time", "Stored")
            print_row(*["---"] * 4)
            for project, count, size in ((large, 1, int(n_cases)), (small, AT_ONCE, SMALL)):
                started, before = time.perf_counter(), megabytes_in(folder / "state/evidence")
                with ThreadPoolExecutor(count) as pool:
                    futures = [pool.submit(nightgate, project, "push", f"latest~{n}", "--json") for n in range(count)]
                seconds, pushes = time.perf_counter() - started, [each.result() for each in futures]
                print_row(
                    f"{count} of {size:,} cases",
                    sum(is_whole(hosted, each, size) for each in pushes),
                    f"{seconds:.1f} s",
                    f"{megabytes_in(folder / 'state/evidence') - before:.1f} MB",
                )
            print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
