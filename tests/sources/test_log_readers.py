"""The files in written_logs were written by Inspect AI and lmms-eval: see benchmarks/logs/write.py."""

import csv
import gzip
import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from eyechart.errors import InputError
from eyechart.sources import logs
from eyechart.sources.logs import import_study, inspect_ai
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.summary.score import Score

WRITTEN = Path(__file__).with_name("written_logs")
[DOTS], [LETTERED] = WRITTEN.glob("*_dots.jsonl"), WRITTEN.glob("*_lettered.jsonl")
ROW = {"id": "a", "question": "How many?", "answer": 3, "reply": "three"}
SAMPLE = {"doc_id": 0, "target": "B", "filtered_resps": "B", "input": "Which?\n(A) x\n(B) y"}
SHEET = {"index": 1, "question": "Which?", "A": "cat", "B": "dog", "answer": "B", "prediction": "B. dog"}


@pytest.fixture(autouse=True)
def _in_scratch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def imported(path, folder="s", **options):
    import_study(Path(path), Path(folder), **options)
    return Score(verify_folder(Path(folder)))


def outcomes(score):
    return [each.outcome for each in score.scored]


def cases(score):
    return list(score.study.registration.cases.values())


def notes(score):
    return " ".join(score.study.registration.imported.get("notes", ()))


def stored_text():
    return "".join(file.read_text(encoding="utf-8") for file in Path("s").rglob("*.json"))


