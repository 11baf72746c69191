from __future__ import annotations

import datetime
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from eyechart.core.records import Case, Target
from eyechart.errors import InputError

CLEAN = """image,question,answer,tolerance,light,metres
photos/a.png,"Reading, in °C?",3.5,2%,dim,1.5
photos/b.png,Serial?,007,,None,2
"""
RECORDS = [
    {
        "image": "photos/a.png",
        "question": "Reading, in °C?",
        "answer": 3.5,
        "tolerance": "2%",
        "light": "dim",
        "metres": 1.5,
    },
    {
        "image": "photos/b.png",
        "question": "Serial?",
        "answer": "007",
        "tolerance": None,
        "light": "None",
        "metres": 2,
    },
]
SEMICOLONS = (
    "image;question;answer;tolerance;light;metres\n"
    "photos/a.png;Reading, in °C?;3,5;2 %;dim;1,5\nphotos/b.png;Serial?;007;;None;2\n"
)
SAVED = {
    "bom-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "title.csv": "Gauges, March\n,,,\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
    "headers.csv": CLEAN.replace("image,question", " Image , QUESTION").replace("light", "Light"),
    "windows-paths.csv": CLEAN.replace("photos/a.png", ".\\photos\\a.png"),
    "utf-16.txt": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "utf-16-be.csv": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16.json": json.dumps(RECORDS, indent=1, ensure_ascii=False).encode("utf-16"),
    "usual-headers.csv": CLEAN.replace("image,question,answer", "file_name,Prompt,Ground truth"),
    "json-lines.txt": "\n".join(map(json.dumps, RECORDS)),
    "pandas.csv": "," + CLEAN.replace("\nphotos", "\n0,photos"),
    "guarded.csv": CLEAN.replace("007", '="007"'),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"cases": RECORDS}),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
}


def one(table, **cells):
    cells = {"image": "photos/a.png", "question": "What?", **cells}
    return table(",".join(cells) + "\n" + ",".join('"' + c.replace('"', '""') + '"' for c in cells.values()))[
        0
    ]


def test_a_clean_table(table):
    reading, serial = table(CLEAN)
    assert reading == Case(
        "photos/a.png",
        "cases",
        (reading.images[0], "Reading, in °C?"),
        (Target("number", 3.5, tolerance="2%"),),
        {"light": "dim", "metres": 1.5},
    )
    assert (reading.images[0].size, reading.images[0].file) == ((8, 6), "photos/a.png")
    assert (serial.targets, serial.factors) == ((Target("text", "007"),), {"light": "None", "metres": 2})


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_gives_the_same_cases(table, name):
    assert table(SAVED[name], name) == table(CLEAN)


def save_workbook(path, *sheets, styles=(), merged=()):
    book = pytest.importorskip("openpyxl").Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for cell, style in styles:
        sheet[cell].number_format = style
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path)


def test_a_workbook_is_read_as_it_is_shown(table, tmp_path):
    rows = [
        ["Gauges"],
        list(RECORDS[0]),
        ["photos/a.png", "Reading, in °C?", 3.5, 0.02, "dim", 1.5],
        ["photos/b.png", "Serial?", 7, None, "None", 2.0],
    ]
    save_workbook(tmp_path / "t.xlsx", [["notes"]], rows, styles=[("D3", "0%"), ("C4", "000")])
    assert table(None, "t.xlsx") == table(CLEAN)


def test_a_point_beside_a_decimal_comma_is_not_taken_for_a_decimal_point(table, tmp_path):
    rows = [
        ["image", "question", "answer"],
        *(["photos/a.png", "Litres?", cell] for cell in ("1.200", "2,5")),
    ]
    save_workbook(tmp_path / "t.xlsx", rows)
    with pytest.raises(InputError, match=r"row 2: '1\.200' could be 1\.2 or 1200"):
        table(None, "t.xlsx")


def test_a_date_in_a_workbook_answers_a_question_about_a_date(table, tmp_path):
    rows = [["image", "question", "answer"], ["photos/a.png", "Expiry date?", datetime.datetime(2026, 1, 2)]]
    save_workbook(tmp_path / "t.xlsx", rows)
    assert table(None, "t.xlsx")[0].targets == (Target("date", "2026-01-02"),)


