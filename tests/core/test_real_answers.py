import json

import pytest

from eyechart.api import import_study
from eyechart.core.fields import fields_of
from eyechart.core.kinds import KINDS
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.reader import check_rules
from eyechart.core.records import Model, Target
from eyechart.core.verify import verify
from eyechart.sources.cases import targets_of
from tests.support.studies import make_score
from tests.support.tampering import edit_calls, mend_manifest

RECEIPT = {
    "shop": "Fresh & Co",
    "total": 12.5,
    "paid": True,
    "tip": None,
    "items": [{"price": 5}, {"price": 7.5}],
}


def scored(folder, target, reply, **options):
    return make_score(folder, [target], lambda *_: reply, **options).scored[0]


def receipt(folder, reply):
    targets = targets_of(RECEIPT, lambda _, leaf: Target("text" if isinstance(leaf, str) else "number", leaf))
    return make_score(folder, [{"kind": "json", "targets": targets}], lambda *_: reply)


@pytest.mark.parametrize(
    "around", ["%s", "```json\n%s\n```", 'Like {"total": ...}, so:\n%s\nSee [1] and {}.']
)
def test_fences_and_prose_do_no_harm(tmp_path, around):
    assert receipt(tmp_path, around % json.dumps(RECEIPT)).headline.correct == 1


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({"total": "$12.50", "shop": "FRESH & CO", "tip": "", "more": 1}, []),
        ({"total": 125}, ["total"]),
        ({"shop": None, "paid": False, "tip": 0}, ["shop", "paid", "tip"]),
        ({"items": [*RECEIPT["items"], {"price": 1}]}, ["items.#"]),
        ({"items": [{"price": 5}]}, ["items.#", "items.*.price"]),
    ],
)
def test_each_field_is_checked_by_its_own_kind(tmp_path, change, missed):
    tally = receipt(tmp_path, json.dumps({**RECEIPT, **change})).headline
    assert [name for name, share in tally.fields.items() if share < 1] == missed
    assert tally.scored[0].outcome == ("wrong" if missed else "correct")


def test_a_part_of_broken_json_is_no_answer(tmp_path):
    assert receipt(tmp_path, json.dumps(RECEIPT)[:-1]).scored[0].outcome == "unreadable"


@pytest.mark.parametrize("reply", ["[" * 200_000, '{"a":' * 50_000, '{"' * 100_000, "[x] " * 100_000])
def test_hostile_json_is_given_up(reply):
    assert not fields_of(reply, dict)


@pytest.mark.parametrize(
    ("answer", "reply", "outcome"),
    [
        ("BK-5179", "LOT bk-5179.", "correct"),
        ("BK-5179", "BK-51790", "wrong"),
        ("12", "12.5 or 3,12", "wrong"),
        ("cat", "concatenate", "wrong"),
        ("東京", "これは東京です", "correct"),
    ],
)
def test_contains_takes_whole_words(tmp_path, answer, reply, outcome):
    assert scored(tmp_path, {"kind": "contains", "answer": answer}, reply).outcome == outcome


def test_any_accepted_answer_is_correct(tmp_path):
    mark = scored(tmp_path, {"kind": "count", "answer": 3, "accepted": [4]}, "4").marks[0]
    assert (mark.outcome, mark.credit) == ("correct", 1)


@pytest.mark.parametrize(
    ("text", "order", "date"),
    [
        ("2026-3-4", (), "2026-03-04"),
        ("3/4/2026", (), None),
        ("4/4/2026", (), "2026-04-04"),
        ("13/4/2026", (), "2026-04-13"),
        ("3/4/2026", ("day-first",), "2026-04-03"),
        ("3/4/26", ("month-first",), "2026-03-04"),
        ("13/4/26", (), None),
        ("2026-02-30", (), None),
    ],
)
def test_day_and_month_are_never_guessed(text, order, date):
    assert KINDS["date"].value(text, order) == date


@pytest.mark.parametrize(
    ("kind", "coordinates", "reply", "outcome"),
    [
        ("point", "xy-1000", "(750, 100)", "correct"),
        ("point", "yx-1000", "(750, 100)", "wrong"),
        ("point", "pixels", "(3, 0.5)", "correct"),
        ("point", None, "(0.75, 0.1)", "unreadable"),
        ("box", "yx-1000", "[0, 500, 250, 1000]", "correct"),
        ("box", "xy-100", "[50, 0, 100, 50]", "correct"),
        ("box", "xy-100", "[50, 0, 100, 51]", "wrong"),
        ("box", "xy-1", "[1, 0.25, 0.5, 0]", "wrong"),
    ],
)
def test_places_are_read_in_the_model_s_coordinates(tmp_path, kind, coordinates, reply, outcome):
    model = Model("python:toy", PROTOCOLS["local/2"], {}, coordinates)
    target = {"kind": kind, "answer": [0.5, 0, 1, 0.25]}
    assert scored(tmp_path, target, reply, models=[model]).outcome == outcome


def test_the_letter_case_of_a_key_does_not_count(tmp_path):
    assert receipt(
        tmp_path, json.dumps({key.title(): value for key, value in RECEIPT.items()})
    ).headline.correct


def test_null_alone_is_no_json_answer():
    with pytest.raises(ValueError, match="must be an object or a list"):
        KINDS["json"].validate(Target("json"))


@pytest.mark.parametrize(
    ("added", "said"),
    [
        ({"origin": "a", "rechecked": True}, "changed after their replies were seen: case-0"),
        ({"batch": "b"}, "batch"),
    ],
)
def test_how_a_call_was_had_is_a_caveat(tmp_path, added, said):
    make_score(tmp_path)
    edit_calls(tmp_path, lambda calls: calls[0].update(added))
    mend_manifest(tmp_path)
    assert any(said in caveat for caveat in verify(tmp_path).caveats)


def test_an_import_s_own_marks_are_a_caveat(tmp_path):
    (tmp_path / "t.csv").write_text("question,answer,reply,correct\nHow many?,3,4,true\n")
    study = import_study(tmp_path / "t.csv", tmp_path / "s", model="m")
    assert (study.score.headline.correct, study.reread().headline.correct) == (1, 0)
    assert any("its source's own marks" in caveat for caveat in study.caveats)


def test_lists_that_use_each_other_cannot_multiply_the_steps():
    step = {"op": "use", "name": "n", "note": "n", "example": "e"}
    steps = {"0": [], **{str(n): [{**step, "steps": str(n - 1)}] * 13 for n in (1, 2, 3)}}
    with pytest.raises(ValueError, match="a list has over"):
        check_rules({"interpreter": "reader/2", "steps": steps, "kinds": {}})
