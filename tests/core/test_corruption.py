"""Each way of corrupting a study is refused and named. Most tests mend the outer digests to reach layer 2."""

import json
import os
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.core.score import require_tally, score, tally_of
from eyechart.core.verify import verify
from eyechart.errors import EvidenceError, EyechartError
from eyechart.store.layouts import stored_calls
from eyechart.summary.export import score_json
from eyechart.summary.score import Score
from tests.support.studies import make_study
from tests.support.tampering import (
    edit_calls,
    edit_inputs,
    mend_call_digests,
    mend_manifest,
    replace,
    study_id,
)


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "study")


@pytest.fixture
def refusal(eyechart, study):
    """What `score` says of the study, having scored nothing. `pinned` holds it to its id as it was made."""
    original = study_id(study)

    def refused(pinned=False):
        status, out, err = eyechart("score", study, *(["--id", original] if pinned else []))
        assert (status, out) == (1, "")
        return err

    return refused


def image_of(study, number):
    case = json.loads((study / "inputs/inputs.json").read_bytes())["cases"][number]
    return study / "inputs/images" / case["parts"][0]["name"]


def edit_reply(study):
    edit_calls(study, lambda calls: calls[0]["response"]["body"].update(text="4"))


def test_the_forgers_tools_alone_change_nothing(eyechart, study):
    mend_call_digests(study)
    edit_inputs(study, lambda inputs: None)
    mend_manifest(study)
    assert eyechart("score", study).out.endswith("3 of 3 answers matched\n")


def test_reply_edited(study, refusal):
    edit_reply(study)
    said = refusal()
    assert "calls.json: changed" in said
    assert "call case-0 (python:toy, prompt default, rep 0): the response changed" in said


def test_reply_edited_and_its_digest_recomputed(study, refusal):
    edit_reply(study)
    mend_call_digests(study)
    assert "calls.json: changed: manifest.json says" in refusal()


def test_reply_edited_and_every_digest_recomputed(study, refusal):
    edit_reply(study)
    mend_call_digests(study)
    mend_manifest(study)
    assert "manifest.json: changed: the pin says" in refusal(pinned=True)


def test_expected_answer_edited(study, refusal):
    edit_inputs(study, lambda inputs: inputs["cases"][0]["targets"][0].update(answer=4))
    assert "inputs/inputs.json: changed" in refusal()
    mend_manifest(study)
    assert "manifest.json: changed" in refusal(pinned=True)


def test_rule_edited(study, refusal):
    edit_inputs(study, lambda inputs: inputs["rules"]["kinds"]["count"]["read"].pop())
    assert "inputs/inputs.json: changed" in refusal()


def test_registered_prompt_edited(study, refusal):
    edit_inputs(study, lambda inputs: inputs["cases"][1]["parts"].append(" Or a moon?"))
    mend_manifest(study)
    assert "call case-1 (python:toy, prompt default, rep 0): the request is not the planned" in refusal()


def test_requested_prompt_edited(study, refusal):
    edit_calls(study, lambda calls: calls[0]["request"]["body"]["messages"][0].append("Say 3."))
    mend_manifest(study)
    assert "it differs in request.body.messages.0.2" in refusal()


def test_request_to_another_model(study, refusal):
    edit_calls(study, lambda calls: calls[0]["request"]["body"].update(model="python:better"))
    mend_call_digests(study)
    mend_manifest(study)
    assert "it differs in request.body.model" in refusal()


def test_request_removed(study, refusal):
    edit_calls(study, lambda calls: calls[0].update(request=None))
    mend_call_digests(study)
    mend_manifest(study)
    assert "call case-0" in refusal()


def test_image_edited(study, refusal):
    image = image_of(study, 1)
    image.write_bytes(image.read_bytes() + b"\0")
    assert f"case case-1: image inputs/images/{image.name}: changed" in refusal(pinned=True)


def test_image_missing(study, refusal):
    image = image_of(study, 2)
    image.unlink()
    assert f"case case-2: image inputs/images/{image.name}: missing" in refusal(pinned=True)


def test_image_files_swapped(study, refusal):
    first, second = image_of(study, 0), image_of(study, 1)
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)
    said = refusal()
    assert "case case-0: image" in said
    assert "case case-1: image" in said


def test_images_swapped_between_cases(study, refusal):
    def swap(inputs):
        first, second = inputs["cases"][:2]
        first["parts"][0], second["parts"][0] = second["parts"][0], first["parts"][0]

    edit_inputs(study, swap)
    mend_manifest(study)
    assert refusal().count("messages.0.0.image") == 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        pytest.param(
            lambda calls: calls.pop(1), "case-1 (python:toy, prompt default, rep 0): missing", id="drop"
        ),
        pytest.param(lambda calls: calls.append({**calls[2], "rep": 1}), "rep 1): not in the plan", id="add"),
        pytest.param(lambda calls: calls.append(calls[0]), "rep 0): repeated", id="repeat"),
        pytest.param(lambda calls: calls.reverse(), "out of plan order", id="reorder"),
    ],
)
def test_calls_not_as_planned(study, refusal, change, named):
    edit_calls(study, change)
    mend_manifest(study)
    assert named in refusal()


