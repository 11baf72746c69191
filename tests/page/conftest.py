import pytest

from tests.support.sitting import Sitting


@pytest.fixture
def sit(tmp_path):
    """Start a command that opens the page."""
    started = []

    def start(*command):
        started.append(Sitting(tmp_path, *command))
        return started[-1]

    yield start
    for each in started:
        if each.process.returncode is None:
            each.kill()
