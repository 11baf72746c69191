"""Headless Chromium driven over its DevTools pipe, so that it opens no port."""

import base64
import json
import os
import select
import shutil
import subprocess
from itertools import count

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)
KEYS = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowDown": 40}
CTRL, SHIFT = 2, 8
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


class Browser:
    def __init__(self, program, profile, *more):
        flags = [*FLAGS.split(), *more, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._ids, self._unread, self.events = count(1), b"", []
        self.new_tab()

    def new_tab(self):
        """Later commands go to it. To go back, set `tab` to what it was."""
        self.tab = {}
        target = self.send("Target.createTarget", url="about:blank")["targetId"]
        self.tab = self.send("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        self._process.stdin.close()  # it quits when its pipe closes
        try:
            self._process.wait(30)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def send(self, method, **params):
        number = next(self._ids)
        message = {"id": number, "method": method, "params": params, **self.tab}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != number:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, path, width=1280, height=900, ratio=1):
        """`path` is a file or an address."""
        self.send(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=ratio,
            mobile=width < 600,
        )
        self.send("Emulation.setTouchEmulationEnabled", enabled=width < 600)
        self.go(path if isinstance(path, str) else path.as_uri())

    def go(self, address):
        self._load("Page.navigate", url=address)

    def reload(self):
        self._load("Page.reload")

    def _load(self, method, **params):
        self.events.clear()
        self.send(method, **params)
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def run(self, script):
        result = self.send("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def press(self, key, modifiers=0, **more):
        named = {"key": key, "windowsVirtualKeyCode": KEYS.get(key, 0), "modifiers": modifiers, **more}
        text = "\r" if key == "Enter" else key * (len(key) == 1 and modifiers != CTRL)
        self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **named)
        self.send("Input.dispatchKeyEvent", type="keyUp", **named)

    def drag(self, *points):
        """With the mouse, or in a narrow window with a finger. One point makes a click or a tap."""
        if self.run("navigator.maxTouchPoints"):
            touches = [[{"x": x, "y": y}] for x, y in points]
            for kind, own in zip(
                ["touchStart", *["touchMove"] * len(points[1:]), "touchEnd"], [*touches, []]
            ):
                self.send("Input.dispatchTouchEvent", type=kind, touchPoints=own)
            return
        kinds = ["mousePressed", *["mouseMoved"] * len(points[1:]), "mouseReleased"]
        for kind, (x, y) in zip(kinds, [*points, points[-1]]):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def screenshot(self):
        self.send("Page.bringToFront")
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 180)[0], "Chromium does not answer"
            piece = self._process.stdout.read(1 << 20)
            assert piece, "Chromium has quit"
            self._unread += piece
        line, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(line)
        if "method" in message:
            self.events.append(message)
        return message