def test_a_workbook_past_the_limit_unpacked_is_refused(table, tmp_path, monkeypatch):
    save_workbook(tmp_path / "t.xlsx", [["image", "question", "answer"]])
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2 << 20))
    monkeypatch.setattr("eyechart.sources.user_files.MOST_UNPACKED_MEGABYTES", 1)
    with pytest.raises(InputError, match="unpacks to more than the limit of 1 MB"):
        table(None, "t.xlsx")


@pytest.mark.parametrize(
    ("member", "cause"),
    [("header.json", "Inspect AI log"), ("content.xml", "save it as"), ("t.csv", "unpack")],
)
def test_another_archive_is_called_what_it_is(table, tmp_path, member, cause):
    with zipfile.ZipFile(tmp_path / "t.eval", "w") as archive:
        archive.writestr(member, "{}")
    with pytest.raises(InputError, match=cause):
        table(None, "t.eval")


def test_a_merged_cell_holds_for_each_of_its_rows(table, tmp_path):
    row = ["photos/a.png", "Reading?", 3]
    rows = [["Gauges"], ["image", "question", "answer", "tolerance"], [*row, 0.5], row, row]
    save_workbook(tmp_path / "t.xlsx", rows, merged=["A1:D1", "D3:D4"])
    assert [case.targets[0].tolerance for case in table(None, "t.xlsx")] == ["0.5", "0.5", None]


def test_a_formula_without_a_value_is_not_taken_for_an_empty_cell(table, tmp_path):
    rows = [["image", "question", "answer", "tolerance"], ["photos/a.png", "Reading?", 3, "=C2/10"]]
    save_workbook(tmp_path / "t.xlsx", rows)
    with pytest.raises(InputError, match=r"row 2: under tolerance: the formula .* has no value"):
        table(None, "t.xlsx")


def test_a_workbook_that_could_mislead_is_refused(table, tmp_path):
    rows = [["image", "question", "answer"], ["photos/a.png", "Share?", datetime.datetime(2026, 1, 2)]]
    save_workbook(tmp_path / "t.xlsx", rows)
    with pytest.raises(InputError, match="row 2: the answer is the date"):
        table(None, "t.xlsx")
    save_workbook(tmp_path / "t.xlsx", rows, rows)
    with pytest.raises(InputError, match="choose one with 'sheet'"):
        table(None, "t.xlsx")


@pytest.mark.parametrize(
    ("cells", "kind", "answer"),
    [
        *(
            ({"answer": typed}, "text", typed)
            for typed in ("007", "None", "NA", "TRUE", "12E3", "3:2", "nan")
        ),
        ({"answer": "1234567890123456789"}, "text", "1234567890123456789"),
        ({"answer": "Yes"}, "yes_no", "yes"),
        ({"answer": "4"}, "number", 4),
        ({"answer": "−1 200,5"}, "number", -1200.5),
        ({"answer": "4.0", "question": "How many?"}, "count", 4),
        ({"answer": "03:45:00", "question": "What time is it?"}, "time", "3:45"),
        ({"answer": "Red", "options": "red | blue"}, "choice", "red"),
        ({"answer": "red", "options": "['red', 'blue']"}, "choice", "red"),
        ({"answer": "b", "options": "red|blue"}, "letter", "B"),
        ({"answer": "blue", "options": "red|blue", "kind": "letter"}, "letter", "B"),
        ({"answer": "TRUE", "kind": "Yes/No"}, "yes_no", "yes"),
        ({"answer": "1,234", "kind": "count"}, "count", 1234),
        ({"answer": "1,234", "tolerance": "0.5"}, "number", 1234),
        ({"answer": "1.234", "tolerance": "±1"}, "number", 1.234),
        ({"answer": "a cat|cat", "kind": "vqa"}, "vqa", ["a cat", "cat"]),
        ({"answer": "a cat", "pattern": "cat"}, "regex", "a cat"),
    ],
)
def test_kinds_and_answers(table, cells, kind, answer):
    case = one(table, **cells)
    assert (case.targets[0].kind, case.answer) == (kind, answer)


