import json
import re

import pytest

from eyechart.analysis.judging.frequencies import same_maker
from tests.support.studies import make_study


def judgment(folder, replies):
    """Two traces of each of two models."""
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
        assert [f"{each['counts'][label]:,}" for each in (cot, thinking)] == published
    assert (cot["labelled"], thinking["labelled"]) == (1943, 850)
    assert all(each["same_maker"] == ("claude" in each["model"]) for each in cot["models"])
