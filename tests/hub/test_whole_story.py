"""From a recording to a stranger's tally, through the commands that each of them types."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from eyechart.hub.pins import PinsFile
from eyechart.store.layouts import verify_folder as verify
from tests.support.caption_vqa import INSTRUCTION, make_caption_vqa
from tests.support.providers import StandIn
from tests.support.studies import make_registration
from tests.support.tampering import mend_manifest

ROOT = Path(__file__).resolve().parents[2]
TO = ("--repo", "org/data")


@pytest.fixture
def model():
    with StandIn(lambda call: call.reply("7")) as server:
        yield "--model", "openai:seven", "--base-url", server.url


@pytest.fixture
def reader(tmp_path):
    """Runs a launcher on a bare Python, in a clone that has the code and the pins file and nothing else."""
    clone = tmp_path / "a clône"
    shutil.copytree(ROOT / "eyechart", clone / "eyechart")
    for launcher in ("fetch.py", "score.py", "run.py"):
        shutil.copy(ROOT / launcher, clone)

    def run(*words):
        shutil.copy(tmp_path / "manifest.json", clone)
        command = [sys.executable, "-E", "-S", "-X", "utf8", *words]
        return subprocess.run(command, cwd=clone, capture_output=True, encoding="utf-8", check=False)

    return run


@pytest.fixture
def caption_vqa(eyechart, hub):
    entry = make_caption_vqa(Path("theirs"))
    source = hub.put_folder(Path("theirs"), "caption-vqa")
    PinsFile().put("caption-vqa", {**entry, "source": source})


def test_record_publish_fetch_and_score(eyechart, model, reader, caption_vqa, monkeypatch):
    recorded = eyechart("run", "--probe", "counting", "--n", 4, *model, "-o", "counts")
    assert eyechart("publish", "counts", *TO, "--public").status == 0
    monkeypatch.delenv("HF_TOKEN")
    fetched, scored = reader("fetch.py"), reader("score.py")
    assert (fetched.returncode, scored.returncode) == (0, 0)
    assert "counts: verified against its pin" in scored.stdout
    assert scored.stdout.splitlines()[-1] in recorded.out.splitlines()
    assert "python3 fetch.py caption-vqa" in fetched.stderr
    assert "python3 score.py caption-vqa" in scored.stderr


@pytest.mark.parametrize("way", ["in its folder", "by name", "in the fetched folder"])
def test_a_run_records_where_its_registration_was_published(eyechart, hub, model, way):
    make_registration(Path("plan"))
    eyechart("publish", "plan", *TO)
    registered = PinsFile().entries["plan"]
    run = {"in its folder": "plan", "by name": "run", "in the fetched folder": "evidence/plan"}[way]
    if run != "plan":
        shutil.rmtree("plan")
        eyechart("fetch")
    assert eyechart("run", "--inputs", "plan", *model, "-o", run).status == 0
    assert verify(Path(run)).contents.preregistration == registered["source"]
    assert eyechart("publish", run, *TO).status == 0
    scored = eyechart("score")
    assert (scored.status, f"@{registered['source']['revision']}/plan" in scored.out) == (0, True)
    assert registered in PinsFile().entries.values()


def test_a_run_in_a_fetched_folder_is_not_hidden_from_git_once_it_ships(eyechart, hub, model):
    make_registration(Path("plan"))
    eyechart("publish", "plan", *TO)
    eyechart("fetch")
    eyechart("run", "--inputs", "evidence/plan", *model)
    assert eyechart("pin", "evidence/plan").status == 0
    assert not Path("evidence/plan/.gitignore").exists()


def test_caption_vqas_request_is_shown_as_recorded_once_it_is_fetched(reader, caption_vqa):
    assert "python3 fetch.py caption-vqa" in reader("run.py", "--show", "fire-hose-gauge").stderr
    assert reader("fetch.py", "caption-vqa").returncode == 0
    recorded = json.loads(Path("theirs/calls.json").read_bytes())["calls"][-1]["request"]
    assert json.loads(reader("run.py", "--show", "fire-hose-gauge").stdout) == recorded
    assert reader("score.py", "caption-vqa").stdout.endswith("10 of 12 answers matched\n")


def test_caption_vqas_questions_can_be_put_to_any_model(eyechart, model, caption_vqa):
    asked = eyechart("run", "--inputs", "caption-vqa", *model, "-o", "mine")
    assert (asked.status, "12 of 12 answers matched" in asked.out) == (0, True)
    request = verify(Path("mine")).calls[0].request
    assert f"What does the fire-hose-gauge read? {INSTRUCTION}" in json.dumps(request)
    assert eyechart("score", "caption-vqa").status == 0


def test_a_preregistration_is_checked_against_the_hub_when_asked(eyechart, hub, model):
    make_registration(Path("plan"))
    make_registration(Path("other"), seed=1)
    eyechart("publish", "plan", *TO)
    eyechart("publish", "other", *TO)
    eyechart("run", "--inputs", "plan", *model, "-o", "run")
    assert "its author claims, unchecked" in eyechart("score", "run").out
    checked = eyechart("score", "run", "--check-preregistration")
    assert ("is on the Hub at" in checked.out, "unchecked" in checked.out) == (True, False)
    eyechart("run", "--probe", "color", "--n", 1, *model, "-o", "unclaimed")
    refused = eyechart("verify", "unclaimed", "--check-preregistration")
    assert (refused.status, "claims no preregistration" in refused.err) == (1, True)
    for invented in (PinsFile().entries["other"]["source"], {"dataset": "org/data", "revision": "0" * 40}):
        mend_manifest(Path("run"), lambda manifest, claim=invented: manifest.update(preregistration=claim))
        assert eyechart("verify", "run", "--check-preregistration")[:2] == (1, "")
