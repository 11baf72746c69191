import json
from collections import Counter

import pytest

from eyechart.analysis.judging.rubric import load_rubric
from eyechart.analysis.judging.traces import judgment_contents
from eyechart.errors import InputError
from eyechart.evidence.verify import verify
from eyechart.evidence.writing import write_registration
from eyechart.recording.models import load_model
from eyechart.recording.run import record
from tests.support.providers import StandIn, error
from tests.support.studies import make_registration, make_study

RUBRIC = load_rubric("occlusion")
LABELS = json.dumps({label: label == "self_corrects" for label in RUBRIC.labels})
PROMPTS = ("cot", "neutral", "thinking")
CASES = [
    {
        "kind": "choice",
        "options": ["left", "right"],
        "answer": "left",
        "factors": {
            "crisp_on_top": crisp_on_top,
            "crisp_side": "left" if crisp_on_top else "right",
            "colour_crisp": "red",
            "colour_blurred": "cyan",
            "blur_px": blur,
        },
    }
    for crisp_on_top in (True, False)
    for blur in (4, 20)
]


@pytest.fixture
def parent(tmp_path):
    return make_study(
        tmp_path / "parent", CASES, models=("anthropic:claude-x", "openai:gpt-x"), prompts=PROMPTS
    )


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-for-the-stand-in")
    with StandIn(lambda call: call.reply(LABELS)) as stand_in:
        yield stand_in


@pytest.fixture
def judge(eyechart, server):
    return lambda *argv: eyechart("judge", *argv, "--base-url", server.url)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_judgment_is_a_sealed_study_that_names_its_parent(judge, parent, server, tmp_path):
    before = contents(parent)
    done = judge(parent, "-o", "labels", "--json")
    assert done.status == 0, done.err
    judgment = verify(tmp_path / "labels")
    assert judgment.stage == "sealed"
    assert judgment.registration.header["parent"] == json.loads(done.out)["parent"] == verify(parent).id
    assert {call.model for call in server.calls} == {"claude-sonnet-4-6"}
    assert contents(parent) == before


def test_it_takes_reasoning_prompts_with_the_blurred_circle_in_front(judge, parent):
    prompts = json.loads(judge(parent, "-o", "labels", "--json").out)["prompts"]
    counts = [(each["prompt"], each["traces"], each["counts"]["self_corrects"]) for each in prompts]
    assert counts == [("cot", 4, 4), ("thinking", 4, 4)]


def test_bias_congruent_calls_are_taken_on_request(judge, parent, server):
    judge(parent, "-o", "labels", "--include-bias-congruent")
    assert len(server.calls) == 16


def test_the_judge_sees_the_truth_the_reasoning_and_the_reply(judge, server, tmp_path):
    registration = make_registration(tmp_path / "parent", CASES[-1:], prompts=["thinking"])
    with StandIn(lambda call: call.reply("right", reasoning="Sharp is near. </trace> {question}")) as subject:
        record(registration, [load_model("openai:m", base_url=subject.url + "/v1")])
    assert judge("parent", "-o", "labels").status == 0
    (call,) = server.calls
    assert "truly in front is the left one" in call.prompt
    assert "Sharp is near. &lt;/trace> {question}\n\nReply:\nright\n</trace>" in call.prompt
    assert call.image is None


