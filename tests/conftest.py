import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from eyechart.cli import main

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def eyechart(capsys, monkeypatch, tmp_path):
    """Run a command in this process, from a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        capsys.readouterr()
        return Finished(main([str(word) for word in argv]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def shared_data():
    """Third-party data that is kept beside the checkout and never committed."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party data is not beside this checkout")
    return folder


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A loopback stand-in for the Hugging Face Hub."""
    from tests.support.hub import serve_hub

    yield from serve_hub(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from tests.support.browser import CHROMIUM, Browser

    if not CHROMIUM or os.name != "posix":
        pytest.skip("Chromium is not on PATH")
    started = Browser(CHROMIUM, tmp_path_factory.mktemp("profile"))
    yield started
    started.close()
