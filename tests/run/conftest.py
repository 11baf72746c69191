import pytest

from eyechart.run import dispatch
from eyechart.run.providers import PROVIDERS
from tests.support.providers import StandIn
from tests.support.recording import rightly


@pytest.fixture(autouse=True)
def _no_keys_and_short_waits(monkeypatch):
    for provider in PROVIDERS.values():
        for variable in (provider.url_variable, *provider.key_variables, *provider.account_headers.values()):
            monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(dispatch, "FIRST_WAIT", 0.0005)


@pytest.fixture
def server():
    with StandIn(rightly) as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "étude 1"