def jsonl(*rows, name="r.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return name


def sheet(name, *rows):
    book, header = openpyxl.Workbook(), list(dict.fromkeys(key for row in rows for key in row))
    for cells in (header, *([row.get(key) for key in header] for row in rows)):
        book.active.append(cells)
    Path(name).parent.mkdir(exist_ok=True)
    book.save(name)
    return name


def edited_log(change):
    log = json.loads((WRITTEN / "epochs.json").read_bytes())
    change(log)
    Path("log.json").write_text(json.dumps(log), encoding="utf-8")
    return "log.json"


@pytest.mark.parametrize(
    ("file", "kind", "tally", "reported", "reread"),
    [
        (WRITTEN / "match.eval", "count", (2, 4), "accuracy 0.5", 3),
        (WRITTEN / "choice.eval", "letter", (1, 4), "accuracy 0.25", 3),
        (WRITTEN / "epochs.json", "count", (4, 8), "accuracy 0.5", 6),
        (WRITTEN / "errored.eval", "count", (1, 4), "accuracy 0.3333", 2),
        (DOTS, "count", (2, 4), "exact_match 0.5", 3),
        (LETTERED, "letter", (2, 4), "dots_accuracy 0.5", 3),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_tools_own_log_gives_its_tally_and_can_be_read_again(file, kind, tally, reported, reread):
    score = imported(file)
    assert (score.headline.correct, score.headline.planned) == tally
    assert {case.targets[0].kind for case in cases(score)} == {kind}
    assert reported in notes(score)
    assert Score(score.study, reread=True).headline.correct == reread
    assert [word for word in ("base64", ".png", "127.0.0.1", "key-that") if word in stored_text()] == []


def test_an_inspect_sample_keeps_its_id_question_usage_and_latency():
    call = imported(WRITTEN / "match.eval").study.calls[-1]
    assert call.response.marked == (True, 3)
    assert (call.case.id, call.case.question) == ("red", "How many red dots are there?")
    assert (call.model, call.case.system, call.case.factors) == (
        "loopback:stand-in",
        "Be brief.",
        {"many": True},
    )
    assert (call.response.input_tokens, call.response.output_tokens, call.duration_ms > 0) == (90, 4, True)


def test_a_failed_sample_is_an_error_and_the_difference_is_named():
    score = imported(WRITTEN / "errored.eval")
    assert (outcomes(score)[0], "leaves 1 failed sample out" in notes(score)) == ("error", True)


def test_another_scorer_can_be_chosen_and_partial_credit_is_named():
    def halve(log):
        for sample in log["samples"]:
            sample["scores"]["f1"]["value"] /= 2

    first, second = imported(edited_log(halve)), imported("log.json", "t", columns={"correct": "f1"})
    assert (first.headline.correct, second.headline.correct) == (4, 0)
    assert ("takes another: f1" in notes(first), "takes the max" in notes(first)) == (True, True)
    assert "4 calls; the mean score is 0.25" in notes(second)
    with pytest.raises(InputError, match="unknown score 'f2'"):
        imported("log.json", "u", columns={"correct": "f2"})


def test_a_sample_without_a_score_is_read_and_one_without_a_target_keeps_its_mark():
    def change(log):
        for sample in log["samples"]:
            if sample["id"] == "blue":
                sample["scores"]["includes"]["value"] = float("nan")
            if sample["id"] == "red":
                sample["target"] = ""

    score = imported(edited_log(change))
    assert (score.headline.correct, "2 calls without a mark" in notes(score)) == (6, True)
    assert "no expected answer for 1 case" in notes(score)


def test_the_log_of_a_killed_run_is_read_and_says_so():
    zipfile = inspect_ai.zipfile
    with zipfile.ZipFile(WRITTEN / "choice.eval") as whole, zipfile.ZipFile("killed.eval", "w") as killed:
        for name in ("_journal/start.json", "samples/red_epoch_1.json"):
            killed.writestr(name, whole.read(name))
    score = imported("killed.eval")
    assert (score.study.calls[0].response.marked, "status is started" in notes(score)) == ((True, "C"), True)


@pytest.mark.parametrize("file", [WRITTEN / "match.eval", WRITTEN / "epochs.json"], ids=["eval", "json"])
def test_a_gzipped_log_is_the_same_study_and_one_cut_short_is_refused(file):
    Path("whole.gz").write_bytes(gzip.compress(file.read_bytes()))
    assert imported("whole.gz").study.id == imported(file, "t").study.id
    for data in (file.read_bytes(), Path("whole.gz").read_bytes()):
        Path("cut").write_bytes(data[:-500])
        with pytest.raises(InputError, match=r"^cut: .*cut short"):
            imported("cut", "u")


def test_archives_have_a_limit(monkeypatch):
    monkeypatch.setattr(logs, "MOST_MEGABYTES", 1)
    monkeypatch.setattr(inspect_ai, "MOST_UNPACKED_GIGABYTES", 0)
    Path("big.gz").write_bytes(gzip.compress(b" " * (2 << 20)))
    for file in ("big.gz", WRITTEN / "match.eval"):
        with pytest.raises(InputError, match="unpacks to more than the limit"):
            imported(file)


def test_lmms_evals_model_is_in_the_file_beside_it_or_else_is_given():
    assert imported(DOTS).study.calls[0].model == "stand-in"
    score = imported(shutil.copy(LETTERED, "."), "t", model="gpt-5.4")
    assert (score.study.calls[0].model, cases(score)[0].source) == ("openai:gpt-5.4", "dots_lettered")
    assert (cases(score)[0].id, cases(score)[0].question.count("A. 1")) == ("red", 1)


@pytest.mark.parametrize(
    ("metrics", "marked"),
    [
        ({"mmmu_acc": {"id": "v1", "answer": "B", "parsed_pred": ["A"]}}, (False, "A")),
        ({"blink_acc": {"pred_parsed": "A", "is_correct": False}}, (False, "A")),
        ({"resps": [["It is B"]], "filtered_resps": ["B"], "exact_match": 1.0}, (True, "B")),
        ({"gpt_eval_score": {"index": 4, "answer": "B", "prediction": "B"}}, None),
        ({"wer": 0.0}, None),
    ],
)
def test_the_shapes_of_lmms_evals_metrics(metrics, marked):
    [call] = imported(jsonl({**SAMPLE, **metrics})).study.calls
    assert (call.response.marked, call.case.targets[0].options) == (marked, ("x", "y"))


def test_lmms_evals_failed_request_is_an_error_and_likelihoods_are_refused():
    failed = "[LMMS_EVAL_REQUEST_FAILED after 5 retries] Error code: 401 - bad key sk-secret"
    assert outcomes(imported(jsonl({**SAMPLE, "filtered_resps": failed, "exact_match": 0}))) == ["error"]
    assert "sk-secret" not in stored_text()
    with pytest.raises(InputError, match="log-likelihoods"):
        imported(jsonl({**SAMPLE, "filtered_resps": [["-1.5", "False"], ["-0.2", "True"]]}), "t")


def test_a_vlmevalkit_sheet_is_scored_by_its_hits():
    rows = (
        {**SHEET, "hit": 0, "log": "Match Log: Z", "source": "web", "image_path": "/home/me/1.jpg"},
        {**SHEET, "index": 2, "hit": 1},
        {**SHEET, "index": 3, "hit": 0, "prediction": "Failed to obtain answer via API."},
    )
    score = imported(sheet("my_vlm/my_vlm_MMStar_openai_result.xlsx", *rows))
    assert outcomes(score) == ["wrong", "correct", "error"]
    assert (list(score.groups), "/home" in stored_text()) == ([("my_vlm", "MMStar", "default")], False)
    assert (cases(score)[0].id, cases(score)[0].question) == ("1", "Which?\nA. cat\nB. dog")


def test_vlmevalkits_rotations_share_a_cluster():
    score = imported(sheet("m/m_MMBench_DEV_EN.xlsx", SHEET, {**SHEET, "index": 1_000_001}))
    assert ([case.cluster for case in cases(score)], outcomes(score)) == (["1", "1"], ["correct"] * 2)


@pytest.mark.parametrize(("dataset", "correct"), [("DocVQA_VAL", 1), ("ChartQA_TEST", 2), ("TextVQA_VAL", 1)])
def test_vlmevalkits_matches_are_summed_as_its_dataset_sums_them(dataset, correct):
    row = {"question": "What?", "answer": "['a', 'b']", "prediction": "a"}
    rows = ({**row, "index": at, "eval_match": match} for at, match in enumerate(("[0.0, 1.0]", "[1, 1]")))
    assert imported(sheet(f"m/m_{dataset}_results.xlsx", *rows)).headline.correct == correct


def test_a_table_has_models_prompts_and_reps():
    rows = [{**ROW, "model": model, "prompt": prompt} for model in ("gpt-5.4", "mine") for prompt in "ab"]
    score = imported(jsonl(*rows, rows[0]))
    planned = {(model, prompt): tally.planned for (model, _, prompt), tally in score.groups.items()}
    assert planned == {
        ("mine", "a"): 1,
        ("mine", "b"): 1,
        ("openai:gpt-5.4", "a"): 2,
        ("openai:gpt-5.4", "b"): 1,
    }
    assert (len(cases(score)), score.headline.correct) == (1, 5)


def test_peoples_answers_keep_no_name_or_path(caplog):
    with open("r.csv", "w", encoding="cp1252", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerow(["Participant", "Image", "Question", "Answer", "Said", "Size"])
        for who in ("Zoë", "Bob"):
            writer.writerows([who, f"C:\\me\\{n}.png", "How many?", 2, n, "big"] for n in (2, 3))
    score = imported("r.csv", model="people", encoding="windows-1252", columns={"reply": "Said"})
    assert outcomes(score) == ["correct", "correct", "wrong", "wrong"]
    assert (cases(score)[0].factors, "participant" in caplog.text) == ({"size": "big"}, True)
    assert [word for word in ("Bob", ".png") if word in stored_text()] == []
    kept = imported(
        "r.csv", "t", encoding="windows-1252", columns={"reply": "Said"}, keep_columns=["Participant"]
    )
    assert next(stored_calls(kept.study))[1]["response"]["row"]["columns"] == {"participant": "Zoë"}


def test_marks_win_and_a_call_without_one_is_read():
    marks = [False, "TRUE", "", "NA", 0.5]
    score = imported(jsonl(*({**ROW, "id": at, "correct": mark} for at, mark in enumerate(marks))))
    assert outcomes(score) == ["wrong", "correct", "correct", "correct", "wrong"]


def test_scores_on_another_scale_are_no_marks():
    score = imported(jsonl({**ROW, "correct": 0}, {**ROW, "reply": "4", "correct": 7}))
    assert (outcomes(score), "not from 0 to 1" in notes(score)) == (["correct", "wrong"], True)


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"answer": "40,000", "reply": "40,000"}, "could be 40 or 40000"),
        ({"answer": "9", "options": "3|3|9", "reply": "9"}, "an option is listed twice"),
        ({"answer": "CC", "kind": "letter", "options": "x|y", "reply": "CC"}, "the answer must be"),
    ],
)
def test_an_answer_that_no_kind_fits_is_compared_as_text_with_a_note(odd, cause):
    score = imported(jsonl(ROW, {**ROW, "id": "b", "question": "Which?", **odd}))
    assert outcomes(score) == ["correct", "correct"]
    assert "as text; line 2" in notes(score) and cause in notes(score)


