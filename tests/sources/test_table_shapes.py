"""Other tools' tables, the names that cases get, and the columns that are stored."""

from __future__ import annotations

import base64
import json
import logging
from pathlib import Path

import pytest

import eyechart
from eyechart.errors import InputError
from eyechart.sources.logs import import_study
from eyechart.sources.spec import RowsSpec, TableSource
from eyechart.sources.tables.formats import read_rows
from eyechart.sources.tables.grid import Row
from eyechart.sources.tables.table import CaseTable
from eyechart.store.layouts import stored_registration

SHAPES = Path(__file__).with_name("tables")
PNG = (SHAPES / "a.png").read_bytes()


@pytest.fixture
def source(table, tmp_path, registered):
    """Register a table beside the photos, with the settings of a table."""

    def make(content, **given):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return registered(TableSource(tmp_path / "t.csv", **given))

    return make


@pytest.mark.parametrize(
    ("name", "reply", "kind", "outcomes"),
    [
        ("letter-options.csv", "The answer is B.", "letter", ["correct"]),
        ("superscript.csv", "10²", "text", ["wrong"]),
        ("list-of-answers.tsv", "pear", "text", ["correct"]),
        ("spread-options.tsv", "B", "letter", ["correct"]),
        ("hint-column.tsv", "A", "letter", ["correct"]),
        ("base64-image.tsv", "3", "count", ["correct"]),
        ("text-and-label.jsonl", "no", "yes_no", ["correct"]),
        ("metadata.csv", "3", "count", ["correct"]),
        ("", "3", "count", ["correct"]),  # the folder, by its metadata.csv
        ("file-name-and-prompt.csv", "3", "count", ["correct"]),
        ("keyed-by-id.json", "3", "count", ["correct", "wrong"]),
        ("expected-column.csv", "3", "count", ["correct"]),
        ("upload-path.json", "3", "count", ["correct"]),
    ],
)
def test_each_shape_is_scored_rightly(tmp_path, name, reply, kind, outcomes):
    def model(image, prompt):
        return reply

    root = {"image_root": str(SHAPES)} if name == "upload-path.json" else {}
    study = eyechart.run(cases=SHAPES / name, models=[model], output=tmp_path / "study", **root)
    calls = study.calls()
    assert (list(calls["outcome"]), set(calls["kind"])) == (outcomes, {kind})


def test_hints_spread_options_and_keys(registered):
    def cases(name):
        return registered(TableSource(SHAPES / name)).cases

    assert cases("hint-column.tsv")["1"].question.startswith("The red box holds sand.\nWhich box")
    assert cases("spread-options.tsv")["1"].targets[0].options == ("ring", "star", "cube")
    assert list(cases("keyed-by-id.json")) == ["1", "2"]


def test_a_stated_column_displaces_the_usual_one_and_all_are_reported(source, caplog):
    caplog.set_level(logging.INFO)
    columns = {"image": "Bild", "answer": "Right one"}
    [case] = source("Bild,prompt,answer,Right one\nphotos/a.png,Q,old,new", columns=columns).cases.values()
    assert (case.answer, case.factors) == ("new", {"factor_answer": "old"})
    assert "image from bild, answer from right_one, question from prompt" in caplog.text


def test_a_role_s_own_name_counts_before_a_usual_header(table):
    [case] = table("image,question,prompt,answer,label\nphotos/a.png,Q,short,x,cat")
    assert (case.question, case.answer, case.factors) == ("Q", "x", {"prompt": "short", "label": "cat"})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"columns": {"anwser": "answer"}}, "did you mean 'answer'"),
        ({"columns": {"cluster": "shop"}}, "no column 'shop' to be the cluster"),
        ({"columns": {"difficulty": "site"}}, "must hold only numbers"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"image_root": Path("nowhere")}, "no such folder"),
    ],
)
def test_a_bad_setting_is_named(source, given, message):
    with pytest.raises(InputError, match=message):
        source("image,question,answer,site\nphotos/a.png,Q,x,north", **given)


def test_a_stated_code_page_is_read_unless_a_byte_order_mark_says_otherwise(source):
    for saved in ("cp1252", "utf-8-sig"):
        made = source("image,question,answer\nphotos/a.png,Price?,5 €".encode(saved), encoding="latin1")
        assert made.cases["photos/a.png"].answer == "5 €"


def test_a_numeric_column_is_the_difficulty(source):
    text = "image,question,answer,metres,difficulty\nphotos/a.png,Q,x,2,easy"
    assert source(text).sources["cases"].difficulty is None
    assert source(text.replace("easy", "3")).sources["cases"].difficulty == "difficulty"
    stated = source(text, columns={"difficulty": "metres"}, harder="lower").sources["cases"]
    assert (stated.difficulty, stated.harder) == ("metres", "lower")


