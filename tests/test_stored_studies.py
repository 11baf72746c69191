"""A study stored by any release opens whole, and with the same tally, in every later one.

fixtures/format-1 was made by release 0.1.0, and each of fixtures/format-2 when its names became final. They
hold stand-ins' replies, and none is ever made again: if a test here fails, the change broke stored studies,
or programs that follow the manual of 0.1.0.
"""

import hashlib
import json

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from eyechart import EyechartError, load_probe, seal
from tests.conftest import ROOT
from tests.support.shell import run_script

FORMAT_1 = ROOT / "tests/fixtures/format-1"
IDS = {
    ".": "5a98c43ec09c825ae98bed9f173f92b0c5988e4d2cd57e5f8aaa9576af2d9380",
    "caption-vqa": "5102c1906fa249457e59864da630484028fe0384cc4262d7c720dc9c2e22a6f7",
    "import": "197402b7beb27ebd9cafb35d440499f5da1b803be01d7caf550d047d489d68a3",
    "judgment": "f79bf868627126ec92d525380b6487ad263e37519288247f2dd10a4afd28d906",
    "python-scored": "036caaa3fd6aef1ad4d59842a558ad62bac6aa06e248f36d2873b4994bc44edd",
    **dict.fromkeys(["journal-function", "journal-hosted", "journal-local"]),
}
FORMAT_2 = ROOT / "tests/fixtures/format-2"
IDS_2 = {
    "kinds": "3b3a5630027f64e98f9a6facbfc7b1b60ea5457ca50e061cea6c6a6e8e3ad374",  # on each hosted protocol
    "batched": "8d1f456916b40227bc3a7a343d63bfe67ff74c708c6508a06a4ad6503bcc91b3",  # with conversations
    "reused": "b45ae5e67fb78e8c8d212d10e0970c135b6a136b8411adef75485a65ca956286",
    "degraded": "3169f565cc92f214badb531f80aed591013d251945095bc57d2cd66898d5c273",  # on an adaptive ladder
    "import": "10d0169efb005dae63c5c97e53d9137bae9dcf90de5edace860b23b2891f9149",
    "journal-batch": None,
    # These require the names that were added to format 2 after its first release.
    "amounts-and-lists": "22dfa73b041cd3b0429a61e9db70015f8ff55a8abb4cb3aec983178f21e19d4e",
    "grades": "5c327fad9e2ba3850ee2d0a0a245c35b1bd74015db35768a524d4833aab7e3ad",
    "unscored": "460bfd7975f8d4482c31daac3e70ba04f3826b712cf1012f584ccf6fa5237da1",
    "sizes": "93db70687c29a42f47db7e088e409f3ca96aacb896653c13690682070fb7e54d",
    "practised": "05a4ad56eda23bd367555b258a7aadfa1f2804e688137fa8a0435abd22cb4910",
    "likeliest": "b3120ca549b017beb8a6493561f3a67fd47e7839ea0511087b8409e06afe398e",
    "why": "0bb01998895c63b2daa28f092f5c7167f2587d0d12cb652400c61ed77e3537ed",
    "journal-practised": None,
}
ADDED_NAMES = {
    *(
        "reader/3",
        "items",
        "amount",
        "time_of_day",
        "boxes",
        "graded",
        "grades/1",
        "unscored",
        "label",
        "size",
    ),
    *("openai-chat/3", "openai-responses/3", "anthropic-messages/3", "gemini/3"),
    *("adaptive/2", "habit", "training", "likeliest/1", "encoder/1"),
}
# The sha256 of what release 0.1.0 printed for `score NAME --calls`.
SHIPPED = {
    "quickstart": "41da34c9ea40b0da4bd2341f80b542836e5194ebe07ba41ccbae0f75de9eb29c",
    "three-small-models": "9178fb45a998dce4ab683149dfb8391a14e2577b99f0b166efd8f5543aafe516",
}


