import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from eyechart.cli import parser_for
from eyechart.run.providers import PROVIDERS, ImageLimits
from eyechart.store.layouts import verify_folder as verify
from tests.support.providers import error
from tests.support.recording import all_text, counting

ROOT = Path(__file__).resolve().parents[2]
PROBE = ("--probe", "counting", "--n", "4")
PRICED = ("--price", "0", "10000", "--max-tokens", "10")  # 0.1 a call


@pytest.fixture
def model(server):
    return "--model", "openai:m", "--base-url", f"{server.url}/v1"


def say_three(call):
    return call.reply("3")


def fail_after(server, replies):
    server.handler = lambda call: say_three(call) if len(server.calls) <= replies else error(401)


def printed_command(finished):
    return shlex.split(finished.err.rpartition("To go on: eyechart ")[2])


def test_without_a_folder_each_run_gets_its_own(eyechart, server, model):
    server.handler = say_three
    for _ in range(2):
        finished = eyechart("run", *model)
        assert finished.status == 0
        assert "of 12 answers matched" in finished.out
    assert [verify(folder).registration.name for folder in Path("runs").iterdir()] == ["quickstart"] * 2


@pytest.mark.parametrize("whole_command", [False, True])
def test_a_stopped_run_shows_its_score_and_resumes(eyechart, server, model, whole_command):
    command = ("run", *PROBE, *model, "--max-tokens", "7", "--concurrency", "1", "-o", "my run")
    fail_after(server, 2)
    stopped = eyechart(*command)
    assert (stopped.status, stopped.err.count("HTTP 401")) == (3, 1)
    assert "incomplete" in stopped.out.lower()
    assert eyechart(*command).status == 2
    server.handler = say_three
    again = (*command, "--resume") if whole_command else printed_command(stopped)
    assert [eyechart(*again).status, eyechart(*again).status, eyechart(*command).status] == [0, 0, 2]
    assert [call.body["max_tokens"] for call in server.calls] == [7] * 5


@pytest.mark.parametrize(
    "change", [("--max-tokens", "9"), ("--model", "openai:x"), (*PROBE, "--seed", "1", "--model", "openai:m")]
)
def test_resume_refuses_a_change(eyechart, server, model, change):
    fail_after(server, 1)
    eyechart("run", *PROBE, *model, "--concurrency", "1", "-o", "run")
    assert eyechart("run", "--resume", "-o", "run", *model[2:], *change).status == 2
    assert len(server.calls) == 2


def test_a_url_with_a_secret_is_asked_for_again(eyechart, server):
    url = f"{server.url}/v1?key=abcdef123456"
    fail_after(server, 1)
    stopped = eyechart(
        "run", *PROBE, "--model", "openai:m", "--base-url", url, "--concurrency", "1", "-o", "run"
    )
    assert printed_command(stopped)[-2:] == ["--base-url", "URL"]
    assert "abcdef123456" not in all_text(Path("run")) + stopped.err
    assert "give --base-url again" in eyechart("run", "--resume", "-o", "run").err
    server.handler = say_three
    assert eyechart("run", "--resume", "-o", "run", "--base-url", url).status == 0


@pytest.mark.parametrize("asking", [(), PROBE, ("--inputs", "run")])
def test_a_resume_keeps_the_budget_until_it_is_raised(eyechart, server, model, asking):
    server.handler = say_three
    stopped = eyechart("run", *PROBE, *model, *PRICED, "--budget", "0.25", "-o", "run")
    assert printed_command(stopped)[-2:] == ["--budget", "MORE"]
    assert (eyechart("run", *asking, "--resume", "-o", "run").status, len(server.calls)) == (3, 2)
    assert eyechart("run", "--resume", "-o", "run", "--budget", "1").status == 0


def test_seal_closes_a_run_with_its_errors(eyechart, server, model):
    fail_after(server, 1)
    eyechart("run", *PROBE, *model, "--concurrency", "1", "-o", "run")
    assert eyechart("run", "--seal", "-o", "run").status == 3
    assert verify(Path("run")).contents.stage == "sealed"


def test_an_unknown_model_does_not_block_the_corrected_command(eyechart, server, model):
    server.handler = lambda call: say_three(call) if call.model == "m" else error(404)
    assert eyechart("run", *PROBE, "--model", "openai:typo", *model[2:], "-o", "run").status == 3
    assert eyechart("run", *PROBE, *model, "-o", "run").status == 0


def test_a_typo_in_one_model_is_told_how_to_keep_the_replies_of_the_others(eyechart, server, model):
    server.handler = lambda call: error(404) if call.model == "typo" else say_three(call)
    said = eyechart("run", *PROBE, *model, "--model", "openai:typo", "-o", "my run").err
    assert "No reply came from openai:typo." in said
    reuse = shlex.split(re.search(r"--reuse .*", said)[0])
    assert eyechart("run", *PROBE, *model, "--model", "openai:right", *reuse, "-o", "again").status == 0
    assert [call.model for call in server.calls].count("m") == 4


SCORER = """
from PIL import Image
from eyechart import Probe, Sample
{imports}

class Mine(Probe):
    name = "{name}"

    def generate(self, n, seed):
        return [Sample(Image.new("L", (4, 4)), "How many?", 0)] * n

    def score(self, sample, reply):
        return reply == "{right}"
"""


