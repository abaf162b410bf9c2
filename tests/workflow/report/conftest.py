"""Opens pages in Chromium. A test that visits one also fails on a console error or a request."""

import pytest
from browser import chromium, settle


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    faults, pages = [], []

    def visit(file, fragment="", **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.set_default_timeout(180_000)
        page.on(
            "console", lambda message: message.type in ("error", "warning") and faults.append(message.text)
        )
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "request",
            lambda request: request.url.split("#")[0] == file.as_uri() or faults.append(request.url),
        )
        page.goto(f"{file.as_uri()}#{fragment}")
        if options.get("java_script_enabled", True):
            settle(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []
