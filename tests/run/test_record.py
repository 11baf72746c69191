import json
import logging
import threading

import pytest

from eyechart.errors import EvidenceError, IncompleteError, InputError
from eyechart.run import dispatch
from eyechart.run.backend import Pending
from eyechart.run.models import load_model
from eyechart.run.record import seal_run
from eyechart.store import journal, writing
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.summary.score import Score
from tests.support.providers import Response, error
from tests.support.recording import (
    StoppedError,
    correct,
    counting,
    number_of,
    record,
    records,
    rightly,
    served_by,
)
from tests.support.studies import make_registration, tiny_png

EVERY_API = ["openai:m", "anthropic:m", "gemini:m", "sie:o/m"]


def test_many_arms_are_recorded_sealed_and_scored(folder, server):
    registration = counting(folder, prompts=("a", "b"), reps=2)
    models = [
        *(served_by(server, name) for name in EVERY_API),
        served_by(server, "openai:r", api="responses"),
    ]
    run = record(registration, models).contents.run
    assert run.keys() == {"started_at", "sealed_at", "starts", "fixed"}
    assert "options" not in run["starts"][0]
    assert correct(folder) == len(server.calls) == 6 * 2 * 2 * 5
    assert sorted(path.name for path in folder.iterdir()) == ["calls.json", "inputs", "manifest.json"]
    for call in server.calls:
        assert call.images == [tiny_png(number_of(call))]


def test_a_case_without_an_image_works_on_every_protocol(folder, server):
    registration = make_registration(
        folder, [{"kind": "count", "question": "#3", "answer": 3, "image": None}]
    )
    models = [
        *(served_by(server, name) for name in EVERY_API),
        served_by(server, "openai:r", api="responses"),
    ]
    record(registration, [*models, load_model(lambda image, prompt: "3" if image is None else "0")])
    assert correct(folder) == 6
    assert {call.image for call in server.calls} == {None}


