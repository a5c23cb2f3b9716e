"""How long the report of a large run takes to write and to open, and its size: python benchmarks/report.py [CASES]."""

import shutil
import sys
import time

from harness import NIGHTGATE, print_row, scratch, timed, write_project
from playwright.sync_api import sync_playwright

REPORTS = ["", "--include-content", "--baseline latest~1 --include-content"]
# The second run gets every tenth case wrong, so that a comparison has regressions to show.
REGRESSION = """
correct = answer

def answer(case):
    return {"intent": "other", "order_id": None} if case["message"].endswith("7)") else correct(case)
"""


def seconds_to_open(browser, file):
    """Until the first cases are listed."""
    page = browser.new_page()
    started = time.perf_counter()
    page.goto(file.as_uri())
    page.locator(".case").first.wait_for()
    seconds = time.perf_counter() - started
    page.close()
    return seconds


def main(n_cases):
    with scratch() as folder, sync_playwright() as playwright:
        project = write_project(folder / "project", n_cases)
        timed([NIGHTGATE, "run"], project)
        with (project / "app.py").open("a") as app:
            app.write(REGRESSION)
        timed([NIGHTGATE, "run"], project, codes=(0, 1, 3))
        browser, file = playwright.chromium.launch(executable_path=shutil.which("chromium")), project / "report.html"
        print_row(f"{n_cases:,} cases", "Written in", "Memory", "Size", "Opens in")
        print_row(*["---"] * 5)
        for options in REPORTS:
            wrote = timed([NIGHTGATE, "report", *options.split()], project)
            size, opening = file.stat().st_size / 1e6, seconds_to_open(browser, file)
            figures = f"{wrote.seconds:.1f} s", f"{wrote.megabytes:.0f} MB", f"{size:.1f} MB", f"{opening:.2f} s"
            print_row(f"`{f'report {options}'.strip()}`", *figures)
        wrote = timed([NIGHTGATE, "export", "--output", "cases.csv"], project)
        size = (project / "cases.csv").stat().st_size / 1e6
        print_row("`export`", f"{wrote.seconds:.1f} s", f"{wrote.megabytes:.0f} MB", f"{size:.1f} MB", "")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
