"""A few calls that always fail do not stall a ladder."""

import os

import pytest

import eyechart as package
from eyechart.errors import IncompleteError
from eyechart.store.layouts import stored_calls, verify_folder
from tests.support.batches import BatchService
from tests.support.observers import Told, observer
from tests.support.providers import error
from tests.support.recording import served_by

LADDER = {"probes": [Told()], "adaptive": True, "n": 48}


class Filter:
    """An observer that always fails on the first few cases that it is shown, but for the very first."""

    def __init__(self, cases):
        self.cases, self.seen, self.refused = cases, {}, []

    def __call__(self, image, prompt):
        if 0 < self.seen.setdefault(prompt, len(self.seen)) <= self.cases:
            self.refused.append(prompt)
            return None
        return observer(6)(image, prompt)


@pytest.fixture(params=["function", "single", "batch"])
def model_of(request, server, monkeypatch):
    def model(sees):
        def answer(call):
            return call.reply(said) if (said := sees(None, call.prompt)) else error(400, "Filtered.")

        if request.param == "function":
            return package.load_model(sees, revision="1")
        server.handler = BatchService(server.url, answer)
        return served_by(server, batch=request.param == "batch", concurrency=1)

    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return model


def test_a_quarter_of_a_round_is_given_up_and_the_study_is_sealed(folder, model_of):
    study = package.run(**LADDER, models=[model_of(sees := Filter(4))], output=folder).verified
    given_up = [stored for call, stored in stored_calls(study) if call.given_up]
    assert (len(given_up), len(sees.refused), len(study.calls) > 16) == (4, 4, True)
    assert all(stored["given_up"] is True and stored["failures"][-1]["error"] for stored in given_up)


def test_more_than_a_quarter_waits_for_a_resume(folder, model_of):
    models = [model_of(sees := Filter(5))]
    with pytest.raises(IncompleteError, match="5 of 16 calls"):
        package.run(**LADDER, models=models, output=folder)
    assert not any(call.given_up for call in verify_folder(folder).calls)
    sees.cases = 2
    study = package.run(models=models, output=folder, resume=True).verified
    assert sum(call.given_up for call in study.calls) == 2


def test_a_call_that_was_given_up_is_never_asked_again(folder):
    sees, asked = Filter(1), []

    def interrupted(image, prompt):
        asked.append(prompt)
        if len(asked) == 20:
            raise KeyboardInterrupt
        return sees(image, prompt)

    models = [package.load_model(interrupted, revision="1")]
    with pytest.raises(KeyboardInterrupt):
        package.run(**LADDER, models=models, output=folder)
    assert package.run(models=models, output=folder, resume=True).id
    assert len(sees.refused) == 1


@pytest.mark.parametrize("stop", ["interrupt", "refused key"])
def test_nothing_is_given_up_when_the_run_is_stopped(folder, server, stop):
    def last_fails(image, prompt):
        server.calls.append(prompt)
        if len(server.calls) == 16:
            raise KeyboardInterrupt
        return None if len(server.calls) == 2 else "red"

    server.handler = lambda call: call.reply("red") if len(server.calls) < 16 else error(401)
    model = last_fails if stop == "interrupt" else served_by(server, concurrency=1)
    with pytest.raises((IncompleteError, KeyboardInterrupt)):
        package.run(**LADDER, models=[model], output=folder)
    calls = verify_folder(folder).calls
    assert (len(calls), any(call.given_up for call in calls)) == (16, False)
