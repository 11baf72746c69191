import json
import threading

import pytest

from eyechart.errors import EvidenceError, IncompleteError, InputError
from eyechart.evidence import writing
from eyechart.evidence.verify import verify
from eyechart.recording import journal, local
from eyechart.recording.lock import locked
from eyechart.recording.models import load_model
from eyechart.recording.planning import Part
from eyechart.recording.run import record, seal_as_it_is
from eyechart.scoring.tally import score
from tests.support.providers import Response, error
from tests.support.recording import counting, number_of, records, rightly, served_by
from tests.support.studies import make_registration

EVERY_API = ["openai:m", "anthropic:m", "gemini:m", "sie:o/m"]


def correct(folder):
    return score(verify(folder)).headline.correct


@pytest.fixture
def unfinished(folder, server):
    """A run in which case 2 alone has no reply."""
    registration = counting(folder)
    server.handler = lambda call: error(400) if number_of(call) == 2 else rightly(call)
    with pytest.raises(IncompleteError, match="1 of 6 calls"):
        record(registration, [served_by(server)])
    server.handler, server.calls = rightly, []
    return registration


def test_many_arms_are_recorded_sealed_and_scored(folder, server):
    registration = counting(folder, prompts=("a", "b"), reps=2)
    models = [
        *(served_by(server, name) for name in EVERY_API),
        served_by(server, "openai:r", api="responses"),
    ]
    study_id = record(registration, models)
    assert verify(folder).id == study_id
    assert correct(folder) == len(server.calls) == 6 * 2 * 2 * 5
    assert sorted(path.name for path in folder.iterdir()) == ["calls.json", "inputs", "manifest.json"]
    for call in server.calls:
        assert (
            call.image
            == registration.image_path(registration.cases[f"case-{number_of(call)}"]["image"]).read_bytes()
        )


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


def test_a_local_model_gets_an_images_jobs_together_and_keeps_its_commit_on_resume(folder, monkeypatch):
    seen, commits = [], iter(["first", "moved"])

    def answer(name, resolved, jobs, ray):
        for job in jobs:
            seen.append(job.image)
            body = None if len(seen) == 1 else {"text": "1", "model": name, "revision": resolved["revision"]}
            yield local.Answer(job, body, None if body else "out of memory", 0, 0)

    monkeypatch.setattr(local, "resolve", lambda name, settings, ray: {"revision": next(commits), **settings})
    monkeypatch.setattr(local, "answer", answer)
    monkeypatch.setattr(local, "environment", dict)
    registration = counting(folder, 12, images=3)
    with pytest.raises(IncompleteError, match="out of memory"):
        record(registration, [load_model("o/m")])
    assert [len(set(seen[start : start + 4])) for start in (0, 4, 8)] == [1, 1, 1]
    record(registration, [load_model("o/m")], resume=True)
    assert verify(folder).manifest["run"]["served"] == {"hf:o/m": {"o/m@first": 12}}


def test_resume_loads_no_local_model_that_is_done(folder, server, monkeypatch):
    loads = []

    def answer(name, resolved, jobs, ray):
        loads.append(name)
        yield from (local.Answer(job, {"text": "1"}, None, 0, 0) for job in jobs)

    monkeypatch.setattr(local, "resolve", lambda *_: {})
    monkeypatch.setattr(local, "answer", answer)
    monkeypatch.setattr(local, "environment", dict)
    registration, models = counting(folder), [load_model("o/m"), served_by(server)]
    server.handler = lambda call: error(401)
    for _ in range(2):
        with pytest.raises(IncompleteError):
            record(registration, models, resume=True)
    assert loads == ["o/m"]


def test_resume_sends_only_what_has_no_reply_and_keeps_the_failure(folder, server, unfinished):
    record(unfinished, [served_by(server)], resume=True)
    assert list(map(number_of, server.calls)) == [2]
    call = records(folder)[2]
    assert (call["status"], call["attempts"], call["failures"][0]["response"]["status"]) == (
        "replied",
        2,
        400,
    )
    assert len(verify(folder).manifest["run"]["sittings"]) == 2


def test_a_poor_reply_is_never_asked_for_again(folder, server):
    server.handler = lambda call: call.reply("", cut_off=True)
    registration = counting(folder)
    assert record(registration, [served_by(server)]) == record(registration, [served_by(server)], resume=True)
    assert len(server.calls) == 6


