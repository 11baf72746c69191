import json
import shutil
from pathlib import Path

import pytest

import eyechart as package
from eyechart.errors import EvidenceError, IncompleteError
from tests.conftest import ROOT
from tests.support.observers import Told, observer
from tests.support.providers import StandIn, error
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
    [{"revision": "2"}, {"shade": 9}, {"prompts": [{"id": "brief", "template": "{question} Be brief."}]}],
)
def test_another_image_prompt_or_revision_never_matches(ask, change):
    ask("a", [1, 1])
    assert len(ask("b", [1, 1], reuse="a", **change)[1]) == 2


def test_a_study_that_does_not_hold_is_not_reused(ask):
    ask("a", [1])
    replace(Path("a/calls.json"), b'"text":"1"', b'"text":"2"')
    with pytest.raises(EvidenceError):
        ask("b", [1], reuse="a")


def test_a_journal_with_a_failed_model_is_reused_in_every_adaptive_round(tmp_path):
    def broken(image, prompt):
        raise OSError("no such model")

    settings = {"probes": [Told()], "adaptive": True}
    with pytest.raises(IncompleteError):
        package.run(**settings, models=[observer(6), broken], output=tmp_path / "a")
    study = package.run(**settings, models=[observer(6)], output=tmp_path / "b", reuse=tmp_path / "a")
    assert len(study.verified.calls) > 16
    assert all(call.origin.startswith("journal of") for call in study.verified.calls)


@pytest.mark.parametrize(("more", "sent"), [((), 0), (("--max-tokens", "99"), 2)])
def test_a_study_of_format_1_is_reused_unless_a_setting_differs(eyechart, more, sent):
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
        assert package.open("new").verified.calls[0].origin == package.open(old).id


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
    assert len(ask("c", [1, 2], models=["one", "two"], resume=True)[1]) == 4


def test_a_new_case_that_asks_what_an_old_one_did_is_not_called_changed(tmp_path):
    settings = {"probes": ["color"], "n": 8, "control": "blind"}
    settings["models"] = [package.load_model(lambda image, prompt: "red", name="red", revision="1")]
    first = package.run(**settings, limit=2, output=tmp_path / "a")
    second = package.run(**settings, reuse=first, output=tmp_path / "b")
    assert sum(bool(call.origin) for call in second.verified.calls) > len(first.verified.calls)
    assert not any("changed" in caveat for caveat in second.caveats)


def test_an_estimate_counts_the_adaptive_rounds_that_are_held(tmp_path):
    sound, asked = observer(6), []

    def tiring(image, prompt):
        asked.append(prompt)
        return sound(image, prompt) if len(asked) != 20 else None

    model = package.load_model(tiring, revision="1")
    settings = {"probes": [Told()], "adaptive": True, "models": [model]}
    with pytest.raises(IncompleteError):
        package.run(**settings, output=tmp_path / "a")
    assert package.estimate(**settings, reuse=tmp_path / "a")[1][0].calls == 128 - 31
    package.run(**settings, output=tmp_path / "a", resume=True)
    assert package.estimate(**settings, reuse=tmp_path / "a")[1][0].calls == 0


def test_reused_replies_count_as_replies_when_another_model_fails(eyechart):
    with StandIn(lambda call: call.reply("1") if call.model == "m" else error(404)) as server:
        flags = ["run", "--probe", "counting", "--n", 2, "--base-url", server.url, "--model", "openai:m"]
        eyechart(*flags, "-o", "a")
        said = eyechart(*flags, "--model", "openai:misspelt", "--reuse", "a", "-o", "b").err
    assert "No reply came from openai:misspelt." in said
