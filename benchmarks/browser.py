"""Headless Chromium for the results page. The page's tests use it too."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@contextmanager
def chromium() -> Iterator["Browser"]:
    from playwright.sync_api import sync_playwright

    if not CHROMIUM:
        raise FileNotFoundError("install chromium, or give its path in CHROMIUM")
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in _QUIET]
        with playwright.chromium.launch(executable_path=CHROMIUM, args=flags) as browser:
            yield browser


def settle(page: "Page") -> None:
    """Waits until the page has started, and every chart that it has asked for is drawn."""
    page.locator("#tabs [aria-selected=true], .empty").wait_for()
    page.locator("[aria-busy]").first.wait_for(state="detached")