def test_a_torn_last_line_is_dropped(folder, server, unfinished):
    with (folder / "journal.jsonl").open("ab") as file:
        file.write(b'{"attempts":1,"case":"' + b"x" * 5000)
    record(unfinished, [served_by(server)], resume=True)
    assert correct(folder) == 6


def test_a_line_that_cannot_be_read_is_named_and_never_written_over(folder, server, unfinished):
    path = folder / "journal.jsonl"
    head = b"".join(path.read_bytes().splitlines(keepends=True)[:2])
    path.write_bytes(head + b"damaged\n")
    with pytest.raises(InputError, match="unfinished"):
        record(unfinished, [served_by(server, "openai:other")])
    with pytest.raises(EvidenceError, match="line 3"):
        record(unfinished, [served_by(server)], resume=True)


def test_an_error_that_says_replied_is_no_reply(folder, server):
    server.handler = lambda call: Response({"status": "replied"}, 400)
    with pytest.raises(IncompleteError):
        record(counting(folder), [served_by(server)])
    assert not journal.read_begun(folder).replied


def test_an_edited_journal_is_not_resumed(folder, server, unfinished):
    path = folder / "journal.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"content":"1"', b'"content":"7"'))
    with pytest.raises(EvidenceError, match="the response changed"):
        record(unfinished, [served_by(server)], resume=True)
    assert not server.calls


@pytest.mark.parametrize(
    ("settings", "options", "said"),
    [
        ({"max_tokens": 5}, {"resume": True}, "max_tokens was 2048, and is 5"),
        ({"name": "openai:other"}, {"resume": True}, "the models were openai:m"),
        ({}, {"resume": True, "part": Part(limit=2)}, 'cases was "all"'),
        ({}, {}, "--resume"),
    ],
)
def test_an_unfinished_run_is_neither_changed_nor_overwritten(
    folder, server, unfinished, settings, options, said
):
    before = (folder / "journal.jsonl").read_bytes()
    with pytest.raises(InputError, match=said):
        record(unfinished, [served_by(server, **settings)], **options)
    assert (folder / "journal.jsonl").read_bytes() == before


def test_a_finished_study_is_never_written_over(folder, server):
    registration = counting(folder)
    study_id = record(registration, [served_by(server)])
    with pytest.raises(InputError, match="finished"):
        record(registration, [served_by(server)])
    assert verify(folder).id == study_id


def test_a_second_process_is_refused(folder, server, unfinished):
    with locked(folder), pytest.raises(InputError, match="another process"):
        record(unfinished, [served_by(server)], resume=True)


def test_sealing_early_keeps_the_errors_and_the_calls_never_sent(folder, server):
    server.handler = lambda call: rightly(call) if len(server.calls) < 3 else error(401)
    with pytest.raises(IncompleteError):
        record(counting(folder), [served_by(server)], concurrency=1)
    assert seal_as_it_is(folder) == verify(folder).id
    assert sorted(call["attempts"] for call in records(folder)) == [0, 0, 0, 1, 1, 1]
    assert not score(verify(folder)).complete


def test_the_journal_outlives_a_sealing_that_fails(folder, server, monkeypatch):
    registration, write = counting(folder), writing.write_atomically

    def full_at_the_manifest(path, chunks):
        if path.name == "manifest.json":
            raise OSError(28, "No space left on device")
        return write(path, chunks)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(writing, "write_atomically", full_at_the_manifest)
        record(registration, [served_by(server)])
    record(registration, [served_by(server)], resume=True)
    assert correct(folder) == len(server.calls) == 6


def test_a_stray_manifest_does_not_cost_the_journal(folder, unfinished):
    (folder / "manifest.json").write_bytes(b'{"format": 1, "studies": {}}')
    with pytest.raises(EvidenceError):
        seal_as_it_is(folder)
    assert (folder / "journal.jsonl").exists()


def test_an_image_that_changed_is_not_sent(folder, server):
    registration = counting(folder, 1)
    registration.image_path(registration.images()[0]).write_bytes(b"other")
    with pytest.raises(EvidenceError, match="image has changed"):
        record(registration, [served_by(server)])
    assert not server.calls


def test_a_change_of_served_model_is_shown(folder, server):
    server.handler = lambda call: call.reply("1", served=f"m-{number_of(call) % 2}")
    record(counting(folder), [served_by(server)])
    assert any("served model changed" in note for note in verify(folder).caveats())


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