def test_ids_are_file_names_and_stay_when_rows_are_added(table, tmp_path):
    rows = [
        "photos/a.png,Red?,yes",
        "photos/a.png,Blue?,no",
        f"{tmp_path}/photos/b.png,Red?,no",
        "none,2+2?,4",
    ]
    before = table("\n".join(["image,question,answer", *rows]))
    assert [case.id.partition("#")[0] for case in before] == [*["photos/a.png"] * 2, "b.png", "cases-0003"]
    assert before[2].images[0].file == "b.png"
    rows[1:1] = ["photos/a.png,Green?,no"] * 3
    after = table("\n".join(["image,question,answer", *rows]))
    assert [after[0], *after[4:6]] == before[:3]


def test_an_index_is_the_id_only_if_it_never_repeats(table):
    cases = table("question_id,image,question,answer\n7,photos/a.png,Q,x\n7,photos/b.png,Q,x")
    assert [(case.id, case.factors) for case in cases][1] == ("photos/b.png", {"question_id": 7})


def test_two_tables_may_share_their_photos(table, tmp_path, registered):
    table("image,question,answer\nphotos/a.png,Q,x")
    made = registered(*(TableSource(tmp_path / "cases.csv", name=name) for name in ("one", "two")))
    assert list(made.cases) == ["one-photos/a.png", "two-photos/a.png"]


@pytest.mark.parametrize(
    ("header", "cells", "stored"),
    [
        ("patient name", ["Ann Lee"], False),
        ("patient name", ["Anja", "Bo"] * 2, False),
        ("owner", ["Ann Lee", "Bo Ray"], False),
        ("reference", [f"ref-{n}" for n in range(10)], False),
        ("site", ["north", "south", "east"], True),
        ("site", [f"site {n}" for n in range(10)] * 2, True),
        ("metres", [f"{n}.5" for n in range(20)], True),
    ],
)
def test_free_text_is_stored_only_on_request(source, caplog, header, cells, stored):
    text = f"image,question,answer,{header}\n" + "".join(f"photos/a.png,Q,x,{cell}\n" for cell in cells)
    made, name = source(text), header.replace(" ", "_")
    assert (cells[0] in (made.folder / "inputs" / "inputs.json").read_text(encoding="utf-8")) == stored
    assert (f"can be no factor: {name};" in caplog.text) != stored
    assert name in source(text, keep_columns=[header]).cases["photos/a.png"].factors


def test_text_that_each_photo_has_to_itself_is_free_however_many_questions_it_gets():
    cells = (
        {"image": f"{n // 5}.png", "question": "Q", "answer": "x", "ref": f"r{n // 5}"} for n in range(50)
    )
    table = CaseTable((Row("", each) for each in cells), RowsSpec())
    assert [table.factors(number) for number in range(len(table))] == [{}] * 50


def test_images_in_base64_in_a_list_or_by_another_row_s_index(table):
    text = base64.b64encode(PNG).decode()
    cells = [text, f"data:image/png;base64,{text}", f"['{text}', '{text}']", "0"]
    cases = table(
        "index\timage\tquestion\tanswer\n" + "".join(f"{n}\t{c}\tQ\tx\n" for n, c in enumerate(cells))
    )
    assert [len(case.images) for case in cases] == [1, 1, 2, 1]
    assert len({image for case in cases for image in case.images}) == 1


def test_two_paths_from_another_computer_never_become_one_file(source, tmp_path):
    text = "image,question,answer\nC:\\x\\a.png,Q,1\n/data/upload/2/b.png,Q,2"
    assert list(source(text, image_root=tmp_path / "photos").cases) == ["a.png", "b.png"]
    with pytest.raises(InputError, match="both it and"):
        source(text.replace("b.png", "a.png"), image_root=tmp_path / "photos")


def test_a_folder_of_parquet_files_with_embedded_images(tmp_path, registered):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "beside.png").write_bytes(PNG)
    images = [[{"bytes": PNG, "path": "x.png"}] * 2, [{"bytes": None, "path": "beside.png"}], PNG]
    for number, image in enumerate(images):
        row = {"image": image, "question": "How many?", "answer": float(number), "meta": {"a": 1}}
        parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "d" / f"{number}.parquet")
    cases = registered(TableSource(tmp_path / "d")).cases
    assert {id_: (len(case.images), case.answer, case.factors) for id_, case in cases.items()} == {
        "x.png+x.png": (2, 0, {}),
        "beside.png": (1, 1, {}),
        "cases-0002": (1, 2, {}),
    }


def test_a_folder_without_a_table_says_what_it_needs(table):
    with pytest.raises(InputError, match=r"--question"):
        table(None, "photos")


def test_rows_of_replies_make_cases_without_opening_an_image(tmp_path):
    record = {
        "image": "gone.png",
        "question": "Is <image 1> red?",
        "answer": "no",
        "model": "m",
        "reply": " No ",
    }
    (tmp_path / "t.jsonl").write_text(json.dumps({**record, "ms": 5}), encoding="utf-8")
    assert next(read_rows(tmp_path / "t.jsonl", trimmed=False)).cells == {**record, "ms": 5}
    import_study(tmp_path / "t.jsonl", tmp_path / "study")
    [case] = stored_registration(tmp_path / "study").cases.values()
    assert (case.parts, case.factors) == (("Is  red?",), {"ms": 5})
