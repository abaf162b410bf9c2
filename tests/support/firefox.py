"""Headless Firefox, driven by Mozilla's Marionette. Playwright cannot drive Debian's build of it."""

import os
import shutil
from contextlib import contextmanager

FIREFOX = os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
_MOUSE = 6  # a fine pointer that can hover, which a headless Firefox does not report by itself
_PREFERENCES = {
    "ui.primaryPointerCapabilities": _MOUSE,
    "ui.allPointerCapabilities": _MOUSE,
    "network.dns.disabled": True,  # Firefox then cannot call any of its own services.
    "browser.download.folderList": 2,  # This selects browser.download.dir.
    "browser.download.alwaysOpenPanel": False,
}
_PATIENCE_S = 180
_LISTEN = """() => {
  window.faults = [];
  addEventListener("error", (event) => faults.push(event.message));
  addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
}"""


@contextmanager
def firefox(folder):
    """Starts Firefox with its profile, log and downloads in a folder."""
    from marionette_driver.marionette import Marionette

    if not FIREFOX:
        raise FileNotFoundError("install firefox, or give its path in FIREFOX")
    driver = Marionette(
        app="fxdesktop",
        bin=FIREFOX,
        port=0,
        headless=True,
        workspace=str(folder),
        gecko_log=str(folder / "firefox.log"),
        prefs=_PREFERENCES | {"browser.download.dir": str(folder)},
    )
    try:
        driver.start_session()
        yield Tab(driver, folder)
    finally:
        driver.cleanup()


class Tab:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def open(self, file, fragment="", width=1280, height=900):
        """Opens a page in a frame of this size, since Firefox's window cannot be as narrow as a phone."""
        host = self.folder / "frame.html"
        frame = (
            f'<iframe src="{file.as_uri()}#{fragment}" width={width} height={height} frameborder=0></iframe>'
        )
        host.write_text(f'<!doctype html><meta charset="utf-8"><body style="margin: 0">{frame}')
        self.driver.set_window_rect(width=width + 100, height=height + 200)
        self.driver.navigate("about:blank")
        self.driver.navigate(host.as_uri())
        self.driver.switch_to_frame(0)
        self.evaluate(_LISTEN)
        self.settle()

    def evaluate(self, function):
        return self.driver.execute_script(f"return ({function})()", sandbox=None)

    def wait_until(self, condition):
        """Waits for a Python function, or for a JavaScript expression, to be true."""
        from marionette_driver import Wait

        test = condition if callable(condition) else lambda: self.evaluate(f"() => Boolean({condition})")
        Wait(self.driver, timeout=_PATIENCE_S, interval=0.05).until(lambda _: test(), message=str(condition))

    def settle(self):
        self.wait_until("document.querySelector('#tabs [aria-selected=true], main > .notice.bad')")
        self.wait_until("!document.querySelector('[aria-busy]')")
        assert self.texts("main > .notice.bad") + self.evaluate("() => faults") == []

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def texts(self, selector):
        return self.evaluate(f"() => [...document.querySelectorAll({selector!r})].map((e) => e.innerText)")

    def press(self, *keys):
        presses = self.driver.actions.sequence("key", "keyboard")
        for key in "".join(keys):
            presses.key_down(key).key_up(key)
        presses.perform()
