import json
from pathlib import Path

import pytest

from eyechart.hub.pins import PinsFile
from eyechart.store.layouts import verify_folder as verify
from eyechart.store.writing import copy_registration
from tests.support.caption_vqa import digest, make_caption_vqa

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path("evidence/caption-vqa")


def pinned(folder=FOLDER, **changes):
    PinsFile().put("caption-vqa", {**make_caption_vqa(folder), **changes})


def test_the_repository_pins_it_on_request():
    target = next(t for t in PinsFile(ROOT / "manifest.json").locations() if t.name == "caption-vqa")
    assert (target.on_request, target.tally, len(target.pins)) == (True, {"correct": 10, "planned": 12}, 3)


def test_it_is_fetched_only_when_named_and_kept_as_it_is(eyechart, hub):
    entry = make_caption_vqa(Path("theirs"))
    source = hub.put_folder(Path("theirs"), "caption-vqa")
    PinsFile().put("caption-vqa", {**entry, "source": source})
    assert ("eyechart fetch caption-vqa" in eyechart("fetch").err, hub.seen) == (True, [])
    assert eyechart("fetch", "caption-vqa").status == 0
    for name in ("calls.json", "inputs/images/fire-hose-gauge.jpg"):
        assert (FOLDER / name).read_bytes() == Path("theirs", name).read_bytes()
    scored = eyechart("score", "caption-vqa")
    assert (scored.status, scored.out.splitlines()[-1]) == (0, "10 of 12 answers matched")
    assert sum(line.startswith(("dial-", "fire-hose", "tyre")) for line in scored.out.splitlines()) == 12


def test_only_the_first_line_is_read_and_a_null_text_is_a_miss(eyechart):
    pinned()
    calls = [json.loads(line) for line in eyechart("score", "caption-vqa", "--calls").out.splitlines()]
    assert [(call["read"], call["outcome"]) for call in calls[:3]] == [
        ("It reads 9 bar.", "wrong"),
        (None, "unreadable"),
        ("It shows 7 °C.", "correct"),
    ]


def test_an_edit_with_its_digests_recomputed_fails_the_pin(eyechart):
    def improve(cases, calls):
        calls[0]["response"]["body"]["text"] = "7"
        calls[0]["response_sha256"] = digest(calls[0]["response"])

    pinned(Path("sound"))
    make_caption_vqa(FOLDER, improve)
    refused = eyechart("score", "caption-vqa")
    assert (refused.status, refused.out, "calls.json: changed" in refused.err) == (1, "", True)


def test_an_id_alone_does_not_pin_it_as_its_manifest_does_not_cover_the_calls(eyechart):
    make_caption_vqa(Path("theirs"))
    assert "unpinned" in eyechart("score", "theirs", "--id", verify(Path("theirs")).id).out
    eyechart("pin", "theirs")
    assert json.loads(eyechart("score", "evidence/theirs", "--json").out)["pinned"]


def reworded(call, **body):
    call["request"]["body"].update(body)
    call["request_sha256"] = digest(call["request"])


FAULTS = {
    "the response changed": lambda cases, calls: calls[0]["response"]["body"].update(text="7"),
    "differs in request.prompt": lambda cases, calls: reworded(calls[0], prompt="Say 7."),
    "differs in request.images": lambda cases, calls: reworded(
        calls[0], images=[{"data": f"<sha256 {'0' * 64}>"}]
    ),
    "missing: planned": lambda cases, calls: calls.pop(),
    "repeated": lambda cases, calls: calls.append(calls[0]),
    "not in the plan": lambda cases, calls: cases.pop(),
    "duplicate id": lambda cases, calls: cases.append(cases[0]),
    "has no usable check": lambda cases, calls: cases[0].update(checks=[]),
    "slug names another": lambda cases, calls: calls[0].update(slug="tyre-gauge"),
    "exactly the registered image": lambda cases, calls: calls[0]["images"].append(calls[1]["images"][0]),
    "changed: it hashes to": lambda cases, calls: cases[0].update(image=cases[1]["image"]),
    "could leave the study": lambda cases, calls: cases[0].update(image="..\\..\\out.jpg"),
    "not named by a digest": lambda cases, calls: cases[0].update(image_sha256="../x"),
    "lacks 'images'": lambda cases, calls: calls[0].pop("images"),
}


@pytest.mark.parametrize("named", FAULTS)
def test_layer_two_names_each_fault(eyechart, named):
    make_caption_vqa(Path("theirs"), FAULTS[named])
    refused = eyechart("score", "theirs")
    assert (refused.status, refused.out) == (1, "")
    assert named in refused.err


def test_its_questions_become_a_registration_of_our_own(tmp_path):
    make_caption_vqa(tmp_path / "theirs")
    theirs = verify(tmp_path / "theirs").registration
    copy_registration(theirs, tmp_path / "ours")
    assert verify(tmp_path / "ours").registration.cases == theirs.cases