@pytest.mark.parametrize("nothing", ["NA", "n/a", "-"])
def test_a_placeholder_is_no_pattern_or_tolerance_but_is_an_answer(table, nothing):
    case = one(table, answer=nothing, pattern=nothing, tolerance=nothing, options=nothing, pair=nothing)
    assert case == one(table, answer=nothing, kind="text")


def test_inferred_kinds_are_reported(table, caplog):
    table(CLEAN)
    assert "1 number, 1 text" in caplog.text


def test_a_number_among_codes_is_a_code(table):
    cases = table("image,question,answer\nphotos/a.png,Serial?,007\nphotos/b.png,Serial?,120\n")
    assert [case.answer for case in cases] == ["007", "120"]


def test_only_a_letter_question_is_added_to(table):
    assert one(table, answer="red", options="red|blue").question == "What?"
    assert one(table, answer="A", options="red|blue").question == "What?\nA. red\nB. blue"


def test_checks_and_credit(table):
    case = one(table, pattern="cat", checks='[{"pattern": "dog", "must": false}]', license="CC0")
    assert [(check["pattern"], check["must"]) for check in case.targets[0].checks] == [
        ("cat", True),
        ("dog", False),
    ]
    assert (case.credit, case.factors) == ({"licence": "CC0"}, {})


def test_a_factor_is_typed_by_its_whole_column(table):
    cases = table(
        "image,question,answer,wet,site,version\nphotos/a.png,Q,x,TRUE,007,1.1\nphotos/a.png,Q,x,false,12,1.10\n"
    )
    assert [case.factors for case in cases] == [
        {"wet": True, "site": "007", "version": "1.1"},
        {"wet": False, "site": "12", "version": "1.10"},
    ]


def test_levels_that_look_the_same_are_one_and_near_twins_are_pointed_out(table, caplog):
    sites = ("Zürich Ost", "Zu\u0308rich\xa0Ost", "zürich ost")
    cases = table("image,question,answer,site\n" + "".join(f"photos/a.png,Q,x,{site}\n" for site in sites))
    assert [case.factors["site"] for case in cases] == ["Zürich Ost", "Zürich Ost", "zürich ost"]
    assert "as two levels" in caplog.text


def test_a_missing_number_leaves_its_factor_numeric(table):
    cases = table("image,question,answer,metres\nphotos/a.png,Q,x,１．５\nphotos/a.png,Q,x,n/a\n")
    assert [case.factors for case in cases] == [{"metres": 1.5}, {}]


def test_accented_paths_in_a_locale_that_is_not_utf_8(table, tmp_path):
    (tmp_path / "photos" / "a.png").rename(tmp_path / "photos" / "é.png")
    table(CLEAN.replace("a.png", "é.png"), "Zürich.csv")
    (tmp_path / "study.yaml").write_bytes("cases: Zürich.csv".encode())
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "eyechart",
            "register",
            "-c",
            tmp_path / "study.yaml",
            "-o",
            tmp_path / "study 0",
        ],
        env={**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr


def test_only_filled_rows_count_towards_the_limit_on_rows(table, monkeypatch):
    monkeypatch.setattr("eyechart.sources.tables.formats.MOST_CASES", 2)
    assert len(table(CLEAN + ",,,\n" * 5)) == 2
    with pytest.raises(InputError, match="past the limit of 2 rows"):
        table(CLEAN + "photos/a.png,Q,1\n")


def test_a_limit_keeps_pairs_whose_halves_lie_apart(table):
    rows = "".join(f"{id_},photos/a.png,Q,yes,{id_[0]}\n" for id_ in ("a1", "b1", "a2", "b2"))
    assert [case.id for case in table("id,image,question,answer,pair\n" + rows, limit=1)] == ["a1", "a2"]


def test_every_bad_row_and_image_is_listed_and_nothing_is_left(table, tmp_path):
    rows = {
        "b,photos/none.png,Q,1,,": "no such file",
        "c,cases.csv,Q,1,,": "not a JPEG",
        "a,photos/a.png,Q,1,,": "also on line 2",
        "d,photos/a.png,,1,,": "no question",
        "e,photos/a.png,Q,,,": "no answer",
        "f,photos/a.png,Q,5 bar,number,": "not a plain number",
        "g,photos/a.png,Q,1,cuont,": "did you mean 'count'",
        "h,photos/a.png,Q,1,,(": "pattern (",
        "i,photos/a.png,Red, green, or blue?,red,text,": "under no header",
        "j,C:\\photos\\a.png,Q,1,,": "another computer",
        "l,,Q,1,,": "no image path, and line",
        'k,photos/a.png,Q,"1,234",,': "could be 1.234 or 1234",
    }
    with pytest.raises(InputError) as refusal:
        table("\n".join(["id,image,question,answer,kind,pattern", "a,photos/a.png,Q,1,,", *rows]))
    assert len(refusal.value.problems) == len(rows)
    for line, (problem, cause) in enumerate(zip(refusal.value.problems, rows.values()), 3):
        assert problem.startswith(f"cases.csv line {line}: ")
        assert cause in problem
    assert not list(tmp_path.glob("study*"))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.encode("cp1252"), "t.csv", "line 2: the encoding is not UTF-8; .* --encoding"),
        (CLEAN.encode("utf-16-le").replace(b"\xb0", b"o"), "t.csv", "NUL characters.* --encoding"),
        (b"%PDF-1.7", "t.csv", "is a PDF, not a table"),
        (b"\x1f\x8b\x08", "t.csv.gz", "compressed"),
        (b"\xd0\xcf\x11\xe0", "t.xlsx", "locked with a password"),
        (b"PAR1 and no more", "t.parquet", "cannot be read as Parquet|pyarrow"),
        (b"version https://git-lfs.github.com/spec/v1", "t.parquet", "git lfs pull"),
        ("bild,frage,antwort\na,b,c", "t.csv", "--column ROLE=HEADER.* it starts 'bild,frage"),
        ("image,ask,answer\na,b,c", "t.csv", "--column question=HEADER. Its columns are image, a"),
        ("image,prompt,text,label\na,b,c,d", "t.csv", "prompt and text could each .* --column question="),
        ('[{"image": "a"} {"image": "b"}]', "t.json", "line 1: not valid JSON"),
        ('[{"image": "a"},\n', "t.json", "not valid JSON"),
        ("", "t.csv", "empty"),
        ("image,question,answer\n", "t.csv", "has no cases"),
        ("image,question,answer,Answer\na,b,c,d", "t.csv", "two columns"),
        (CLEAN.replace("tolerance", "tolerence"), "t.csv", "did you mean 'tolerance'"),
        (CLEAN.replace("tolerance", "Tolerance (bar)"), "t.csv", "did you mean 'tolerance'"),
        ("image,question,answer,A,B,C\nphotos/a.png,Which?,C,red,,blue", "t.csv", "option B is empty"),
        ('image,question,answer,options\nphotos/a.png,Which?,red,"red, blue"', "t.csv", r"put \| between"),
        (CLEAN.replace("tolerance", "tol"), "t.csv", "did you mean 'tolerance'"),
        ('image,question,answer\na,"b,c\nd,e,f', "t.csv", "line 2: unexpected end"),
        ("image;question;answer\nphotos/a.png;Q;1.234", "t.csv", "could be 1.234 or 1234"),
        ('{"image": "a", "image": "b"}', "t.jsonl", "twice"),
        ("{}\n{,}", "t.jsonl", "line 2: not valid JSON"),
        pytest.param("[" * 100_000, "t.json", "nested", id="deep"),
        ("image,question,answer", "t.xlsx", "not an Excel workbook|openpyxl"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(table, content, name, message):
    with pytest.raises(InputError, match=message):
        table(content, name)


def test_an_answer_outside_its_options_is_shown_them(table):
    with pytest.raises(InputError, match="one of red, blue"):
        one(table, answer="green", options="red|blue")


A, B, BOTH = "photos/a.png", "photos/b.png", '"[""photos/a.png"", ""photos/b.png""]"'


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("image", f"{A} | {B}"),
        ("image", BOTH),
        ("image", BOTH.replace('""', "'")),
        ("image_1,image_2,image_3", f"{A},{B},"),
        ("image,image2,image3", f"{A},{B},NA"),
        ("Image 2,Image 1", f"{B},{A}"),
    ],
)
def test_several_images_however_they_are_listed(table, header, cells):
    [case] = table(f"{header},question,answer\n{cells},Same?,no")
    assert case.parts == (*(one(table, image=path, answer="x").images[0] for path in (A, B)), "Same?")
    assert not case.factors
    assert [case] == table(json.dumps({"image": [A, B], "question": "Same?", "answer": "no"}), "t.jsonl")


