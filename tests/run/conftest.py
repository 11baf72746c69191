import pytest

from eyechart.run import batch, pool
from eyechart.run.providers import PROVIDERS
from tests.support.providers import StandIn
from tests.support.recording import rightly


@pytest.fixture(autouse=True)
def _no_keys_and_short_waits(monkeypatch):
    for provider in PROVIDERS.values():
        for variable in (provider.url_variable, *provider.key_variables, *provider.account_headers.values()):
            monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(pool, "FIRST_WAIT", 0.0005)
    for wait in ("FIRST_WAIT", "LONGEST_WAIT", "APPEARING"):
        monkeypatch.setattr(batch, wait, 0.002)


@pytest.fixture
def server():
    with StandIn(rightly) as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "étude 1"
