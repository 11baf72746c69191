"""Does what a reader does on the report's page. Each function returns the line that counts the calls."""

import json

STATUS = "byId('status').textContent"


def choose(browser, name, text):
    browser.run(
        f"[...byId('{name}').options].find(option => option.text === {json.dumps(text)}).selected = true;"
        f"byId('{name}').dispatchEvent(new Event('change'))"
    )
    return browser.run(STATUS)


def follow(browser, link):
    """`link` selects what to click, or is an address of calls to type."""
    if link.startswith("#calls?"):
        return _step(browser, f"location.hash = {json.dumps(link)}")
    click = "dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true}))"
    browser.run(f"document.querySelector({json.dumps(link)}).{click}")
    return browser.run(STATUS)


def back(browser):
    return _step(browser, "history.back()")


def _step(browser, script):
    arrived = "addEventListener('popstate', () => requestAnimationFrame(done), {once: true})"
    browser.run(f"new Promise(done => {{ {arrived}; {script} }})")
    return browser.run(STATUS)
