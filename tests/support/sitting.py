"""A command that opens the page, and a script that stands in for the person in front of it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.conftest import ROOT

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 667, "ratio": 2}
_SETTLED = """new Promise(function settled(resolve) {
    if (document.body.ariaBusy === "false") resolve(); else setTimeout(settled, 1, resolve) })"""


class Sitting:
    """With the variable SCREENSHOTS set to a folder, `look` keeps a picture of each screen there."""

    def __init__(self, folder, *command):
        without_a_display = dict.fromkeys(("DISPLAY", "WAYLAND_DISPLAY"), "") | {"BROWSER": "true"}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "eyechart", *map(str, command)],
            cwd=folder,
            env={**os.environ, **without_a_display, "PYTHONPATH": str(ROOT)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        said = ""
        while not (found := re.search(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", said)):
            said += (line := self.process.stderr.readline())
            assert line, said
        self.address = found[0]

    def open(self, browser, size=DESKTOP):
        self.browser = browser
        browser.open(self.address, **size)
        return self.settle()

    def settle(self):
        self.browser.run(_SETTLED)
        return self

    def end(self):
        """The command's exit status, and what it printed."""
        out, err = self.process.communicate(timeout=60)
        return self.process.returncode, out + err

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def press(self, *keys, **options):
        for key in keys:
            self.browser.press(key, **options)
            self.settle()

    def type(self, text):
        self.browser.send("Input.insertText", text=text)
        self.press("Enter")

    def text(self, selector="body"):
        return self.browser.run(f"document.querySelector({json.dumps(selector)}).innerText")

    def place(self, element):
        """Its left, top, width and height in the window."""
        return self.browser.run(
            f"(r => [r.left, r.top, r.width, r.height])({element}.getBoundingClientRect())"
        )

    def tap(self, text):
        """The first button whose text holds this."""
        fits = f"each => each.checkVisibility() && each.textContent.includes({json.dumps(text)})"
        left, top, width, height = self.place(f"[...document.querySelectorAll('button')].find({fits})")
        self.browser.drag((left + width / 2, top + height / 2))
        self.settle()

    def drag(self, *shares):
        """Over these points of the picture, each in fractions of its sides."""
        left, top, width, height = self.place("document.images[0]")
        self.browser.drag(*((left + x * width, top + y * height) for x, y in shares))
        self.settle()

    @property
    def picture(self):
        """The name of the image that is shown, or None."""
        return self.browser.run("document.images[0]?.src.split('/').pop()")

    def look(self, name):
        """Nothing may stick out of the window."""
        if folder := os.environ.get("SCREENSHOTS"):
            Path(folder, f"{name}-{self.browser.run('innerWidth')}.png").write_bytes(
                self.browser.screenshot()
            )
        outside = (
            "each => (r => r.right > innerWidth || r.bottom > innerHeight)(each.getBoundingClientRect())"
        )
        assert not self.browser.run(f"[...document.querySelectorAll('button, textarea, h1')].some({outside})")
        assert self.browser.run("document.documentElement.scrollWidth <= innerWidth")
