"""How long the page takes from a key to the next picture, and how many answers four ladders need.

A script answers in headless Chromium. It is right on the easier half of each ladder, and guesses on the rest.
"""

from __future__ import annotations

import random
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from eyechart.store.layouts import stored_registration
from tests.support.browser import CHROMIUM, Browser
from tests.support.sitting import Sitting

LADDERS = ("letter_size", "letter_contrast", "letter_noise", "search")
# From each key to the first frame that has the next screen.
TIMER = """window.waits = [];
addEventListener("keydown", ({timeStamp}) => (window.painted = new Promise(function frame(resolve) {
    const busy = document.body.ariaBusy === "true";
    requestAnimationFrame(() => busy ? frame(resolve) : resolve(waits.push(performance.now() - timeStamp)));
})))"""


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Browser(CHROMIUM, f"{scratch}/profile")) as browser,
    ):
        probes = (word for name in LADDERS for word in ("--probe", name))
        page = Sitting(scratch, "exam", *probes, "--model", "person:script", "-o", "study").open(browser)
        registration, rng = stored_registration(Path(scratch, "study")), random.Random(0)
        cases = {case.images[0].name: case for case in registration.cases.values()}
        page.press("Enter")
        browser.run(TIMER)
        most = page.text("#count")
        while page.picture:
            case = cases[page.picture]
            source = registration.sources[case.source]
            sees = case.practice or source.ladder.levels.index(source.level(case)) < rng.gauss(7, 1.5)
            browser.press((case.answer if sees else rng.choice(case.choices)).lower())
            browser.run("painted")
        waits = sorted(browser.run("waits"))
        page.end()
    print(f"{len(waits)} answers, {most.removeprefix('0 ')}")
    print(
        f"from a key to the next picture: median {statistics.median(waits):.0f} ms, 95% within "
        f"{waits[len(waits) * 95 // 100]:.0f} ms, longest {waits[-1]:.0f} ms; "
        f"{sum(wait > 100 for wait in waits)} took over 100 ms"
    )


if __name__ == "__main__":
    main()
