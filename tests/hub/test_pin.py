import json
import shutil
from pathlib import Path

import pytest

from eyechart.store.layouts import verify_folder as verify
from tests.support.studies import make_registration, make_study


def entries(path="manifest.json"):
    return json.loads(Path(path).read_text(encoding="utf-8"))["studies"]


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()}


def wrong(case, arm, rep):
    return "no"


def test_a_pinned_study_ships_and_scores_with_no_arguments(eyechart):
    study = verify(make_study(Path("run 1")))
    assert eyechart("pin", "run 1").status == 0
    assert entries()["run 1"]["pins"] == {"manifest.json": f"sha256:{study.id}"}
    shutil.rmtree("run 1")
    assert "already in" in eyechart("fetch").out
    scored = eyechart("score")
    assert (scored.status, scored.out.splitlines()[-1]) == (0, "3 of 3 answers matched")


def test_only_the_studys_own_files_are_copied(eyechart):
    make_study(Path("s"))
    for stray in ("s/.env", "s/journal.jsonl", "s/inputs/images/holiday.jpg"):
        Path(stray).write_bytes(b"private")
    eyechart("pin", "s", "--name", "kept")
    assert names_in("evidence") == {"kept"}
    assert names_in("evidence/kept") == {"inputs", "calls.json", "manifest.json"}
    assert len(names_in("evidence/kept/inputs/images")) == 3


def test_other_entries_are_kept_and_pinning_twice_changes_nothing(eyechart):
    make_study(Path("a"))
    make_study(Path("b"), reply=wrong)
    for study in ("a", "b"):
        assert eyechart("pin", study, "--manifest", "new/pins.json").status == 0
    before = entries("new/pins.json")
    for study in ("a", "new/evidence/a"):
        assert eyechart("pin", study, "--manifest", "new/pins.json").status == 0
    assert list(before) == ["a", "b"]
    assert entries("new/pins.json") == before


@pytest.mark.parametrize("left", ["entry", "folder"])
def test_a_name_never_passes_to_another_study(eyechart, left):
    make_study(Path("a"))
    make_study(Path("b"), reply=wrong)
    eyechart("pin", "a")
    shutil.rmtree("evidence") if left == "entry" else Path("manifest.json").unlink()
    refused = eyechart("pin", "b", "--name", "a")
    assert (refused.status, "--name" in refused.err) == (2, True)
    assert left == "entry" or verify(Path("evidence/a")).id == verify(Path("a")).id


def test_pinning_again_cannot_bless_a_replaced_study(eyechart):
    make_study(Path("a"), reply=wrong)
    eyechart("pin", "a")
    shutil.rmtree("evidence/a")
    make_study(Path("evidence/a"))
    assert eyechart("pin", "evidence/a").status == 1
    assert entries()["a"]["tally"]["correct"] == 0


def test_a_run_may_take_its_registrations_name_and_both_stay_pinned(eyechart):
    registration = make_registration(Path("plan"))
    make_study(Path("run"))
    assert eyechart("pin", "plan").status == 0
    assert entries() == {"plan": {"pins": {"inputs/inputs.json": registration.pin}}}
    assert eyechart("pin", "run", "--name", "plan").status == 0
    assert entries()["plan-registration"] == {"pins": {"inputs/inputs.json": registration.pin}}
    assert entries()["plan"]["tally"]["planned"] == 3
    assert eyechart("verify").status == 0


def test_a_journal_is_refused(eyechart):
    plan = verify(make_study(Path("s"))).plan.stored
    for name in ("manifest.json", "calls.json"):
        Path("s", name).unlink()
    Path("s/journal.jsonl").write_text(json.dumps({"format": 2, "plan": plan}) + "\n", encoding="utf-8")
    refused = eyechart("pin", "s")
    assert (refused.status, "journal" in refused.err, Path("manifest.json").exists()) == (2, True, False)


@pytest.mark.parametrize("name", ["../out", "a/b", "", ".hidden"])
def test_a_name_must_be_one_plain_folder(eyechart, name):
    make_study(Path("s"))
    assert eyechart("pin", "s", "--name", name).status == 2
    assert names_in(".") == {"s"}


def test_a_studys_own_manifest_is_never_taken_for_the_pins_file(eyechart, monkeypatch):
    study = verify(make_study(Path("s")))
    monkeypatch.chdir("s")
    assert eyechart("pin", ".").status == 2
    assert verify(Path()).id == study.id


@pytest.mark.parametrize("lost", ["", "calls.json", "inputs/images"])
def test_fetch_does_not_pass_a_shipped_study_that_is_damaged(eyechart, lost):
    make_study(Path("s"))
    eyechart("pin", "s")
    Path("evidence/s", lost).rename("elsewhere")
    fetched = eyechart("fetch")
    assert (fetched.status, fetched.out, "missing" in fetched.err) == (1, "", True)


def test_the_folder_that_was_pinned_has_its_pin_until_it_is_another_study(eyechart):
    def pinned(name):
        return json.loads(eyechart("score", name, "--json").out)["pinned"]

    make_study(Path("s"))
    eyechart("pin", "s")
    assert pinned("s")
    shutil.rmtree("s")
    make_study(Path("s"), reply=lambda *_: "7")
    assert (pinned("s"), pinned("evidence/s")) == (False, True)
