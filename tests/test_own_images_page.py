"""The walk-through in docs/test-your-images.md, followed from top to bottom against the loopback stand-in."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import eyechart as package
from tests.conftest import ROOT
from tests.support.providers import StandIn
from tests.support.receipts import Readers

PAGE = (ROOT / "docs/test-your-images.md").read_text(encoding="utf-8")
GPT, CLAUDE = "openai:gpt-5.4-mini", "anthropic:claude-haiku-4-5"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def draw(script, *arguments, folder="."):
    subprocess.run([sys.executable, ROOT / script, *arguments], cwd=folder, check=True)


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    truth = tmp_path_factory.mktemp("truth")
    draw("examples/receipts.py", "40", folder=truth)
    with StandIn(Readers(truth)) as standing_in:
        for provider, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
            monkeypatch.setenv(f"{provider}_BASE_URL", standing_in.url + path)
            monkeypatch.setenv(f"{provider}_API_KEY", "the-stand-in-takes-any-key")
        yield standing_in


@pytest.mark.slow
def test_the_walk_through_gives_what_it_says(eyechart, server):
    study_file, cheaper, workflow, more_keys = blocks("yaml")
    commands = iter(re.findall(r"^\$ (.*)", "".join(blocks("console")), re.MULTILINE))

    def follow(command=None, status=0):
        """Runs the page's next command. Gives its output, and the number of calls that it sent."""
        program, *words = shlex.split(command or next(commands))
        if program == "python":
            return draw(*words)
        before = len(server.calls)
        finished = eyechart(*words)
        assert finished.status == status, finished.err
        return finished.out, len(server.calls) - before

    def scored(name):
        return json.loads(eyechart("score", name, "--json").out)

    def thresholds(name):
        return {each["difficulty"]: each for each in scored(name)["thresholds"] if each["model"] == GPT}

    # Choose a model. One reads three of the four sizes of print, and the other two.
    follow()
    Path("receipts.yaml").write_text(study_file)
    out, sent = follow()
    assert sent == 0 and "192 calls" in out
    assert follow()[1] == 192
    first = scored("first")
    assert [(row["model"], row["correct"]) for row in first["models"]] == [(GPT, 72 - 1), (CLAUDE, 48 - 1)]
    assert [row["cost"] for row in first["models"]] == pytest.approx([96 * 120e-6, 96 * 150e-6])
    assert first["groups"][0]["fields"] == pytest.approx({"shop": 0.75, "date": 0.75, "total": 17 / 24})
    assert 8 < thresholds("first")["difficulty"]["threshold"] < 12
    follow()
    assert "receipts/000-28px.png" in Path("first.html").read_text(encoding="utf-8")

    # Correct an answer and add cases.
    follow()
    out, sent = follow()
    assert sent == 0 and "448 calls" in out and "192 more" in out
    assert follow()[1] == 448
    shutil.rmtree("first")
    second = scored("second")
    assert [row["accuracy"] for row in second["models"]] == [0.75, 0.5]
    assert f"192 of the calls were taken from the study {first['id']}" in second["caveats"]
    assert any(note.endswith("were seen: receipts/000-28px.png") for note in second["caveats"])

    # Find where it breaks. The fixed ladder and the adaptive one agree.
    assert follow()[1] == 32 * 8
    assert 0 < follow()[1] <= 2 * 128
    low, high = thresholds("blur")["blur"]["interval"]
    assert (low or 0) < thresholds("ladders")["blur"]["threshold"] < high  # four receipts leave an end open
    assert thresholds("ladders")["noise"]["beyond"] is None

    # Spend less. The entry that has no setting is reused at its whole size.
    Path("cheaper.yaml").write_text(cheaper)
    out, sent = follow()
    assert sent == 64 * (len(scored("cheaper")["choices"]) - 1) and "points worse" in " ".join(out.split())

    # Guard it. The job passes while the model is as it was, and both gates fail once it has drifted.
    assert follow()[1] == 0
    steps = [step.get("run", "") for step in yaml.safe_load(workflow)["jobs"]["guard"]["steps"]]
    assert [follow(step)[1] for step in steps if step.startswith("eyechart")] == [320, 0, 0]
    assert "too small to tell" in follow("eyechart compare baseline this-week --fail-if-worse", status=4)[0]
    shutil.rmtree("this-week")
    server.handler.drifted = True
    assert follow()[1] == 320
    assert "total: read 30.09, expected 29.09" in follow(status=4)[0]
    out, _ = follow(status=4)
    assert "Calls that broke: 60" in out and "receipts/000-28px.png" in out
    assert next(commands, None) is None

    # In Python, and in a study file.
    names, (app_test, script) = {}, blocks("python")
    Path("app.py").write_text("async def read_receipt(image, prompt):\n    return {'total': 0}\n")
    Path("test_app.py").write_text(app_test)
    failed = subprocess.run([sys.executable, "-m", "pytest", "test_app.py"], capture_output=True, text=True)
    assert failed.returncode == 1 and len(re.findall(r"\nE +receipts/.*expected", failed.stdout)) > 5, (
        failed.stdout
    )
    exec(script, names)
    assert names["passed"] is False and list(names["study"].ranking()["correct"]) == [180]
    Path("ladders.yaml").write_text(study_file + more_keys)
    assert [each.calls for each in package.estimate("ladders.yaml")[1]] == [2 * 128] * 2