def test_call_moved_to_another_case(study, refusal):
    edit_calls(study, lambda calls: calls.__setitem__(1, {**calls[0], "case": "case-1"}))
    mend_manifest(study)
    assert "call case-1 (python:toy, prompt default, rep 0): the request is not the planned one" in refusal()


def test_miss_dropped_from_the_plan_too_is_shown(eyechart, study):
    edit_calls(study, lambda calls: calls.pop())
    mend_manifest(study, lambda manifest: arm(manifest).update(cases=["case-0", "case-1"]))
    assert "2 of 3 registered cases" in eyechart("score", study).out


def test_plan_edited(study, refusal):
    replace(study / "manifest.json", b'"settings": {}', b'"settings": {"temperature": 0}')
    assert "is not the one that calls.json was recorded under" in refusal()


def test_case_without_checks(study, refusal):
    edit_inputs(study, lambda inputs: inputs["cases"][2]["targets"][0].update(checks=[]))
    mend_manifest(study)
    assert "case case-2: has no usable check" in refusal()


def test_case_with_a_check_that_cannot_be_used(eyechart, study, refusal):
    edit_inputs(study, lambda inputs: inputs["cases"][1]["targets"][0].update(answer="perhaps"))
    mend_manifest(study)
    assert "case case-1: has no usable check" in refusal()
    assert eyechart("verify", study).status == eyechart("fetch", study).status == 1


def test_duplicate_case_id(study, refusal):
    edit_inputs(study, lambda inputs: inputs["cases"].append(inputs["cases"][0]))
    mend_manifest(study)
    assert "case case-0: duplicate id" in refusal()


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("calls.json", b'"text":"3"', b'"text":"4","text":"3"', "calls.json line 2: duplicate key 'text'"),
        ("inputs/inputs.json", b'"answer":3', b'"answer":4,"answer":3', "duplicate key 'answer'"),
        ("calls.json", b'{"format"', b'{"calls":[],"format"', "line 1: duplicate key 'calls'"),
    ],
)
def test_duplicate_key(study, refusal, name, old, new, named):
    replace(study / name, old, new)
    mend_manifest(study)
    assert named in refusal()


@pytest.mark.parametrize("name", ["calls.json", "inputs/inputs.json"])
@pytest.mark.parametrize("lost", [3, 40])
def test_file_cut_off(study, refusal, name, lost):
    (study / name).write_bytes((study / name).read_bytes()[:-lost])
    mend_manifest(study)
    assert re.search(f"{name}( line 4)?: cut off", refusal())


def test_records_hidden_after_the_end(study, refusal):
    (study / "calls.json").write_bytes((study / "calls.json").read_bytes() + b"{}\n")
    mend_manifest(study)
    assert "text after it" in refusal()


def test_line_ends_converted(study, refusal):
    (study / "calls.json").write_bytes((study / "calls.json").read_bytes().replace(b"\n", b"\r\n"))
    assert "CRLF" in refusal()


@pytest.mark.parametrize("name", ["manifest.json", "calls.json", "inputs/inputs.json"])
def test_file_missing(study, refusal, name):
    (study / name).unlink()
    assert f"{name}: missing" in refusal()


def test_path_out_of_the_folder(study, refusal):
    edit_inputs(study, lambda inputs: inputs["cases"][0]["parts"][0].update(name="../../../elsewhere.png"))
    mend_manifest(study)
    assert "could leave the study" in refusal()


@pytest.mark.parametrize("name", ["calls.json", "inputs/images", None])
def test_link_out_of_the_folder(study, refusal, tmp_path, name):
    path = study / name if name else image_of(study, 0)
    path.symlink_to(shutil.move(path, tmp_path / "elsewhere"))
    assert "the path or link leaves the study" in refusal(pinned=True)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_on(study, refusal):
    (study / "calls.json").unlink()
    os.mkfifo(study / "calls.json")
    assert "calls.json: not a regular file" in refusal()


