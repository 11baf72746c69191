import json
import re
import shutil
from pathlib import Path

import pytest

from eyechart import api
from eyechart.core.files import sha256
from eyechart.errors import EvidenceError, EyechartError, IncompleteError, InputError
from eyechart.run import local, providers
from eyechart.run.folder import locked, read_journal
from eyechart.run.models import load_model
from eyechart.run.record import seal_run
from eyechart.store.layouts import verify_folder
from tests.support.providers import StandIn, error
from tests.support.recording import correct, counting, number_of, record, records, rightly, served_by

FORMAT_1 = Path(__file__).resolve().parents[1] / "fixtures" / "format-1"


@pytest.fixture
def engine(monkeypatch):
    """Stands in for the local engine. It lists the settings that each loading was given."""
    loads = []

    def answer(model, resolved, jobs, ray, later):
        loads.append(resolved)
        yield from (local.Answer(job, {"text": "1"}, None, 0, 0) for job in jobs)

    monkeypatch.setattr(local, "resolve", lambda model, settings, ray: {"new default": 1, **settings})
    monkeypatch.setattr(local, "check", lambda *_: None)
    monkeypatch.setattr(local, "answer", answer)
    monkeypatch.setattr(local, "environment", dict)
    return loads


@pytest.fixture
def unfinished(folder, server):
    """A run in which case 2 alone has no reply."""
    registration = counting(folder)
    server.handler = lambda call: error(400) if number_of(call) == 2 else rightly(call)
    with pytest.raises(IncompleteError, match="1 of 6 calls"):
        record(registration, [served_by(server)], concurrency=1)
    server.handler, server.calls = rightly, []
    return registration


def test_a_local_model_gets_an_images_jobs_together_and_keeps_its_commit_on_resume(
    folder, engine, monkeypatch
):
    seen, commits = [], iter(["first", "moved"])

    def answer(name, resolved, jobs, ray, later):
        for job in jobs:
            seen.append(job.conversation.images[0].name)
            body = None if len(seen) == 1 else {"text": "1", "model": name, "revision": resolved["revision"]}
            yield local.Answer(job, body, None if body else "out of memory", 0, 0)

    monkeypatch.setattr(local, "resolve", lambda name, settings, ray: {"revision": next(commits), **settings})
    monkeypatch.setattr(local, "answer", answer)
    registration = counting(folder, 12, images=3)
    with pytest.raises(IncompleteError, match="out of memory"):
        record(registration, [load_model("o/m")])
    assert [len(set(seen[start : start + 4])) for start in (0, 4, 8)] == [1, 1, 1]
    record(registration, [load_model("o/m")], resume=True)
    assert [call.response.served for call in verify_folder(folder).calls] == ["o/m@first"] * 12


def test_resume_loads_no_local_model_that_is_done(folder, server, engine):
    registration, models = counting(folder), [load_model("o/m"), served_by(server)]
    server.handler = lambda call: error(401)
    for _ in range(2):
        with pytest.raises(IncompleteError):
            record(registration, models, resume=True)
    assert len(engine) == 1


def test_resume_sends_only_what_has_no_reply_and_keeps_the_failure(folder, server, unfinished):
    record(unfinished, [served_by(server)], resume=True)
    assert list(map(number_of, server.calls)) == [2]
    call = records(folder)[2]
    assert (correct(folder), call["attempts"], call["failures"][0]["response"]["status"]) == (6, 2, 400)
    assert len(verify_folder(folder).contents.run["starts"]) == 2


def test_a_poor_reply_is_never_asked_for_again(folder, server):
    server.handler = lambda call: call.reply("", cut_off=True)
    registration = counting(folder)
    assert (
        record(registration, [served_by(server)]).id
        == record(registration, [served_by(server)], resume=True).id
    )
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


def test_an_edited_journal_is_not_resumed(folder, server, unfinished):
    path = folder / "journal.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"content":"1"', b'"content":"7"'))
    with pytest.raises(EvidenceError, match="a line was changed"):
        record(unfinished, [served_by(server)], resume=True)
    assert not server.calls


