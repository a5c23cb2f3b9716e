"""Chromium, for tests of pages. Import both fixtures: `from tests.support.browser import browser, page`."""

import shutil

import pytest


# Not for the session: while Playwright is open it holds this thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A page with its own cookies. A script that raises, or that opens a dialog, fails the test."""
    context = browser.new_context()
    context.set_default_timeout(20_000)
    opened, faults = context.new_page(), []
    opened.on("pageerror", lambda error: faults.append(error.message))
    opened.on("dialog", lambda dialog: (faults.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    yield opened
    context.close()
    assert not faults
