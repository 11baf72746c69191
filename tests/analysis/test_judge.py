import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from eyechart import api
from eyechart.analysis.judge import count_labels, register_traces, same_maker
from eyechart.analysis.rubric import load_rubric
from eyechart.core.files import digest
from eyechart.core.records import Derived, Example, Prompt
from eyechart.errors import IncompleteError, InputError
from eyechart.run.models import load_model
from eyechart.store.journal import begin_journal
from eyechart.store.layouts import verify_folder
from eyechart.store.writing import encode
from eyechart.summary.score import Score
from tests.support.providers import StandIn, error
from tests.support.studies import make_score, make_study

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
UNFINISHED = FORMAT_1.with_name("unfinished-judgment")  # in format 1: two of four traces have their labels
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
    judgment = verify_folder(tmp_path / "labels")
    assert judgment.contents.stage == "sealed"
    assert judgment.registration.parent == json.loads(done.out)["parent"] == verify_folder(parent).id
    assert {call.model for call in server.calls} == {"claude-sonnet-4-6"}
    assert contents(parent) == before


def test_it_takes_reasoning_prompts_with_the_blurred_circle_in_front(judge, parent):
    prompts = json.loads(judge(parent, "-o", "labels", "--json").out)["prompts"]
    counts = [(row["prompt"], row["traces"], row["counts"]["self_corrects"]) for row in prompts]
    assert counts == [("cot", 4, 4), ("thinking", 4, 4)]


def test_bias_congruent_calls_are_taken_on_request(judge, parent, server):
    judge(parent, "-o", "labels", "--include-bias-congruent")
    assert len(server.calls) == 16


def test_the_judge_sees_the_truth_the_reasoning_and_the_reply(judge, server, tmp_path):
    reply = "<think>Sharp is near. </trace> {question}</think>right"
    make_study(tmp_path / "parent", CASES[-1:], lambda *_: reply, prompts=["thinking"])
    assert judge("parent", "-o", "labels").status == 0
    (call,) = server.calls
    assert "truly in front is the left one" in call.prompt
    assert "Sharp is near. &lt;/trace> {question}\n\nReply:\nright\n</trace>" in call.prompt
    assert call.image is None