def test_a_path_in_another_case_finds_its_file(table):
    typed, clean = (one(table, image=path, answer="x").images[0] for path in ("Photos\\A.PNG", A))
    assert typed == clean._replace(file="Photos/A.PNG")


def test_a_file_with_a_bar_in_its_name_is_one_image(table, tmp_path):
    (tmp_path / A).rename(tmp_path / "photos" / "a|b.png")
    assert len(one(table, image="photos/a|b.png", answer="x").images) == 1


def test_an_image_goes_where_the_question_names_it(table):
    a, b = one(table, image=f"{A}|{B}", answer="x").images
    case = one(table, image=f"{A}|{B}", question="Is <image\xa02> like <Image 1>?", answer="no")
    assert case.parts == ("Is ", b, " like ", a, "?")
    case = one(table, image=f"{A}|{B}", question="Which?", options="<image 2>|neither", answer="A")
    assert case.parts == (a, "Which?\nA. ", b, "\nB. neither")


def test_system_and_cluster_are_not_factors(table):
    case = one(table, answer="x", system="Be brief.", cluster="7")
    assert (case.system, case.cluster, case.factors) == ("Be brief.", "7", {})


def test_a_row_without_an_image_is_pointed_out_unless_it_says_so(table, caplog):
    cases = table(f"image,question,answer\n{A},Red?,yes\nnone,Red?,no\n[],Is the picture red?,no\n,2 + 2?,4")
    assert [len(case.images) for case in cases] == [1, 0, 0, 0]
    assert "1 row will be asked without an image: line 5" in caplog.text
    assert table("question,answer,site\n2 + 2?,4,north")[0].parts == ("2 + 2?",)
    assert "1 row will be asked without an image: line 2" in caplog.text


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("imgae", "a,Q", "if 'imgae' holds the images"),
        ("Photo link", "a,Q", "give --column image=photo_link"),
        ("bild", f"{A},Q", "if 'bild' holds the images"),
        ("image,imgae_2", f"{A},{B},Q", "did you mean 'image_2'"),
        ("image,img2", f"{A},{B},Q", "did you mean 'image_2'"),
        ("image,image_1", f"{A},{B},Q", "two columns for image 1"),
        ("image_0,image_1", f"{A},{B},Q", "from 1"),
        ("image_1,image_2", f",{B},Q", "has image 2, and no image 1"),
        ("image_1,image_2", f"{A}|{B},{B},Q", "each must hold one path"),
        ("image", f"{A}|,Q", "an empty path"),
        ("image", f"{A}|photos/c.png,Q", "image photos/c.png: no such file"),
        ("image", f"{A},Is <image 2> red?", "says <image 2>, and it has 1 image"),
        ("image", ",Is <image 1> red?", "it has 0 images"),
        ("image", f"{A},<image 1>", "no question"),
        ("image", "NA,What is in this photo?", "no image path, and its question says 'this photo'"),
    ],
)
def test_an_image_cannot_be_lost_without_a_word(table, header, cells, message):
    with pytest.raises(InputError, match=message):
        table(f"{header},question,answer\n{cells},x")


@pytest.mark.parametrize(
    ("column", "cell"), [("mask", B), ("system_prompt", "Be brief."), ("cluster_id", "x")]
)
def test_a_factor_that_may_be_meant_as_more_is_pointed_out(table, caplog, column, cell):
    assert one(table, answer="x", clutter="4", **{column: cell}).factors == {column: cell, "clutter": 4}
    assert re.findall(r"the column (\w+) (?:is not sent|groups nothing)", caplog.text) == [column]
