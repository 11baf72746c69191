"""The time to write a report, and for its page to answer: `python -m benchmarks.report STUDY...`.

Both are processor time: that of the command, and that of the page's main thread up to the next frame.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.browser import CHROMIUM, Browser

FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
CLICKS = {
    "a link of the card": ".abilities td a",
    "a point of a curve": ".chosen > .own-marks a",
    "clear the filters": "#clear",
    "show more": "#more",
    "enlarge": "#cards .zoom",
    "next picture": "#next",
    "zoom": "#closer",
    "close": "#close",
    "one case, all models": "#cards .links a",
}
STEPS = {
    **{
        name: f"document.querySelector({json.dumps(selector)})"
        "?.dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true}))"
        for name, selector in CLICKS.items()
    },
    "back": "new Promise(done => { addEventListener('popstate', done, {once: true}); history.back() })",
    "choose an outcome": "change('outcome', ['miss'])",
    "search": "change('search', ['e'])",
}


def written(study, page):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = used()
    subprocess.run([sys.executable, "-m", "eyechart", "report", study, "-o", page], capture_output=True)
    print(f"{study}: written in {used() - start:.1f} s, {page.stat().st_size / 1e6:.1f} MB")


def answered(browser, page):
    def used():
        browser.run(FRAME)
        metrics = browser.send("Performance.getMetrics")["metrics"]
        return next(1000 * metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    browser.send("Performance.enable", timeDomain="threadTicks")
    browser.open(page)
    print(f"  open: {used():.0f} ms")
    for name, script in STEPS.items():
        start = used()
        browser.run(script)
        print(f"  {name}: {used() - start:.0f} ms")


def main(studies):
    for study in studies:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            written(study, page := Path(folder, "report.html"))
            browser = Browser(CHROMIUM, Path(folder, "profile"))
            try:
                answered(browser, page)
            finally:
                browser.close()


if __name__ == "__main__":
    main(sys.argv[1:] or ["exam"])
