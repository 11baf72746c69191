"""The journals in fixtures/unfinished were written before runs had one state, and are never made again."""

import json
import shutil

import pytest

import eyechart as package
from eyechart.errors import InputError
from eyechart.store.layouts import verify_folder
from tests.conftest import ROOT
from tests.support.batches import BatchService, Job
from tests.support.observers import observer
from tests.support.providers import Call, StandIn
from tests.support.recording import correct, number_of, rightly


def frozen(name, folder):
    shutil.copytree(ROOT / "tests/fixtures/unfinished" / name, folder)
    return verify_folder(folder)


def test_one_that_a_budget_stopped_keeps_its_bill_and_its_cap(eyechart, folder):
    before = frozen("budget", folder)
    with StandIn(rightly, port=28418) as server:
        stopped = eyechart("run", "--resume", "-o", folder)
        assert (stopped.status, server.calls) == (3, [])
        assert "Spent 0.3 of the budget of 1.9, and up to 0.8192 more" in stopped.err
        assert eyechart("run", "--resume", "-o", folder, "--budget", 9, "--max-tokens", 5).status == 2
        assert eyechart("run", "--resume", "-o", folder, "--budget", 9).status == 0
    unanswered = [place for place, call in enumerate(before.calls) if call.reply is None]
    assert (sorted(map(number_of, server.calls)), correct(folder)) == (unanswered, 6)
    assert {call.body["max_tokens"] for call in server.calls} == {8192}


def test_an_open_batch_is_collected_and_not_sent_again(eyechart, folder):
    calls = frozen("batch", folder).calls
    name = json.loads((folder / "journal.jsonl").read_bytes().splitlines()[2])["batch"]["name"]
    with StandIn(port=28419) as server:
        server.handler = service = BatchService(server.url)
        bodies = (Call("POST", "/v1/chat/completions", {}, call.request["body"]) for call in calls)
        service.jobs["batch_1"] = Job("batch_1", "openai", {f"{name}-{n}": c for n, c in enumerate(bodies)})
        service.uploads["file-0"] = name, b""
        assert eyechart("run", "--resume", "-o", folder).status == 0
    assert (correct(folder), len(service.paid), list(service.jobs), service.uploads) == (
        6,
        6,
        ["batch_1"],
        {},
    )


def test_a_function_that_was_known_by_its_code_resumes_under_that_digest(folder):
    revision, asked = frozen("function", folder).plan.models[0].settings["revision"], []

    def flaky(image, prompt):
        asked.append(prompt[-1])
        return prompt[-1]

    with pytest.raises(InputError, match=f"revision='{revision}'"):
        package.run(output=folder, resume=True, models=[flaky])
    package.run(output=folder, resume=True, models=[package.load_model(flaky, revision=revision)])
    assert (sorted(asked), correct(folder)) == (["2", "4"], 6)


def test_an_adaptive_one_goes_on_in_the_middle_of_its_round(folder):
    before = {call.case.id: call.reply for call in frozen("adaptive", folder).calls if call.reply}
    model = package.load_model(observer(6), name="observer", revision="1")
    study = package.run(output=folder, resume=True, models=[model]).verified
    assert (len(before), len(study.calls), study.plan.schedule.name) == (19, 32, "adaptive/1")
    assert before.items() <= {call.case.id: call.reply for call in study.calls}.items()
