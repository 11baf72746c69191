"""A study whose digests all hold can still mislead. Each such claim is refused or named, in both formats."""

import json
import shutil
import subprocess
import sys
import tracemalloc

import pytest

from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Model
from eyechart.core.verify import verify
from eyechart.errors import EvidenceError
from tests.conftest import ROOT
from tests.support.providers import reply_body
from tests.support.steps import count_rules, read
from tests.support.studies import make_study
from tests.support.tampering import edit_calls, edit_inputs, mend_call_digests, mend_manifest, study_id

FORMAT_1 = ROOT / "tests/fixtures/format-1"
OWN_URL = "https://api.openai.com/v1/chat/completions"  # only ever written into a study
CHAT = Model("openai:chat", PROTOCOLS["openai-chat/2"], {"url": OWN_URL, "fields": {}})
COUNTS = [{"kind": "count", "answer": number, "question": f"Count #{number}"} for number in range(6)]


def chat_study(folder, said="3", served="chat", models=(CHAT,), **more):
    return make_study(
        folder, COUNTS, lambda *_: reply_body("chat", said, served=served), models=models, **more
    )


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def study(request, tmp_path):
    """In both, the plan's first model is openai:chat, and so is the first call's."""
    if request.param == 1:
        return shutil.copytree(FORMAT_1 / "study", tmp_path / "study")
    return chat_study(tmp_path / "study", models=[CHAT, CHAT._replace(name="openai:chat-2025-01-01")])


@pytest.fixture
def named(eyechart):
    """The caveats of a study that is held to its id. Each stands in the text output too."""

    def caveats(folder):
        listed = json.loads(eyechart("score", folder, "--id", study_id(folder), "--json").out)["caveats"]
        text = eyechart("score", folder, "--id", study_id(folder)).out
        assert [line[8:] for line in text.splitlines() if line.startswith("  note: ")] == listed
        return "\n".join(listed)

    return caveats


def arms(manifest):
    return manifest["plan"].get("schedule", manifest["plan"])["arms"]


def first_settings(manifest):
    return manifest["plan"].get("models", manifest["plan"].get("arms"))[0]["settings"]


def edit_own_calls(study, change):
    def each(calls):
        for call in calls:
            if call["model"] == "openai:chat":
                change(call)

    edit_calls(study, each)
    mend_call_digests(study)


def test_an_honest_study_has_no_caveat(tmp_path, named):
    assert named(chat_study(tmp_path / "s")) == ""


def test_rules_that_look_the_answer_up_are_named_with_the_released_tally(tmp_path, named, eyechart):
    rules = count_rules(read("#([0-9])", source="prompt"))
    study = chat_study(tmp_path / "s", "I cannot see the image.", rules=rules)
    assert "6 of 6 answers matched" in eyechart("score", study).out
    assert "custom reading rules" in eyechart("verify", study).out
    assert named(study).endswith("0 of 6 answers are correct")


def test_one_added_step_makes_rules_custom(study, named):
    def add(inputs):
        rules = inputs["rules"]
        rules["steps"][rules["kinds"]["count"]["read"][-1]].append(
            rules["steps"][rules["kinds"]["count"]["read"][0]][0]
        )

    assert "custom" not in named(study)
    edit_inputs(study, add)
    mend_manifest(study)
    assert "custom reading rules" in named(study)


def test_one_model_s_misses_dropped_from_its_arm(study, named):
    edit_calls(
        study,
        lambda calls: calls.__setitem__(
            slice(None), [c for c in calls if c["model"] != "openai:chat" or c["case"] == "case-0"]
        ),
    )
    mend_manifest(study, lambda manifest: arms(manifest)[0].update(cases=["case-0"]))
    assert "openai:chat: 1 of " in named(study)


@pytest.mark.parametrize(
    ("kept", "caveat"),
    [
        (lambda call: call["prompt"] == "default", "1 of 2 registered prompts"),
        (
            lambda call: call["prompt"] == "default" or call["case"] == "case-0",
            "1 of 6 cases with prompt cot",
        ),
        (lambda call: call["rep"] == 0, "reps: 1 planned, 2 registered"),
    ],
)
def test_a_plan_that_leaves_out_prompts_or_reps(tmp_path, named, kept, caveat):
    study, left = chat_study(tmp_path / "s", prompts=("default", "cot"), reps=2), []
    edit_calls(study, lambda calls: (left.extend(filter(kept, calls)), calls.clear(), calls.extend(left)))

    def replan(manifest):
        for arm in list(arms(manifest)):
            own = [call for call in left if call["prompt"] == arm["prompt"]]
            arm.update(cases=sorted({call["case"] for call in own}), reps=len({call["rep"] for call in own}))
            if not own:
                arms(manifest).remove(arm)

    mend_manifest(study, replan)
    assert named(study) == caveat


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda request: request.update(url="http://other/v1/chat/completions"), "request.url"),
        (lambda request: request["body"].update(temperature=2), "request.body.temperature"),
        (lambda request: request["body"].update(guided_choice=["3"]), "request.body.guided_choice"),
        (lambda request: request["body"].update(model="better"), "request.body.model"),
        (lambda request: request["headers"].update({"x-hint": "3"}), "request.headers.x-hint"),
        (lambda request: request["body"]["messages"].append({"role": "user"}), "request.body.messages.1"),
    ],
)
def test_a_request_that_is_not_the_plan_s_is_refused(study, change, place):
    edit_calls(study, lambda calls: change(calls[0]["request"]))
    mend_call_digests(study)
    mend_manifest(study)
    with pytest.raises(EvidenceError, match=f"not the planned one: it differs in {place}"):
        verify(study)


