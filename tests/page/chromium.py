"""Headless Chromium, for tests and benchmarks."""

import shutil
from contextlib import closing, contextmanager

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=PROGRAM, args=_QUIET)) as browser,
    ):
        yield browser
