"""A few calls that always fail do not stall a ladder."""

import os

import pytest

import eyechart as package
from eyechart.core.records import Ladder
from eyechart.errors import IncompleteError
from eyechart.store.layouts import stored_calls, verify_folder
from tests.support.batches import BatchService
from tests.support.observers import Told, observer
from tests.support.providers import error
from tests.support.recording import record, served_by
from tests.support.studies import make_registration

LADDER = {"probes": [Told()], "adaptive": True, "n": 48}
PRACTICE = 4  # calls, which come before the first round of 16


class Filter:
    """An observer that always fails on the first few cases after the practice."""

    def __init__(self, cases):
        self.cases, self.seen, self.refused = cases, {}, []

    def __call__(self, image, prompt):
        if 0 <= self.seen.setdefault(prompt, len(self.seen)) - PRACTICE < self.cases:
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
    assert (len(given_up), len(sees.refused), len(study.calls) > PRACTICE + 16) == (4, 4, True)
    assert all(stored["given_up"] is True and stored["failures"][-1]["error"] for stored in given_up)


def test_more_than_a_quarter_waits_for_a_resume(folder, model_of):
    models = [model_of(sees := Filter(5))]
    with pytest.raises(IncompleteError, match="5 of 20 calls"):
        package.run(**LADDER, models=models, output=folder)
    assert not any(call.given_up for call in verify_folder(folder).calls)
    sees.cases = 2
    study = package.run(models=models, output=folder, resume=True).verified
    assert sum(call.given_up for call in study.calls) == 2


def test_a_call_that_was_given_up_is_never_asked_again(folder):
    sees, asked = Filter(1), []

    def interrupted(image, prompt):
        asked.append(prompt)
        if len(asked) == PRACTICE + 20:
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
        if len(server.calls) == PRACTICE + 16:
            raise KeyboardInterrupt
        return None if len(server.calls) == PRACTICE + 1 else prompt.split()[-1]

    def last_refused(call):
        return call.reply(call.prompt.split()[-1]) if len(server.calls) < PRACTICE + 16 else error(401)

    server.handler = last_refused
    model = last_fails if stop == "interrupt" else served_by(server, concurrency=1)
    with pytest.raises((IncompleteError, KeyboardInterrupt)):
        package.run(**LADDER, models=[model], output=folder)
    calls = verify_folder(folder).calls
    assert (len(calls), any(call.given_up for call in calls)) == (PRACTICE + 16, False)


def test_a_round_of_one_call_is_given_up_only_once_the_model_has_a_reply(tmp_path):
    cases = [{"kind": "count", "answer": 1, "factors": {"size": size}} for size in (1, 2)]
    ladder = {"difficulty": "size", "ladder": Ladder([1, 2], calls=1)}
    with pytest.raises(IncompleteError, match="1 of 1 call"):
        record(make_registration(tmp_path / "a", cases, probes={"toy": ladder}), [lambda image, prompt: None])
    cases.append({"kind": "count", "answer": 1, "probe": "plain", "question": "Plain?"})
    registration = make_registration(tmp_path / "b", cases, probes={"toy": ladder})
    study = record(registration, [lambda image, prompt: "1" if prompt == "Plain?" else None])
    assert [call.given_up for call in study.calls] == [True, False]


def test_an_outage_at_the_end_of_a_round_gives_nothing_up(folder, server):
    def sees(call):
        return call.reply(observer(6)(None, call.prompt))

    server.handler = lambda call: sees(call) if len(server.calls) <= PRACTICE + 14 else error(503)
    with pytest.raises(IncompleteError, match="2 of 20 calls"):
        package.run(**LADDER, models=[served_by(server, concurrency=1)], output=folder)
    server.handler = sees
    assert not any(call.given_up for call in package.run(output=folder, resume=True).verified.calls)


def test_a_server_error_that_stays_with_one_call_is_given_up_on_resuming(folder, server):
    sees = Filter(1)
    server.handler = lambda call: call.reply(said) if (said := sees(None, call.prompt)) else error(500)
    with pytest.raises(IncompleteError, match="1 of 20 calls"):
        package.run(**LADDER, models=[served_by(server, concurrency=1)], output=folder)
    assert sum(call.given_up for call in package.run(output=folder, resume=True).verified.calls) == 1