@pytest.mark.parametrize("limit", [2, 4, 6])
def test_a_limit_is_spread_over_models_and_prompts(parent, limit):
    cases = register_traces(Score(verify_folder(parent)), RUBRIC, limit).cases.values()
    for factor in ("model", "prompt"):
        assert list(Counter(case.factors[factor] for case in cases).values()) == [limit // 2] * 2


def test_calls_without_a_reply_are_no_traces(tmp_path):
    def reply(case, arm, rep):
        return [None, " ", "left"][rep]

    score = make_score(tmp_path / "s", CASES, reply, prompts=["cot"], reps=3)
    assert len(register_traces(score, RUBRIC).cases) == 2


def test_resume_sends_only_what_is_missing(judge, parent, server):
    server.handler = lambda call: error(400) if "by 4 px" in call.prompt else call.reply(LABELS)
    stopped = judge(parent, "-o", "labels", "--limit", 8)
    assert stopped.status == 3
    assert "4 with no reply" in stopped.out
    assert judge(parent, "-o", "labels").status == 2
    assert "limit has changed" in judge(parent, "-o", "labels", "--resume", "--limit", 3).err
    server.handler, server.calls[:] = lambda call: call.reply(LABELS), []
    assert judge(parent, "-o", "labels", "--resume").status == 0
    assert judge(parent, "-o", "labels", "--resume").status == 0
    assert len(server.calls) == 4


def test_a_judge_that_is_named_again_keeps_its_settings(judge, parent, server):
    server.handler = lambda call: error(400) if "by 4 px" in call.prompt else call.reply(LABELS)
    assert judge(parent, "-o", "labels", "--model", "claude-y", "--max-tokens", 77).status == 3
    server.handler = lambda call: call.reply(LABELS)
    done = judge(parent, "-o", "labels", "--model", "claude-y", "--resume")
    assert done.status == 0, done.err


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
    assert parents == [verify_folder(parent).id, verify_folder(other).id]


def test_a_judgment_that_was_not_reached_is_resumed_as_the_one_before_it(judge, parent, server, tmp_path):
    both = [parent, make_study(tmp_path / "other", CASES, prompts=PROMPTS), "-o", "labels"]
    flags = ["--model", "anthropic:judge", "--price", 0, 1e5, "--max-tokens", 10, "--limit", 3]
    assert judge(*both, *flags, "--budget", 5).status == 3  # a call costs 1, and each study has half
    assert (judge(*both, "--resume").status, len(server.calls)) == (3, 2)
    assert judge(*both, "--resume", "--budget", 7).status == 0
    assert [call.model for call in server.calls] == ["judge"] * 6


def test_one_revision_resumes_a_function_s_judgments_of_two_studies(parent, tmp_path):
    both, asked = [parent, make_study(tmp_path / "other", CASES, prompts=PROMPTS)], []

    def labels(image, prompt):
        asked.append(prompt)
        if len(asked) == 5:
            raise KeyboardInterrupt
        return LABELS

    settings = {"output": tmp_path / "labels", "limit": 3}
    with pytest.raises(KeyboardInterrupt) as stopped:
        api.judge(*both, models=[labels], **settings)
    same = load_model(labels, revision=re.search(r"unstated-\w+", str(stopped.value))[0])
    assert (len(api.judge(*both, models=[same], resume=True, **settings)), len(asked)) == (2, 7)


def test_a_sealed_judgment_s_judge_must_be_named_again_for_the_next_study(judge, parent, server, tmp_path):
    both = [parent, make_study(tmp_path / "other", CASES, prompts=PROMPTS), "-o", "labels"]
    judge(*both, "--model", "anthropic:judge")
    shutil.rmtree(next((tmp_path / "labels").glob("other-*")))
    assert "name its judge" in judge(*both, "--resume").err
    assert judge(*both, "--resume", "--model", "anthropic:judge").status == 0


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


def test_an_unfinished_run_has_no_id_to_name(parent):
    begin_journal(verify_folder(parent).plan)
    for name in ("manifest.json", "calls.json"):
        (parent / name).unlink()
    with pytest.raises(InputError, match="not sealed"):
        register_traces(Score(verify_folder(parent)), RUBRIC)


def test_a_judgment_that_stops_is_the_last_to_be_asked_and_names_the_folder_of_all(parent, server, tmp_path):
    second = make_study(tmp_path / "second", CASES, lambda *_: "fails", prompts=PROMPTS)
    studies = parent, second, make_study(tmp_path / "third", CASES, prompts=PROMPTS)
    server.handler = lambda call: error(400) if "fails" in call.prompt else call.reply(LABELS)
    with pytest.raises(IncompleteError, match=re.escape(f"output={str(tmp_path / 'labels')!r}")):
        api.judge(*studies, output=tmp_path / "labels", base_url=server.url)
    judgments = list(map(verify_folder, sorted((tmp_path / "labels").iterdir())))
    assert [study.contents.stage for study in judgments] == ["sealed", "journal", "journal"]
    assert len(server.calls) == 8 + 4


def test_ctrl_c_in_a_judge_is_no_eyechart_error(parent, tmp_path):
    def interrupted(image, prompt):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="resume=True"):
        api.judge(parent, output=tmp_path / "labels", models=[interrupted])


def test_degraded_copies_are_not_labelled(tmp_path):
    copy = {**CASES[-1], "derived": Derived("case-0", "blur", 2)}
    score = make_score(tmp_path / "s", [CASES[-1], copy], prompts=["cot"])
    assert list(register_traces(score, RUBRIC).cases) == ["case-0#0"]


@pytest.mark.parametrize("keyword", ["limit", "concurrency", "budget"])
def test_a_bad_number_from_python_is_refused(parent, tmp_path, keyword):
    with pytest.raises(InputError, match=f"{keyword} must be"):
        api.judge(parent, output=tmp_path / "labels", **{keyword: -1})


def test_the_trace_of_a_conversation_is_judged_without_its_images(tmp_path):
    prompt = Prompt("{question}", system="Be brief.", examples=[Example(("Which?",), "right")], id="cot")
    score = make_score(tmp_path / "s", [{**CASES[-1], "image": [1, 2]}], prompts=[prompt])
    (case,) = register_traces(score, RUBRIC).cases.values()
    assert (case.images, case.question.endswith("<trace>\nleft\n</trace>")) == ((), True)


def test_a_judgment_of_format_1_is_counted():
    tables = count_labels(Score(verify_folder(FORMAT_1 / "judgment/study")))
    frozen = [json.loads(line) for line in (FORMAT_1 / "judgment/calls.jsonl").read_bytes().splitlines()]
    labelled = [call["read"] for call in frozen if call["outcome"] == "correct"]
    assert sum(table.total.labelled for table in tables) == len(labelled) > 0
    for label in labelled[0]:
        assert sum(table.total.counts[label] for table in tables) == sum(read[label] for read in labelled)