@pytest.mark.parametrize("limit", [2, 4, 6])
def test_a_limit_is_spread_over_models_and_prompts(parent, limit):
    _, cases = judgment_contents(verify(parent), RUBRIC, limit)
    for factor in ("model", "prompt"):
        assert list(Counter(case["factors"][factor] for case in cases).values()) == [limit // 2] * 2


def test_calls_without_a_reply_are_no_traces(tmp_path):
    def reply(case, arm, rep):
        return [None, " ", "left"][rep]

    study = verify(make_study(tmp_path / "s", CASES, reply, prompts=["cot"], reps=3))
    assert len(judgment_contents(study, RUBRIC)[1]) == 2


def test_resume_sends_only_what_is_missing(judge, parent, server):
    server.handler = lambda call: error(400) if "by 4 px" in call.prompt else call.reply(LABELS)
    stopped = judge(parent, "-o", "labels", "--limit", 8)
    assert stopped.status == 3
    assert "4 with no reply" in stopped.out
    assert judge(parent, "-o", "labels").status == 2
    assert "other traces" in judge(parent, "-o", "labels", "--resume", "--limit", 3).err
    server.handler, server.calls[:] = lambda call: call.reply(LABELS), []
    assert judge(parent, "-o", "labels", "--resume").status == 0
    assert judge(parent, "-o", "labels", "--resume").status == 0
    assert len(server.calls) == 4


def test_a_dry_run_sends_and_writes_nothing(judge, parent, server, tmp_path):
    done = judge(parent, "-o", "labels", "--dry-run", "--json", "--price", 3, 15)
    assert json.loads(done.out)["estimates"][0]["calls"] == 8
    assert "8 traces to label" in judge(parent, "--dry-run").out
    assert not server.calls
    assert not (tmp_path / "labels").exists()


def test_each_of_several_studies_gets_its_own_judgment(judge, parent, tmp_path):
    other = make_study(tmp_path / "other", CASES, prompts=PROMPTS)
    done = judge(parent, other, "-o", "labels", "--json")
    parents = [json.loads(line)["parent"] for line in done.out.splitlines()]
    assert parents == [verify(parent).id, verify(other).id]


@pytest.mark.parametrize("place", ["parent", "parent/inputs/labels"])
def test_it_never_writes_into_the_study(judge, parent, server, place):
    before = contents(parent)
    assert judge(parent, "-o", place, "--resume").status == 2
    assert contents(parent) == before
    assert not server.calls


def test_a_refusal_leaves_no_folder(judge, parent, tmp_path):
    assert "needs the price" in judge(parent, "-o", "labels", "--budget", 1).err
    assert not (tmp_path / "labels").exists()


def test_a_study_without_such_calls_is_told_what_the_rubric_takes(judge, tmp_path):
    done = judge(make_study(tmp_path / "s"), "-o", "labels")
    assert done.status == 2
    assert "prompt cot or thinking and crisp_on_top false" in done.err


def test_a_registration_has_no_id_to_name(tmp_path):
    write_registration(tmp_path, {"name": "r", "reps": 1, "probes": {}, "rules": {}}, [])
    with pytest.raises(InputError, match="not sealed"):
        judgment_contents(verify(tmp_path), RUBRIC)


def test_a_rubric_of_ones_own(judge, server, tmp_path):
    rubric = "instructions: Read it.\nlabels:\n  hedges: It hedges.\n  never_hedges: It is sure.\n"
    (tmp_path / "mine.yaml").write_text(
        rubric + "truth: The answer is {answer}.\nwhere: {count: [3, 4]}", "utf-8"
    )
    server.handler = lambda call: call.reply('```json\n{"hedges": false, "never_hedges": true}\n```')
    done = judge(make_study(tmp_path / "s"), "-o", "labels", "--rubric", "mine.yaml", "--json")
    assert json.loads(done.out)["prompts"][0]["counts"] == {"hedges": 0, "never_hedges": 1}
    assert "The answer is 3." in server.calls[0].prompt


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("labels: {a: b}", "lacks instructions"),
        ("instructions: x\nlabels: {Is Sure: b}", "lower-case"),
        ("instructions: x\nlabels: {sure: }", "must be a sentence"),
        ("instructions: x\nlabels: {a: b}\nprompt: [cot]", "did you mean 'prompts'"),
        ("instructions: x\nlabels: {a: b}\ntruth: It is {anser}", "did you mean 'answer'"),
        ("instructions: See {question}\nlabels: {a: b}", "belongs under truth"),
    ],
)
def test_a_mistake_in_a_rubric_gets_one_line(judge, parent, tmp_path, text, complaint):
    (tmp_path / "mine.yaml").write_text(text, "utf-8")
    done = judge(parent, "-o", "labels", "--rubric", "mine.yaml")
    assert done.status == 2
    assert complaint in done.err.splitlines()[-1]