def test_a_preregistration_is_its_author_s_claim(study, named):
    claim = {"dataset": "org/data", "revision": "0" * 40, "path": "plan"}
    mend_manifest(study, lambda manifest: manifest.update(preregistration=claim))
    assert "its author claims, unchecked, that the registration was published" in named(study)


@pytest.mark.parametrize(
    ("fields", "listed"),
    [
        ({"tools": [{"description": "It is 3."}], "seed": 1}, "tools"),
        ({"response_format": {"json_schema": {"const": "3"}}}, "response_format"),
        ({"system_prompt": "three"}, "system_prompt"),
        ({"logit_bias": {"18": 100}, "allowed_token_ids": [18]}, "logit_bias, allowed_token_ids"),
        ({"type": "the answer is 3"}, "type"),
        (
            {"temperature": 0, "reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}},
            None,
        ),
    ],
)
def test_fields_that_carry_text_are_named(study, named, fields, listed):
    edit_own_calls(study, lambda call: (call["request"]["body"].update(fields), call.pop("key", None)))
    mend_manifest(study, lambda manifest: first_settings(manifest)["fields"].update(fields))
    said = [line.partition("lacks, in: ")[2] for line in named(study).splitlines() if "was sent text" in line]
    assert said == ([listed] if listed else [])


@pytest.mark.parametrize(
    ("served", "shown"),
    [("llava:7b", True), ("chat-mini", True), ("chat-2026-03-05", False), ("CHAT:latest", False)],
)
def test_a_server_that_names_another_model(study, named, served, shown):
    edit_own_calls(
        study,
        lambda call: call.update(response={"status": 200, "body": reply_body("chat", "3", served=served)}),
    )
    mend_manifest(study)
    assert (f"openai:chat was answered by a server that calls its model {served}" in named(study)) is shown


def test_a_served_model_that_changes(named):
    assert "changed during the run of openai:chat: chat (10), m (1)" in named(FORMAT_1 / "study")


def test_how_often_a_run_was_resumed(study, named):
    mend_manifest(study, lambda m: m["run"].update({"sittings" if m["format"] == 1 else "starts": [{}] * 7}))
    assert "the run was resumed 6 times" in named(study)


def test_calls_that_were_taken_from_another_study(study, named):
    edit_calls(study, lambda calls: calls[0].update(origin="f" * 64))
    mend_manifest(study)
    assert f"1 of the calls were taken from the study {'f' * 64}" in named(study)


def test_an_import_a_journal_and_an_unpinned_study_say_so(eyechart, named):
    assert "imported, and not pre-registered" in named(FORMAT_1 / "import/study")
    said = eyechart("score", FORMAT_1 / "journal-function/study").out
    assert ("note: a journal" in said, "note: unpinned" in said) == (True, True)


def test_an_import_that_hides_its_mark_is_refused(tmp_path):
    study = shutil.copytree(FORMAT_1 / "import/study", tmp_path / "s")
    edit_inputs(study, lambda inputs: inputs.pop("imported"))
    mend_manifest(study)
    with pytest.raises(EvidenceError, match="imports replies, and is not marked so"):
        verify(study)


def test_a_nested_decoy_does_not_satisfy_a_digest(study):
    def decoy(calls):
        true = {"response": calls[0]["response"], "response_sha256": 0}
        calls[0].update(response={"status": 200, "body": reply_body("chat", "7")}, z={"a": 0, **true})

    edit_calls(study, decoy)
    mend_manifest(study)
    with pytest.raises(EvidenceError, match="the response changed"):
        verify(study)


def test_a_plan_edited_to_two_million_calls_gets_a_short_refusal(study):
    mend_manifest(study, lambda manifest: arms(manifest)[0].update(reps=2_000_000 // 6))
    tracemalloc.start()
    with pytest.raises(EvidenceError, match=r"and [0-9,]{9} more") as refusal:
        verify(study)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(str(refusal.value)) < 2000, peak < 20e6) == (True, True)


def test_a_copy_of_the_core_alone_checks_a_study(study, tmp_path, eyechart):
    shutil.copytree(ROOT / "eyechart/core", tmp_path / "core")

    def core(*words):
        return subprocess.run(
            [sys.executable, "-S", "-E", "core", *words], cwd=tmp_path, capture_output=True, text=True
        )

    shown, done = json.loads(eyechart("score", study, "--json").out), core(study, "--id", study_id(study))
    assert f"outcomes: {shown['outcomes']['correct']} correct" in done.stdout
    assert f"rules_sha256 {shown['rules']['sha256']}" in done.stdout
    refused = core(study, "--id", "0" * 64)
    assert (done.returncode, refused.returncode, refused.stdout) == (0, 1, "")