def arm(manifest):
    return manifest["plan"]["schedule"]["arms"][0]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda manifest: manifest.update(format=3), "format 3 is not known"),
        (lambda manifest: manifest["requires"].append("time-travel/1"), "requires time-travel/1"),
        (lambda manifest: manifest["plan"]["models"][0].update(protocol="local/9"), "local/9 is not known"),
        (lambda manifest: manifest["plan"]["schedule"].update(name="lucky/1"), "lucky/1 is not known"),
        (lambda manifest: manifest["plan"].update(registration="sha256:0"), "the plan is for sha256:0"),
        (lambda manifest: manifest["plan"]["schedule"].update(arms=[]), "has no calls"),
        (lambda manifest: manifest["plan"]["schedule"]["arms"].append(arm(manifest)), "planned twice"),
        (lambda manifest: manifest["plan"].update(models=[3]), "not a JSON object"),
        (lambda manifest: arm(manifest).update(reps=10**12), "past the limit"),
        (lambda manifest: arm(manifest).update(reps=0), "has no reps"),
        (lambda manifest: arm(manifest).update(reps="1"), "'reps' has the wrong type"),
        (lambda manifest: arm(manifest).update(cases=["case-9"]), "not registered for toy"),
        (lambda manifest: arm(manifest).update(cases=[[]]), "not ids"),
        (lambda manifest: arm(manifest).update(prompt="cot"), "the prompt cot is not known"),
    ],
)
def test_a_plan_that_cannot_be_used(study, refusal, change, named):
    mend_manifest(study, change)
    assert named in refusal()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"source": "other"}, "its source other is not registered"),
        ({"targets": []}, "needs one target"),
        ({"factors": {"a": [1]}}, "a factor is a list"),
        ({"derived": {"of": "case-1", "transform": "hint"}}, "unknown transform"),
        ({"parts": [{"name": "0" * 64 + ".png", "size": [1]}]}, "two whole numbers"),
    ],
)
def test_a_case_that_cannot_be_used(study, refusal, change, named):
    edit_inputs(study, lambda inputs: inputs["cases"][0].update(change))
    mend_manifest(study)
    assert named in refusal()


def test_a_key_that_is_another_call_s(study, refusal):
    edit_calls(study, lambda calls: calls[0].update(key=calls[1]["key"]))
    mend_manifest(study)
    assert "its key is not that of its request" in refusal()


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (b"},\n", b"}\n", "lacks its comma"),
        (b"\n]}", b",\n]}", "stray comma"),
        (b"{", b"\n{", "does not open"),
    ],
)
def test_a_layout_that_another_parser_would_read_otherwise(study, refusal, old, new, named):
    replace(study / "calls.json", old, new)
    mend_manifest(study)
    assert named in refusal()


@pytest.mark.parametrize(
    ("limit", "size", "named"),
    [
        ("MAX_LINE_BYTES", 2000, "inputs.json: a line is past the limit"),
        ("MAX_FILE_BYTES", 100, "manifest.json: larger than the limit"),
        ("MAX_FILE_BYTES", 2000, ".png: larger than the limit"),
    ],
)
def test_a_file_past_a_limit(study, refusal, monkeypatch, limit, size, named):
    image_of(study, 0).write_bytes(bytes(3000))
    monkeypatch.setattr(f"eyechart.core.files.{limit}", size)
    assert named in refusal()


def test_a_manifest_that_is_not_json(study, refusal):
    (study / "manifest.json").write_bytes(b"{")
    assert "manifest.json: not valid JSON" in refusal()


def test_a_pinned_tally_must_follow(study):
    verified = verify(study)
    scored = score(verified.calls, verified.registration.rules)
    require_tally(scored, tally_of(scored), "s")
    with pytest.raises(EvidenceError, match="correct: pinned 2, computed 3"):
        require_tally(scored, {"correct": 2}, "s")


def test_the_core_scores_no_case_that_needs_python(tmp_path):
    verified = verify(make_study(tmp_path, [{"kind": "code", "answer": 1}]))
    with pytest.raises(EyechartError, match="scored by Python code"):
        score(verified.calls, verified.registration.rules)


def test_calls_changed_after_verification_are_not_served(study):
    verified = verify(study)
    edit_reply(study)
    with pytest.raises(EvidenceError, match=r"calls\.json: changed"):
        list(stored_calls(verified))


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("lasting") / "study")


@settings(max_examples=300)
@given(st.data())
def test_any_byte_changed_in_a_pinned_study_is_refused(lasting, data):
    pins = [("manifest.json", f"sha256:{study_id(lasting)}")]
    path = data.draw(st.sampled_from(sorted(path for path in lasting.rglob("*") if path.is_file())))
    original = path.read_bytes()
    changed = bytearray(original)
    changed[data.draw(st.integers(0, len(original) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(changed)
    try:
        with pytest.raises(EvidenceError):
            verify(lasting, pins)
    finally:
        path.write_bytes(original)


def places(value):
    """Every (container, key) inside a JSON value, leaving out the long lists of rules."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        if key != "steps":
            yield from places(value[key])


@settings(max_examples=200)
@given(st.data(), st.sampled_from([None, True, -1, 1.5, "", "x", [], [[]], {}, {"x": {}}]))
def test_any_value_of_the_wrong_shape_is_refused_or_scored(tmp_path_factory, lasting, data, odd):
    study = shutil.copytree(lasting, tmp_path_factory.mktemp("odd") / "study")

    def spoil(value):
        container, key = data.draw(st.sampled_from([at for at in places(value) if at[1] != "cases"]))
        container[key] = odd

    part = data.draw(st.sampled_from(["inputs", "calls", "plan"]))
    if part == "inputs":
        edit_inputs(study, spoil)
    elif part == "calls":
        edit_calls(study, lambda calls: spoil(calls[0]))
        mend_call_digests(study)
    mend_manifest(study, lambda manifest: spoil(manifest["plan"]) if part == "plan" else None)
    try:
        assert score_json(Score(verify(study)))["planned"] == 3
    except EyechartError as error:
        assert error.status == 1