@pytest.mark.parametrize("name", IDS)
def test_format_1_keeps_its_id_and_every_line_of_its_calls(eyechart, name):
    flags = ["--code", FORMAT_1 / "python-scored/digits.py", *(["--id", IDS[name]] if IDS[name] else [])]
    scored = eyechart("score", FORMAT_1 / name / "study", "--calls", *flags)
    assert scored.out == (FORMAT_1 / name / "calls.jsonl").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", IDS_2)
def test_format_2_keeps_its_id_and_every_line_of_its_calls(eyechart, name):
    flags = ["--id", IDS_2[name]] if IDS_2[name] else []
    scored = eyechart("score", FORMAT_2 / name / "study", "--calls", *flags)
    assert scored.out == (FORMAT_2 / name / "calls.jsonl").read_text(encoding="utf-8")
    assert "custom" not in scored.err.replace("custom ladders", "")  # its rules are a released set


def test_stored_grades_decide_the_same_calls(eyechart):
    grades = FORMAT_2 / "grades"
    scored = eyechart(
        "score", FORMAT_2 / "amounts-and-lists/study", "--graded-by", grades / "study", "--calls"
    )
    assert scored.out == (grades / "graded-calls.jsonl").read_text(encoding="utf-8")


def test_each_name_that_was_added_to_format_2_is_required_by_a_stored_study():
    headers = [*FORMAT_2.glob("*/study/manifest.json"), *FORMAT_2.glob("*/study/inputs/inputs.json")]
    assert {name for path in headers for name in json.loads(path.read_bytes())["requires"]} >= ADDED_NAMES


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_studies_keep_every_line_of_their_calls(eyechart, name):
    scored = eyechart("score", name, "--manifest", ROOT / "manifest.json", "--calls")
    assert hashlib.sha256(scored.out.encode()).hexdigest() == SHIPPED[name]
    assert "custom" not in scored.err


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted((FORMAT_1 / "manual").iterdir()), ids=lambda page: page.stem)
def test_the_released_manual_s_examples_run(page, tmp_path):
    finished = run_script(page.read_text(encoding="utf-8"), tmp_path)
    assert finished.returncode == 0, finished.stderr


def schema_problems(reference, document):
    schemas = [json.loads(path.read_bytes()) for path in (ROOT / "docs/spec/schemas").rglob("*.json")]
    registry = Registry().with_resources((each["$id"], Resource.from_contents(each)) for each in schemas)
    validator = Draft202012Validator({"$ref": reference}, registry=registry)
    return [error.message[:200] for error in validator.iter_errors(document)]


FILES = {"inputs": "inputs/inputs.json", "calls": "calls.json", "manifest": "manifest.json"}


def test_format_1_and_the_pins_file_fit_their_schemas():
    for name, file in FILES.items():
        assert schema_problems(f"{name}.json", json.loads((FORMAT_1 / "study" / file).read_bytes())) == []
    assert schema_problems("pins.json", json.loads((ROOT / "manifest.json").read_bytes())) == []


@pytest.mark.parametrize("name", IDS_2)
def test_format_2_fits_its_schema(name):
    study = FORMAT_2 / name / "study"
    if IDS_2[name]:
        documents = [(part, (study / file).read_bytes()) for part, file in FILES.items()]
    else:
        documents = [("journal", line) for line in (study / "journal.jsonl").read_bytes().splitlines()]
    for part, data in documents:
        assert schema_problems(f"format-2.json#/$defs/{part}", json.loads(data)) == []


def test_a_new_run_fits_the_schema_of_format_2(tmp_path):
    replies = iter(["red"])
    with pytest.raises(EyechartError):
        load_probe("color").evaluate(
            lambda image, prompt: next(replies), n=2, control="blind", output=tmp_path
        )
    documents = [
        ("journal", json.loads(line)) for line in (tmp_path / "journal.jsonl").read_bytes().splitlines()
    ]
    seal(tmp_path)
    documents += [(name, json.loads((tmp_path / file).read_bytes())) for name, file in FILES.items()]
    assert [schema_problems(f"format-2.json#/$defs/{name}", each) for name, each in documents] == [[]] * 10
    del documents[-3][1]["cases"][0]["parts"]
    assert schema_problems("format-2.json#/$defs/inputs", documents[-3][1]) == [
        "'parts' is a required property"
    ]
