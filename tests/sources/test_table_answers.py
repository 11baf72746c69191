"""JSON, dates, boxes and several answers, as a table gives them. The photos are 8 by 6 pixels."""

from __future__ import annotations

import csv
import io
import json

import pytest

from eyechart.core.records import Target
from eyechart.errors import InputError
from eyechart.probes.pointing import Pointing
from eyechart.sources.generate import generate
from eyechart.sources.spec import ProbeSource, TableSource


@pytest.fixture
def targets(table):
    """Those of the first of some rows, which are saved as CSV."""

    def read(*rows):
        rows = [{"image": "photos/a.png", "question": "What?", **row} for row in rows]
        writer = csv.DictWriter(file := io.StringIO(), list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        return table(file.getvalue())[0].targets

    return read


RECEIPT = {
    "Shop": "Aldi",
    "total": 12.5,
    "date": "2026-03-14",
    "paid": True,
    "items": [{"price": 2}],
    "tip": None,
}
FIELDS = (
    Target("text", "Aldi", field="Shop"),
    Target("number", 12.5, field="total"),
    Target("date", "2026-03-14", field="date"),
    Target("json", True, field="paid"),
    Target("items", 1, field="items.#"),
    Target("number", 2, field="items.0.price"),
    Target("json", None, field="tip"),
)


def test_a_json_answer_is_the_same_however_it_is_given(targets, table):
    assert targets({"answer": json.dumps(RECEIPT)}) == targets({"answer": repr(RECEIPT)}) == FIELDS
    record = {"image": "photos/a.png", "question": "What?", "answer": RECEIPT}
    assert table(json.dumps(record), "t.jsonl")[0].targets == FIELDS
    spread = {"Shop": "Aldi", "total": "12,50", "date": "14 March 2026", "paid": "TRUE"}
    spread |= {"items.0.price": "2", "items.1.price": "", "tip": ""}
    assert targets({f"Answer.{field}": cell for field, cell in spread.items()}) == FIELDS


def test_a_list_of_numbers_in_a_cell_is_json(targets):
    assert [(each.field, each.answer) for each in targets({"answer": "[7, 3]"})] == [
        ("#", 2),
        ("0", 7),
        ("1", 3),
    ]


def test_a_field_s_kind_and_tolerance_can_be_stated(targets):
    answer = json.dumps({"lot": 12, "at": [2, 0, 4, 3], "items": [{"price": 2}, {"price": 3}]})
    stated = {
        "kind.lot": "contains",
        "kind.at": "box",
        "tolerance.items.price": "1",
        "tolerance.items.1.price": "2",
    }
    lot, box, _, first, second = targets({"answer": answer, **stated})
    assert (lot, box) == (
        Target("contains", "12", field="lot"),
        Target("box", [0.25, 0, 0.5, 0.5], field="at"),
    )
    assert (first.tolerance, second.tolerance) == ("1", "2")


@pytest.mark.parametrize(
    ("cells", "target"),
    [
        ({"answer": "BK-5179", "kind": "contains"}, Target("contains", "BK-5179")),
        ({"answer": "a|b", "kind": "contains"}, Target("contains", "a", accepted=["b"])),
        ({"answer": "a|b", "kind": "text"}, Target("text", "a|b")),
        ({"answer": "['a', 'b']", "kind": "text"}, Target("text", "a", accepted=["b"])),
        ({"answer": "['a' 'b']"}, Target("text", "a", accepted=["b"])),
        ({"answer": "3", "accepted": "4|5,5"}, Target("number", 3, accepted=[4, 5.5])),
        ({"answer": "a", "accepted": "yes"}, Target("text", "a")),
        ({"answer": "{x}"}, Target("text", "{x}")),
        ({"answer": "[sic]"}, Target("text", "[sic]")),
        ({"__expected": "icontains: cat"}, Target("contains", "cat")),
        ({"answer": "2, 3, 8, 6", "kind": "box"}, Target("box", [0.25, 0.5, 1, 1])),
        ({"answer": "[2, 3, 8, 6]", "kind": "point"}, Target("point", [0.25, 0.5, 1, 1])),
        (
            {"answer": "[100, 200, 300, 400]", "coordinates": "yx-1000", "tolerance": "70%"},
            Target("box", [0.2, 0.1, 0.4, 0.3], tolerance="0.7", coordinates="yx-1000"),
        ),
        ({"answer": "03/04/2026", "question": "Due when?"}, Target("text", "03/04/2026")),
        ({"answer": "3/4/26", "date_order": "Month first"}, Target("date", "2026-03-04", ("month-first",))),
        ({"answer": "3.4.2026", "options": "day-first"}, Target("date", "2026-04-03", ("day-first",))),
    ],
)
def test_answers(targets, cells, target):
    assert targets(cells) == (target,)


@pytest.mark.parametrize(
    "typed",
    [
        "2026/4/3",
        "2026-04-03 00:00:00",
        "3 Apr 2026",
        "April 3rd, 2026",
        "Friday, 3rd of April 2026",
        "03-APR-26",
    ],
)
def test_the_usual_spellings_of_a_date(targets, typed):
    assert targets({"answer": typed, "kind": "date"}) == (Target("date", "2026-04-03"),)


def test_the_column_settles_day_and_month_only_if_it_agrees(targets):
    unclear, day, month = (
        {"answer": each, "kind": "date"} for each in ("03/04/2026", "25/12/2026", "12/25/2026")
    )
    assert targets(unclear, day) == (Target("date", "2026-04-03", ("day-first",)),)
    assert targets(unclear, month) == (Target("date", "2026-03-04", ("month-first",)),)
    with pytest.raises(
        InputError, match="line 2: the date '03/04/2026' could be read in more than one order"
    ):
        targets(unclear, day, month)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"answer": '{"total": 3,,}'}, "not valid JSON"),
        ({"answer": '{"total": 3}', "tolerance": "1"}, "needs a field"),
        ({"answer.total": "3 kg", "kind.total": "number"}, "the field total: .* not a plain number"),
        ({"answer.total": "3", "tolerence.total": "1"}, r"did you mean 'tolerance\.total'"),
        ({"answer.total": "3", "tolerance.totl": "1"}, r"tolerance\.totl is about no field"),
        ({"answer.a": "3", "answer.a.b": "4"}, "inside another"),
        ({"answer": "[1, 1, 4, 4]"}, "set the kind box, point, json or vqa"),
        ({"answer": "1, 1, 9, 4", "kind": "box"}, "outside the image, which is 8 by 6"),
        ({"answer": "4, 4, 2, 2", "kind": "box"}, "give --box-format xywh"),
        ({"answer": "0.1 0.1 0.5 0.5", "kind": "box"}, "put xy-1"),
        ({"answer": "3, 4", "kind": "point"}, "the region to hit"),
        ({"answer": "03/04/2026", "question": "Date?"}, "more than one order"),
        ({"answer.date": "46085"}, "Excel's number for a date"),
        ({"answer": "31/02/2026", "kind": "date"}, "must be a date"),
        ({"__expected": "llm-rubric: is polite"}, "'llm-rubric' is not read"),
        ({"__expected": "equals:"}, "it has no answer"),
    ],
)
def test_an_answer_that_could_be_misread_is_refused(targets, cells, message):
    with pytest.raises(InputError, match=message):
        targets(cells)


def test_a_box_is_measured_on_the_photo_as_it_was_brought(tmp_path, registered):
    from PIL import Image

    Image.new("RGB", (40, 20)).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text(
        "image,question,answer,kind\na.png,Where?,10 10 40 20,box", encoding="utf-8"
    )
    [case] = registered(TableSource(tmp_path / "t.csv", max_side=20)).cases.values()
    assert (case.images[0].size, case.answer) == ((20, 10), [0.25, 0.5, 1, 1])


def test_a_generated_table_keeps_a_probe_s_regions(tmp_path, registered):
    generate([Pointing()], 1, 0, tmp_path / "out")
    sources = TableSource(tmp_path / "out" / "cases.csv"), ProbeSource(Pointing(), 1, name="drawn")
    written, drawn = (case.targets[0] for case in registered(*sources).cases.values())
    assert written == drawn._replace(answer=pytest.approx(drawn.answer, abs=1e-6))