def test_a_probe_that_the_command_names_scores_without_code(eyechart, server, model, monkeypatch, tmp_path):
    package = tmp_path / "their_probes"
    package.mkdir()
    (package / "__init__.py").touch()
    for name, imports, right in (("a", "", 3), ("b", "", 4), ("c", "from . import a", 3)):
        (package / f"{name}.py").write_text(SCORER.format(name=name, imports=imports, right=right), "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    server.handler = say_three
    assert "2 of 2 answers" in eyechart("run", "--probe", "their_probes.a:Mine", "--n", "2", *model).out
    assert "no relative import" in eyechart("run", "--probe", "their_probes.c:Mine", "--n", "2", *model).err
    namesakes = "--probe", "their_probes.a:Mine", "--probe", "their_probes/b.py:Mine"
    assert "2 of 4 answers" in eyechart("run", *namesakes, "--n", "2", *model).out


@pytest.mark.parametrize("output", [(), ("-o", "deep/run")])
@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--model", "llava"), "which provider"),
        (("--model", "claude-x", "--api-key-env", "UNSET_KEY"), "UNSET_KEY is not set"),
        (("--model", "claude-x"), "px on a side, and anthropic:claude-x takes 10"),
        (("--model", "claude-x", "--device", "cpu"), "--device does not apply"),
        (("--model", "openai:m", "--case", "nope"), "unknown case"),
        ((), "no model"),
    ],
)
def test_a_refused_run_leaves_nothing(eyechart, server, monkeypatch, tmp_path, output, flags, said):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setitem(PROVIDERS, "anthropic", PROVIDERS["anthropic"]._replace(limits=ImageLimits(side=10)))
    refused = eyechart("run", *PROBE, *flags, *output)
    assert (refused.status, list(tmp_path.iterdir()), server.calls) == (2, [], [])
    assert said in refused.err


def test_a_registration_takes_its_first_run_and_is_copied_for_the_next(eyechart, model, folder):
    pin = counting(folder).pin
    assert eyechart("run", "--inputs", folder, *model).status == 0
    assert verify(folder).contents.stage == "sealed"
    part = eyechart("run", "--inputs", folder, *model, "--limit", "2", "-o", "part")
    assert "2 of 6 registered cases" in part.out
    assert verify(Path("part")).registration.pin == pin
    assert "cannot change" in eyechart("run", "--inputs", folder, *model, "--seed", "1").err


def test_a_study_file_gives_models_their_settings(eyechart, server):
    server.handler = say_three
    models = [
        {"name": f"openai:{name}", "base_url": f"{server.url}/v1", "fields": {"seed": 5}} for name in "ab"
    ]
    Path("study.yaml").write_text(
        json.dumps({"probes": [{"name": "counting", "n": 2}], "models": models}), "utf-8"
    )
    assert eyechart("run", "-c", "study.yaml", "--model", "openai:b").status == 0
    assert {(call.model, call.body["seed"]) for call in server.calls} == {("b", 5)}


def test_a_dry_run_needs_no_key_and_writes_nothing(eyechart, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    model = "--model", "gpt-5.4", "--api-key-env", "UNSET_KEY", "--price", "0", "1000"
    finished = eyechart("run", *PROBE, "--reps", "3", *model, "--dry-run", "-o", "run")
    assert (finished.status, list(tmp_path.iterdir()), server.calls) == (0, [], [])
    for said in ("12 calls on 4 cases", "Estimated cost: 0.6000", "smallest difference"):
        assert said in finished.out


def test_show_prints_the_recorded_request_or_the_one_that_would_be_sent(eyechart, server, model, folder):
    counting(folder)
    eyechart("run", "--inputs", folder, *model)
    server.calls.clear()
    recorded = eyechart("run", "--show", "case-1", "--inputs", folder)
    assert "How many? #1" in recorded.out
    assert json.loads(eyechart("run", "--show", "case-1", "--inputs", folder, *model).out) == json.loads(
        recorded.out
    )
    assert "How many" in eyechart("run", "--show", "counting-0000", *PROBE, *model).out
    assert not server.calls


def test_show_searches_the_pinned_studies_and_names_those_not_fetched(eyechart, server, model):
    counting(Path("evidence/here"))
    eyechart("run", "--inputs", "evidence/here", *model)
    pins = {"manifest.json": f"sha256:{verify(Path('evidence/here')).id}"}
    away = {"pins": pins, "source": {"dataset": "o/r", "revision": "a" * 40}}
    Path("pins.json").write_text(
        json.dumps({"format": 1, "studies": {"away": away, "here": {"pins": pins}}}), "utf-8"
    )
    assert "fetch.py away" in eyechart("run", "--show", "other", "--manifest", "pins.json").err
    for flags in ((), model, ("--model", "o/m")):
        command = [
            sys.executable,
            "-S",
            ROOT / "run.py",
            "--show",
            "case-1",
            "--manifest",
            "pins.json",
            *flags,
        ]
        assert b"How many? #1" in subprocess.run(command, capture_output=True, check=True).stdout


@pytest.mark.parametrize("flag", [("--reps", "2"), ("--control", "blind"), ("--circular",), ("--case", "x")])
def test_exam_offers_no_flag_that_it_cannot_use_and_refuses_it_in_one_line(eyechart, model, flag):
    offered = [set(parser_for(command).format_help().split()) for command in ("run", "exam")]
    assert flag[0] in offered[0] - offered[1]
    refused = eyechart("exam", "--probe", "counting", "--n", "8", *model, *flag)
    assert (refused.status, len(refused.err.splitlines())) == (2, 1)