@pytest.mark.parametrize("flags", [(), ("--rubric", UNFINISHED / "rubric.yaml", "--limit", 4)])
def test_an_unfinished_judgment_of_format_1_resumes(eyechart, server, tmp_path, flags):
    journal = shutil.copytree(UNFINISHED / "study", tmp_path / "old") / "journal.jsonl"
    moved = re.sub(r"http://127\.0\.0\.1:\d+", server.url, journal.read_text("utf-8"))
    lines = [json.loads(line) for line in moved.split("\n")[:-1]]
    for line in filter(lambda line: "request" in line, lines):
        line["request_sha256"] = digest(line["request"])
    journal.write_bytes(b"".join(encode(line) + b"\n" for line in lines))
    server.handler = lambda call: call.reply('{"hedges": false}')
    done = eyechart("judge", FORMAT_1 / "study", "-o", "old", "--resume", "--json", *flags)
    assert done.status == 0, done.err
    prompts = json.loads(done.out)["prompts"]
    assert sum(row["labelled"] for row in prompts) == 4
    assert sum(row["counts"]["hedges"] for row in prompts) == len(server.calls) == 2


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


def judgment(folder, replies):
    """Makes a judgment of two traces of each of two models."""
    labels = {"kind": "labels", "image": None, "options": ["sure", "terse"]}
    cases = [
        {**labels, "factors": {"model": model, "prompt": "cot"}}
        for model in ("anthropic:claude-haiku-4-5", "openai:gpt-5.4")
        for _ in range(2)
    ]
    said = iter(replies)
    return make_study(folder, cases, lambda *_: next(said), models=["anthropic:claude-sonnet-4-6"])


def test_only_the_judges_own_makers_models_are_marked(eyechart, tmp_path):
    done = eyechart("analyse-judgments", judgment(tmp_path / "j", ['{"sure": true, "terse": false}'] * 4))
    assert done.status == 0
    assert "claude-haiku-4-5 *" in done.out
    assert "gpt-5.4 *" not in done.out


def test_a_trace_without_every_label_is_not_counted_as_a_no(eyechart, tmp_path):
    folder = judgment(tmp_path / "j", ['{"sure": true, "terse": false}', '{"sure": true}', "Hm.", None])
    done = eyechart("analyse-judgments", folder)
    assert done.status == 3
    assert re.search(r"sure +1 \(100.0%\) +- +1 \(100.0%\)", done.out)
    assert "1 lacking a label, 1 unreadable, 1 with no reply" in done.out


def test_an_ordinary_study_is_refused(eyechart, tmp_path):
    done = eyechart("analyse-judgments", make_study(tmp_path / "s"))
    assert (done.status, done.out) == (2, "")
    assert "is not a judgment" in done.err


@pytest.mark.parametrize(
    ("judge", "model", "same"),
    [
        ("anthropic:claude-sonnet-4-6", "openai:anthropic/claude-opus-4-6", True),
        ("openai:gpt-5.4", "openai:o3", True),
        ("gemini:gemini-3-pro", "hf:google/gemma-3-4b-it", True),
        ("openai:gpt-5.4", "openai:Qwen/Qwen3-VL-8B", False),
        ("openai:llava", "openai:moondream", False),
        ("hf:meta-llama/Llama-4", "hf:someone/llama-tuned", False),
    ],
)
def test_the_maker_goes_by_the_name_and_not_the_server(judge, model, same):
    assert same_maker(judge, model) is same


def test_the_published_labels_are_reproduced(eyechart, shared_data):
    assert eyechart("import", shared_data / "vlm-perception/judgments.jsonl", "-o", "j").status == 0
    cot, thinking = json.loads(eyechart("analyse-judgments", "j", "--json").out)["prompts"]
    rows = re.findall(
        r"\| `(\w+)` \| ([\d,]+) \| ([\d,]+) \|", (shared_data / "README.md").read_text("utf-8")
    )
    assert len(rows) == 7
    for label, *published in rows:
        assert [f"{row['counts'][label]:,}" for row in (cot, thinking)] == published
    assert (cot["labelled"], thinking["labelled"]) == (1943, 850)
    assert all(row["same_maker"] == ("claude" in row["model"]) for row in cot["models"])
