"""A study stored by any release opens whole, and with the same tally, in every later one.

fixtures/format-1 holds every kind of case and every protocol that eyechart sends, with a stand-in's replies.
It is never made again: if a test here fails, the change broke stored studies.
"""

import json

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from tests.conftest import ROOT

FORMAT_1 = ROOT / "tests/fixtures/format-1"
FORMAT_1_ID = "5a98c43ec09c825ae98bed9f173f92b0c5988e4d2cd57e5f8aaa9576af2d9380"
STUDIES = [FORMAT_1 / "study", ROOT / "evidence/quickstart", ROOT / "evidence/three-small-models"]


def test_format_1_gives_every_call_the_same_reading_and_outcome(eyechart):
    status, out, _ = eyechart("score", FORMAT_1 / "study", "--id", FORMAT_1_ID, "--calls")
    stored = [json.loads(line) for line in (FORMAT_1 / "calls.jsonl").read_bytes().splitlines()]
    scored = [json.loads(line) for line in out.splitlines()]
    assert (status, len(scored)) == (0, len(stored))
    assert [{key: now[key] for key in then} for now, then in zip(scored, stored)] == stored


def schema_problems(name, document):
    schemas = [json.loads(path.read_bytes()) for path in (ROOT / "eyechart/evidence/schemas").iterdir()]
    registry = Registry().with_resources((each["$id"], Resource.from_contents(each)) for each in schemas)
    validator = Draft202012Validator(registry.contents(name), registry=registry)
    return [error.message[:200] for error in validator.iter_errors(document)]


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
@pytest.mark.parametrize("file", ["inputs/inputs.json", "calls.json", "manifest.json"])
def test_each_file_fits_its_schema(study, file):
    assert schema_problems(file.removeprefix("inputs/"), json.loads((study / file).read_bytes())) == []


def test_the_pins_file_fits_its_schema():
    assert schema_problems("pins.json", json.loads((ROOT / "manifest.json").read_bytes())) == []


def test_a_journal_fits_its_schema(tmp_path):
    from eyechart import EyechartError, load_probe

    with pytest.raises(EyechartError):
        load_probe("color").evaluate(lambda image, prompt: 1 / 0, n=2, output=tmp_path)
    lines = (tmp_path / "journal.jsonl").read_bytes().splitlines()
    assert len(lines) > 2
    assert [problem for line in lines for problem in schema_problems("journal.json", json.loads(line))] == []


def test_the_schemas_refuse_a_case_without_its_question():
    inputs = json.loads((FORMAT_1 / "study/inputs/inputs.json").read_bytes())
    del inputs["cases"][0]["question"]
    assert schema_problems("inputs.json", inputs) == ["'question' is a required property"]