def test_a_row_that_holds_no_call_is_left_out_and_an_odd_mark_is_no_mark():
    marked = {**ROW, "correct": False}
    score = imported(jsonl(marked, {**marked, "id": "b"}, {**ROW, "id": "c", "correct": "?"}, 7))
    assert outcomes(score) == ["wrong", "wrong", "correct"]
    assert "1 row left out" in notes(score) and "1 call without a mark" in notes(score)


def test_a_file_with_neither_answers_nor_marks_is_refused():
    with pytest.raises(InputError, match="no expected answers and no marks"):
        imported(jsonl({**ROW, "answer": None}))


def test_a_prompt_column_that_differs_for_each_case_is_no_prompt():
    rows = [
        {**SHEET, "index": n, "question": f"Bay {n}?", "prompt": f"Bay {n}? A {n} B dog"} for n in range(3)
    ]
    assert len(imported(sheet("m/m_Bays.xlsx", *rows)).groups) == 1
    both = [{**row, "prompt": f"{row['question']} {end}"} for row in rows for end in ("Think.", "Be brief.")]
    assert len(imported(sheet("m/m_Twice.xlsx", *both), "t").groups) == 2


def test_options_that_are_only_in_the_picture_are_letters():
    rows = [
        {**ROW, "id": x, "question": "Which tile?", "answer": x, "reply": f"It is {x}, as shown."}
        for x in "AC"
    ]
    score = imported(jsonl(*rows))
    assert outcomes(score) == ["correct"] * 2
    assert cases(score)[0].targets[0].kind == "letter" and cases(score)[0].question == "Which tile?"


