import json
import random
import re
import shutil
import signal
from pathlib import Path

import pytest

import eyechart as package
from eyechart.errors import EvidenceError, IncompleteError, InputError
from eyechart.run.folder import locked
from tests.conftest import ROOT
from tests.support.observers import Told, observer
from tests.support.providers import StandIn, error
from tests.support.recording import counting, number_of, record, rightly, served_by
from tests.support.studies import tiny_png
from tests.support.tampering import replace


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Runs a table of these answers, and gives the study and the questions that reached a model."""
    monkeypatch.chdir(tmp_path)

    def run(output, answers, models=("one",), revision="1", shade=0, **settings):
        asked = []

        def answer(image, prompt):
            asked.append(prompt)
            return "1"

        for number in range(len(answers)):
            Path(f"{number}.png").write_bytes(tiny_png(number + shade))
        rows = (f"{number}.png,How many in {number}?,{each}\n" for number, each in enumerate(answers))
        Path("t.csv").write_text("image,question,answer\n" + "".join(rows))
        loaded = [package.load_model(answer, name=name, revision=revision) for name in models]
        return package.run(cases="t.csv", models=loaded, output=output, **settings), asked

    return run


def test_only_new_cases_and_models_are_asked_and_the_result_stands_alone(ask):
    first, _ = ask("a", [1, 1, 2])
    second, asked = ask("b", [1, 1, 2, 1], models=("one", "two"), reuse=first)
    assert len(asked) == 5
    shutil.rmtree("a")
    assert package.open("b").score.headline.planned == 8
    assert f"3 of the calls were taken from the study {first.id}" in second.caveats
    assert not any("changed" in caveat for caveat in second.caveats)


def test_a_corrected_answer_costs_nothing_and_stays_declared(ask):
    ask("a", [1, 1, 2])
    for earlier, folder in ("ab", "bc"):
        study, asked = ask(folder, [1, 1, 1], reuse=earlier)
        assert (asked, study.score.headline.correct) == ([], 3)
        (note,) = (caveat for caveat in study.caveats if "changed after their replies were seen" in caveat)
        assert note.endswith(f": {study.verified.calls[2].case.id}")


@pytest.mark.parametrize(
    "change",
    [{"models": ["other"]}, {"shade": 9}, {"prompts": [{"id": "brief", "template": "{question} Be brief."}]}],
)
def test_a_run_that_can_reuse_nothing_stops_before_it_asks(ask, change):
    ask("a", [1, 1])
    with pytest.raises(InputError, match="nothing can be reused"):
        ask("b", [1, 1], reuse="a", **change)
    assert not Path("b").exists()


def test_a_function_is_reused_only_under_a_revision_that_its_author_states(tmp_path):
    network, registration = {"trained": False}, counting(tmp_path / "cases", 10)

    def wrapped(image, prompt):
        return prompt[-1] if network["trained"] else "0"

    def run(name, revision=None, **flags):
        model = package.load_model(wrapped, revision=revision)
        return package.run(inputs=registration.folder, models=[model], output=tmp_path / name, **flags)

    unstated, stated = run("unstated"), run("stated", "1")
    revision = unstated.verified.plan.models[0].settings["revision"]
    assert all(call.origin for call in run("same", revision, reuse=unstated).verified.calls)
    network["trained"] = True
    for earlier, given in ((unstated, None), (stated, None), (unstated, "2")):
        with pytest.raises(InputError, match=r"load_model\(function, revision="):
            run("trained", given, reuse=earlier)
    assert [each.score.headline.correct for each in (stated, run("trained", "2", reuse=stated))] == [1, 10]


def test_other_settings_stop_the_run_before_it_pays(eyechart, tmp_path, server):
    record(counting(tmp_path / "a"), [served_by(server, fields={"seed": 1})])
    flags = "run", "--inputs", "a", "--model", "openai:m", "--base-url", f"{server.url}/v1", "--reuse", "a"
    for more in (["-o", "b"], ["--dry-run"]):
        refused = eyechart(*flags, *more)
        assert (refused.status, "fields.seed was 1, and is null" in refused.err) == (2, True)
    assert (len(server.calls), Path("b").exists()) == (6, False)
    assert (eyechart(*flags, "--no-reuse", "-o", "b").status, len(server.calls)) == (0, 12)


@pytest.mark.parametrize(
    ("before", "after", "asked"),
    [(None, 100, []), (100, None, [5]), (60, 100, [5]), (60, 60, []), (100, 25, [3, 4, 5])],
)
def test_a_reply_that_ended_by_itself_stands_under_any_cap_that_it_fits(
    tmp_path, server, before, after, asked
):
    def reply(call):
        cut_off = number_of(call) == 5 and "max_tokens" in call.body
        return call.reply("1", usage=(100, 10 * number_of(call) or 1), cut_off=cut_off)

    server.handler = reply
    record(counting(tmp_path / "a"), [served_by(server, max_tokens=before)])
    server.calls.clear()
    study = record(counting(tmp_path / "b"), [served_by(server, max_tokens=after)], reuse=tmp_path / "a")
    assert sorted(map(number_of, server.calls)) == asked
    assert unused(study) == [(False, len(asked))] * bool(asked)


def unused(study):
    """What its caveats say was left out or asked again: whether by an earlier study, and how many."""
    found = (
        re.match(r"(the studies|this study).* asked again (\d+) .*after the replies", c)
        for c in study.caveats
    )
    return [(each[1] == "the studies", int(each[2])) for each in found if each]


def test_keeping_the_right_replies_and_asking_the_rest_again_is_said_by_every_later_study(tmp_path):
    coin, registration = random.Random(0), counting(tmp_path / "cases", 20)
    model = package.load_model(lambda image, prompt: coin.choice([prompt[-1], "99"]), revision="1")
    asking = {"inputs": registration.folder, "models": [model]}
    study, dropped = package.run(**asking, output=tmp_path / "first"), 0
    for turn in range(3):
        right = [each.call.case.id for each in study.score.scored if each.outcome == "correct"]
        kept = package.run(**asking, case=right, reuse=study, output=tmp_path / f"kept-{turn}")
        assert (kept.score.headline.accuracy, unused(kept)[0]) == (1, (False, 20 - len(right)))
        study = package.run(**asking, reuse=kept, output=tmp_path / f"whole-{turn}")
        dropped += 20 - len(right)
        assert unused(study) == [(True, dropped)]
    first = package.open(tmp_path / "first")
    origins = [call.origin for call in study.verified.calls]
    assert origins.count(first.id) == first.score.headline.correct


def test_deleting_the_rows_that_were_missed_is_said(ask):
    ask("a", [1, 1, 2, 2, 2])
    study, asked = ask("b", [1, 1], reuse="a")
    assert (study.score.headline.accuracy, asked, unused(study)) == (1, [], [(False, 3)])


def test_a_reply_that_two_studies_hold_is_not_left_out_and_a_rival_one_is(tmp_path, server):
    def run(name, *reuse):
        return record(
            counting(tmp_path / name), [served_by(server)], reuse=[tmp_path / each for each in reuse]
        )

    run("a"), run("copy", "a")
    server.handler = lambda call: call.reply("99")
    run("rival")
    assert (unused(run("b", "a", "copy")), unused(run("c", "a", "rival"))) == ([], [(False, 6)])


def test_new_ids_do_not_hide_that_an_answer_was_changed(tmp_path):
    def run(name, rows, **flags):
        (tmp_path / "t.csv").write_text(
            "id,question,answer\n" + "".join(f"{i},How many?,{a}\n" for i, a in rows)
        )
        model = package.load_model(lambda image, prompt: "1", revision="1")
        study = package.run(cases=tmp_path / "t.csv", models=[model], output=tmp_path / name, **flags)
        return study, [(bool(call.origin), call.rechecked) for call in study.verified.calls]

    first, _ = run("a", [("old", 2)])
    both, calls = run("b", [("old", 2), ("new", 1)], reuse=first)
    assert calls == [(True, False), (False, False)]  # the new case is asked for itself
    renamed, calls = run("c", [("new", 1)], reuse=first)
    again, calls_again = run("d", [("newer", 1)], reuse=renamed)
    assert (calls, calls_again, again.verified.calls[0].origin) == ([(True, True)], [(True, True)], first.id)
    assert run("e", [("old", 2)], reuse=again)[1] == [(True, False)]
    assert unused(run("f", [("new", 1)], reuse=both)[0]) == [(False, 1)]


def test_a_journal_that_is_still_recording_is_not_reused(tmp_path, server):
    server.handler = lambda call: rightly(call) if number_of(call) else error(400)
    with pytest.raises(IncompleteError):
        record(counting(tmp_path / "a"), [served_by(server)])
    with locked(tmp_path / "a"), pytest.raises(InputError, match="wait for it to end"):
        record(counting(tmp_path / "b"), [served_by(server)], reuse=tmp_path / "a")
    assert len(server.calls) == 6


def test_a_source_that_has_moved_is_not_paid_for(tmp_path, monkeypatch):
    sound, asked = observer(6), []
    model = package.load_model(lambda *given: asked.append(given) or sound(*given), revision="1")
    settings = {"probes": [Told()], "adaptive": True, "n": 48, "models": [model]}
    package.run(**settings, output=tmp_path / "a")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("eyechart.run.reuse._record", lambda *_: signal.default_int_handler(2, None))
        package.run(**settings, output=tmp_path / "b", reuse=tmp_path / "a")
    (tmp_path / "a").rename(tmp_path / "moved")
    asked.clear()
    with pytest.raises(InputError, match="is gone"):
        package.run(models=[model], output=tmp_path / "b", resume=True)
    study = package.run(models=[model], output=tmp_path / "b", resume=True, reuse=tmp_path / "moved")
    assert (asked, unused(study)) == ([], [])


def test_a_study_that_does_not_hold_is_not_reused(ask):
    ask("a", [1])
    replace(Path("a/calls.json"), b'"text":"1"', b'"text":"2"')
    with pytest.raises(EvidenceError):
        ask("b", [1], reuse="a")


def test_a_journal_with_a_failed_model_is_reused_in_every_adaptive_round(tmp_path):
    def broken(image, prompt):
        raise OSError("no such model")

    settings, sees = {"probes": [Told()], "adaptive": True}, package.load_model(observer(6), revision="1")
    with pytest.raises(IncompleteError):
        package.run(**settings, models=[sees, broken], output=tmp_path / "a")
    study = package.run(**settings, models=[sees], output=tmp_path / "b", reuse=tmp_path / "a")
    assert len(study.verified.calls) > 16
    assert all(call.origin.startswith("journal of") for call in study.verified.calls)


@pytest.mark.parametrize(("more", "sent"), [((), 0), (("--max-tokens", "1"), 2)])
def test_a_study_of_format_1_is_reused_under_a_cap_that_its_replies_fit(eyechart, more, sent):
    old = ROOT / "tests/fixtures/format-1/study"
    arm = next(arm for arm in json.loads((old / "manifest.json").read_text())["plan"]["arms"])
    url = arm["settings"]["url"].removesuffix("/chat/completions")
    case = next(
        call.case.id
        for call in package.verify(old).verified.calls
        if call.model == arm["model"] and call.reply
    )
    flags = ["--inputs", old, "--case", case, "--prompt", arm["prompt"], "--reps", 1, "--model", arm["model"]]
    flags += ["--base-url", url, "--reuse", old, "-o", "new", *more]
    assert f": {sent} call" in eyechart("run", *flags, "--dry-run").out
    if not sent:
        assert eyechart("run", *flags).status == 0
        assert package.open("new").verified.calls[0].origin.startswith(package.open(old).id)


def test_replies_outlast_a_default_cap_and_a_new_price(eyechart):
    def reply(call):
        return call.reply("1", cut_off=len(server.calls) == 4)

    with StandIn(reply) as server:
        flags = ["run", "--probe", "counting", "--n", 6, "--base-url", server.url, "--concurrency", 1]
        stopped = eyechart(*flags, "--model", "anthropic:m", "-o", "a")
        assert (stopped.status, stopped.out, len(server.calls)) == (3, "", 4)
        larger = eyechart(*flags, "--model", "anthropic:m", "-o", "b", "--reuse", "a", "--max-tokens", 20000)
        assert "under a cap of 8,192" in larger.out and len(server.calls) == 7
        assert eyechart(*flags, "--model", "openai:m", "-o", "c").status == 0
        priced = eyechart(*flags, "--model", "openai:m", "-o", "d", "--reuse", "c", "--price", 1, 2)
        assert (priced.status, len(server.calls)) == (0, 13) and "Cost" in priced.out


def test_resuming_goes_on_reusing(ask):
    def interrupted(image, prompt):
        raise KeyboardInterrupt

    ask("a", [1, 2], models=["two"])
    models = [package.load_model(interrupted, name=name, revision="1") for name in ("one", "two")]
    with pytest.raises(KeyboardInterrupt):
        package.run(cases="t.csv", models=models, output="b", reuse="a")
    shutil.copytree("b", "c")
    study, asked = ask("b", [1, 2], models=["one", "two"], resume=True)
    assert len(asked) == 2
    assert str(Path("a").resolve()) not in (study.path / "manifest.json").read_text()
    shutil.rmtree("a")
    assert len(ask("c", [1, 2], models=["one", "two"], resume=True)[1]) == 2  # it had been taken whole


def test_a_new_case_that_asks_what_an_old_one_did_is_not_called_changed(tmp_path):
    settings = {"probes": ["color"], "n": 8, "control": "blind"}
    settings["models"] = [package.load_model(lambda image, prompt: "red", name="red", revision="1")]
    first = package.run(**settings, limit=2, output=tmp_path / "a")
    second = package.run(**settings, reuse=first, output=tmp_path / "b")
    assert sum(bool(call.origin) for call in second.verified.calls) == len(first.verified.calls)
    assert not any("changed" in caveat for caveat in second.caveats)


def test_an_estimate_counts_the_adaptive_rounds_that_are_held(tmp_path):
    sound, asked = observer(6), []

    def tiring(image, prompt):
        asked.append(prompt)
        return None if 24 <= len(asked) < 29 else sound(image, prompt)

    model = package.load_model(tiring, revision="1")
    settings = {"probes": [Told()], "adaptive": True, "models": [model]}
    with pytest.raises(IncompleteError):
        package.run(**settings, output=tmp_path / "a")
    assert package.estimate(**settings, reuse=tmp_path / "a")[1][0].calls == 5 + 128 - (
        4 + 27
    )  # its practice may take five
    package.run(**settings, output=tmp_path / "a", resume=True)
    assert package.estimate(**settings, reuse=tmp_path / "a")[1][0].calls == 0


def test_reused_replies_count_as_replies_when_another_model_fails(eyechart):
    with StandIn(lambda call: call.reply("1") if call.model == "m" else error(404)) as server:
        flags = ["run", "--probe", "counting", "--n", 2, "--base-url", server.url, "--model", "openai:m"]
        eyechart(*flags, "-o", "a")
        said = eyechart(*flags, "--model", "openai:misspelt", "--reuse", "a", "-o", "b").err
    assert "No reply came from openai:misspelt." in said
