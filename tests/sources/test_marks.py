"""From a row as people write it, and a reply, to the mark and the figures."""

import json
from pathlib import Path

import pytest

from eyechart.errors import InputError
from eyechart.sources.logs import import_study
from eyechart.sources.spec import TableSource
from eyechart.store.layouts import verify_folder
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from eyechart.summary.views import further_figures

REAL = Path(__file__).parents[3] / "shared/data/real-files"
TEA, BUN, JAM = ({"name": name, "qty": qty} for name, qty in (("tea", 2), ("bun", 1), ("jam", 1)))
LEFT, RIGHT = [0, 0, 400, 400], [500, 500, 900, 900]


@pytest.fixture
def marked(tmp_path):
    def score(*rows, **options):
        rows = [{"id": at, "question": "What is it?", **row} for at, row in enumerate(rows)]
        (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        folder = tmp_path / f"s{len(list(tmp_path.iterdir()))}"
        import_study(tmp_path / "r.jsonl", folder, model="m", **options)
        found = Score(verify_folder(folder))
        assert not any("no kind fits" in note for note in found.caveats)
        return found

    return score


@pytest.mark.parametrize(
    ("row", "right", "not_right"),
    [
        ({"answer": "12.50"}, ["$12.50", "RM12.50"], ["-$12.50", "(12.50)", "12.50-"]),
        ({"answer": "(12.50)"}, ["-12.5", "($12.50)"], ["12.50"]),
        ({"answer": "$8,340"}, ["$8,340.00", "8340", "USD 8 340"], ["€8,340", "$8.34", "-$8,340"]),
        ({"answer": "1.234,50 €", "kind": "number"}, ["EUR 1,234.50", "1234.5 euros"], ["£1,234.50"]),
        ({"answer": "USD 5", "tolerance": "10%"}, ["$5.50"], ["C$5", "$5.51"]),
        ({"answer": "Rp 25.000"}, ["25,000", "IDR 25.000"], ["25"]),
        ({"answer": "R$ 1.234,56"}, ["1234.56 BRL"], ["US$1234.56", "1234.56 TRY", "1234.56 cents"]),
        ({"answer": "Euro 2024"}, ["euro 2024"], ["2024"]),
        ({"answer": "$3.459"}, ["3.459"], ["3459"]),
        ({"answer": "5 pounds"}, ["5 Pounds"], ["5 kg"]),
        ({"answer": {"n": 5}}, [{"n": "5"}, {"n": "5 kg"}], [{"n": "5k"}, {"n": "A-5"}, {"n": "5 million"}]),
        ({"answer": {"ref": "4711"}}, [{"ref": 4711}], [{"ref": "INV-4711-B"}]),
        ({"answer": {"build": "1.10"}}, [{"build": "1.10"}], [{"build": "1.1"}]),
        ({"answer.version": "1.10"}, [{"version": "1.10"}], [{"version": "1.1"}]),
        ({"answer": {"total": "9.00"}}, [{"total": 9}, {"total": "RM 9.00"}], [{"total": "-9.00"}]),
        (
            {"answer": {"date": "22 MAR 18"}},
            [{"date": "22 Mar 18"}, {"date": "2018-03-22"}],
            [{"date": "22 Mar 19"}],
        ),
        ({"answer": {"time": "9:30"}}, [{"time": "09:30"}], [{"time": "21:30"}]),
        ({"question": "What time is printed?", "answer": "9:30"}, ["9:30 AM"], ["21:30", "9:30 pm"]),
        ({"question": "When is it printed?", "answer": "9:30 PM", "kind": "time"}, ["21:30"], ["9:30"]),
        ({"question": "When does it leave?", "answer": "21:30", "kind": "time"}, ["9:30 pm"], ["9:30 am"]),
        (
            {"question": "Read the receipt.", "answer": {"at": "9:30"}, "kind.at": "time"},
            [{"at": "9:30"}],
            [{"at": "21:30"}],
        ),
        (
            {"answer": [{"label": "a", "box": LEFT}], "kind.box": "box", "coordinates": "xy-1000"},
            [[{"label": "a", "box": [0, 0, 400, 390]}]],
            [[{"label": "b", "box": LEFT}]],
        ),
        ({"question": "What time does the clock show?", "answer": "9:30"}, ["21:30"], ["9:35"]),
        (
            {"question": "Date of birth?", "answer": "04/03/65", "date_order": "day-first"},
            ["1965-03-04", "04/03/65"],
            ["2065-03-04"],
        ),
        ({"question": "Date of birth?", "answer": "4 Mar 38"}, ["March 4, 1938"], ["2038-03-04"]),
        ({"question": "Expiry date?", "answer": "4 Mar 38"}, ["2038-03-04"], ["1938-03-04"]),
        ({"answer": ["90 kcal", "377 kJ", "90kcal", "377kJ"]}, ["90 kcal", "377kJ"], ["91 kcal"]),
        ({"answer": ["pear"] * 9 + ["apple"]}, ["pear"], ["apple"]),
        ({"answer": [TEA, BUN]}, [[BUN, TEA]], [[TEA], [TEA, TEA], [TEA, BUN, BUN]]),
        ({"answer": [TEA, BUN], "order": "fixed"}, [[TEA, BUN]], [[BUN, TEA]]),
        ({"answer": {"tags": ["a", "b"]}}, [{"tags": ["a", "b"]}], [{"tags": ["b", "a"]}]),
        ({"answer": ["a", "b"], "order": "any"}, [["b", "a"]], [["a", "a"]]),
        (
            {"answer": [{"of": [TEA, BUN]}, {"of": [JAM]}]},
            [[{"of": [JAM]}, {"of": [BUN, TEA]}]],
            [[{"of": [BUN]}, {"of": [JAM, TEA]}]],
        ),
        ({"answer": [LEFT, RIGHT], "coordinates": "xy-1000"}, [[RIGHT, LEFT]], [[LEFT], [LEFT, LEFT], []]),
        ({"answer": [LEFT, RIGHT], "kind": "boxes", "order": "fixed"}, [[LEFT, RIGHT]], [[RIGHT, LEFT]]),
        ({"answer": [], "kind": "boxes"}, [[], "There are none."], [[LEFT]]),
        ({"answer": RIGHT, "kind": "point"}, [[600, 600, 700, 700]], [[0, 0, 600, 600]]),
        (
            {"answer": [100, 500, 200, 900], "kind": "box", "coordinates": "yx-1000"},
            [{"xmin": 500, "ymin": 100, "xmax": 900, "ymax": 200}, [100, 500, 200, 900]],
            [{"xmin": 100, "ymin": 500, "xmax": 200, "ymax": 900}],
        ),
        ({"answer": {"x": 500, "y": 500, "w": 400, "h": 400}, "kind": "box"}, [RIGHT], [LEFT]),
        ({"answer": [1200, 100, 1500, 300], "kind": "box"}, [[1201, 100, 1500, 300]], [LEFT]),
        ({"answer": ["12.50", "$12.50"]}, ["12.5", "$12.50"], ["-$12.50", "€12.50"]),
        ({"answer": ["0.5"]}, ["0.50"], ["-0.5"]),
        ({"answer": ["12,50", "12,50 EUR"]}, ["€12.50"], ["1250"]),
        ({"answer": ["$8,340", "8,340"]}, ["$8,340.00"], ["8.34"]),
        ({"answer": ["A+", "A plus"]}, ["a plus"], ["A-"]),
        ({"answer": ["5", "5 degrees"]}, ["5", "5 degrees"], ["-5"]),
        ({"question": "List all the items.", "answer": ["tea", "bun"]}, [["tea", "bun"]], ["tea"]),
        ({"answer": "10.80 USD"}, ["$10.80", "10.80 US dollars"], ["$10.80 CAD", "AU$10.80", "10.80%"]),
        ({"answer": "25000"}, ["Rp 25.000"], ["$25.000"]),
        ({"question": "What is the clock-out time?", "answer": "17:30"}, ["5:30 pm"], ["05:30"]),
        ({"question": "What time did she clock in?", "answer": "9:30"}, ["9:30 AM"], ["9:30 PM"]),
        ({"question": "Read the clock in the image.", "answer": "9:30"}, ["21:30"], ["9:35"]),
        ({"answer": {"clock_in": "09:30"}}, [{"clock_in": "9:30"}], [{"clock_in": "21:30"}]),
        (
            {"question": "What is the invoice number?", "answer": 4711},
            ["4711", "The invoice number is 4711."],
            ["INV-4711-B", "4711A", "004711"],
        ),
        ({"question": "What version is shown?", "answer": "1.10"}, ["1.10"], ["1.1"]),
        ({"question": "What is the score of version B?", "answer": "1.10"}, ["1.1"], ["1.2"]),
        ({"answer": {"shipping": "2.50"}}, [{"shipping": 2.5}], [{"shipping": "2.5 M"}]),
        ({"answer": {"issued": "2018-03-22"}}, [{"issued": "22 March 2018"}], [{"issued": "2018-03-23"}]),
        ({"answer": {"dob": "22 Mar 45"}}, [{"dob": "1945-03-22"}], [{"dob": "2045-03-22"}]),
    ],
    ids=lambda part: json.dumps(part)[:50] if isinstance(part, dict) else "",
)
def test_a_reply_gets_the_mark_that_a_person_would_give(marked, row, right, not_right):
    score = marked(*({**row, "reply": reply} for reply in (*right, *not_right)))
    wanted = [True] * len(right) + [False] * len(not_right)
    assert [each.outcome == "correct" for each in score.scored] == wanted


def test_an_odd_field_of_an_import_is_text_and_the_others_keep_their_kinds(tmp_path):
    row = {"question": "Read it.", "answer": {"date": "03/04/18", "total": "$9"}}
    (tmp_path / "r.jsonl").write_text(json.dumps({**row, "reply": {"date": "03/04/18", "total": 9.0}}))
    import_study(tmp_path / "r.jsonl", tmp_path / "s", model="m")
    score = Score(verify_folder(tmp_path / "s"))
    assert score.headline.correct == 1 and any("the field date" in note for note in score.caveats)


def test_an_odd_mark_or_a_blank_option_costs_an_import_only_that_row(marked):
    row = {"answer": "C", "A": "x", "B": "y", "C": "z", "reply": "The answer is C.", "correct": False}
    score = marked(row, row, {**row, "B": None, "correct": 2})
    assert [each.outcome for each in score.scored] == ["wrong", "wrong", "correct"]
    assert any("without a mark; see line 3" in note for note in score.caveats)
    with pytest.raises(InputError, match="leave out --coordinates"):
        marked(row, coordinates="pixels")


def test_a_reply_that_a_workbook_holds_as_a_formula_is_imported_as_text(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["question", "answer", "reply"], ["a?", 3, "3"], ["b?", 5, "= 5"]):
        book.active.append(row)
    book.save(tmp_path / "r.xlsx")
    import_study(tmp_path / "r.xlsx", tmp_path / "s", model="m")
    assert Score(verify_folder(tmp_path / "s")).headline.correct == 2


def test_unlike_questions_share_one_constant_answer(marked):
    answers = (3, "$2", "cup", "yes", "tea")
    score = marked(*({"answer": answer, "reply": "x"} for answer in answers))
    assert score.blind_accuracy(score.headline.cases) == pytest.approx(1 / 5)


def test_a_missing_line_costs_recall_and_an_invented_one_precision(marked):
    replies = ([JAM, TEA], [BUN, {**TEA, "qty": 3}, JAM, {"name": "ham", "qty": 1}])
    score = marked(*({"answer": {"items": [TEA, BUN, JAM]}, "reply": {"items": each}} for each in replies))
    [group] = Results([score]).groups
    assert group["items"] == {
        "items": {"right": 4, "given": 6, "expected": 6, "precision": 4 / 6, "recall": 4 / 6}
    }
    assert group["fields"] == {"items.#": 0, "items.*.name": 5 / 6, "items.*.qty": 4 / 6}
    assert group["soft_score"] is None
    assert further_figures(group).keys() >= {
        "length of items",
        "qty of each item in items",
        "items, recall by item",
    }


def test_boxes_are_paired_by_the_best_assignment_and_not_greedily(marked):
    answer, reply = [[0, 0, 100, 10], [20, 0, 120, 10]], [[10, 0, 110, 10], [0, 0, 70, 10], RIGHT]
    boxes = marked({"answer": answer, "kind": "boxes", "reply": reply}).headline.items["boxes"]
    assert (boxes["precision"], boxes["recall"]) == (2 / 3, 1)


def test_replies_in_another_convention_get_a_note_whose_advice_works(marked):
    row = {"answer": RIGHT, "kind": "box", "coordinates": "xy-1000", "reply": [0.5, 0.5, 0.9, 0.9]}
    assert any("--coordinates xy-1" in note for note in marked(row, row).caveats)
    assert marked(row, row, coordinates="xy-1").headline.correct == 2
    blind = marked({**row, "reply": LEFT}, {**row, "reply": LEFT}, row)
    assert not any("box" in note for note in blind.caveats)


def test_widths_and_heights_that_were_taken_for_corners_get_a_note(marked):
    sized, corners = [200, 200, 300, 300], [200, 200, 500, 500]
    row = {"kind": "box", "answer": sized, "reply": corners}
    assert any("--box-format xywh" in note for note in marked(row).caveats)
    assert marked(row, box_format="xywh").headline.correct == 1
    swapped = marked({**row, "answer": corners, "reply": sized})
    assert any("ask it for two corners" in note for note in swapped.caveats)


@pytest.fixture
def placed(table, tmp_path, registered):
    """The cases of a JSON file beside a photograph of 8 by 6 pixels."""

    def cases(document, **settings):
        (tmp_path / "t.json").write_text(json.dumps(document), encoding="utf-8")
        return list(registered(TableSource(tmp_path / "t.json", **settings)).cases.values())

    return cases


def test_a_table_may_give_widths_and_heights_and_one_kind_for_all_its_rows(placed, caplog):
    row = {"image": "photos/a.png", "question": "Where?", "answer": [2, 0, 4, 3]}
    point, box = placed([row, {**row, "kind": "box"}], kind="point", box_format="xywh")
    assert (point.targets[0].kind, box.targets[0].kind) == ("point", "box")
    assert point.answer == box.answer == [0.25, 0, 0.75, 0.5]
    assert "--box-format" not in caplog.text
    assert placed([row], kind="box")[0].answer == [0.25, 0, 0.5, 0.5]
    assert "--box-format xywh" in caplog.text
    with pytest.raises(InputError, match="unknown kind"):
        placed([row], kind="bax")


def test_a_coco_file_gives_a_case_for_each_image_and_category(placed, caplog):
    boxes = [(1, [0, 0, 2, 3]), (2, [0, 0, 4, 3]), (1, [4, 3, 4.2, 3]), (3, [0, 0, 8, 6])]
    document = {
        "images": [{"id": 7, "file_name": "photos/a.png", "width": 8, "height": 6}],
        "categories": [{"id": at, "name": name} for at, name in enumerate(("cup", "jug", "ant"), 1)],
        "annotations": [
            {"image_id": 7, "category_id": at, "bbox": box, "iscrowd": at // 3} for at, box in boxes
        ],
    }
    cups, jugs = placed(document, box_format="xywh")
    assert cups.answer == [[0, 0, 0.25, 0.5], [0.5, 0.5, 1, 1]] and "every cup" in cups.question
    assert (jugs.factors, len(jugs.answer)) == ({"category": "jug"}, 1)
    assert "1 case left out, for a crowd" in caplog.text
    with pytest.raises(InputError, match="in annotation 1 'image_id' is missing"):
        placed({**document, "annotations": [{"bbox": []}]})
    for changed, cause in (
        ({"category_id": 9}, "category_id 9"),
        ({"bbox": [0, 0, 0.3, 0.3]}, "in fractions"),
    ):
        with pytest.raises(InputError, match=cause):
            placed({**document, "annotations": [{**document["annotations"][0], **changed}]})
    with pytest.raises(InputError) as refusal:
        placed({**document, "images": [{**document["images"][0], "width": 16, "height": 12}]})
    assert "16 by 12" in refusal.value.problems[0]


def test_a_total_that_may_be_thousands_is_refused_unless_another_answer_settles_it(placed):
    row = {"image": "photos/a.png", "question": "Read it.", "answer": {"total": "25.000"}}
    with pytest.raises(InputError):
        placed([row])
    assert placed([row, {**row, "answer": {"total": "2.50"}}])[0].targets[0].answer == 25


def test_a_column_order_of_other_values_stays_a_factor(table):
    assert table("image,question,answer,order\nphotos/a.png,Which?,cup,17\n")[0].factors == {"order": 17}


@pytest.mark.skipif(not REAL.exists(), reason="the shared files are not here")
@pytest.mark.parametrize(
    ("name", "correct", "planned"),
    [
        ("replies.jsonl", 20, 21),
        ("reordered-items.jsonl", 1, 1),
        ("wrong-scale.jsonl", 0, 5),
        ("demo-vl/demo-vl_PromptColumn.xlsx", 30, 30),
        ("demo-vl/demo-vl_RepeatedOption.xlsx", 2, 2),
        ("demo-vl/demo-vl_CommaAnswer.xlsx", 4, 4),
        ("demo-vl/demo-vl_LettersInPicture_judged.xlsx", 4, 4),
    ],
)
def test_the_shared_files_get_their_right_tallies(tmp_path, name, correct, planned):
    import_study(REAL / name, tmp_path / "s", model="m")
    score = Score(verify_folder(tmp_path / "s"), reread=True)
    assert (score.headline.correct, score.headline.planned, len(score.groups)) == (correct, planned, 1)


@pytest.mark.skipif(not REAL.exists(), reason="the shared files are not here")
@pytest.mark.parametrize(
    ("name", "settings", "kinds"),
    [
        ("xywh.jsonl", {"box_format": "xywh"}, ["box", "box"]),
        ("coco.json", {}, ["boxes"]),
        (
            "gui-targets.json",
            {"kind": "point", "columns": {"question": "instruction", "answer": "bbox"}},
            ["point"],
        ),
    ],
)
def test_the_shared_tables_register(registered, name, settings, kinds):
    cases = registered(TableSource(REAL / name, **settings)).cases.values()
    assert [case.targets[0].kind for case in cases] == kinds
