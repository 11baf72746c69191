import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from eyechart.errors import InputError
from eyechart.sources.logs import disagreements, import_study
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.summary.score import Score

CONDITION = {
    "model": "gpt-5.4",
    "prompt_id": "neutral",
    "crisp_on_top": True,
    "colour_crisp": "red",
    "colour_blurred": "cyan",
}
TRIAL = {
    **CONDITION,
    "crisp_side": "left",
    "correct_answer": "left",
    "prompt": "Which, left or right?",
    "raw_response": ' {"answer": "left"}\n',
}
UNDER = {**TRIAL, "crisp_on_top": False, "correct_answer": "right"}
JUDGED = {
    **CONDITION,
    "blur_px": 4,
    "trace_text": "Sharp, so near.",
    "error": None,
    "judgment": {"a_b": True},
}


def write_jsonl(rows):
    Path("r.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return "r.jsonl"


def write_csv(rows, above="", encoding="utf-8", **dialect):
    with open("r.csv", "w", encoding=encoding, newline="") as file:
        file.write(above)
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return "r.csv"


def calls(eyechart):
    return [json.loads(line) for line in eyechart("score", "s", "--calls").out.splitlines()]


def test_an_import_says_so_and_makes_up_no_request_or_image(eyechart):
    imported = eyechart("import", write_jsonl([TRIAL, UNDER]), "-o", "s")
    assert (imported.status, imported.out.splitlines()[-1]) == (0, "1 of 2 answers matched")
    assert "imported, and not pre-registered" in imported.out
    assert "cannot apply" in eyechart("verify", "s").out
    study = verify_folder(Path("s"))
    stored = [(record["request"], record["response"]) for _, record in stored_calls(study)]
    assert (stored, study.registration.images()) == ([(None, {"row": TRIAL}), (None, {"row": UNDER})], [])


def test_the_cases_are_the_conditions(eyechart):
    eyechart("import", write_jsonl([TRIAL, {**TRIAL, "blur_px": 4}, {**TRIAL, "blur_px": 20}]), "-o", "s")
    made = [(call["model"], call["factors"]["blur_px"], call["rep"]) for call in calls(eyechart)]
    assert made == [("openai:gpt-5.4", 4, 0), ("openai:gpt-5.4", 20, 0), ("openai:gpt-5.4", 20, 1)]


def test_unequal_trials_are_shown_with_both_accuracies(eyechart):
    out = eyechart("import", write_jsonl([TRIAL] * 3 + [UNDER]), "-o", "s").out
    assert "75.0% pooled and 50.0% with cells weighted equally" in out


def test_a_failed_call_is_an_error_and_an_empty_reply_is_unreadable(eyechart):
    changes = [{"raw_response": ""}, {"raw_response": None}, {"error": "timed out"}]
    assert eyechart("import", write_jsonl([{**TRIAL, **change} for change in changes]), "-o", "s").status == 3
    assert [call["outcome"] for call in calls(eyechart)] == ["unreadable", "error", "error"]


def test_a_trace_is_kept_and_never_read_as_the_answer(eyechart):
    eyechart("import", write_jsonl([{**TRIAL, "reasoning_trace": '"answer": "right"'}]), "-o", "s")
    assert next(stored_calls(verify_folder(Path("s"))))[0].response.reasoning == '"answer": "right"'
    assert calls(eyechart)[0]["outcome"] == "correct"


def test_the_files_own_verdict_is_not_trusted(eyechart):
    imported = eyechart("import", write_jsonl([{**UNDER, "correct": True}]), "-o", "s")
    assert ("0 of 1" in imported.out, "disagrees with its reply in 1 row" in imported.err) == (True, True)


def test_a_prompt_whose_text_changed_is_two_prompts(eyechart):
    eyechart("import", write_jsonl([TRIAL, {**TRIAL, "prompt": "Which?"}]), "-o", "s")
    prompts = verify_folder(Path("s")).registration.sources["occlusion"].prompts.values()
    assert {each.id: each.template for each in prompts} == {"neutral": TRIAL["prompt"], "neutral#2": "Which?"}


def test_repeated_rows_are_pointed_out(eyechart, caplog):
    eyechart("import", write_jsonl([{**TRIAL, "timestamp": "2026-01-01T00:00:00"}] * 2), "-o", "s")
    assert "identical to an earlier row: 1 row" in caplog.text


def test_reread_lists_the_calls_that_move(eyechart):
    mended = '{"answer": "right"}\nWait, I need to correct that.\n{"answer": "left"}'
    eyechart("import", write_jsonl([{**TRIAL, "raw_response": mended}, UNDER]), "-o", "s")
    reread = json.loads(eyechart("score", "s", "--reread", "--json").out)
    assert [(call["registered_outcome"], call["outcome"]) for call in reread["moved"]] == [
        ("wrong", "correct")
    ]
    assert "not the registered reading" in eyechart("score", "s", "--reread").out


def test_the_same_file_gives_the_same_id_and_another_study_is_not_replaced(eyechart):
    for number, folder in enumerate(("a", "b", "a")):
        renamed = Path(write_csv([TRIAL, UNDER])).rename(f"results ({number}).csv")
        assert eyechart("import", renamed, "-o", folder).status == 0
    assert eyechart("import", write_csv([TRIAL]), "-o", "a").status == 2
    assert verify_folder(Path("a")).id == verify_folder(Path("b")).id


@pytest.mark.parametrize(
    "saved", [{}, {"delimiter": ";", "encoding": "utf-8-sig"}, {"delimiter": "\t", "above": "Results\n\n"}]
)
def test_a_csv_saved_again_keeps_each_reply_whole(eyechart, saved):
    long = {**UNDER, "raw_response": " x" * 100_000 + " right"}
    assert eyechart("import", write_csv([TRIAL, long], **saved), "-o", "s").status == 0
    assert [call["reply"] for call in calls(eyechart)] == [TRIAL["raw_response"], long["raw_response"]]


def test_every_bad_row_is_listed_and_nothing_is_written(eyechart):
    changes = [
        {"crisp_on_top": "maybe"},
        {},
        {"correct_answer": "right"},
        {"colour_crisp": "red."},
        {"blur_px": "big"},
    ]
    refused = eyechart("import", write_jsonl([{**TRIAL, **change} for change in changes]), "-o", "s")
    assert [line.split(":")[0].strip() for line in refused.err.splitlines()[1:]] == [
        f"line {number}" for number in (1, 3, 4, 5)
    ]
    assert (refused.status, Path("s").exists()) == (2, False)


@pytest.mark.parametrize(
    "data",
    [b"", b"a,b\n1,2\n", b"model,prompt_id\n", b'model,prompt_id\na,"b', b'{"model": ', b"[1]", b"\xff"],
)
def test_a_file_of_another_kind_gets_one_line(eyechart, data):
    Path("r").write_bytes(data)
    refused = eyechart("import", "r", "-o", "s")
    assert (refused.status, refused.err.count("\n")) == (2, 1)


def test_another_encoding_is_named(eyechart):
    refused = eyechart("import", write_csv([{**TRIAL, "prompt": "Où?"}], encoding="cp1252"), "-o", "s")
    assert "line 2: the encoding is not UTF-8" in refused.err


def test_judgments_are_a_study_of_their_own(eyechart):
    failed = {**JUDGED, "error": "rate limit", "judgment": None}
    assert eyechart("import", write_jsonl([JUDGED, failed]), "-o", "s").status == 3
    assert verify_folder(Path("s")).registration.parent is None
    labelled, lost = calls(eyechart)
    assert (labelled["model"], labelled["read"]) == ("anthropic:claude-sonnet-4-6", {"a_b": True})
    assert (labelled["factors"]["model"], labelled["factors"]["prompt"]) == ("openai:gpt-5.4", "neutral")
    assert lost["outcome"] == "error"


def test_a_judges_row_says_nothing_of_its_own_outcome(eyechart):
    import_study(Path(write_jsonl([{**JUDGED, "correct": False}])), Path("s"))
    assert disagreements(Score(verify_folder(Path("s")))) == 0


@pytest.mark.parametrize(
    ("name", "full"),
    [
        ("claude-x", "anthropic:claude-x"),
        ("sie:a/b", "sie:a/b"),
        ("Qwen/Qwen3-VL", "hf:Qwen/Qwen3-VL"),
        ("llava:7b", "unknown:llava:7b"),
    ],
)
def test_no_provider_is_made_up(eyechart, name, full):
    import_study(Path(write_jsonl([{**TRIAL, "model": name}])), Path("s"))
    assert verify_folder(Path("s")).calls[0].model == full


def test_importing_into_an_import_of_format_1_is_refused_and_leaves_it_as_it_is(tmp_path):
    frozen = Path(__file__).parents[1] / "fixtures/imported-trials"
    shutil.copytree(frozen / "study", tmp_path / "s")
    with pytest.raises(InputError, match="another folder"):
        import_study(frozen / "trials.csv", tmp_path / "s")
    assert verify_folder(tmp_path / "s").id == verify_folder(frozen / "study").id


def test_the_published_results_give_the_published_figures(shared_data, tmp_path):
    import_study(shared_data / "vlm-perception/results.csv", tmp_path)
    study = verify_folder(tmp_path)
    result = Score(study)
    tally = result.headline
    assert (tally.correct, tally.planned, disagreements(result)) == (5131, 9000, 0)
    assert (round(tally.accuracy, 3), round(tally.equal_weight_accuracy, 3)) == (0.570, 0.525)
    by_top = tally.counts(lambda call: call.case.factors["crisp_on_top"])
    assert by_top == {True: [4745, 4969], False: [386, 4031]}
    cells = tally.counts(lambda call: (call.model, call.prompt, call.case.id))
    assert Counter(trials for _, trials in cells.values()) == {2: 469, 3: 2062, 4: 469}
    reread = Score(study, reread=True).headline
    moved = sum(new.outcome != old.outcome for new, old in zip(reread, tally))
    assert (reread.correct, moved) == (5136, 5)


def test_the_published_judgments_give_the_published_counts(shared_data, tmp_path):
    import_study(shared_data / "vlm-perception/judgments.jsonl", tmp_path)
    counts = {"cot": Counter(), "thinking": Counter()}
    for scored in Score(verify_folder(tmp_path)).headline:
        counts[scored.call.case.factors["prompt"]].update({"traces": 1, **scored.read})
    assert list(counts["cot"].values()) == [1943, 367, 198, 0, 1411, 113, 39, 13]
    assert list(counts["thinking"].values()) == [850, 227, 112, 2, 815, 174, 165, 58]


def test_a_column_called_correct_is_the_mark_whatever_stands_beside_it(eyechart):
    Path("t.csv").write_text("index,question,answer,prediction,correct,score\n1,How many?,7,7,true,0.93\n")
    assert "1 of 1 answers matched" in eyechart("import", "t.csv", "--model", "m", "-o", "s").out


def test_a_reply_without_an_expected_answer_keeps_its_mark_when_it_is_read_again(eyechart):
    Path("t.csv").write_text("id,question,answer,reply,correct\n1,How many?,,7,true\n2,How many?,4,3,true\n")
    eyechart("import", "t.csv", "--model", "m", "-o", "s")
    assert "1 of 2 answers matched" in eyechart("score", "s", "--reread").out