@pytest.mark.parametrize(
    ("settings", "options", "said"),
    [
        ({"max_tokens": 5}, {"resume": True}, "max_tokens has changed"),
        ({"name": "openai:other"}, {"resume": True}, "the models were openai:m"),
        ({}, {"resume": True, "limit": 2}, "limit has changed"),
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


def test_a_seed_and_reps_that_were_left_out_may_be_given_as_they_were(tmp_path):
    def answer(image, prompt):
        return "red"

    asked = {
        "probes": ["color"],
        "n": 2,
        "models": [load_model(answer, revision="1")],
        "output": tmp_path / "s",
    }
    first = api.run(**asked)
    assert api.run(**asked, seed=0, reps=1, resume=True).id == first.id
    with pytest.raises(InputError, match="seed has changed"):
        api.run(**asked, seed=1, resume=True)


def test_a_second_process_is_refused(folder, server, unfinished):
    with locked(folder), pytest.raises(InputError, match="another process"):
        record(unfinished, [served_by(server)], resume=True)


def test_a_stray_manifest_does_not_cost_the_journal(folder, unfinished):
    (folder / "manifest.json").write_bytes(b'{"format": 1, "studies": {}}')
    with pytest.raises(EvidenceError):
        seal_run(folder)
    assert (folder / "journal.jsonl").exists()


def test_a_deleted_line_is_refused_and_the_replies_before_it_can_be_kept(folder, server, unfinished):
    path = folder / "journal.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:6] + lines[7:]))
    for going_on in (lambda: record(unfinished, [served_by(server)], resume=True), lambda: seal_run(folder)):
        with pytest.raises(EvidenceError, match=r"(?s)line 7: .*deleted.*every line after it"):
            going_on()
    assert not server.calls
    path.write_bytes(b"".join(lines[:6]))
    kept = sum(call.reply is not None for call in verify_folder(folder).calls)
    assert "the run was resumed once" in record(unfinished, [served_by(server)], resume=True).caveats
    assert len(server.calls) == 6 - kept < 6


def test_what_does_not_change_a_request_may_change(folder, server, unfinished):
    model = served_by(server, timeout=9, concurrency=2, price={"input": 1, "output": 1})
    record(unfinished, [model], resume=True)
    assert correct(folder) == 6


@pytest.mark.parametrize("given", ["flag", "variable"])
def test_another_server_is_refused(folder, server, monkeypatch, given):
    server.handler = lambda call: error(400)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    with pytest.raises(IncompleteError):
        record(registration := counting(folder, 1), ["openai:m"])
    with StandIn() as other, pytest.raises(InputError, match=f"url was {server.url}"):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1" if given == "variable" else server.url)
        record(registration, [served_by(other) if given == "flag" else "openai:m"], resume=True)
    assert (len(server.calls), other.calls) == (1, [])


def test_a_run_that_was_killed_before_its_first_start_goes_on(folder, server, unfinished):
    path = folder / "journal.jsonl"
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    api.run(output=folder, resume=True)
    assert correct(folder) == 6


def released(name, folder):
    """A journal that the first release wrote: its registration, and its models as it stores them."""
    shutil.copytree(FORMAT_1 / name / "study", folder)
    registration = verify_folder(folder).registration
    entries = read_journal(registration).state.options().models
    return registration, [{"model": each.pop("name"), **each} for each in entries]


def assert_resumed(name, study):
    """Every call has a reply, and those that had one before keep it."""
    before = [
        json.loads(line)["reply"] for line in (FORMAT_1 / name / "calls.jsonl").read_bytes().splitlines()
    ]
    assert None in before
    assert all(call.reply == old or old is None is not call.reply for call, old in zip(study.calls, before))
    assert study.id
    assert {model.protocol.name[-2:] for model in study.plan.models} == {"/1"}
    assert "the run was resumed once" in study.caveats
    return before.count(None)


def test_a_released_hosted_journal_resumes_by_its_plan_though_the_defaults_changed(
    tmp_path, monkeypatch, eyechart
):
    for default in ("MAX_TOKENS", "MAX_TOKENS_REASONING"):
        monkeypatch.setattr(providers, default, 7777)
    monkeypatch.setattr(providers, "_path", lambda *_: "/v2/moved")
    again = [(), ("--config", FORMAT_1 / "journal-hosted" / "study.yaml")]
    with StandIn(lambda call: call.reply("3"), port=28417) as server:  # one test, since the port is fixed
        for number, flags in enumerate(again):
            folder, server.calls = tmp_path / str(number), []
            registration, models = released("journal-hosted", folder)
            changed = [load_model(**{**each, "max_tokens": 5000}) for each in models]
            with pytest.raises(InputError, match="max_tokens was 2048, and is 5000"):
                record(registration, changed, resume=True)
            finished = eyechart("run", "--resume", "-o", folder, *flags)
            assert finished.status == 0, finished.err
            assert assert_resumed("journal-hosted", verify_folder(folder)) == len(server.calls)
            assert not any("7777" in json.dumps(call.body) or "moved" in call.path for call in server.calls)


def test_a_released_journal_of_a_function_resumes(folder):
    registration, _ = released("journal-function", folder)
    model = load_model(lambda image, prompt: "3", name="flaky", revision="1")
    assert_resumed("journal-function", record(registration, [model], resume=True))


def test_a_released_local_journal_resumes_with_its_stored_settings(folder, engine):
    registration, (model,) = released("journal-local", folder)
    stored = verify_folder(folder).plan.models[0].settings
    assert_resumed("journal-local", record(registration, [load_model(**model)], resume=True))
    assert engine == [stored]


def test_a_released_journal_is_verified_before_anything_is_asked(folder):
    registration, _ = released("journal-function", folder)
    path, asked = folder / "journal.jsonl", []
    path.write_bytes(edited := path.read_bytes().replace(b'"text":"3"', b'"text":"7"'))
    with pytest.raises(EvidenceError, match=r"(?s)the response changed.*every line after it"):
        record(registration, [load_model(lambda *given: asked.append(given), name="flaky")], resume=True)
    assert (asked, path.read_bytes()) == ([], edited)


def test_a_released_journal_can_be_sealed_as_it_is(folder):
    released("journal-hosted", folder)
    replies = [call.reply for call in verify_folder(folder).calls]
    seal_run(folder)
    assert verify_folder(folder).id
    assert [call.reply for call in verify_folder(folder).calls] == replies


def test_weights_that_have_replied_are_checked_and_never_taken_from_the_hub(
    folder, engine, monkeypatch, tmp_path
):
    def changed(model, revision):
        raise InputError(f"it is no longer {revision}")

    monkeypatch.setattr(local, "resolve", lambda *_: {"revision": "sha256:00"})
    monkeypatch.setattr(local, "require_revision", changed)
    monkeypatch.setattr(
        local, "answer", lambda *asked: (local.Answer(next(asked[2]), {"text": "1"}, None, 0, 0) for _ in "1")
    )
    registration, weights = counting(folder), tmp_path / "m"
    weights.mkdir()
    with pytest.raises(IncompleteError):
        record(registration, [str(weights)])
    with pytest.raises(InputError, match="no longer sha256:00"):
        api.run(output=folder, resume=True)
    with pytest.raises(InputError, match="in memory"):
        record(registration, ["hf:m"], resume=True)


def test_a_function_is_resumed_only_under_a_revision_that_its_author_states(folder):
    network, asked = {"trained": False}, []

    def wrapped(image, prompt):
        asked.append(prompt)
        if len(asked) == 4:
            raise KeyboardInterrupt
        return prompt[-1] if network["trained"] else "99"

    with pytest.raises(IncompleteError) as stopped:
        record(registration := counting(folder), [wrapped])
    revision, journal = (
        re.search("revision='(.*)'", str(stopped.value))[1],
        (folder / "journal.jsonl").read_bytes(),
    )
    network["trained"] = True
    for model in (wrapped, load_model(wrapped, revision="trained")):
        with pytest.raises(InputError, match=revision):
            record(registration, [model], resume=True)
    assert ((folder / "journal.jsonl").read_bytes(), len(asked)) == (journal, 4)
    network["trained"] = False
    record(registration, [load_model(wrapped, revision=revision)], resume=True)
    assert len(asked) == 7
    with pytest.raises(InputError, match=revision):  # nor does the sealed study pass as a later function's
        record(registration, [wrapped], resume=True)


def test_a_function_that_has_only_failed_can_be_mended_and_resumed(folder):
    with pytest.raises(IncompleteError):
        record(registration := counting(folder), [lambda image, prompt: None])
    record(registration, [lambda image, prompt: prompt[-1]], resume=True)
    assert correct(folder) == 6


def test_a_local_models_default_cap_stops_the_run(folder, engine, monkeypatch):
    def answer(model, resolved, jobs, ray, later):
        yield from (
            local.Answer(job, {"text": "<think>", "finish_reason": "length"}, None, 0, 0) for job in jobs
        )

    monkeypatch.setattr(local, "resolve", lambda model, settings, ray: {"max_tokens": 2048})
    monkeypatch.setattr(local, "answer", answer)
    registration = counting(folder)
    with pytest.raises(IncompleteError, match=r"(?s)5 of 6.*--max-tokens 2048"):
        record(registration, [load_model("o/m")])
    assert record(registration, [load_model("o/m", max_tokens=2048)], resume=True).id


def edits(value):
    """Every copy that lacks one key, has null or a list for it, or has an unknown one."""
    if isinstance(value, dict):
        yield {**value, "model": 1}
        for key, inner in value.items():
            yield {name: value[name] for name in value if name != key}
            yield from ({**value, key: edited} for edited in (None, [1], *edits(inner)))
    elif isinstance(value, list) and value:
        yield from ([edited, *value[1:]] for edited in edits(value[0]))


def test_a_journal_with_a_missing_or_unknown_key_gives_no_traceback(folder, server, tmp_path):
    server.handler = lambda call: error(400)
    with pytest.raises(IncompleteError):
        record(counting(folder, 1), [served_by(server, price={"input": 1, "output": 1})], budget=9)
    server.handler = rightly
    lines = [json.loads(line) for line in (folder / "journal.jsonl").read_bytes().splitlines()[:4]]
    refused = 0
    for place, line in enumerate(lines):
        for edited in edits(line):
            previous, data = {}, b""
            for each in [*lines[:place], edited]:
                text = json.dumps({**each, **previous}, separators=(",", ":")).encode() + b"\n"
                previous, data = {"previous": sha256(text)}, data + text
            (folder / "journal.jsonl").write_bytes(data)
            for name in ("manifest.json", "calls.json"):
                (folder / name).unlink(missing_ok=True)
            try:
                api.run(output=folder, resume=True, **({} if place else {"inputs": folder, **given(server)}))
            except EyechartError:
                refused += 1
    assert refused > 50


def given(server):
    return {"models": ["openai:m"], "base_url": f"{server.url}/v1", "price": {"input": 1, "output": 1}}