def test_a_callable_that_raises_gives_an_error_and_never_a_wrong_answer(folder, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789")
    replies = {"#0": None, "#1": "1" * 1_000_001}

    def model(image, prompt):
        if prompt.endswith("#2"):
            raise RuntimeError("bad key sk-0123456789")
        return replies.get(prompt[-2:], f"{prompt[-1]} \ud83d\ude00" if image.size == (4, 4) else "")

    with pytest.raises(IncompleteError, match="3 of 6"):
        record(counting(folder), [load_model(model)])
    errors = {call["failures"][0]["error"] for call in records(folder) if "failures" in call}
    assert "RuntimeError: bad key [redacted]" in errors
    assert correct(folder) == 3


def test_an_error_that_says_replied_is_no_reply(folder, server):
    server.handler = lambda call: Response({"status": "replied"}, 400)
    with pytest.raises(StoppedError) as stopped:
        record(counting(folder), [served_by(server)])
    assert not stopped.value.ending.scorable


def test_a_finished_study_is_never_written_over(folder, server):
    registration = counting(folder)
    study_id = record(registration, [served_by(server)]).id
    with pytest.raises(InputError, match="finished"):
        record(registration, [served_by(server)])
    assert verify_folder(folder).id == study_id


def test_sealing_early_keeps_the_errors_and_the_calls_never_sent(folder, server):
    server.handler = lambda call: rightly(call) if len(server.calls) < 3 else error(401)
    with pytest.raises(IncompleteError):
        record(counting(folder), [served_by(server)], concurrency=1)
    seal_run(folder)
    study = verify_folder(folder)
    assert sorted(stored["attempts"] for _, stored in stored_calls(study)) == [0, 0, 0, 1, 1, 1]
    assert study.id
    assert not Score(study).complete


def test_the_journal_outlives_a_sealing_that_fails(folder, server, monkeypatch):
    registration, write = counting(folder), writing.write_atomically

    def full_at_the_manifest(path, chunks):
        if path.name == "manifest.json":
            raise OSError(28, "No space left on device")
        return write(path, chunks)

    with monkeypatch.context() as patch, pytest.raises(StoppedError, match="No space"):
        patch.setattr(writing, "write_atomically", full_at_the_manifest)
        record(registration, [served_by(server)])
    record(registration, [served_by(server)], resume=True)
    assert correct(folder) == len(server.calls) == 6


def test_an_image_that_changed_is_not_sent(folder, server):
    registration = counting(folder, 1)
    (folder / registration.image_file(registration.images()[0])).write_bytes(b"other")
    with pytest.raises(EvidenceError, match="image has changed"):
        record(registration, [served_by(server)])
    assert not server.calls


def test_a_change_of_served_model_is_shown(folder, server):
    server.handler = lambda call: call.reply("1", served=f"m-{number_of(call) % 2}")
    record(counting(folder), [served_by(server)])
    assert any("served model changed" in note for note in verify_folder(folder).caveats)


def test_a_published_registration_is_named_in_the_manifest(folder, server):
    source = {"dataset": "o/r", "revision": "a" * 40, "path": "p"}
    record(counting(folder), [served_by(server)], preregistration=source)
    assert json.loads((folder / "manifest.json").read_bytes())["preregistration"] == source


def test_hosted_models_run_beside_a_local_one(folder, server):
    asked = threading.Event()
    server.handler = lambda call: (asked.set(), rightly(call))[1]
    record(
        counting(folder),
        [load_model(lambda image, prompt: prompt[-1] if asked.wait(20) else ""), served_by(server)],
    )
    assert correct(folder) == 12


def test_syncing_to_disk_loses_nothing(folder, server, monkeypatch):
    monkeypatch.setattr(journal, "SYNC_SECONDS", -1)
    record(counting(folder), [served_by(server)])
    assert correct(folder) == 6


def test_ctrl_c_in_a_function_leaves_a_run_to_resume(folder, caplog):
    caplog.set_level(logging.INFO, "eyechart")
    asked = []

    def model(image, prompt):
        asked.append(prompt)
        if len(asked) == 3:
            raise KeyboardInterrupt
        return prompt[-1]

    registration = counting(folder)
    with pytest.raises(StoppedError) as stopped:
        record(registration, [load_model(model, revision="1")])
    assert (stopped.value.ending.interrupted, stopped.value.ending.folder) == (True, folder)
    assert caplog.messages == [f"Recording toy into {folder}"]
    record(registration, [load_model(model, revision="1")], resume=True)
    assert (correct(folder), len(asked)) == (6, 7)


def test_a_journal_without_a_reply_is_replaced_by_the_corrected_command(folder, server):
    registration = counting(folder)
    server.handler = lambda call: error(404) if call.model == "typo" else rightly(call)
    with pytest.raises(StoppedError) as stopped:
        record(registration, [served_by(server, "openai:typo")])
    assert "give the corrected command" in stopped.value.problems[-1]
    assert len(record(registration, [served_by(server)]).contents.run["starts"]) == 1


@pytest.mark.parametrize("output", [("-o", "inputs/new"), ()])
def test_nothing_is_recorded_inside_a_finished_study(eyechart, folder, server, monkeypatch, output):
    record(counting(folder), [served_by(server)])
    before = sorted(folder.rglob("*"))
    monkeypatch.chdir(folder)
    refused = eyechart("run", "--inputs", ".", "--model", "openai:m", "--base-url", server.url, *output)
    assert (refused.status, sorted(folder.rglob("*"))) == (2, before)
    assert "inside the finished study" in refused.err


@pytest.mark.parametrize("name", [".lock", "journal.jsonl"])
def test_a_link_in_the_folder_is_not_followed(folder, server, tmp_path, name):
    registration, outside = counting(folder), tmp_path / "mine"
    outside.write_bytes(b"mine")
    (folder / name).symlink_to(outside)
    with pytest.raises(InputError, match="is a link"):
        record(registration, [served_by(server)], resume=True)
    with pytest.raises(InputError):
        seal_run(folder)
    assert outside.read_bytes() == b"mine"


@pytest.mark.parametrize("cases", [1, 30])
def test_a_default_cap_stops_the_run_until_its_user_accepts_it(folder, server, cases):
    server.handler = lambda call: call.reply("Let me", cut_off=True)
    registration = counting(folder, cases)
    for _ in range(2):
        with pytest.raises(StoppedError, match="--max-tokens 8192") as stopped:
            record(registration, [served_by(server, "anthropic:m")], concurrency=1, resume=True)
        assert (stopped.value.ending.to_resume, len(server.calls)) == (None, 1)
    with pytest.raises(InputError, match=r"cannot be sealed.*--max-tokens"):
        seal_run(folder)
    study = record(registration, [served_by(server, "anthropic:m", max_tokens=8192)], resume=True)
    assert Score(study).headline.outcomes["truncated"] == len(server.calls) == cases


@pytest.mark.parametrize("hosted", [True, False])
def test_a_round_is_taken_only_once_the_one_before_is_in_the_journal(folder, server, monkeypatch, hosted):
    replies = []

    def in_threes(run, backend):
        calls = [Pending(*each) for each in enumerate(run.state.plan.schedule.calls())]
        for start in range(0, len(calls), 3):
            replies.append(run.state.replies.total())
            yield iter(calls[start : start + 3])
            yield iter(())

    monkeypatch.setattr(dispatch.Run, "_rounds", in_threes)
    record(counting(folder, 12), [served_by(server) if hosted else load_model(lambda image, prompt: "1")])
    assert replies == [0, 3, 6, 9]


def test_a_reused_reply_that_a_default_cap_cut_off_seals_no_run(eyechart, folder, server):
    server.handler = lambda call: call.reply("Let me", cut_off=True)
    counting(folder, 1)
    asking = "run", "--inputs", folder, "--model", "claude-5", "--base-url", server.url
    assert eyechart(*asking).status == eyechart(*asking, "--reuse", folder, "-o", "again").status == 3
    assert len(server.calls) == 1


def test_two_functions_of_one_name_are_numbered(folder):
    study = record(counting(folder, 1), [lambda image, prompt: "0", lambda image, prompt: "1"])
    assert [(call.model, call.reply) for call in study.calls] == [
        ("python:<lambda>", "0"),
        ("python:<lambda>-2", "1"),
    ]


def test_functions_of_one_name_cannot_state_a_revision(folder):
    models = [load_model(lambda image, prompt, said=said: said, revision="1") for said in "01"]
    with pytest.raises(InputError, match="name of its own"):
        record(counting(folder, 1), models)