def test_a_mark_alone_gives_no_character_error_rate():
    score = imported(jsonl({**ROW, "answer": "Exit", "reply": "Exit", "correct": True}))
    assert score.headline.character_error_rate is None


def test_an_import_takes_harder():
    score = imported(jsonl(*({**ROW, "id": n, "difficulty": n} for n in (4, 8))), harder="lower")
    assert [source.harder for source in score.study.registration.sources.values()] == ["lower"]


@pytest.mark.parametrize(
    ("name", "cause"), [("ChartQA_TEST", "within 5%"), ("OCRBench", "contains"), ("POPE", "its categories")]
)
def test_a_benchmark_that_its_tool_scores_otherwise_has_a_note(name, cause):
    assert cause in notes(imported(sheet(f"m/m_{name}.xlsx", SHEET)))


def test_rotations_in_a_log_are_clustered_and_noted():
    rows = [{**SAMPLE, "doc_id": n, "submission": {"index": 7 + n * 10**6}} for n in range(2)]
    score = imported(jsonl(*rows, name="20260101_120000_samples_mmbench_en_dev.jsonl"))
    assert {case.cluster for case in cases(score)} == {"7"}
    assert "only in every rotation" in notes(score)


def test_samples_that_inspect_left_unscored_are_noted():
    document = json.loads((WRITTEN / "epochs.json").read_bytes())
    for score in document["samples"][0]["scores"].values():
        score["value"] = float("nan")
    Path("log.json").write_text(json.dumps(document), encoding="utf-8")
    assert "leaves 1 unscored sample out" in notes(imported("log.json"))


def test_one_id_for_two_questions_makes_two_cases():
    assert [case.id for case in cases(imported(jsonl(ROW, {**ROW, "answer": 4})))] == ["a", "a#2"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({**ROW, "correct": "B"}, "--column answer=correct"),
        ({"question": "?", "answer": 1}, "has no column 'reply'"),
        ({"question": "?", "answer": 1, "response": "1", "output": "2"}, "could each be the reply"),
        ({"question": "?", "reply": "1"}, "has no column 'answer'"),
        ({"results": {}}, "only lmms-eval's totals"),
    ],
)
def test_a_table_that_cannot_be_used_gets_its_cause(row, cause):
    Path("r.gz").write_bytes(gzip.compress(json.dumps(row).encode()))
    with pytest.raises(InputError, match=cause) as refused:
        imported("r.gz")
    assert (str(refused.value).startswith("r.gz"), Path("s").exists()) == (True, False)


@pytest.mark.slow
def test_the_published_replies_give_mmmu_pros_figure(shared_data):
    score = imported(shared_data / "real-replies/published.jsonl.gz")
    tally = score.groups["openai:gpt-4o_standard_cot", "mmmu-pro", "default"]
    assert (tally.correct, tally.planned) == (952, 1729)
