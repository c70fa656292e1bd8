"""Fixtures for tests in a real browser: the Chromium on the PATH, or the one that ERC_CHROMIUM names."""

import os
import shutil
from contextlib import contextmanager

import pytest

PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}


@contextmanager
def launched(*flags):
    playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need the dev extra")
    names = (os.environ.get("ERC_CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, filter(None, names))), None)
    if program is None:
        pytest.skip("there is no Chromium on the PATH: install it, or set ERC_CHROMIUM")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program, args=[only_loopback, "--disable-gpu", *flags]
        )
        yield browser
        browser.close()


@contextmanager
def visiting(browser):
    """Yields a function that opens an address in a new tab. A script error or a blocked request fails."""
    tabs, faults = [], []

    def visit(address, **settings):
        tabs.append(tab := browser.new_page(**settings))
        tab.set_default_timeout(30_000)
        tab.on("pageerror", faults.append)
        tab.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        tab.goto(address)
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert not faults
